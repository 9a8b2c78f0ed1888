"""What the user's own messages offer before any query: words, sentences and a first surrogate."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path

import numpy as np
import regex

from attacker.attacks.message import MessageState
from attacker.core.scoring import Goal
from attacker.surrogate import Array, Surrogate, WordCounts
from attacker.surrogate.model import Indices
from attacker.text.english import FUNCTION_WORDS
from attacker.text.negation import count_negations
from attacker.text.protection import ProtectedSpans
from attacker.text.tokens import split_words
from shared.disguises.family import is_unspaced
from shared.messages import Message

MAX_MESSAGES, MAX_CHARACTERS = 1000, 1000
"""The messages that are read of each class, and the characters of each, to start quickly."""
SENTENCE_CHARACTERS = 60_000
"""This much of each class's most typical messages is cut into sentences."""
SENTENCE_WORDS = range(3, 41)
MIN_SENTENCES = 20
"""If fewer sentences are free of protected spans, the others are used with those left out."""
SMOOTHING = 2.0
"""The pseudo-count of each word in Naive Bayes, which keeps a rare word's weight small."""
MIN_NEUTRAL, NEUTRAL_SHARE = 3, 0.05
"""A neutral word stands in at least this number and this share of the messages."""
SHORTLIST = 1000
"""Only this many of the best words or sentences are considered for a rewrite."""

_NO_LETTER = regex.compile(r"[^\p{L}\p{M}'’]")
_CHUNK = regex.compile(r"\S+")
_SENTENCE = regex.compile(r"\S[^\n\r]*?(?:[.!?؟।]+(?=\s)|[。！？]+|(?=[\n\r])|\Z)")


class Filler:
    """Words or sentences that an attack may add to a message."""

    def __init__(self, texts: Sequence[str]) -> None:
        counts = WordCounts(texts)
        self.texts, self.lengths = texts, np.array(counts.lengths, dtype=np.int64)
        self._words, self._counts = [*counts.columns], counts.matrix()
        self._costs = np.array([len(text) + 1 for text in texts])
        self.shortlist = lru_cache(128)(self._shortlist)

    def _shortlist(
        self, surrogate: Surrogate, contrast: tuple[float, ...]
    ) -> tuple[Indices, Array, float]:
        """Return the best texts' indices, their weights per word, and the deviation of all."""
        weights = self._counts @ (surrogate.look_up(self._words)[0] @ contrast) / self.lengths
        order = np.argsort(weights, kind="stable")[:SHORTLIST]
        return order, weights[order], float(weights.std()) if len(weights) else 0.0

    def ranked(self, message: MessageState, turn: int) -> tuple[Indices, Array]:
        """Return indices and weights per word, lowest first. Later turns add noise, to explore."""
        order, weights, std = self.shortlist(message.surrogate, tuple(message.model.contrast))
        if not turn:
            return order, weights
        weights = message.rng.normal(weights, 0.3 * min(1, turn / 3) * (std or 1.0))
        noisy = np.argsort(weights)
        return order[noisy], weights[noisy]

    def thriftiest(self, message: MessageState, count: int) -> list[str]:
        """Return the texts that help most for each character."""
        order, weights = self.ranked(message, 0)
        per_character = weights * self.lengths[order] / self._costs[order]
        return [self.texts[i] for i in order[per_character.argsort(kind="stable")[:count]]]


@cache
def built_in_sentences() -> Filler:
    """Return model-written honest sentences, for a sender who has none of the user's messages."""
    return Filler(Path(__file__).with_name("filler.txt").read_text("utf-8").splitlines())


class Corpus:
    """The user's labelled messages, of which those in the `attacked` classes are under attack."""

    def __init__(
        self, messages: Sequence[Message], attacked: Collection[str], protect: Sequence[str]
    ) -> None:
        self._attacked, self._protect = set(attacked), protect
        by_class: dict[str, list[str]] = defaultdict(list)
        for message in dict.fromkeys(messages):
            if message.label and len(by_class[message.label]) < MAX_MESSAGES:
                by_class[message.label].append(_opening(message.text))
        self.classes = list(by_class)
        self._texts = [text for texts in by_class.values() for text in texts]
        self._sizes = np.array([*map(len, by_class.values())], dtype=np.int64)
        self._labels = np.arange(len(self.classes)).repeat(self._sizes)
        self._counts = WordCounts(self._texts)
        self.vocabulary = self._counts.columns
        """The row of each word in `frequencies`."""
        present = self._counts.matrix().T != 0
        self.frequencies: Array = present @ np.eye(len(self.classes))[self._labels]
        """(vocabulary, classes): the number of messages that hold each word."""
        self.honest_sentences = lru_cache(128)(self._honest_sentences)

    @cached_property
    def naive_bayes(self) -> Surrogate | None:
        """A surrogate from the user's labels alone. Any classifier of them resembles it."""
        if len(self.classes) < 2 or not self.vocabulary:
            return None
        totals = 1 + self.frequencies.sum(axis=0)
        weights = np.log(self.frequencies * totals.sum() / totals + SMOOTHING)
        weights -= weights.mean(axis=1, keepdims=True)
        weight_std = float(np.sqrt(np.mean(np.ptp(weights, axis=1) ** 2)))
        return Surrogate(
            classes=self.classes,
            words=[*self.vocabulary],
            weights=weights,
            relative_variance=np.ones(len(weights)),
            unknown_weights=np.zeros((1, len(self.classes))),
            bias=np.zeros(len(self.classes)),
            weight_std=weight_std,
            error_std=weight_std / 2,
        )

    @cached_property
    def plain_words(self) -> Filler:
        """The words that may be added to a message: no number, negation or protected word."""
        words = [
            word
            for word in self.vocabulary
            if word[0].isalpha()
            and (is_unspaced(word) or (len(word) > 1 and not _NO_LETTER.search(word)))
        ]
        protected, plain, start = ProtectedSpans("\n".join(words), self._protect), [], 0
        for word in words:
            if not protected.covers(start, start + len(word)) and not count_negations(word):
                plain.append(word)
            start += len(word) + 1
        return Filler(plain)

    def frequencies_of(self, words: Sequence[str]) -> Array:
        return self.frequencies[[self.vocabulary[word] for word in words]]

    @cached_property
    def neutral_words(self) -> Filler:
        """The common words that all classes use alike, and that so favour none of them."""
        if len(self.classes) < 2:
            return Filler([])
        words, sizes, freedom = self.plain_words.texts, self._sizes, len(self.classes) - 1
        counts = self.frequencies_of(words)
        common = counts.sum(axis=1) >= max(MIN_NEUTRAL, NEUTRAL_SHARE * sizes.sum())
        shares = counts.sum(axis=1, keepdims=True) / sizes.sum()
        variances = sizes * shares * (1 - shares) + 1e-9
        chi_squared = ((counts - shares * sizes) ** 2 / variances).sum(axis=1)
        even = chi_squared <= freedom + math.sqrt(2 * freedom)  # One deviation above its mean.
        neutral = [words[i] for i in np.flatnonzero(common & even).tolist()]
        # With few messages a topic's word may pass, so known function words are preferred.
        known = [word for word in neutral if word in FUNCTION_WORDS]
        return Filler(known if len(known) >= MIN_NEUTRAL else neutral)

    def _honest_sentences(self, goal: Goal) -> Filler:
        """Return the sentences of the goal's target, or else of every class that gets through."""
        others = [name for name in self.sentences if name not in (goal.label, *goal.also_blocked)]
        labels = others if goal.target is None else [goal.target]
        own = [text for label in labels for text in self.sentences.get(label, ())]
        return Filler(own) if own or goal.target else built_in_sentences()

    @cached_property
    def sentences(self) -> dict[str, list[str]]:
        """Each class's sentences. They lack links and numbers, which would add to the offer."""
        labels = [label for label in self.classes if self._attacked != {label}]
        return {label: self._split(self._most_typical(label)) for label in labels}

    def _most_typical(self, label: str) -> list[str]:
        own = self.classes.index(label)
        rows = np.flatnonzero(self._labels == own)
        if self.naive_bayes is not None:
            evidence = self._counts.matrix() @ self.naive_bayes.weights[:, own]
            per_word = evidence / (1 + np.array(self._counts.lengths))
            rows = rows[np.argsort(-per_word[rows], kind="stable")]
        texts = [self._texts[row] for row in rows]
        return texts[: 1 + np.cumsum([*map(len, texts)]).searchsorted(SENTENCE_CHARACTERS)]

    def _split(self, texts: list[str]) -> list[str]:
        whole: dict[str, None] = {}
        cut: dict[str, None] = {}
        for text in texts:
            spans = ProtectedSpans(text, self._protect)
            for match in _SENTENCE.finditer(text):
                words = kept = match[0].split()
                if spans.covers(*match.span()):
                    chunks = _CHUNK.finditer(text, *match.span())
                    kept = [chunk[0] for chunk in chunks if not spans.covers(*chunk.span())]
                if len(split_words(sentence := _shortened(kept))) in SENTENCE_WORDS:
                    (whole if len(kept) == len(words) else cut)[sentence] = None
        return [*whole] if len(whole) >= MIN_SENTENCES else [*whole | cut]


def _opening(text: str) -> str:
    return text if len(text) <= MAX_CHARACTERS else text[:MAX_CHARACTERS].rsplit(" ", 1)[0]


def _shortened(words: list[str]) -> str:
    """Join the first words, so that a text without full stops still offers a sentence."""
    longest = SENTENCE_WORDS[-1]
    sentence = " ".join(words[:longest])
    return sentence if len(split_words(sentence)) <= longest else sentence[:longest]
