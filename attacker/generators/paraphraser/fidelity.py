"""How likely a reader is to accept one rewritten sentence. `training/checker.py` fits this."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import regex
import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import Tensor

from attacker.generators.paraphraser.form import Form
from attacker.generators.paraphraser.lexicon import SIGNS, Lexicon, words_of
from attacker.generators.paraphraser.network import WORD, Network, Prompt, Style
from attacker.generators.paraphraser.sentences import Sentence
from attacker.quality.checker import Pair
from attacker.quality.contradiction import ContradictionModel
from attacker.quality.memo import Memo
from attacker.text import english

FEATURES, ENTAILMENT = 16 + SIGNS, slice(10, 16)
BATCH = 16
OPTIMISM = 0.4
"""Added to the log-odds of a guess, so that a rewrite that may well pass gets checked."""
_CHATTY = regex.compile(english.CHATTY)


class Fidelity(NamedTuple):
    same: float
    """The chance that it means the same, and reads well."""
    gist: float
    """The chance that it at least still makes the same kind of point."""
    entailed: float = 0
    """That chance by entailment alone. The other features go by the network's own way of writing,
    and so fail most sound rewrites of a writer that has another."""


class Features:
    """Entailment both ways, how well each text explains the other, and signs of damage."""

    def __init__(self, network: Network, entailment: ContradictionModel, lexicon: Lexicon) -> None:
        self.network, self.entailment, self.lexicon = network, entailment, lexicon

    def __call__(self, pairs: Sequence[Pair]) -> NDArray[np.float64]:
        """(pairs, features)"""
        shown = [_shown(*pair) for pair in pairs]
        forth = self._losses([(_prompt(before, after), after) for before, after in shown])
        back = self._losses([(Prompt(after, "back"), before) for before, after in shown])
        both_ways = [*shown, *((after, before) for before, after in shown)]
        entailment = np.log(np.array(self.entailment.probabilities(both_ways)) + 1e-4)
        signs = [self.lexicon.signs(*pair) for pair in pairs]
        return np.column_stack([forth, back, *np.split(entailment, 2), signs])

    @torch.no_grad()
    def _losses(self, rows: Sequence[tuple[Prompt, str]]) -> list[list[float]]:
        order = sorted(range(len(rows)), key=lambda i: len(rows[i][0].text) + len(rows[i][1]))
        found: dict[int, Tensor] = {}
        for start in range(0, len(order), BATCH):
            chosen = order[start : start + BATCH]
            losses = self.network.losses(*zip(*(rows[i] for i in chosen), strict=True))
            found.update(zip(chosen, losses, strict=True))
        summaries = [(found[i], found[i].topk(min(3, len(found[i])))[0]) for i in range(len(rows))]
        return [
            [float(x) for x in (each.mean(), each.sum().sqrt(), worst[0], worst.mean(), each[-1])]
            for each, worst in summaries
        ]


class FidelityModel:
    """Logistic regressions on the features. Each row of `fitted` ends with its intercept."""

    def __init__(self, features: Features, fitted: Mapping[str, Sequence[float]]) -> None:
        self.features, self._guess = features, np.array(fitted["guess"])
        self._rows = np.array([fitted[name] for name in Fidelity._fields])
        self._memo = Memo(self._measure, size=2**14)

    def __call__(self, pairs: Sequence[Pair]) -> list[Fidelity]:
        changed = iter(self._memo([pair for pair in pairs if pair[0] != pair[1]]))
        return [Fidelity(1, 1) if before == after else next(changed) for before, after in pairs]

    def guess(self, before: str, after: str) -> Fidelity:
        """From the words alone, at a thousandth of the cost, and on the hopeful side."""
        odds = self._guess @ [*self.features.lexicon.signs(before, after), 1]
        return Fidelity(float(expit(odds + OPTIMISM)), 1)

    def _measure(self, pairs: list[Pair]) -> list[Fidelity]:
        chances = expit(self.features(pairs) @ self._rows[:, :-1].T + self._rows[:, -1])
        return [Fidelity(*row) for row in chances.tolist()]


def _shown(before: str, after: str) -> Pair:
    form = Form.of(f"{before} {after}")
    return form.shown(Sentence.whole(before))[0], form.shown(Sentence.whole(after))[0]


def _prompt(before: str, after: str) -> Prompt:
    """The one under which `after` would be least surprising, as far as its look tells."""
    style: Style = "chat" if _CHATTY.search(after) and not _CHATTY.search(before) else "plain"
    gone = {*WORD.findall(before.lower())} - {*WORD.findall(after.lower())}
    return Prompt(
        before, "memo" if english.FORMAL & words_of(after).keys() else style, frozenset(gone)
    )
