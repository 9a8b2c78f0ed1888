"""How much harder a rewrite is to read, by a left-to-right language model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from attacker.models.pretrained import Pretrained
from attacker.quality.checker import Pair
from attacker.quality.memo import Memo


@dataclass(frozen=True)
class Surprisal:
    """The loss of each token of a text, in nats, and the offset at which each token ends."""

    losses: NDArray[np.float32]
    ends: NDArray[np.int64]

    def between(self, start: int, end: int) -> float:
        """The loss of the tokens that end within `text[start:end]`."""
        return float(self.losses[(self.ends > start) & (self.ends <= end)].sum())


class FluencyModel:
    def __init__(self, name: str, device: str) -> None:
        self.reader = Pretrained(name, "AutoModelForCausalLM", device)
        self.surprisals = Memo(self._surprisals)

    def predict(self, texts: Sequence[str]) -> Iterator[tuple[int, Surprisal, list[int], Tensor]]:
        """For each text, in any order: its index, surprisal, token ids, and the log-probabilities
        (tokens + 1, vocabulary) of what may stand at each token and after the last."""
        tokenizer = self.reader.tokenizer
        start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        encoded = self.reader.tokenize(texts, add_special_tokens=False, return_offsets_mapping=True)
        for chosen, ids, _ in self.reader.batches([[start, *row] for row in encoded["input_ids"]]):
            with self.reader.running():  # padding is on the right, so no token attends to it
                logits = self.reader.model(ids, use_cache=False).logits
            for row, index in enumerate(chosen):
                tokens = encoded["input_ids"][index]
                log_probs = logits[row, : len(tokens) + 1].float().log_softmax(-1)
                losses = -log_probs[range(len(tokens)), tokens].cpu().numpy()
                ends = np.array([end for _, end in encoded["offset_mapping"][index]], np.int64)
                yield index, Surprisal(losses, ends), tokens, log_probs

    def _surprisals(self, texts: list[str]) -> list[Surprisal]:
        found = {index: surprisal for index, surprisal, _, _ in self.predict(texts)}
        return [found[index] for index in range(len(texts))]

    def __call__(self, pairs: Sequence[Pair]) -> list[float]:
        """Perplexity after over before, per word of the shorter text so that filler can't help."""
        surprisals = self.surprisals([text for pair in pairs for text in pair])
        ratios = []
        for pair, before, after in zip(pairs, surprisals[::2], surprisals[1::2], strict=True):
            words = [max(1, len(text.split())) for text in pair]
            gain = after.losses.sum() / min(words) - before.losses.sum() / words[0]
            ratios.append(math.exp(min(float(gain), 50)))
        return ratios
