"""Leave a text's opinion alone when the opinion is what the oracle classifies.

"A lovely, plodding remake" flips a sentiment classifier by saying something else, yet it keeps its
cosine, and entailment models take "lovely" for a harmless addition. Valences are from the VADER
lexicon (Hutto and Gilbert, 2014).
"""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
import torch
from torch import Tensor
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from attacker.editor.belief import Belief
from attacker.editor.lattice import Filler, Lattice
from attacker.editor.lexicon import Lexicon
from attacker.editor.slots import Kind
from attacker.editor.surrogate import Array

AGREEMENT = 0.3
"""The correlation of word weights with valences from which the classes count as opinions. Spam
filters stay near 0.1 or below, and a sentiment classifier passes 0.6."""
FEWEST_RATED = 100
"""A correlation over fewer words could be chance."""
MIN_VALENCE = 1.0
"""On VADER's scale from -4 to 4."""
MIN_PULL = 1.5
"""In the surrogate's spreads. A word that pulls this hard takes a side, rated or not."""
SYNONYM = 0.55


@cache
def _ratings() -> dict[str, float]:
    return dict(SentimentIntensityAnalyzer().lexicon)


def _valences(words: Sequence[str]) -> Array:
    ratings = _ratings()
    return np.array([ratings.get(word, 0.0) for word in words])


@lru_cache(maxsize=1)
def _lexicon_valences(lexicon: Lexicon) -> Array:
    return _valences(lexicon.words)


def agreement(weights: Array, valences: Array) -> float:
    """The correlation over the rated words, or 0 if there is too little to go by."""
    rated = valences != 0
    if rated.sum() < FEWEST_RATED or not weights[rated].std():
        return 0.0
    return float(np.corrcoef(weights[rated], valences[rated])[0, 1])


def changes_opinion(lattice: Lattice, belief: Belief) -> Tensor:
    """(slots, WIDTH), true for an edit that adds or removes a word that takes a side.

    Such a word may give way to a synonym on the same side. Nothing is true for other oracles.
    """
    weights, valences = belief.prior_lexicon_weights(), _lexicon_valences(belief.lexicon)
    leaning = agreement(weights, valences)
    if abs(leaning) < AGREEMENT:
        return torch.zeros_like(lattice.words, dtype=torch.bool)
    neutral, bar = np.median(weights), MIN_PULL * belief.spread

    def sides(weights: Array, valences: Array) -> Tensor:
        pulls = (weights - neutral) * (abs(weights - neutral) > bar)
        rated = abs(valences) >= MIN_VALENCE
        return torch.from_numpy(np.where(rated, leaning * valences, pulls)).sign()

    passage = lattice.passage
    words = [passage.tokens[slot.token].text.lower() for slot in passage.slots]
    kinds = torch.tensor([slot.kind for slot in passage.slots])
    old = sides(belief.prior(words)[0], _valences(words)) * (kinds != Kind.INSERT)
    new = sides(weights, valences)[lattice.words] * (kinds != Kind.DELETE)[:, None]
    unlike = Filler(*lattice.fillers.unbind(-1)).likeness < SYNONYM
    return (old[:, None] != new) | ((new != 0) & unlike)
