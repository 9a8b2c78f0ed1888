"""Turn a sentence and the surrogate's weights into a prompt, and a sample back into edits."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import regex
import torch
from torch import Tensor

from attacker.generators.paraphraser.network import MARK, Network, Prompt
from attacker.surrogate import Surrogate
from attacker.text import english
from attacker.text.edits import Edits, apply_edits
from attacker.text.form import Form, sentence_case
from attacker.text.protection import built_in_matches
from attacker.text.sentences import Sentence

WORD = regex.compile(r"\p{L}+(?:'\p{L}+)?")
_STUTTER = regex.compile(r"\b(\w+\W+)\1\1")
MAX_WEIGHT = 2.5
"""The logit bias clips each word's weight at this many standard deviations."""
MARKED = 0.7
"""A word's chance of being marked, for each standard deviation of its weight."""
MIN_ORDINARY = 0.4
"""With a smaller share of ordinary English words, a sentence is in another language, or noise."""


@dataclass(frozen=True)
class Weights:
    """What each word, and each token that starts one, adds to a margin, in standard deviations."""

    words: Mapping[str, float]
    tokens: Tensor

    @classmethod
    def of(cls, network: Network, words: Mapping[str, float]) -> "Weights":
        tokens = np.array([words.get(word, 0) for word in network.token_words], np.float32)
        return cls(words, torch.from_numpy(tokens).to(network.device))


@lru_cache(maxsize=16)
def weights_of(network: Network, surrogate: Surrogate, contrast: tuple[float, ...]) -> Weights:
    """Read the weights from a surrogate, shrunk where it is unsure of them."""
    weights = surrogate.weights @ np.array(contrast) / (surrogate.weight_std + 1e-9)
    weights = (weights * np.sqrt(1 - surrogate.relative_variance)).clip(-MAX_WEIGHT, MAX_WEIGHT)
    return Weights.of(network, dict(zip(surrogate.words, weights.tolist(), strict=True)))


class Request(NamedTuple):
    """All that a sentence's samples depend on, in one round of an attack."""

    sentence: Sentence
    form: Form
    contrast: tuple[float, ...]
    tilt: float
    turn: int


def can_rewrite(sentence: Sentence) -> bool:
    covered = {i for start, end in sentence.facts for i in range(start, end)}
    free = [word[0].lower() for word in WORD.finditer(sentence.text) if word.start() not in covered]
    ordinary = sum(word.partition("'")[0] in english.ordinary_words() for word in free)
    return ordinary > 0 and ordinary >= MIN_ORDINARY * len(free)


def marked(text: str, avoid: set[str]) -> str:
    return str(WORD.sub(lambda word: MARK * (word[0].lower() in avoid) + word[0], text))


def prompt_for(
    sentence: Sentence, form: Form, weights: Weights, tilt: float, salt: object
) -> Prompt:
    """Mark some words that weigh against a flip, the heavier the more often, and lower each
    token's logit by `tilt` times its weight."""
    seed = zlib.crc32(ascii((sentence.text, salt)).encode())
    text, facts = form.shown(sentence)
    words = sorted({*WORD.findall(text.lower())} - {*WORD.findall(" ".join(facts).lower())})
    draws = np.random.default_rng([seed, 1]).random(len(words))
    avoid = {
        word
        for word, draw in zip(words, draws, strict=True)
        if draw < MARKED * weights.words.get(word, 0)
    }
    return Prompt(marked(text, avoid), -tilt * weights.tokens, seed)


def edits_of(sentence: Sentence, form: Form, written: str) -> Edits:
    """Return the edits that give a sample, or none if it lost or invented a fact, or stutters."""
    if not written or written.count(MARK) != sentence.text.count(MARK):
        return ()
    if _STUTTER.search(written) and not _STUTTER.search(sentence.text):
        return ()
    if not form.lower_case:
        written = sentence_case(written, opens=sentence.text[:1].isupper())
    edits = form.edits(sentence, written, form.shown(sentence)[1]) or ()
    same = built_in_matches(rewritten(sentence, edits)) == built_in_matches(sentence.text)
    return edits if same else ()


def rewritten(sentence: Sentence, edits: Edits) -> str:
    return apply_edits(sentence.text, [edit.shifted(-sentence.start) for edit in edits])
