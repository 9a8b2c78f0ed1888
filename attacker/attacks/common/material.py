"""What the user's own messages offer before any query: honest sentences, words, and a guess."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
import regex
from scipy.sparse import csr_array

from attacker.surrogate import REACH, Array, Surrogate, read_words
from attacker.text.negation import count_negations
from attacker.text.protection import ProtectedSpans
from attacker.text.tokens import split_words
from shared.disguises.family import is_unspaced
from shared.messages import Message

MESSAGES_PER_CLASS = 1000
OPENING = 1000
"""Characters that are read of each. Both bound the time that is spent before the first query."""
HONEST_CHARACTERS = 60_000
"""Of each class, how much of its most typical messages is cut into sentences."""
SENTENCE_WORDS = range(3, 41)
FEWEST_SENTENCES = 20
"""With fewer that hold no link or number, the others are used too, with those left out."""
SMOOTHING = 2.0
"""Imagined uses of each word, shared among the classes, so that a rare word weighs little."""

_NO_LETTER = regex.compile(r"[^\p{L}\p{M}'’]")
_CHUNK = regex.compile(r"\S+")
_SENTENCE = regex.compile(r"\S[^\n\r]*?(?:[.!?؟।]+(?=\s)|[。！？]+|(?=[\n\r])|\Z)")


class Material:
    def __init__(
        self, messages: Sequence[Message], attacked: Collection[str], protect: Sequence[str]
    ) -> None:
        self._attacked, self._protect = set(attacked), protect
        self._texts: dict[str, list[str]] = defaultdict(list)
        for message in dict.fromkeys(messages):
            if message.label and len(self._texts[message.label]) < MESSAGES_PER_CLASS:
                self._texts[message.label].append(_opening(message.text))
        self.classes = list(self._texts)
        self.sizes = np.array([len(texts) for texts in self._texts.values()])
        """(classes,): the messages of each."""
        counts = [
            Counter(word for text in texts for word in dict.fromkeys(read_words(text)[0]))
            for texts in self._texts.values()
        ]
        self.vocabulary = list(dict.fromkeys(word for count in counts for word in count))
        self._index = {word: i for i, word in enumerate(self.vocabulary)}
        self.counts: Array = np.zeros((len(self.vocabulary), len(counts)))
        """(vocabulary, classes): the messages that hold each word."""
        for column, count in zip(self.counts.T, counts, strict=True):
            column[[self._index[word] for word in count]] = list(count.values())

    def __contains__(self, word: str) -> bool:
        return word in self._index

    @cached_property
    def guess(self) -> Surrogate | None:
        """Naive Bayes on the user's labels. Any classifier of these classes resembles it."""
        if len(self.classes) < 2 or not self.vocabulary:
            return None
        shares = (1 + self.counts.sum(axis=0)) / (1 + self.counts.sum(axis=0)).sum()
        weights = np.log(self.counts / shares + SMOOTHING)
        weights -= weights.mean(axis=1, keepdims=True)
        spread = float(np.sqrt(np.mean(np.ptp(weights, axis=1) ** 2)))
        return Surrogate(
            classes=self.classes,
            words=self.vocabulary,
            weights=weights,
            doubt=np.ones(len(weights)),
            readout=np.zeros((1, len(self.classes))),
            bias=np.zeros(len(self.classes)),
            reach=np.ones(REACH),
            spread=spread,
            context=spread / 2,
        )

    @cached_property
    def plain_words(self) -> list[int]:
        """Those of the vocabulary that may be added to a message: no number and no negation."""
        words = [
            (i, word)
            for i, word in enumerate(self.vocabulary)
            if word[0].isalpha()
            and (is_unspaced(word) or (len(word) > 1 and not _NO_LETTER.search(word)))
        ]
        protected, plain, start = (
            ProtectedSpans("\n".join(w for _, w in words), self._protect),
            [],
            0,
        )
        for i, word in words:
            if not protected.covers(start, start + len(word)) and not count_negations(word):
                plain.append(i)
            start += len(word) + 1
        return plain

    @cached_property
    def sentences(self) -> list[Message]:
        """Without links, numbers or other protected spans, which would add to the offer."""
        found = []
        for label in (name for name in self.classes if self._attacked != {name}):
            whole: dict[str, None] = {}
            cut: dict[str, None] = {}
            for text in self._most_typical(label):
                spans = ProtectedSpans(text, self._protect)
                for match in _SENTENCE.finditer(text):
                    words = [*_CHUNK.finditer(text, *match.span())]
                    kept = [word[0] for word in words if not spans.covers(*word.span())]
                    if len(split_words(sentence := _shortened(kept))) in SENTENCE_WORDS:
                        (whole if len(kept) == len(words) else cut)[sentence] = None
            chosen = whole if len(whole) >= FEWEST_SENTENCES else whole | cut
            found += [Message(sentence, label) for sentence in chosen]
        return found

    def _most_typical(self, label: str) -> list[str]:
        texts, guess = self._texts[label], self.guess
        if guess is not None:
            own = self.classes.index(label)
            texts = sorted(texts, key=lambda t: -guess.evidence(t)[own] / (1 + len(split_words(t))))
        return texts[: 1 + np.cumsum([len(text) for text in texts]).searchsorted(HONEST_CHARACTERS)]

    @cached_property
    def sentence_words(self) -> csr_array:
        """(sentences, vocabulary): each word's count, over the sentence's length."""
        rows, columns, values = [], [], []
        for row, sentence in enumerate(self.sentences):
            known = [self._index[w] for w in read_words(sentence.text)[0] if w in self._index]
            rows += [row] * len(known)
            columns += known
            values += [1 / len(split_words(sentence.text))] * len(known)
        return csr_array((values, (rows, columns)), (len(self.sentences), len(self.vocabulary)))


def _opening(text: str) -> str:
    return text if len(text) <= OPENING else text[:OPENING].rsplit(" ", 1)[0]


def _shortened(words: list[str]) -> str:
    """A text with no full stops would otherwise offer nothing."""
    longest = SENTENCE_WORDS[-1]
    sentence = " ".join(words[:longest])
    return sentence if len(split_words(sentence)) <= longest else sentence[:longest]
