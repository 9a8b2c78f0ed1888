"""A comparison as tables, as Markdown and as a page. None of them quotes a message."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import get_args

from attacker.audit.compare import Comparison
from attacker.audit.ranking import Ranked
from attacker.audit.rates import percent
from attacker.audit.report.charts import change_chart
from attacker.audit.report.document import TEMPLATES, render_document
from attacker.audit.report.markdown import as_text, opening, table
from attacker.audit.resistance import LEVEL_WORDS, Level
from shared.outputs import OutputKind
from shared.terminal import printable

Table = list[Sequence[str]]
"""The headings, and then the rows."""

_COLOURS = 8
"""How many of the style sheet's line colours a comparison uses."""
_MARKDOWN = re.compile(rb"### dancin compare\n(?:(?:\*\*|> |- `|\| ).*\n|\n)*")
_PAGE = re.compile(rb"<!doctype html>\n(?:<.*\n)*?<title>dancin compare</title>(?s:.*)</html>\n?")
MARKDOWN = OutputKind("a comparison", lambda path: bool(_MARKDOWN.fullmatch(path.read_bytes())))
PAGE = OutputKind("a comparison's page", lambda path: bool(_PAGE.fullmatch(path.read_bytes())))


def ranking_table(ranking: Sequence[Ranked]) -> Table:
    levels = map(str.capitalize, get_args(Level))
    rows: Table = [("Run", "Resistance", *levels, "False positives", "Queries")]
    for run in ranking:
        rates = (*run.levels.values(), run.false_positives)
        shares = (percent(rate.value) if rate else "not measured" for rate in rates)
        rows.append((run.name, str(run.resistance or "not measured"), *shares, f"{run.queries:,}"))
    return rows


def ranking_sentence(ranking: Sequence[Ranked]) -> str:
    """Say which run leads, and which neighbours can't be told apart."""
    ties = (
        f" {above.name} and {run.name} can't be told apart."
        for above, run in pairwise(ranking)
        if run.tied
    )
    return f"By resistance, {ranking[0].name} ranks first.{''.join(ties)}"


def change_table(comparison: Comparison) -> Table:
    return [("", *comparison.names, "Change"), *((row.name, *row.cells) for row in comparison.rows)]


def render_markdown(comparison: Comparison) -> str:
    blocks = opening("dancin compare", comparison.sentence, comparison.gate, comparison.checks)
    ranking, changes = ranking_table(comparison.ranking), change_table(comparison)
    blocks += [table(ranking[0], ranking[1:]), f"> {as_text(ranking_sentence(comparison.ranking))}"]
    return "\n\n".join([*blocks, table(changes[0], changes[1:])]) + "\n"


def render_page(comparison: Comparison) -> str:
    # A chart knows its lines by their classes, so the second class keeps repeated colours apart.
    runs = {f"s{n % _COLOURS} run{n}": run for n, run in enumerate(comparison.ranking)}
    lines = {
        colour: (run.by_change, through.value)
        for colour, run in runs.items()
        if (through := run.levels["any"])
    }
    return render_document(
        TEMPLATES,
        "comparison",
        shared=["report.css"],
        comparison=comparison,
        runs=runs,
        ranking=ranking_table(comparison.ranking),
        ties=ranking_sentence(comparison.ranking),
        changes=change_table(comparison),
        chart=change_chart(lines),
        level_words=LEVEL_WORDS,
        printable=printable,
    )
