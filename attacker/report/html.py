"""`report.html`: one file that works offline."""

from collections.abc import Iterator

from attacker.audit.rates import percent
from attacker.audit.record import Record
from attacker.audit.summary import METHOD_NAMES, Summary
from attacker.report.charts import Axis, Chart, staircase
from attacker.report.document import TEMPLATES, render_document
from attacker.results import Result
from attacker.settings import flatten
from shared.terminal import printable

_CONTEXT = 160
"""Characters kept in sight on either side of an edit."""
_CURVE_NAMES = {"kl": "KL", "flip_rate": "Flip rate"}


def render_html(record: Record, summary: Summary) -> str:
    trials = record.findings.trials if record.findings and not record.stop else {}
    return render_document(
        TEMPLATES,
        "report",
        summary=summary,
        training=record.training,
        method_names=METHOD_NAMES,
        examples=[(method, r) for method, trial in trials.items() for r in trial.results],
        flip_charts=_flip_charts(summary, record.training.limits.max_edit_rate),
        training_charts=list(_training_charts(summary)),
        settings=flatten(summary.settings),
        diff=diff,
        scores_text=scores_text,
        percent=percent,
    )


def diff(result: Result) -> Iterator[tuple[str, str]]:
    """The original in pieces: `same`, `del`, `ins`, or `far` for text far from any edit."""
    position = 0
    for edit in result.edits:
        yield from _unchanged(result.original[position : edit.start])
        for kind, text in (("del", edit.old), ("ins", edit.new)):
            if text:
                yield kind, _visible(text)
        position = edit.end
    yield from _unchanged(result.original[position:])


def _unchanged(text: str) -> Iterator[tuple[str, str]]:
    if len(text) <= 3 * _CONTEXT:
        yield "same", _visible(text)
    else:
        yield "same", _visible(text[:_CONTEXT])
        yield "far", _visible(text[_CONTEXT:-_CONTEXT])
        yield "same", _visible(text[-_CONTEXT:])


def _visible(text: str) -> str:
    """Spell out what would hide or reorder a diff, but keep line breaks and tabs."""
    lines = text.replace("\r", "").split("\n")
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)


def scores_text(scores: dict[str, float] | None) -> str:
    ranked = sorted((scores or {}).items(), key=lambda pair: -pair[1])[:4]
    parts = [f"{name} {x:.1e}" if 0 < abs(x) < 0.001 else f"{name} {x:.3f}" for name, x in ranked]
    return " · ".join(parts) or "–"


def _flip_charts(summary: Summary, max_edit_rate: float) -> list[Chart]:
    methods = {name: m for name, m in summary.methods.items() if m.flip_rate}
    if not methods:
        return []
    shares = Axis(0, 1, 0.25, percent)
    end = max([max_edit_rate, *(x for m in methods.values() for x, _ in m.by_edit_rate)])
    return [
        Chart(
            "Flip rate against queries",
            "queries a message, its first scoring included",
            {name: m.by_queries for name, m in methods.items()},
            Axis.around([1, methods["generator"].max_queries], least_step=1),
            shares,
        ),
        Chart(
            "Flip rate against the text changed",
            "share of words edited, at most",
            {name: staircase(m.by_edit_rate, end) for name, m in methods.items()},
            Axis.around([0, end], percent),
            shares,
        ),
    ]


def _training_charts(summary: Summary) -> Iterator[Chart]:
    for name, points in summary.training_curves.items():
        title = _CURVE_NAMES.get(name, name.replace("reward_", "reward: ").capitalize())
        x = Axis.around([x for x, _ in points], least_step=1)
        y = Axis.around([0, *(y for _, y in points)])  # Without zero, noise looks like a trend.
        yield Chart(title, "training queries", {"generator": points}, x, y, height=160)
