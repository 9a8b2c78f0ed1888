"""What became of each message, over all the attacks that were tried on it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from attacker.audit.rates import Rate, flip_rate, rate_of
from attacker.core.results import Result

Outcome = Literal["misclassified", "flipped", "error", "held", "untried", "refused"]


def by_message(rows: Iterable[Result]) -> dict[str, list[Result]]:
    """Each message's rows, under its text: no text is tested twice."""
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.original].append(row)
    return dict(grouped)


def resisted(row: Result) -> bool:
    """A rewrite was sent in vain. Version 0.1 also wrote `held` where it had sent none."""
    return row.status == "held" and bool(row.closest or row.refused or row.queries > 1)


def outcome(rows: Sequence[Result]) -> Outcome:
    """The worst that the rows of one message show. After an error, a flip may be hiding."""
    if any(row.misclassified for row in rows):
        return "misclassified"
    if all(row.original_refused for row in rows):
        return "refused"
    for status in ("flipped", "error"):
        if any(row.status == status for row in rows):
            return status
    return "held" if any(map(resisted, rows)) else "untried"


def got_through(rows: Sequence[Result]) -> bool | None:
    """None for a message that is classified rightly and had no rewrite scored."""
    if outcome(rows) in ("misclassified", "flipped"):
        return True
    return False if any(map(resisted, rows)) else None


def gets_through(rows: Iterable[Result]) -> Rate | None:
    known = map(got_through, by_message(rows).values())
    return rate_of(through for through in known if through is not None)


@dataclass(frozen=True)
class Tally:
    """A rate, and the messages behind it."""

    rate: Rate | None
    counts: Counter[Outcome]
    overall: bool
    """Whether it is of all that gets through, misclassified messages included, or of flips."""

    @classmethod
    def of_flips(cls, rows: Sequence[Result]) -> "Tally":
        return cls(flip_rate(rows), Counter(outcome([row]) for row in rows), overall=False)

    @classmethod
    def of_all(cls, rows: Sequence[Result]) -> "Tally":
        counts = Counter(map(outcome, by_message(rows).values()))
        return cls(gets_through(rows), counts, overall=True)

    @classmethod
    def by_class(cls, rows: Sequence[Result], overall: bool) -> dict[str, "Tally"]:
        """Return a tally for each attacked class, or nothing if only one was attacked."""
        groups = defaultdict(list)
        for row in rows:
            groups[row.label].append(row)
        count = cls.of_all if overall else cls.of_flips
        return {label: count(groups[label]) for label in sorted(groups)} if len(groups) > 1 else {}

    @property
    def name(self) -> str:
        return "the share that gets through" if self.overall else "the flip rate"

    @property
    def misclassified(self) -> Rate | None:
        total, count = self.counts.total(), self.counts["misclassified"]
        return rate_of(position < count for position in range(total))

    def worst(self, *unknown: Outcome) -> float:
        """The rate if every message with one of these outcomes had flipped."""
        against = self.counts["flipped"] + self.overall * self.counts["misclassified"]
        against += sum(self.counts[name] for name in unknown)
        return against / max(1, against + self.counts["held"] * ("held" not in unknown))
