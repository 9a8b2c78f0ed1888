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
_BLIND = 0.98
"""Sound encoders stay below 0.85 on those two, even the ones whose cosines are all high."""


class SentenceJudge:
    """Any sentence encoder that was trained with mean pooling."""

    def __init__(self, name: str, device: str) -> None:
        self.encoder = Pretrained(name, "AutoModel", device)
        self._embeddings = Memo(self.embed)
        if not (cosine := self([_UNRELATED])[0]) < _BLIND:  # NaN fails too
            raise InputError(
                f"The model {name!r} can't judge meaning: it gives two unrelated sentences a "
                f"cosine of {cosine:.3f}, so every rewrite would pass. Name another with --judge."
            )

    def read(self, texts: Sequence[str]) -> list[tuple[Tensor, list[tuple[int, int]]]]:
        """For each text, its token states (tokens, width) on the CPU, and their offsets."""
        if not texts:
            return []
        encoded = self.encoder.tokenize(texts, return_offsets_mapping=True)
        found = {}
        for chosen, ids, real in self.encoder.batches(encoded["input_ids"]):
            with self.encoder.running():
                states = self.encoder.model(ids, attention_mask=real).last_hidden_state
            for index, rows in zip(chosen, states.float().cpu(), strict=True):
                offsets = encoded["offset_mapping"][index]
                found[index] = rows[: len(offsets)], offsets
        return [found[index] for index in range(len(texts))]

    def embed(self, texts: Sequence[str]) -> list[Tensor]:
        return [states.mean(0) for states, _ in self.read(texts)]

    def __call__(self, pairs: Sequence[Pair]) -> list[float]:
        vectors = self._embeddings([text for pair in pairs for text in pair])
        return [
            float(torch.cosine_similarity(before, after, dim=0))
            for before, after in zip(vectors[::2], vectors[1::2], strict=True)
        ]
