"""Replace a menu's predicted costs by measured ones, for the edits that were really made."""

import math
from dataclasses import dataclass, field

from attacker.generators.editor.costs import Choice, Menu, loss_by_edit
from attacker.generators.editor.workshop import Workshop
from attacker.text.edits import Edit, apply_edits

CLOSE_UP = 40
"""Characters on either side of an edit that are read to see if it is what contradicts."""
NEAR = 0.45
"""The cosine from which a word is ruled out along with one that broke a limit."""

Made = dict[Edit, Choice]
"""The edits of one passage, in order, each with its place in the menu."""


@dataclass
class Corrector:
    """Changes `menu` in place. It belongs to one passage of one attempt."""

    menu: Menu
    shop: Workshop
    _measured: set[Choice] = field(default_factory=set)

    @property
    def text(self) -> str:
        return self.menu.lattice.passage.text

    def review(self, made: Made) -> bool:
        """Learn from the quality checks of `made`, and say whether it passed them."""
        checker, menu = self.shop.checker, self.menu
        (quality,) = checker.check([(self.text, tuple(made))])
        if quality.perplexity_ratio is not None:
            (after,) = self.shop.fluency.surprisals([apply_edits(self.text, made)])
            losses = loss_by_edit(menu.lattice.surprisal, after, list(made))
            for choice, loss in zip(made.values(), losses, strict=True):
                menu.loss[choice] = loss
        if quality.breach == "similarity":
            self.measure_drifts(made, 1 - checker.limits.min_similarity)
        elif quality.breach == "contradiction":
            self._forbid(self._contradicting(made))
        elif quality.breach in ("protected", "negation"):
            # An edit can make a new address or negation out of the words around it.
            self._forbid(
                [c for e, c in made.items() if checker.check_rules(self.text, (e,)).breach]
            )
        return quality.breach is None

    def measure_drifts(self, made: Made, comfort: float) -> bool:
        """If `made` drifts beyond `comfort`, measure its edits one by one, and return true."""
        similarity, text, drift = self.shop.checker.similarity, self.text, self.menu.drift
        whole = 1 - similarity([(text, apply_edits(text, made))])[0]
        if whole <= comfort:
            return False
        new = {edit: c for edit, c in _of_words(made).items() if c not in self._measured}
        cosines = similarity([(text, apply_edits(text, [edit])) for edit in new])
        for (slot, column), cosine in zip(new.values(), cosines, strict=True):
            # Much of an edit's drift is its slot's, so the slot's other words follow it.
            measured = max(1 - cosine, 1e-4)
            drift[slot] *= math.sqrt(measured / float(drift[slot, column]))
            drift[slot, column] = measured
        self._measured.update(new.values())
        # Edits that pull the same way drift further together than apart.
        excess = whole / sum(float(drift[choice]) for choice in made.values())
        for choice in made.values():
            drift[choice] *= excess
        return True

    def _contradicting(self, made: Made) -> list[Choice]:
        """The edits that contradict on their own, or failing that the one that comes nearest."""
        checker, suspects = self.shop.checker, _of_words(made) or made
        assert checker.contradiction is not None
        risks = checker.contradiction([_close_up(self.text, edit) for edit in suspects])
        bar = min(max(risks), checker.limits.max_contradiction)
        return [
            choice for choice, risk in zip(suspects.values(), risks, strict=True) if risk >= bar
        ]

    def _forbid(self, choices: list[Choice]) -> None:
        """Rule out each choice, and in its slot all words that are near it in meaning."""
        vectors = self.shop.lexicon.vectors
        for slot, column in choices:
            words = self.menu.lattice.words[slot]
            self.menu.strain[slot, vectors[words] @ vectors[words[column]] > NEAR] = math.inf


def _of_words(made: Made) -> Made:
    """Without the edits of punctuation, which are not worth measuring one by one."""
    return {edit: c for edit, c in made.items() if any(map(str.isalpha, edit.old + edit.new))}


def _close_up(text: str, edit: Edit) -> tuple[str, str]:
    start = text.rfind(" ", 0, max(0, edit.start - CLOSE_UP)) + 1
    end = text.find(" ", edit.end + CLOSE_UP)
    excerpt = text[start : None if end < 0 else end]
    return excerpt, apply_edits(excerpt, [edit.shifted(-start)])
