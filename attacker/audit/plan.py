"""Divide one budget between training and testing."""

from attacker.audit.settings import AuditSettings
from attacker.errors import BudgetError
from attacker.frozen import Frozen

FEWEST_ATTACKED = 5
"""With fewer messages, even a perfect score leaves room for a flip rate near a half."""
OTHERS_PER_ATTACKED = 2
"""Messages of the other classes, scored once each to count false positives."""
PROBES = 2
SPARE = 12
"""Kept back for retries, and for checking later that the oracle is still the same."""
FEWEST_TRAINING = 40
"""An untrained generator would make any oracle look robust."""


class Plan(Frozen):
    budget: int
    """The budget that was divided."""
    attacked: int
    others: int
    """How many held-out messages are tested: of the attacked classes, and of the rest."""
    reserve: int
    """Queries kept for the test. Training gets the rest."""


def require_some_budget(settings: AuditSettings) -> None:
    """Refuse before the oracle check: one made with a handful of queries would pass anything."""
    if settings.budget < FEWEST_TRAINING + SPARE:
        raise BudgetError(
            f"A budget of {settings.budget} is too small to check the oracle, train and test. "
            "The smallest audit takes about --budget 150, and a useful one 1500."
        )


def divide_budget(
    settings: AuditSettings, spent: int, attackable: int, others: int, earlier: Plan | None = None
) -> Plan:
    """Give up to half of what is left to testing, and the rest to training.

    Testing is given its worst case, so no message is cut short. The probes are sure of one query
    a message each, and also get whatever the attack leaves. A plan that follows an `earlier` test
    attacks at least as many messages.
    """

    def others_for(attacked: int) -> int:
        return min(others, OTHERS_PER_ATTACKED * attacked)

    def cost(attacked: int) -> int:
        return attacked * (settings.max_queries + PROBES) + others_for(attacked) + SPARE

    left = settings.budget - spent
    most = min(attackable, settings.max_test)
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
    )
