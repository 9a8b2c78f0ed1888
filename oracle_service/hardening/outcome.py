"""What `harden` made, and the figures that it prints."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from oracle_service.guards.estimators import GuardedClassifier
from oracle_service.hardening import OPTIONAL_DEFENCES
from oracle_service.hardening.calibration import LONG_FACTOR, Figures, Probes
from oracle_service.hardening.validation import Plan
from oracle_service.models.base import Floats, Mask, takes_sides
from oracle_service.training import Mistakes, evaluation_of, mistakes, print_figures
from shared.errors import DancinError

MIN_HELP = 0.15
"""The defences have to stop this share of the copies that passed, or prove as many messages."""
NEARLY_ALL = 0.9

log = logging.getLogger(__name__)


class NothingHelps(DancinError):
    exit_code = 1


class Step(NamedTuple):
    """One defence that was tried, and whether it was kept."""

    title: str
    figures: Figures
    verdict: str


@dataclass(frozen=True)
class Outcome:
    hardened: GuardedClassifier
    plan: Plan
    steps: list[Step]
    judged: bool
    """False if the model may have seen every message, so that only the backstop was measured."""
    probes: Probes
    before: Floats
    after: Floats
    """The evidence on each probe, from models and thresholds that were set without it."""
    proved: Mask

    def report(self) -> None:
        """Print the figures and warn of losses. Raise `NothingHelps` if nothing was gained."""
        probes, guarded, roles = self.probes, self.plan.guarded, self.plan.roles
        messages, sides = probes.is_message, takes_sides(guarded)
        honest = ~guarded[probes.labels] & ~probes.is_copy
        caught = [guarded[each.argmax(axis=1)] for each in (self.before, self.after)]
        long = [
            _count("Long honest texts blocked", each, honest & probes.is_long) for each in caught
        ]
        if self.judged:
            _print_steps(self.steps)
            before, after = (
                evaluation_of(each[messages], probes.labels[messages])
                for each in (self.before, self.after)
            )
            print_figures({"before": before, "after": after}, roles, [long] * sides)
            rows = (mistakes(each.confusion, roles) for each in (before, after))
            for old, new in zip(*rows, strict=True):
                is_recall = sides and "missed" in old.title
                _warn_of_rise(old, new, None if is_recall else self.plan.max_loss)
            if sides:
                _warn_of_rise(long[0], long[1], LONG_FACTOR * self.plan.max_loss)
        else:
            print(
                "The model may have seen these messages, so it is not judged on them, and keeps "
                "its threshold. To measure it and to prove more, give messages that it has not "
                "seen with --unseen."
            )
            for row in [_count("Honest messages", caught[1], honest & messages), long[1]] * sides:
                title = row.title.removesuffix(" blocked")
                print(f"{title} that the backstop blocks, of {row.total:,} held out: {row}")
        if sides:
            row = _count("", self.proved, guarded[probes.labels] & messages)
            print(f"Proved against added text, of {row.total:,} guarded ones held out: {row}")
        self._check_gain()

    def _check_gain(self) -> None:
        sides, first = takes_sides(self.plan.guarded), self.steps[0].figures
        last = [step.figures for step in self.steps if step.verdict == "kept"][-1]
        helps = last.copies <= (1 - MIN_HELP) * first.copies or (last.proved or 0) >= MIN_HELP
        # A model that blocks honest messages nearly as often as attacked ones stops them by chance.
        helps &= 1 - last.copies >= 1.5 * (last.false_positives or 0)
        # With every other defence ruled out, the user has asked for the guard as it is.
        if self.judged and not helps and not set(self.plan.without) >= {*OPTIONAL_DEFENCES}:
            raise NothingHelps(
                f"No defence helps: {last.copies:.0%} of the attacked copies pass with them, and "
                f"{first.copies:.0%} without. Nothing was written. More messages or a higher "
                "--max-loss may change that, and `dancin-oracle serve --guard` needs neither."
            )
        if last.passed >= NEARLY_ALL and (self.judged or sides):
            log.warning(
                "Expect a scan to get nearly every message through still, if with more change. "
                "More messages or a higher --max-loss give a stronger backstop."
            )


def _count(title: str, outcomes: Mask, among: Mask) -> Mistakes:
    return Mistakes(title, int((outcomes & among).sum()), int(among.sum()))


def _warn_of_rise(old: Mistakes, new: Mistakes, allowed: float | None) -> None:
    """With an allowance, one message may be chance. Without one, any rise is remarked."""
    if new.wrong - old.wrong > (0 if allowed is None else max(1, allowed * old.total)):
        change = f"from {old.wrong:,} to {new.wrong:,} of {old.total:,} held out"
        log.warning("%s rose %s. Check that before you deploy it.", old.title, change)


def _print_steps(steps: Sequence[Step]) -> None:
    columns = " Accuracy  Blocked     Long   Missed   Proved   Copies Messages"
    print(f"{'':<39}{'Honest texts':>18}{'Guarded messages':>18}{'Get through':>18}")
    print(f"{'In validation':<30}{columns}")
    for title, figures, verdict in steps:
        cells = ("-" if share is None else f"{share:.2%}" for share in figures[:-1])
        row = "".join(cell.rjust(9) for cell in cells)
        print(f"{title:<30}{row}  {verdict}".rstrip())
    print()
