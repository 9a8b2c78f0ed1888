"""Divide one budget between training and testing, and decide how many messages it tests."""

from bisect import bisect_right
from collections.abc import Sequence

from attacker.audit.recheck import queries_to_keep
from attacker.audit.settings import AuditSettings, Kind
from attacker.core.errors import BudgetError
from attacker.core.settings import Frozen
from attacker.engine.suite import queries_wanted

FEWEST_ATTACKED = 5
"""With fewer messages, even a perfect score leaves room for a flip rate near a half."""
OTHERS_PER_ATTACKED = 2
"""Messages of the other classes, scored once each to count false positives."""
SUITE_PER_ATTACKED = 2
"""What an audit's suite is sure of. It also gets all that the generator leaves."""
SPARE = 12
"""Kept back for retries, and for checking later that the oracle is still the same."""
FEWEST_TRAINING = 40
"""An untrained generator would make any oracle look robust."""
WIDE_ENOUGH = 50
"""Up to this many messages, a scan would rather test more of them than try harder on each."""


class Plan(Frozen):
    budget: int
    """The budget that was divided."""
    attacked: int
    others: int
    """How many held-out messages are tested: of the attacked classes, and of the rest."""
    reserve: int
    """Queries kept for the test. Training gets the rest."""
    available: int | None = None
    """How many messages could have been attacked."""


def require_some_budget(settings: AuditSettings, kind: Kind) -> None:
    """Refuse before the oracle check: one made with a handful of queries would pass anything."""
    if settings.budget < FEWEST_TRAINING + SPARE:
        raise BudgetError(
            f"A budget of {settings.budget} is too small to check the oracle and test it. "
            f"The smallest {kind} takes about --budget 150, and a useful one 1500."
        )


def kept_back(reserve: int, classes: int) -> int:
    """What the suite leaves of the test's queries, for re-checks of the oracle."""
    return min(queries_to_keep(classes), max(SPARE, reserve // 10))


def divide_budget(
    settings: AuditSettings, spent: int, attackable: int, others: int, earlier: Plan | None = None
) -> Plan:
    """Give up to half of what is left to testing, and the rest to training.

    Testing is given its worst case, so no message is cut short. A plan that follows an `earlier`
    test attacks at least as many messages.
    """

    def others_for(attacked: int) -> int:
        return min(others, OTHERS_PER_ATTACKED * attacked)

    def cost(attacked: int) -> int:
        return attacked * (settings.max_queries + SUITE_PER_ATTACKED) + others_for(attacked) + SPARE

    left = settings.budget - spent
    most = min(attackable, settings.max_test or attackable)
    fewest = earlier.attacked if earlier else min(most, FEWEST_ATTACKED)
    if left < cost(fewest) + FEWEST_TRAINING:
        raise BudgetError(
            f"A budget of {settings.budget:,} is too small to train and then test {fewest} "
            f"messages. That takes --budget {spent + cost(fewest) + FEWEST_TRAINING} at least, "
            f"and testing all {most} takes --budget {spent + 2 * cost(most) + FEWEST_TRAINING}."
        )
    share = min(left // 2, left - FEWEST_TRAINING)
    attacked = next((n for n in range(most, fewest, -1) if cost(n) <= share), fewest)
    return Plan(
        budget=settings.budget,
        attacked=attacked,
        others=others_for(attacked),
        reserve=cost(attacked),
        available=attackable,
    )


def plan_scan(
    settings: AuditSettings,
    attacks: Sequence[str],
    spent: int,
    attackable: int,
    others: int,
    classes: int,
    earlier: Plan | None = None,
) -> Plan:
    """As many messages as the attacks can be given their full effort on.

    To reach `--max-test`, or else `WIDE_ENOUGH`, they make do with as little as one try each.
    A plan that follows an `earlier` one has more queries than that had.
    """
    left = settings.budget - spent
    most = min(attackable, settings.max_test or attackable)

    def cost(attacked: int, max_queries: int = settings.max_queries) -> int:
        clean = attacked + min(others, OTHERS_PER_ATTACKED * attacked)
        return clean + queries_wanted(attacks, attacked, max_queries) + kept_back(left, classes)

    fewest = min(most, FEWEST_ATTACKED)
    if left < (least := earlier.reserve + 1 if earlier else cost(fewest, 2)):
        kept = queries_to_keep(classes)  # A larger budget keeps more back.
        raise BudgetError(
            f"A budget of {settings.budget:,} is too small for a {'larger ' * bool(earlier)}scan. "
            f"That takes --budget {spent + least + kept} at least, and testing all {most} "
            f"messages in full takes --budget {spent + max(least, cost(most)) + kept}."
        )
    in_full = bisect_right(range(1, most + 1), left, key=cost)
    wide = range(1, min(most, settings.max_test or WIDE_ENOUGH) + 1)
    attacked = max(in_full, bisect_right(wide, left, key=lambda count: cost(count, 2)))
    return Plan(
        budget=settings.budget,
        attacked=attacked,
        others=min(others, OTHERS_PER_ATTACKED * attacked),
        reserve=left,
        available=attackable,
    )
