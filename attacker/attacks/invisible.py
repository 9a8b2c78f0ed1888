"""Break the words that hold the verdict with characters that don't show."""

from attacker.attacks.common.attack import HARDEN, OR_GUARD, AttackEntry
from attacker.attacks.common.disguising import WordDisguise
from shared.disguises import FAMILIES


class Invisible(WordDisguise):
    family = FAMILIES["invisible"]


ENTRY = AttackEntry(
    title="Invisible characters",
    sees="the same words",
    changes="characters that don't show",
    remedy=f"Remove invisible characters before scoring. {OR_GUARD}",
    command=HARDEN,
    build=Invisible,
)
