"""Leave a text's opinion alone when the opinion is what the oracle classifies.

"A lovely, plodding remake" flips a sentiment classifier by saying something else, yet it keeps its
cosine, and entailment models take "lovely" for a harmless addition.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from attacker.generators.editor.belief import Belief
from attacker.generators.editor.lattice import Filler, Lattice
from attacker.generators.editor.lexicon import Lexicon
from attacker.generators.editor.slots import Kind
from attacker.surrogate import Array
from attacker.surrogate.opinions import AGREEMENT, agreement
from attacker.surrogate.opinions import valences as valences_of

MIN_VALENCE = 1.0
"""On VADER's scale from -4 to 4."""
MIN_PULL = 1.5
"""In the surrogate's spreads. A word that pulls this hard takes a side, rated or not."""
SYNONYM = 0.55


@lru_cache(maxsize=1)
def _lexicon_valences(lexicon: Lexicon) -> Array:
    return valences_of(lexicon.words)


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
    old = sides(belief.prior(words)[0], valences_of(words)) * (kinds != Kind.INSERT)
    new = sides(weights, valences)[lattice.words] * (kinds != Kind.DELETE)[:, None]
    unlike = Filler(*lattice.fillers.unbind(-1)).likeness < SYNONYM
    return (old[:, None] != new) | ((new != 0) & unlike)
