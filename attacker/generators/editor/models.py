"""The pretrained models of the default preset, loaded once for each process."""

from functools import cached_property, lru_cache

import torch
from torch import Tensor

from attacker.generators.editor.lattice import LatticeBuilder
from attacker.generators.editor.lexicon import Lexicon
from attacker.generators.editor.settings import EditorSettings
from attacker.models.pretrained import Pretrained
from attacker.quality.contradiction import ContradictionModel
from attacker.quality.fluency import FluencyModel
from attacker.quality.judge import SentenceJudge


class Models:
    def __init__(
        self, proposer: str, fluency: str, encoder: str, contradiction: str, device: str
    ) -> None:
        self.proposer = Pretrained(proposer, "AutoModelForMaskedLM", device)
        self.fluency = FluencyModel(fluency, device)
        self.encoder = SentenceJudge(encoder, device)
        self.contradiction = ContradictionModel(contradiction, device)
        self._builder: LatticeBuilder | None = None

    @cached_property
    def lexicon(self) -> Lexicon:
        """For a new run. A trained one keeps its own, which its weights are numbered by."""
        return Lexicon.build(self.proposer, self.encoder)

    def builder(self, words: list[str], embeddings: Tensor) -> LatticeBuilder:
        """For this lexicon. Runs nearly always have the same one, and then share their lattices."""
        last = self._builder
        if (
            last
            and last.lexicon.words == words
            and torch.equal(last.lexicon.embeddings, embeddings)
        ):
            return last
        lexicon = Lexicon(words, embeddings, self.encoder)
        self._builder = LatticeBuilder(self.proposer, self.fluency, self.encoder, lexicon)
        return self._builder


_load = lru_cache(maxsize=1)(Models)


def load_models(settings: EditorSettings, device: str) -> Models:
    return _load(
        settings.proposer_model,
        settings.fluency_model,
        settings.word_model,
        settings.contradiction_model,
        device,
    )
