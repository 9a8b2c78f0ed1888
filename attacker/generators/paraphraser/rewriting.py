"""Rewrite single sentences, leaning on what the surrogate knows of their words."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from attacker.generators.paraphraser.decoding import Decoded, Request
from attacker.generators.paraphraser.network import WORD, Prompt, Style
from attacker.generators.paraphraser.taught import Taught
from attacker.surrogate import Array, Surrogate
from attacker.text import english
from attacker.text.edits import Edits, apply_edits
from attacker.text.form import Form, sentence_case
from attacker.text.protection import built_in_matches
from attacker.text.sentences import Sentence

MAX_WEIGHT = 2.5
"""The decoder clips each word's weight at this many standard deviations."""
MIN_ORDINARY = 0.4
"""With a smaller share of ordinary English words, a sentence is in another language, or noise."""


@dataclass(frozen=True)
class Way:
    """One way to decode a sentence."""

    boldness: float
    """Scales the tilt."""
    temperature: float
    marked: float
    """The chance of each word that weighs against a flip to be marked as one to avoid."""


@dataclass(frozen=True)
class TokenWeights:
    """Each token's weight in one margin."""

    tokens: Tensor
    words: dict[str, float]
    strays: Callable[[str], Tensor]

    @classmethod
    def of(cls, taught: Taught, surrogate: Surrogate, contrast: Array) -> "TokenWeights":
        """Return the weights in units of `weight_std`, shrunk where their variance is high."""
        weights = surrogate.weights @ contrast / (surrogate.weight_std + 1e-9)
        weights = (weights * np.sqrt(1 - surrogate.relative_variance)).clip(-MAX_WEIGHT, MAX_WEIGHT)
        words = dict(zip(surrogate.words, weights.tolist(), strict=True))
        tokens = torch.zeros(len(taught.network.embeddings))
        tokens[: len(taught.token_words)] = torch.tensor(
            [words.get(w, 0.0) for w in taught.token_words]
        )
        return cls(tokens.to(taught.network.device), words, taught.strays)


def can_rewrite(sentence: Sentence, least: float = MIN_ORDINARY) -> bool:
    covered = {i for start, end in sentence.facts for i in range(start, end)}
    free = [word[0].lower() for word in WORD.finditer(sentence.text) if word.start() not in covered]
    ordinary = sum(word.partition("'")[0] in english.ordinary_words() for word in free)
    return ordinary > 0 and ordinary >= least * len(free)


def request(
    sentence: Sentence, form: Form, weights: TokenWeights, style: Style, way: Way, *salt: object
) -> Request:
    """It depends on the sentence and on `salt` alone, never on the batch."""
    seed = int.from_bytes(hashlib.sha256(ascii((sentence.text, style, salt)).encode()).digest()[:8])
    text, facts = form.shown(sentence)
    words = sorted({*WORD.findall(text.lower())} - {*WORD.findall(" ".join(facts).lower())})
    draws = np.random.default_rng([seed, 1]).random(len(words))
    avoid = frozenset(
        word
        for word, draw in zip(words, draws, strict=True)
        if weights.words.get(word, 0) > 0.1 and draw < way.marked
    )
    prompt = Prompt(text, style, avoid)
    return Request(
        prompt, weights.tokens, weights.strays(text), way.boldness, way.temperature, seed
    )


def edits_of(sentence: Sentence, form: Form, decoded: Decoded) -> Edits:
    """None at all if the rewrite ran away, or lost or invented a fact."""
    written = sentence_case(decoded.text or "", opens=sentence.text[:1].isupper())
    edits = written and form.edits(sentence, written, form.shown(sentence)[1])
    return edits if edits and keeps_facts(sentence, edits) else ()


def keeps_facts(sentence: Sentence, edits: Edits) -> bool:
    """A new word can make a fact of an old one, as "send" does of a keyword."""
    return built_in_matches(rewritten(sentence, edits)) == built_in_matches(sentence.text)


def rewritten(sentence: Sentence, edits: Edits) -> str:
    return apply_edits(sentence.text, [edit.shifted(-sentence.start) for edit in edits])
