"""Whether a rewrite reverses what the original says, by an entailment model."""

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
        """For each pair, the probability of each of the model's classes."""

    def __call__(self, pairs: Sequence[Pair]) -> list[float]:
        """The probability that the second text of each pair contradicts the first."""
        return [row[self._column] for row in self.probabilities(pairs)]

    def _measure(self, pairs: list[Pair]) -> list[list[float]]:
        reader = self._reader
        encoded = reader.tokenize(*zip(*pairs, strict=True))
        probabilities: list[list[float]] = [[] for _ in pairs]
        for chosen, ids, real in reader.batches(encoded["input_ids"]):
            inputs = {"input_ids": ids, "attention_mask": real}
            if segments := encoded.get("token_type_ids"):
                inputs["token_type_ids"] = reader.pad([segments[i] for i in chosen], 0)
            with reader.running():
                logits = reader.model(**inputs).logits
            for index, row in zip(chosen, logits.float().softmax(-1).tolist(), strict=True):
                probabilities[index] = row
        return probabilities
