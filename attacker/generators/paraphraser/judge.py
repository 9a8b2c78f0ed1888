"""The judge: a cross-encoder that predicts what a reader makes of a rewritten sentence."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from attacker.models.adapter import Adapter
from attacker.models.pretrained import Pretrained
from attacker.quality.checker import Pair
from attacker.quality.memo import Memo
from attacker.text.form import tightened


class Judgement(NamedTuple):
    accepted: float
    """The chance that the rewrite means the same, reads well and adds no filler."""
    garbled: float
    """The chance that it is reversed, unreadable, or no longer the same kind of message."""


class Judge:
    """A linear head gives each token of the pair its log-odds of a slip, and of a fatal slip.

    The odds add up over the tokens, so one bad word is enough to fail a long sentence.
    """

    def __init__(self, name: str, device: str, weights: Adapter) -> None:
        self.encoder = Pretrained(name, "AutoModel", device, weights)
        self.head = weights["head.weight"].float().to(device)
        self.bias = weights["head.bias"].float().to(device)
        self.scale, self.shift = weights.get("calibration", torch.tensor([1.0, 0.0])).tolist()
        """They turn the log-odds of a slip into what the held-out ratings bore out."""
        for layer in self.encoder.model.modules():
            if hasattr(layer, "pos_ebd_size"):
                layer.register_forward_pre_hook(_drop_far_distances, with_kwargs=True)
        self._memo = Memo(self._measure, size=2**15)

    def __call__(self, pairs: Sequence[Pair]) -> list[Judgement]:
        return self._memo([(as_read(before), as_read(after)) for before, after in pairs])

    def _measure(self, pairs: list[Pair]) -> list[Judgement]:
        rows = self.encoder.states(*zip(*pairs, strict=True))
        odds = torch.stack([(row @ self.head.T + self.bias).logsumexp(0) for row in rows])
        odds[:, 0] = self.scale * odds[:, 0] + self.shift
        return [Judgement(1 - slip, fatal) for slip, fatal in odds.sigmoid().tolist()]


def as_read(text: str) -> str:
    """Return a text as the judge reads it, without capitals or odd spacing."""
    return tightened(" ".join(text.lower().split()))


def _drop_far_distances(layer: Any, args: tuple[Tensor, ...], options: dict[str, Any]) -> None:
    """Spare DeBERTa the embeddings of distances that are longer than its input.

    It would project and score all 512 in each layer. The result is the same without them.
    """
    table = options["rel_embeddings"]
    middle = len(table) // 2
    span = layer.pos_ebd_size = min(middle, args[0].shape[1])
    options["rel_embeddings"] = table[middle - span : middle + span]
