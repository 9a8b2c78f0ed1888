"""Measure with an entailment model whether a rewrite reverses what the original says."""

from collections.abc import Sequence

from attacker.models.pretrained import Pretrained
from attacker.quality.checker import Pair
from attacker.quality.memo import Memo
from shared.errors import InputError


class ContradictionModel:
    def __init__(self, name: str, device: str) -> None:
        self._reader = Pretrained(name, "AutoModelForSequenceClassification", device)
        classes = {label.lower(): i for i, label in self._reader.model.config.id2label.items()}
        if "contradiction" not in classes:
            raise InputError(f"{name!r} is no entailment model: it has no class 'contradiction'")
        self._column = classes["contradiction"]
        self.probabilities = Memo(self._measure)
        """Returns for each pair the probability of each of the model's classes."""

    def __call__(self, pairs: Sequence[Pair]) -> list[float]:
        """Return the probability that the second text of each pair contradicts the first."""
        return [row[self._column] for row in self.probabilities(pairs)]

    def _measure(self, pairs: list[Pair]) -> list[list[float]]:
        outputs = self._reader.run("logits", *zip(*pairs, strict=True))
        return [logits.softmax(-1).tolist() for logits, _ in outputs]
