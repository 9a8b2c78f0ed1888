"""What the default generator has learned, with the models that it works with."""

from collections.abc import Sequence

import torch

from attacker.core.generator import State
from attacker.generators.editor.costs import CostModel, Menu
from attacker.generators.editor.models import load_models
from attacker.generators.editor.policy import Policy
from attacker.generators.editor.settings import EditorSettings
from attacker.generators.editor.slots import Passage
from attacker.models.tensors import with_tensors
from attacker.quality.checker import QualityChecker
from attacker.surrogate import Surrogate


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
        models = load_models(settings, device)
        if state is None:
            self.lattices = models.builder(models.lexicon.words, models.lexicon.embeddings)
        else:
            self.lattices = models.builder(state["words"], state["embeddings"])
        self.lexicon, self.fluency = self.lattices.lexicon, models.fluency
        self.surrogate = Surrogate.blank(self.lexicon.words)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.costs, self.policy = CostModel(), Policy()
        if state is not None:
            self.surrogate = Surrogate.from_state(state["surrogate"], self.lexicon.arrays_of)
            self.costs.load_state_dict(state["costs"])
            self.policy.load_state_dict(state["policy"])

    def menus(self, passages: Sequence[Passage]) -> list[Menu]:
        return [self.costs.price(lattice) for lattice in self.lattices.build(passages)]

    def state(self) -> State:
        return {
            "words": self.lexicon.words,
            "embeddings": self.lexicon.embeddings,
            "surrogate": with_tensors(self.surrogate.state()),
            "costs": self.costs.state_dict(),
            "policy": self.policy.state_dict(),
        }
