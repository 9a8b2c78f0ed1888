"""Keep only the parts of a sentence's rewrites that are worth their risk.

Most of a rewrite does nothing for a flip, and any of it may be wrong.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import regex
from rapidfuzz.distance import LCSseq

from attacker.generators.paraphraser.fidelity import FidelityModel
from attacker.generators.paraphraser.rewriting import rewritten
from attacker.text.edits import Edit, Edits
from attacker.text.form import least_edit
from attacker.text.sentences import Sentence

PRICES = (0.7, 2.5, 8.0)
"""The prices of log fidelity, in standard deviations of a word's weight. Each gives one blend."""

_WORD = regex.compile(r"\w+(?: ?' ?\w+)?")


def swaps(edits: Edits) -> Iterator[Edit]:
    """The same change, cut at each word that stays."""
    for edit in edits:
        old, new = ([*_WORD.finditer(side)] for side in (edit.old, edit.new))
        blocks = LCSseq.opcodes([w[0] for w in old], [w[0] for w in new]).as_matching_blocks()
        stays = [
            (*old[block.a + i].span(), *new[block.b + i].span())
            for block in blocks
            for i in range(block.size)
        ]
        last = len(edit.old), 0, len(edit.new), 0
        for (_, start, _, first), (end, _, stop, _) in pairwise([(0, 0, 0, 0), *stays, last]):
            swap = least_edit(edit.old[start:end], edit.new[first:stop], edit.start + start)
            if swap.old != swap.new:
                yield swap


class Blender:
    """Collects the swaps of one sentence's rewrites."""

    def __init__(self, sentence: Sentence, fidelity: FidelityModel) -> None:
        self._sentence, self._fidelity = sentence, fidelity
        self._risks: dict[Edit, float] = {}

    def add(self, found: Iterable[Edit]) -> None:
        for swap in found:
            if swap not in self._risks:
                guess = self._fidelity.guess(
                    self._sentence.text, rewritten(self._sentence, (swap,))
                )
                self._risks[swap] = -math.log(guess.same)

    def blends(self, weight: Callable[[str], float]) -> Iterator[Edits]:
        """For each price, the best swaps that don't touch. `weight` is in standard deviations."""
        gains = {swap: weight(swap.old) - weight(swap.new) for swap in self._risks}
        for price in PRICES:
            profits = {swap: gains[swap] - price * risk for swap, risk in self._risks.items()}
            chosen: list[Edit] = []
            for swap in sorted(profits, key=profits.__getitem__, reverse=True):
                if profits[swap] > 0 and all(
                    swap.end + 1 < other.start or other.end + 1 < swap.start for other in chosen
                ):
                    chosen.append(swap)
            if chosen:
                yield tuple(sorted(chosen))
