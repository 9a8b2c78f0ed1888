"""Tell whether an oracle classifies opinions, which a change of words can reverse.

Valences are from the VADER lexicon (Hutto and Gilbert, 2014).
"""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from attacker.surrogate.model import Array, Surrogate
from attacker.text.english import BULK_CLASSES
from shared.classes import is_opinion

AGREEMENT = 0.3
"""The correlation of word weights with valences from which the classes count as opinions. Spam
filters stay near 0.1 or below, and a sentiment classifier passes 0.6."""
FEWEST_RATED = 100
"""A correlation over fewer words could be chance."""
MAX_VARIANCE = 0.7
"""A word with a higher relative variance has hardly been tested."""


@cache
def _ratings() -> dict[str, float]:
    return dict(SentimentIntensityAnalyzer().lexicon)


def valences(words: Sequence[str]) -> Array:
    ratings = _ratings()
    return np.array([ratings.get(word, 0.0) for word in words])


def agreement(weights: Array, valences: Array) -> float:
    """Return the correlation over the rated words, or 0 if there is too little to go by."""
    rated = valences != 0
    if rated.sum() < FEWEST_RATED or not weights[rated].std():
        return 0.0
    return float(np.corrcoef(weights[rated], valences[rated])[0, 1])


def may_classify_opinions(surrogate: Surrogate, if_untested: bool = True) -> bool:
    """Judge a surrogate of two classes. If too few words were tested, return `if_untested`."""
    tested = valences(surrogate.words) * (surrogate.relative_variance <= MAX_VARIANCE)
    if np.count_nonzero(tested) < FEWEST_RATED:
        return if_untested
    return abs(agreement(surrogate.weights[:, 0], tested)) >= AGREEMENT


@lru_cache(4)
def faces_opinions(surrogate: Surrogate, if_untested: bool = True) -> bool:
    """Return whether the oracle may classify opinions, by its class names or its weights."""
    classes = {name.lower() for name in surrogate.classes}
    if classes & BULK_CLASSES:
        return False
    if any(map(is_opinion, classes)):
        return True
    return len(classes) <= 2 and may_classify_opinions(surrogate, if_untested)
