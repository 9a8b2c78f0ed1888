"""The default judge of meaning: the cosine between two sentence embeddings."""

from collections.abc import Sequence

import torch
from torch import Tensor

from attacker.models.pretrained import Pretrained
from attacker.quality.checker import Pair
from attacker.quality.memo import Memo
from shared.errors import InputError

DEFAULT_JUDGE = "sentence-transformers/all-MiniLM-L6-v2"
_UNRELATED = ("the weather report: rain by the election, a cold verdict", "prize winner! bonus!")
_MAX_UNRELATED_COSINE = 0.98
"""Working encoders give that pair less than 0.85, even those whose cosines are all high."""


class SentenceJudge:
    """Measures similarity with any sentence encoder that was trained with mean pooling."""

    def __init__(self, name: str, device: str) -> None:
        self._encoder = Pretrained(name, "AutoModel", device)
        self._embeddings = Memo(self._embed)
        if not (cosine := self([_UNRELATED])[0]) < _MAX_UNRELATED_COSINE:  # NaN fails too
            raise InputError(
                f"The model {name!r} can't judge meaning: it gives two unrelated sentences a "
                f"cosine of {cosine:.3f}, so every rewrite would pass. Name another with --judge."
            )

    def _embed(self, texts: list[str]) -> list[Tensor]:
        return [states.mean(0).cpu() for states in self._encoder.states(texts)]

    def __call__(self, pairs: Sequence[Pair]) -> list[float]:
        vectors = self._embeddings([text for pair in pairs for text in pair])
        return [
            float(torch.cosine_similarity(before, after, dim=0))
            for before, after in zip(vectors[::2], vectors[1::2], strict=True)
        ]
