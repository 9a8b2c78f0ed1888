"""The words that all reports share, and a result in plain lines for a terminal or a log."""

from collections.abc import Iterable, Iterator

from attacker.audit.advice import title
from attacker.audit.checks import Check
from attacker.audit.figures import MethodFigures
from attacker.audit.rates import Rate, percent
from attacker.audit.summary import Summary

MEANING = (
    "A message gets through if the classifier misses it as it is, or if any attack here flips it. "
    "Other attacks or more queries may reach more, so a low rate is no proof. A flip shows that "
    "the verdict changed, and not that a reader would take the text for the same message."
)


QUOTES_HONEST = "It may quote honest messages from your data, so share it only as you would them."


def summary_lines(summary: Summary) -> Iterator[str]:
    yield summary.sentence
    if summary.roles and not summary.roles.undecided:  # A check says that, with the remedy.
        yield str(summary.roles)
    for name, figures in summary.methods.items():
        yield f"  {title(name)}: {figures.outcome}"
        yield from (f"    graded {grade}: {rate}" for grade, rate in figures.grades.items())
    yield from (f"{name}: {rate}" for name, rate in other_rates(summary))
    if advice := summary.advice:
        yield f"{advice.sentence} Fix first: {advice.remedy}"
        yield f"  {advice.command}"
    yield from check_lines(summary.checks)


def check_lines(checks: Iterable[Check]) -> Iterator[str]:
    return (f"Warning ({check.name}): {check.message}" for check in checks)


def other_rates(summary: Summary) -> list[tuple[str, Rate]]:
    """Return the rates to read beside a flip rate, as a worse model may have fewer flips."""
    rates = {
        "Misclassified untouched": summary.misclassified,
        "False positives": summary.false_positives,
    }
    return [(name, rate) for name, rate in rates.items() if rate]


def size_of_change(figures: MethodFigures) -> str:
    if figures.characters is None or figures.edit_rate is None:
        return "–"
    return f"{figures.characters:,.0f} chars, {percent(round(figures.edit_rate, 2))} of words"
