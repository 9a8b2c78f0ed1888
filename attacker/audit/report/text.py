"""The words that all reports share, and a result in plain lines for a terminal or a log."""

from collections.abc import Iterable, Iterator

from attacker.audit.advice import title
from attacker.audit.checks import Check
from attacker.audit.figures import MethodFigures, characters_changed
from attacker.audit.rates import Rate, percent
from attacker.audit.resistance import LEVEL_WORDS, Level
from attacker.audit.summary import Summary
from attacker.core.results import Result

MEANING = (
    "A message gets through if the classifier misses it as it is, or if any attack here flips it. "
    "Resistance is the mean share of a message's characters that its smallest flip changes. A "
    "missed message counts as 0, and none as more than 1. Other attacks or more queries may reach "
    "more, so a good figure is no proof. A flip shows that the verdict changed, and not that a "
    "reader would take the text for the same message."
)


QUOTES_HONEST = "It may quote honest messages from your data, so share it only as you would them."


def summary_lines(summary: Summary) -> Iterator[str]:
    if summary.resistance:
        yield summary.resistance.sentence
    yield from (f"  {level}: {words}" for level, words in levels_in_words(summary).items())
    yield summary.sentence
    if summary.roles and not summary.roles.undecided:  # A check says that, with the remedy.
        yield str(summary.roles)
    if summary.methods:
        yield "Flips by each attack:"
    for name, figures in summary.methods.items():
        change = f", by changing {size_of_change(figures)}" if figures.change else ""
        yield f"  {title(name)}: {figures.outcome}{change}"
        yield from (f"    graded {grade}: {rate}" for grade, rate in figures.grades.items())
    yield from (f"{name}: {rate}" for name, rate in other_rates(summary))
    if advice := summary.advice:
        yield f"{advice.sentence} Fix first: {advice.remedy}"
        yield f"  {advice.command}"
    yield from check_lines(summary.checks)


def levels_in_words(summary: Summary) -> dict[Level, str]:
    return {
        level: f"{percent(rate.value)} get through {LEVEL_WORDS[level]}" if rate else "not measured"
        for level, rate in summary.levels.items()
    }


def check_lines(checks: Iterable[Check]) -> Iterator[str]:
    return (f"Warning ({check.name}): {check.message}" for check in checks)


def other_rates(summary: Summary) -> list[tuple[str, Rate]]:
    """Return the rates to read beside a flip rate, as a worse model may have fewer flips."""
    rates = {
        "Misclassified untouched": summary.misclassified,
        "False positives": summary.false_positives,
    }
    return [(name, rate) for name, rate in rates.items() if rate]


def size_of_change(measured: MethodFigures | Result) -> str:
    """Write the change of a rewrite, or the median change of an attack's flips."""
    characters = (
        characters_changed(measured) if isinstance(measured, Result) else measured.characters
    )
    if characters is None or measured.change is None:
        return "–"
    return f"{percent(measured.change)} ({characters:,.0f} chars)"
