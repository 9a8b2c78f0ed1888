"""The pretrained models and the learned parts of the default generator, in one place."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch

from attacker.editor.costs import CostModel, Menu
from attacker.editor.lattice import LatticeBuilder
from attacker.editor.lexicon import Lexicon
from attacker.editor.policy import Policy
from attacker.editor.settings import EditorSettings
from attacker.editor.slots import Passage
from attacker.editor.surrogate import Surrogate
from attacker.generator import State
from attacker.pretrained import Pretrained
from attacker.quality.checker import QualityChecker
from attacker.quality.fluency import FluencyModel
from attacker.quality.judge import SentenceJudge


class Models(NamedTuple):
    proposer: Pretrained
    fluency: FluencyModel
    encoder: SentenceJudge


@lru_cache(maxsize=1)
def load_models(proposer: str, fluency: str, encoder: str, device: str) -> Models:
    """Cached, because the checker, the learner and the generator all use the same ones."""
    return Models(
        Pretrained(proposer, "AutoModelForMaskedLM", device),
        FluencyModel(fluency, device),
        SentenceJudge(encoder, device),
    )


def models_for(settings: EditorSettings, device: str) -> Models:
    return load_models(settings.proposer_model, settings.fluency_model, settings.word_model, device)


class Workshop:
    """Untrained, unless `state` is given. The learned parts are small and stay on the CPU."""

    def __init__(
        self,
        settings: EditorSettings,
        checker: QualityChecker,
        seed: int,
        device: str,
        state: State | None = None,
    ) -> None:
        self.settings, self.checker, self.seed = settings, checker, seed
        proposer, self.fluency, encoder = models_for(settings, device)
        if state is None:
            self.lexicon = Lexicon.build(proposer, encoder)
        else:
            self.lexicon = Lexicon(state["words"], state["embeddings"], encoder)
        self.lattices = LatticeBuilder(proposer, self.fluency, encoder, self.lexicon)
        self.surrogate = Surrogate.blank(self.lexicon)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.costs, self.policy = CostModel(), Policy()
        if state is not None:
            self.surrogate = Surrogate.from_state(state["surrogate"])
            self.costs.load_state_dict(state["costs"])
            self.policy.load_state_dict(state["policy"])

    def menus(self, passages: Sequence[Passage]) -> list[Menu]:
        return [self.costs.price(lattice) for lattice in self.lattices.build(passages)]

    def state(self) -> State:
        return {
            "words": self.lexicon.words,
            "embeddings": self.lexicon.embeddings,
            "surrogate": self.surrogate.state(),
            "costs": self.costs.state_dict(),
            "policy": self.policy.state_dict(),
        }
