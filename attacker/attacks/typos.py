"""Misspell the words that hold the verdict."""

from attacker.attacks.common.attack import HARDEN, OR_AUGMENT, AttackEntry
from attacker.attacks.common.disguising import WordDisguise
from attacker.text.negation import count_negations
from shared.disguises import FAMILIES


class Typos(WordDisguise):
    family = FAMILIES["typos"]

    def fits(self, disguised: str) -> bool:
        """A typo that spells another word would say something else."""
        return disguised.lower() not in self.knowledge.material and not count_negations(disguised)


ENTRY = AttackEntry(
    title="Typos",
    sees="the same words, misspelt",
    changes="letters swapped, dropped, doubled or mistyped",
    remedy=f"Go by character n-grams, and train on misspelt copies. {OR_AUGMENT}",
    command=HARDEN,
    build=Typos,
)
