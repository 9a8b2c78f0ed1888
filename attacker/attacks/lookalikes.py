"""Write the words that hold the verdict in letters that only look the same."""

from attacker.attacks.common.attack import HARDEN, OR_GUARD, AttackEntry
from attacker.attacks.common.disguising import WordDisguise
from shared.disguises import FAMILIES


class Lookalikes(WordDisguise):
    family = FAMILIES["lookalikes"]


ENTRY = AttackEntry(
    title="Look-alike letters",
    sees="the same words",
    changes="letters from other scripts, accents, digits for letters, full-width and styled forms",
    remedy=f"Map look-alike letters to plain ones before scoring. {OR_GUARD}",
    command=HARDEN,
    build=Lookalikes,
)
