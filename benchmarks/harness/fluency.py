"""Measure how much harder a rewrite is to read, with a left-to-right language model."""

import math
from collections.abc import Sequence

import torch

from attacker.models.pretrained import MAX_TOKENS, load_model, well_formed


class FluencyModel:
    def __init__(self, name: str, device: str) -> None:
        self.model, self.tokenizer = load_model(name, "AutoModelForCausalLM")
        self.model.to(device)

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Return each rewrite's perplexity per word, divided by that of its original."""
        ratios = []
        for before, after in pairs:
            words = [max(1, len(text.split())) for text in (before, after)]
            # The shorter text's length counts, so that filler can't lower the average.
            gain = self._loss(after) / min(words) - self._loss(before) / words[0]
            ratios.append(math.exp(min(gain, 50)))
        return ratios

    def _loss(self, text: str) -> float:
        """Return the negative log-likelihood of the whole text, in nats."""
        tokens = self.tokenizer.encode(well_formed(text), add_special_tokens=False)[:MAX_TOKENS]
        ids = torch.tensor([self.tokenizer.bos_token_id, *tokens], device=self.model.device)
        logits = self.model(ids[None]).logits[0]
        return float(torch.nn.functional.cross_entropy(logits[:-1], ids[1:], reduction="sum"))
