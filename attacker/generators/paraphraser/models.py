"""The paraphraser's network and judge, and what it has learned about one oracle."""

import json
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file

from attacker.core.generator import State
from attacker.core.limits import Grade
from attacker.generators.paraphraser.judge import Judge
from attacker.generators.paraphraser.network import Network
from attacker.generators.paraphraser.prompts import Weights, weights_of
from attacker.generators.paraphraser.settings import ParaphraserSettings
from attacker.generators.paraphraser.writer import Writer
from attacker.models.adapter import Adapter
from attacker.quality.checker import Pair, QualityChecker
from attacker.surrogate import Surrogate
from attacker.surrogate.opinions import faces_opinions
from attacker.text.edits import Edit, Edits, apply_edits
from attacker.text.sentences import split_sentences
from shared.errors import InputError

BUILT_IN = Path(__file__).with_name("weights")
"""It has a folder for each version of the weights. A stored run names the one that it needs."""


@lru_cache(maxsize=1)
def load_models(
    base: str, entailment: str, weights: str, device: str
) -> tuple[Network, Judge, dict[str, int]]:
    """Return the network and the judge, and how often the network was taught each word."""
    folder = BUILT_IN / weights if weights.isdigit() else Path(weights)
    try:
        taught, practised, judge = (
            load_file(folder / f"{name}.safetensors") for name in ("taught", "practised", "judge")
        )
        network = Network(base, device, taught["vocabulary"], taught, practised)
        words = json.loads((folder / "words.json").read_bytes())
        return network, Judge(entailment, device, judge), words
    except (OSError, ValueError, KeyError, AttributeError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"paraphraser.weights={weights} can't be used with {base} and {entailment}: "
            f"{error!s:.200}"
        ) from error


@dataclass
class Models:
    settings: ParaphraserSettings
    network: Network
    judge: Judge
    words: dict[str, int]
    rules: QualityChecker
    """It checks the limits that need no judge."""
    seed: int = 0
    writer: Writer | None = None
    policy: Adapter = field(default_factory=dict)
    """The adapter that policy gradient trained. While it is empty, the network is as shipped."""
    surrogate: Surrogate = field(default_factory=Surrogate.blank)

    @property
    def allows_rough(self) -> bool:
        """A clumsy advert is still an advert, but a clumsy opinion or request may be another."""
        if self.settings.rough is not None:
            return self.settings.rough
        return len(self.surrogate.classes) <= 2 and not faces_opinions(self.surrogate)

    @property
    def checker(self) -> QualityChecker:
        return replace(self.rules, grader=self.grade)

    def restore(self, state: State) -> None:
        self.policy = {name: each.to(self.network.device) for name, each in state["policy"].items()}
        self.surrogate = Surrogate.from_state(state["surrogate"])

    def weights(self, contrast: Iterable[float]) -> Weights:
        return weights_of(self.network, self.surrogate, tuple(contrast))

    def grade(self, rewrites: Sequence[tuple[str, Edits]]) -> list[tuple[Grade | None, float]]:
        """Return each rewrite's grade, and the chance that its worst sentence is garbled."""
        changes = [changed_sentences(*each, self.rules.limits.protect) for each in rewrites]
        judgements = iter(self.judge([pair for pairs in changes for pair in pairs]))
        lesser: Grade | None = "rough" if self.allows_rough else None
        grades = []
        for pairs in changes:
            found = [*islice(judgements, len(pairs))]
            sound = math.prod(each.accepted for each in found) >= self.settings.min_fidelity
            garbled = max((each.garbled for each in found), default=0.0)
            grades.append(("paraphrase" if sound else lesser, garbled))
        return grades


def changed_sentences(text: str, edits: Edits, protect: Sequence[str]) -> list[Pair]:
    """Return each edited sentence, before and after. An edit across a boundary joins two."""
    spans: list[list[int]] = []
    sentences = [(each.start, each.end) for each in split_sentences(text, protect)]
    for start, end in sorted(sentences + [(edit.start, edit.end) for edit in edits]):
        if spans and start <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], end)
        else:
            spans.append([start, end])
    groups: dict[tuple[int, int], list[Edit]] = defaultdict(list)
    for edit in edits:
        start, end = spans[bisect_right(spans, edit.start, key=lambda span: span[0]) - 1]
        groups[start, end].append(edit.shifted(-start))
    return [(text[a:b], apply_edits(text[a:b], group)) for (a, b), group in groups.items()]
