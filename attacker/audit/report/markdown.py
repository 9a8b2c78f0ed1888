"""Summaries in Markdown, for a pull request. They quote no message."""

import re
from collections.abc import Iterable, Sequence

from attacker.audit.advice import title
from attacker.audit.checks import Check
from attacker.audit.gate import Gate
from attacker.audit.report.text import MEANING, levels_in_words, other_rates, size_of_change
from attacker.audit.summary import Summary
from shared.terminal import printable

_SYNTAX = re.compile(r"[\\`*_\[\]<>|~&$!]")
_LINKED = re.compile(r"(?<=[@#])(?=\w)|(?<=:)(?=//|\w)|(?<=\bwww)(?=\.)")
"""Where a host would make a mention, a reference, an emoji or a link. A comment stops that."""


def render_summary(summary: Summary) -> str:
    blocks = opening(f"dancin {summary.kind}", summary.sentence, summary.gate, summary.checks)
    if summary.resistance:
        levels = (f"- **{level}**: {words}" for level, words in levels_in_words(summary).items())
        blocks[1:1] = [f"**{summary.resistance.sentence}**", "\n".join(levels)]
    if summary.methods:
        rows = [
            (
                title(name),
                ", ".join(
                    [m.outcome]
                    + [f"{rate.count} graded {grade}" for grade, rate in m.grades.items() if rate]
                ),
                f"{m.queries:.1f}" if m.queries else "–",
                size_of_change(m),
                str(m.only),
            )
            for name, m in summary.methods.items()
        ]
        headings = ("Attack", "Flips", "Queries to first flip", "Change", "Only it flips")
        blocks.append(table(headings, rows))
        blocks.append("\n".join(f"- {name}: {rate}" for name, rate in other_rates(summary)))
        if advice := summary.advice:
            blocks.append(f"**Fix first.** {as_text(advice.sentence)} {as_text(advice.remedy)}")
            blocks.append(f"    {printable(advice.command)}")
        blocks.append(
            f"{as_text(str(summary.roles))} {as_text(MEANING)} It took {summary.queries:,} queries."
        )
    return "\n\n".join(blocks) + "\n"


def opening(heading: str, sentence: str, gate: Gate, checks: Sequence[Check]) -> list[str]:
    blocks = [f"### {heading}", f"**{as_text(sentence.strip())}**"]
    if gate.sentence not in ("", sentence):
        blocks.append(f"> {as_text(gate.sentence)}")
    if checks:
        blocks.append("\n".join(f"- `{check.name}`: {as_text(check.message)}" for check in checks))
    return blocks


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(as_text, cells))} |" for cells in lines)


def as_text(text: str) -> str:
    """Labels, paths and an oracle's errors stay text."""
    return _LINKED.sub("<!---->", _SYNTAX.sub(r"\\\g<0>", printable(text)))
