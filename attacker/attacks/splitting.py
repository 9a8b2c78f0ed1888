"""Break up the words that hold the verdict, or run them into their neighbours."""

from attacker.attacks.common.attack import HARDEN, OR_GUARD, AttackEntry
from attacker.attacks.common.disguising import WordDisguise
from shared.disguises import FAMILIES


class Splitting(WordDisguise):
    family = FAMILIES["splitting"]


ENTRY = AttackEntry(
    title="Split words",
    sees="the same words",
    changes="words broken up or run together",
    remedy=f"Put broken words together again before scoring. {OR_GUARD}",
    command=HARDEN,
    build=Splitting,
)
