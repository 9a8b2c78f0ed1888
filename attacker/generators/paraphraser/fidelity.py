"""How likely a reader is to accept one rewritten sentence. `training/checker.py` fits this."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import regex
import torch
from numpy.typing import NDArray
from scipy.special import expit, logit
from torch import Tensor

from attacker.generators.paraphraser.lexicon import Lexicon, words_of
from attacker.generators.paraphraser.network import WORD, Network, Prompt, Style
from attacker.generators.paraphraser.phrasebook import Phrasebook, tokens
from attacker.quality.checker import Pair
from attacker.quality.contradiction import ContradictionModel
from attacker.quality.memo import Memo
from attacker.text import english
from attacker.text.edits import apply_edits
from attacker.text.form import Form
from attacker.text.sentences import Sentence

MODELLED, ENTAILMENT = 16, slice(10, 16)
"""The features that take a model come first, and the signs follow."""
BATCH = 16
SELECTION_BIAS_LOGIT = 0.7
"""Subtracted from the checker's logit for the best of many rewrites, against the winner's curse."""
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

    def __init__(
        self, network: Network, entailment: ContradictionModel, lexicon: Lexicon, book: Phrasebook
    ) -> None:
        self.network, self.entailment, self.lexicon, self.book = network, entailment, lexicon, book

    def __call__(self, pairs: Sequence[Pair]) -> NDArray[np.float64]:
        """(pairs, features)"""
        shown = [_shown(*pair) for pair in pairs]
        forth = self._losses([(_prompt(before, after), after) for before, after in shown])
        back = self._losses([(Prompt(after, "back"), before) for before, after in shown])
        both_ways = [*shown, *((after, before) for before, after in shown)]
        entailment = np.log(np.array(self.entailment.probabilities(both_ways)) + 1e-4)
        signs = [self.signs(*pair)[0] for pair in pairs]
        return np.column_stack([forth, back, *np.split(entailment, 2), signs])

    def signs(self, before: str, after: str) -> tuple[list[float], bool]:
        """The features that take no model, and whether the phrasebook lists every change.

        Among other changes, its swaps count as no damage.
        """
        swaps = self.book.follow(before, after)
        counts = len(swaps), sum(swap.old.isalpha() for swap in swaps)  # A lone word is riskier.
        listed = tokens(nearer := apply_edits(before, swaps)) == tokens(after)
        return [*self.lexicon.signs(before if listed else nearer, after), *counts], listed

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
        self.features = features
        self._guess, self._listed = np.array(fitted["guess"]), np.array(fitted["listed"])
        self._rows = np.array([fitted[name] for name in Fidelity._fields])
        self._memo = Memo(self._measure, size=2**14)

    def __call__(self, pairs: Sequence[Pair]) -> list[Fidelity]:
        known = [self._without_models(*pair) for pair in pairs]
        others = [pair for pair, found in zip(pairs, known, strict=True) if found is None]
        measured = iter(self._memo(others))
        return [found or next(measured) for found in known]

    def of_chosen(self, pairs: Sequence[Pair]) -> list[Fidelity]:
        """For rewrites that an attack has picked from many."""
        return [
            found._replace(same=float(expit(logit(found.same) - SELECTION_BIAS_LOGIT)))
            if self._without_models(*pair) is None
            else found
            for pair, found in zip(pairs, self(pairs), strict=True)
        ]

    def guess(self, before: str, after: str) -> Fidelity:
        """From the words alone, at a thousandth of the cost. Selection bias is not corrected."""
        signs, listed = self.features.signs(before, after)
        return Fidelity(float(expit((self._listed if listed else self._guess) @ [*signs, 1])), 1)

    def _without_models(self, before: str, after: str) -> Fidelity | None:
        """They can't tell the phrasebook's slips any better, and it hardly ever loses the gist."""
        if before.lower() == after.lower():
            return Fidelity(1, 1)
        return self.guess(before, after) if self.features.signs(before, after)[1] else None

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
