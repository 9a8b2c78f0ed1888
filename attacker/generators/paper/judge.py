"""The paper's impartial judge: the cosine of two texts under the frozen autoencoder."""

from collections.abc import Sequence

import torch
from torch import Tensor

from attacker.generators.paper.network import Seq2Seq
from attacker.quality.checker import Pair

BATCH_SIZE = 128


class AutoencoderJudge:
    def __init__(self, network: Seq2Seq) -> None:
        self.network = network

    def __call__(self, pairs: Sequence[Pair], /) -> list[float]:
        cosines: list[float] = []
        for first in range(0, len(pairs), BATCH_SIZE):
            texts = [text for pair in pairs[first : first + BATCH_SIZE] for text in pair]
            vectors = self.embed(texts)
            cosines += torch.cosine_similarity(vectors[::2], vectors[1::2]).clamp(-1, 1).tolist()
        return cosines

    @torch.no_grad()
    def embed(self, texts: Sequence[str]) -> Tensor:
        """(texts, hidden): the sum of the encoder's states, so that every word counts."""
        sources = [self.network.vocabulary.encode(text.split()) for text in texts]
        return self.network.encode(sources).states.sum(dim=1)
