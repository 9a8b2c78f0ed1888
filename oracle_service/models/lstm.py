"""The bundled LSTM, which needs torch.

It reads short stretches of a text side by side and pools their states, so time grows linearly.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from oracle_service.models import Preset
from oracle_service.models.base import Examples, Floats, Integers
from oracle_service.models.tokens import Documents, WordModel, choose_vocabulary, split_corpus

_MAX_WORDS = 20_000
_WIDTH = 64
_STRETCH = 32
_PADDING, _UNKNOWN, _FIRST_WORD = range(3)
_STRETCHES_AT_ONCE = 512

_EPOCHS = 3
_MIN_STEPS = 300
_TEXTS_A_STEP = 32
_TRAINING_WORDS = 512
_WORD_DROPOUT = 0.2
_LEARNING_RATE = 0.005


class _Network(nn.Module):
    def __init__(self, words: int, classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(_FIRST_WORD + words, _WIDTH)
        self.lstm = nn.LSTM(_WIDTH, _WIDTH, batch_first=True)
        self.output = nn.Linear(2 * _WIDTH, classes)
        nn.init.normal_(self.embedding.weight, std=0.1)

    def forward(self, texts: Sequence[Integers]) -> Tensor:
        """Return (texts, classes) logits from the word ids of texts, none of them empty."""
        padded = [np.pad(ids, (0, -len(ids) % _STRETCH)) for ids in texts]
        stretches = torch.from_numpy(np.concatenate(padded)).view(-1, _STRETCH)
        sums, peaks = zip(*map(self._read, stretches.split(_STRETCHES_AT_ONCE)), strict=True)
        sizes = [len(ids) // _STRETCH for ids in padded]
        pooled = [  # (2 * width,) for each text: its mean state and its highest
            torch.cat([text_sums.sum(0) / len(ids), text_peaks.amax(0)])
            for ids, text_sums, text_peaks in zip(
                texts, torch.cat(sums).split(sizes), torch.cat(peaks).split(sizes), strict=True
            )
        ]
        evidence: Tensor = self.output(torch.stack(pooled))
        return evidence

    def _read(self, stretches: Tensor) -> tuple[Tensor, Tensor]:
        """Return the sum and the maximum of each stretch's states: (stretches, width) each."""
        states, _ = self.lstm(self.embedding(stretches))  # (stretches, time, width)
        is_padding = (stretches == _PADDING).unsqueeze(-1)
        return states.masked_fill(is_padding, 0).sum(1), states.masked_fill(is_padding, -1).amax(1)


@dataclass(kw_only=True)
class Lstm(WordModel):
    kind = "lstm"

    parameters: dict[str, NDArray[np.float32]]

    def evidence(self, texts: Sequence[str]) -> Floats:
        with torch.inference_mode():
            evidence: Floats = self._network(self.encode(self.split(texts))).numpy()
        return evidence

    def encode(self, texts: Documents) -> list[Integers]:
        """Return each text's word ids. An empty text reads as one unknown word."""
        # The column -1 of an unknown word becomes `_UNKNOWN`.
        return [self.columns(t) + _FIRST_WORD if t else np.array([_UNKNOWN]) for t in texts]

    @cached_property
    def _network(self) -> _Network:
        network = _Network(len(self.vocabulary), len(self.classes))
        network.load_state_dict({name: torch.tensor(v) for name, v in self.parameters.items()})
        # In single precision a score would vary with the other texts of its batch.
        return network.double()


def fit_lstm(examples: Examples, preset: Preset, seed: int) -> Lstm:
    documents = split_corpus(examples.texts, preset)
    vocabulary = choose_vocabulary(documents, examples.labels, preset, _MAX_WORDS)
    model = Lstm(classes=examples.classes, preset=preset, vocabulary=vocabulary, parameters={})
    texts = model.encode(documents)
    random = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = _Network(len(vocabulary), len(examples.classes))
    steps = list(_steps(len(texts), random))
    optimiser = torch.optim.Adam(network.parameters(), _LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, len(steps))
    for rows in steps:
        evidence = network([_with_dropout(texts[row][:_TRAINING_WORDS], random) for row in rows])
        loss = nn.functional.cross_entropy(evidence, torch.from_numpy(examples.labels[rows]))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return replace(model, parameters={name: v.numpy() for name, v in network.state_dict().items()})


def _steps(texts: int, random: np.random.Generator) -> Iterator[Integers]:
    """Yield the rows of each training step. A small corpus gets more epochs."""
    steps_an_epoch = math.ceil(texts / _TEXTS_A_STEP)
    for _ in range(max(_EPOCHS, math.ceil(_MIN_STEPS / steps_an_epoch))):
        yield from np.array_split(random.permutation(texts), steps_an_epoch)


def _with_dropout(ids: Integers, random: np.random.Generator) -> Integers:
    return np.where(random.random(len(ids)) < _WORD_DROPOUT, _UNKNOWN, ids)
