"""What the paraphraser was taught before it met any oracle, loaded once for each process."""

import json
from functools import cached_property, lru_cache
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from attacker.generators.paraphraser.fidelity import Features, FidelityModel
from attacker.generators.paraphraser.frames import Frames
from attacker.generators.paraphraser.lexicon import Lexicon
from attacker.generators.paraphraser.network import Network
from attacker.generators.paraphraser.phrasebook import Phrasebook
from attacker.generators.paraphraser.settings import ParaphraserSettings
from attacker.models.pretrained import well_formed
from attacker.quality.contradiction import ContradictionModel
from attacker.text.form import Form
from shared.errors import InputError

BUILT_IN = Path(__file__).with_name("weights")
"""A folder for each version. Stored runs name theirs, so a released one never changes."""


class Taught:
    def __init__(self, base_model: str, entailment_model: str, weights: str, device: str) -> None:
        folder = BUILT_IN / weights if weights.isdigit() else Path(weights)
        try:
            adapter = load_file(folder / "adapter.safetensors")
            checker, phrases, lexicon = (
                json.loads((folder / f"{name}.json").read_bytes())
                for name in ("checker", "phrases", "lexicon")
            )
            self.words: dict[str, int] = phrases["words"]
            """How often the training data writes each word."""
            self._frames = Frames(phrases["openers"], phrases["closers"], Form())
            self.book = Phrasebook(phrases["swaps"])
            self.lexicon = Lexicon(lexicon["chances"], lexicon["uses"])
            self.network = Network(base_model, device)
            self.network.merge(adapter)
        except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
            raise InputError(
                f"paraphraser.weights={weights} can't be used with {base_model}: {error!s:.200}"
            ) from error
        self.entailment = ContradictionModel(entailment_model, device)
        self.fidelity = FidelityModel(
            Features(self.network, self.entailment, self.lexicon, self.book), checker
        )
        self.frames = lru_cache(self._frames.in_form)

    @cached_property
    def token_words(self) -> list[str]:
        """For each token, the lower-case word or mark that it spells, or "" for a word's tail."""
        tokenizer = self.network.tokenizer
        pieces = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
        return ["" if piece[:1].isalnum() else piece.strip().lower() for piece in pieces]

    def strays(self, text: str) -> Tensor:
        """(tokens,): true for one that starts a word which nothing in `text` calls for."""
        words = " ".join(self.lexicon.apt(text))
        spellings = [f" {words}", f" {words.title()}", f" {well_formed(text)}"]
        strays = self._starts_word.clone()
        for ids in self.network.tokenizer(spellings, verbose=False)["input_ids"]:
            strays[ids] = False
        return strays.to(self.network.device)

    @cached_property
    def _starts_word(self) -> Tensor:
        starts = torch.zeros(len(self.network.embeddings), dtype=torch.bool)
        starts[: len(self.token_words)] = torch.tensor([w.isalpha() for w in self.token_words])
        return starts


_load = lru_cache(maxsize=1)(Taught)


def load_taught(settings: ParaphraserSettings, device: str) -> Taught:
    return _load(settings.base_model, settings.entailment_model, settings.weights, device)
