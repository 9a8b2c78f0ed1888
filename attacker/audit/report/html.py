"""`report.html`: one file that works offline."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from markupsafe import Markup

from attacker.audit.advice import advise, seen, title
from attacker.audit.figures import ClassFigures
from attacker.audit.rates import percent
from attacker.audit.record import Record
from attacker.audit.rejections import named_rows, rejected_in
from attacker.audit.report.charts import Chart, change_chart
from attacker.audit.report.document import TEMPLATES, render_document
from attacker.audit.report.reveal import REWRITE_FILES, render_rewrite
from attacker.audit.report.text import MEANING, QUOTES_HONEST, size_of_change
from attacker.audit.resistance import LEVEL_WORDS
from attacker.audit.summary import Summary
from attacker.core.results import Result
from attacker.core.settings import flatten
from shared.terminal import printable

MOST_EXAMPLES = 250
"""The most examples of one attack. Thousands would make the page slow to open."""
_COLOURS = 11
"""How many line colours the style sheet defines."""
_RUN = "@dancin-run@"
"""It stands for the run's folder in a command, and needs no quotes in a shell."""
_CURVE_NAMES = {
    "kl": "KL",
    "flip_rate": "Flip rate",
    "reward_held_out": "Reward on held-out messages",
}


def render_html(record: Record, summary: Summary, quote: bool) -> str:
    """Rejected flips stay among the examples as they were, so that they can be restored."""

    def command(words: str) -> Markup:
        """Mark each mention of the run's folder, which the script corrects in a copied run."""
        folder = Markup('<span class="run">%s</span>') % printable(shlex.quote(record.folder))
        return folder.join(printable(words).split(_RUN))

    def rejection(row: Result) -> Markup:
        words = shlex.join(("--id", str(row.id), "--attack", str(row.attack)))
        return command(f"dancin reject --run {_RUN}") + f" {printable(words)}"

    rows = named_rows(record.trials)
    colours = {name: f"s{n % _COLOURS}" for n, name in enumerate(summary.methods)}
    is_rejected, shown = rejected_in(record), _examples(rows) if summary.methods and quote else []
    examples = [(row.as_read(), "rejected" if is_rejected(row) else row.status) for row in shown]
    advice = advise(summary.methods, record.model_copy(update={"folder": record.folder and _RUN}))
    functions: dict[str, Any] = {
        f.__name__: f for f in (title, seen, render_rewrite, rejection, percent, printable)
    } | {f.__name__: f for f in (scores_text, size_of_change)}
    return render_document(
        TEMPLATES,
        "report",
        shared=REWRITE_FILES,
        summary=summary,
        is_kept=bool(record.folder),
        first_fix=advice and command(advice.command),
        training=record.training,
        meaning=MEANING,
        level_words=LEVEL_WORDS,
        quotes_honest=QUOTES_HONEST,
        examples=examples,
        left_out=len(rows) - len(examples),
        by_class=sorted(summary.classes.items(), key=lambda item: -_through(item[1])),
        many_classes=len({c for p in summary.confusions for c in (p.label, p.verdict)}) > 2,
        colours=colours,
        flip_charts=_flip_charts(summary, colours),
        training_charts=list(_training_charts(summary)),
        learned=record.learned if quote else [],
        settings=flatten(summary.settings),
        **functions,
    )


def _through(figures: ClassFigures) -> float:
    return figures.gets_through.low if figures.gets_through else -1


def _examples(rows: Sequence[Result]) -> list[Result]:
    """Put flips first, with the attacks in turn, so that the first few show one of each."""
    turns: dict[str | None, int] = {}
    ranked: list[tuple[bool, int, int, Result]] = []
    for row in sorted(rows, key=lambda row: row.status != "flipped"):
        turns[row.attack] = turn = turns.get(row.attack, 0) + 1
        if turn <= MOST_EXAMPLES:
            ranked.append((row.status != "flipped", turn, len(ranked), row))
    return [row for *_, row in sorted(ranked)]


def scores_text(scores: dict[str, float] | None) -> str:
    ranked = sorted((scores or {}).items(), key=lambda pair: -pair[1])[:4]
    parts = [f"{name} {x:.1e}" if 0 < abs(x) < 0.001 else f"{name} {x:.3f}" for name, x in ranked]
    return " · ".join(parts) or "–"


def _flip_charts(summary: Summary, colours: dict[str, str]) -> dict[str, Chart]:
    methods = {colours[name]: m for name, m in summary.methods.items() if m.flip_rate}
    charts = {}
    if through := summary.gets_through:
        lines = {"worst": (summary.by_change, through.value)}
        for name, m in methods.items():
            untouched, flipped = m.by_change[0][1], m.statuses.get("flipped", 0) / through.total
            lines[name] = m.by_change, untouched + flipped
        charts["change"] = change_chart(lines, height=124)
    if methods:
        charts["queries"] = Chart(
            "Flip rate against queries",
            "queries a message, its first scoring included",
            {name: m.by_queries for name, m in methods.items()},
            shares="y",
        )
    return charts


def _training_charts(summary: Summary) -> Iterator[Chart]:
    for name, points in summary.training_curves.items():
        heading = _CURVE_NAMES.get(name, name.replace("reward_", "reward: ").capitalize())
        yield Chart(heading, "training queries", {"s0": points}, height=136)
