"""Divide one budget between training and testing, and decide how many messages it tests."""

from bisect import bisect_right
from collections.abc import Callable, Sequence

from attacker.audit.recheck import queries_to_keep
from attacker.audit.settings import AuditSettings, Kind
from attacker.core.errors import BudgetError
from attacker.core.settings import Frozen
from attacker.engine.schedules import fewest_queries, queries_wanted

FEWEST_ATTACKED = 5
"""With fewer messages, even a perfect score leaves room for a flip rate near a half."""
OTHERS_PER_ATTACKED = 2
"""Messages of the other classes, scored before the attacks. What those leave pays for more."""
SPARE = 12
"""Kept back for retries, and for checking later that the oracle is still the same."""
FEWEST_TRAINING = 40
"""An untrained generator would make any oracle look robust."""
WIDE_ENOUGH = 50
"""Up to this many messages, testing more of them is preferred to trying harder on each."""

Cost = Callable[[int], int]
"""From a number of attacked messages to the queries that their test takes."""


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
    settings: AuditSettings,
    attacks: Sequence[str],
    spent: int,
    attackable: int,
    others: int,
    earlier: Plan | None = None,
) -> Plan:
    """Give up to half of what is left to testing, and the rest to training.

    The generator is given its worst case, so no message is cut short, and the other attacks as
    much as in a scan. A plan that follows an `earlier` test attacks at least as many messages.
    """

    def cost(attacked: int, suite: int) -> int:
        generator = attacked * (settings.max_queries + 1)  # A flip is scored a second time.
        return generator + _clean(attacked, others) + suite + SPARE

    def in_full(attacked: int) -> int:
        return cost(attacked, queries_wanted(attacks, attacked, settings.max_queries))

    def thinly(attacked: int) -> int:
        return cost(attacked, fewest_queries(attacks, attacked))

    left = settings.budget - spent
    most = min(attackable, settings.max_test or attackable)
    fewest = earlier.attacked if earlier else min(most, FEWEST_ATTACKED)
    if left < (least := cost(fewest, 0) + FEWEST_TRAINING):
        raise BudgetError(
            f"A budget of {settings.budget:,} is too small to train and then test {fewest} "
            f"messages. That takes --budget {spent + least} at least, "
            f"and testing all {most} takes --budget {spent + 2 * in_full(most) + FEWEST_TRAINING}."
        )
    share = min(left // 2, left - FEWEST_TRAINING)
    attacked = max(fewest, _affordable(in_full, thinly, share, most, WIDE_ENOUGH))
    return Plan(
        budget=settings.budget,
        attacked=attacked,
        others=min(others, OTHERS_PER_ATTACKED * attacked),
        reserve=max(cost(attacked, 0), min(in_full(attacked), share)),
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
        suite = queries_wanted(attacks, attacked, max_queries)
        return _clean(attacked, others) + suite + kept_back(left, classes)

    fewest = min(most, FEWEST_ATTACKED)
    if left < (least := earlier.reserve + 1 if earlier else cost(fewest, 2)):
        kept = queries_to_keep(classes)  # A larger budget keeps more back.
        raise BudgetError(
            f"A budget of {settings.budget:,} is too small for a {'larger ' * bool(earlier)}scan. "
            f"That takes --budget {spent + least + kept} at least, and testing all {most} "
            f"messages in full takes --budget {spent + max(least, cost(most)) + kept}."
        )
    wide = settings.max_test or WIDE_ENOUGH
    attacked = _affordable(cost, lambda count: cost(count, 2), left, most, wide)
    return Plan(
        budget=settings.budget,
        attacked=attacked,
        others=min(others, OTHERS_PER_ATTACKED * attacked),
        reserve=left,
        available=attackable,
    )


def _clean(attacked: int, others: int) -> int:
    return attacked + min(others, OTHERS_PER_ATTACKED * attacked)


def _affordable(in_full: Cost, thinly: Cost, queries: int, most: int, wide: int) -> int:
    """Count the messages that `queries` test in full, or up to `wide` with one try an attack."""
    return max(
        bisect_right(range(1, most + 1), queries, key=in_full),
        bisect_right(range(1, min(most, wide) + 1), queries, key=thinly),
    )
