"""The words that the generator may write, and a vector for any word that it reads."""

import unicodedata
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attacker.models.pretrained import Pretrained
from attacker.quality.judge import SentenceJudge
from attacker.quality.memo import Memo
from attacker.text.english import FACT_WORDS, NUMBER_WORDS, SHORT_WORDS, SUFFIXES
from attacker.text.english import FIXED as FIXED
from attacker.text.negation import NEGATION
from shared.errors import InputError

MARKS = (".", ",", ";", ":", "-")
_UNWRITTEN = FIXED | FACT_WORDS | NUMBER_WORDS


@cache
def script(letter: str) -> str:
    """LATIN, CYRILLIC, CJK and so on, or an empty string for what is no letter."""
    return unicodedata.name(letter, "").partition(" ")[0] if letter.isalpha() else ""


def plain_words(proposer: Pretrained, encoder: Pretrained) -> list[str]:
    """Lower-case words that two independent vocabularies both hold whole, most common first.

    Token ids follow frequency. So a word that is commoner with a capital is a name, and a short
    word that is rare, or that the second vocabulary has to split, is a fragment or abbreviation.
    """
    tokenizer = proposer.tokenizer
    pieces = {i: tokenizer.decode([i]).strip() for i in range(len(tokenizer))}
    pieces = {i: word for i, word in pieces.items() if word.isalpha() and word.islower()}
    spaced = proposer.tokenize([f" {word}" for word in pieces.values()], add_special_tokens=False)
    titled = proposer.tokenize([f" {w.title()}" for w in pieces.values()], add_special_tokens=False)
    rarest = {1: 0, 2: 0, 3: len(tokenizer) // 6, 4: len(tokenizer) // 2}
    words = [
        word
        for (i, word), ids, capital in zip(
            pieces.items(), spaced["input_ids"], titled["input_ids"], strict=True
        )
        if ids == [i]
        and (len(capital) > 1 or capital[0] * 1.5 > i)
        and (i <= rarest.get(len(word), i) or word in SHORT_WORDS)
    ]
    if not words:
        raise InputError(f"{proposer.name!r} has no whole lower-case words to suggest.")
    parts = encoder.tokenize(words, add_special_tokens=False)["input_ids"]
    whole = {word for word, ids in zip(words, parts, strict=True) if len(ids) == 1}

    def is_inflected(word: str) -> bool:
        stems = [word.removesuffix(suffix) for suffix in SUFFIXES if word.endswith(suffix)]
        return any(len(stem) > 3 and stem in whole for stem in stems)

    return [
        word
        for word in words
        if (word in whole or is_inflected(word))
        and word not in _UNWRITTEN
        and not NEGATION.match(word)
    ]


class Lexicon:
    """`words` starts with the marks. `vectors` are unit rows, centred on the average word."""

    def __init__(self, words: Sequence[str], embeddings: Tensor, encoder: SentenceJudge) -> None:
        self.words, self.embeddings = list(words), embeddings
        self.index = {word: i for i, word in enumerate(self.words)}
        self._centre = embeddings.float().mean(0)
        self.vectors = self.centred(embeddings.float())
        self.scripts: NDArray[np.str_] = np.array([script(word[0]) for word in self.words])
        self._others: Memo[str, Tensor] = Memo(
            lambda words: [self.centred(row) for row in encoder.embed(words)], size=30_000
        )

    @classmethod
    def build(cls, proposer: Pretrained, encoder: SentenceJudge) -> "Lexicon":
        words = [*MARKS, *plain_words(proposer, encoder.encoder)]
        return cls(words, torch.stack(encoder.embed(words)).half(), encoder)

    def centred(self, embeddings: Tensor) -> Tensor:
        return torch.nn.functional.normalize(embeddings - self._centre, dim=-1)

    def vectors_of(self, words: Sequence[str]) -> Tensor:
        """(words, width), for lower-case words in the lexicon or not."""
        others = iter(self._others([word for word in words if word not in self.index]))
        rows = [self.vectors[self.index[w]] if w in self.index else next(others) for w in words]
        return torch.stack(rows) if rows else self.vectors[:0]

    def arrays_of(self, words: Sequence[str]) -> NDArray[np.float32]:
        return self.vectors_of(words).numpy()

    def token_ids(self, model: Pretrained) -> tuple[Tensor, Tensor]:
        """Each word's first token in `model`, and its one token when capitalised, or -1."""

        def encode(words: list[str]) -> list[list[int]]:
            spaced = [f" {word}" for word in words]
            return list(model.tokenize(spaced, add_special_tokens=False)["input_ids"])

        lower = [row[0] for row in encode(self.words)]
        capital = [-1 if row[1:] else row[0] for row in encode([w.title() for w in self.words])]
        return torch.tensor(lower, device=model.device), torch.tensor(capital, device=model.device)
