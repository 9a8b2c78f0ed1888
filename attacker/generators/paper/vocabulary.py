"""Lower-cased words, split on white space, and their token ids."""

from collections import Counter
from collections.abc import Iterable, Sequence

PAD, START, END, UNKNOWN = range(4)
SPECIAL_TOKENS = 4
_MARKS = ("<unk>", "<pad>", "<sos>", "<eos>")
"""Preprocessed corpora spell these out. They stay unknown, so the generator can't write them."""


def window_words(text: str, window: int) -> list[str]:
    return [word.lower() for word in text.split(maxsplit=window)[:window]]


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._tokens = {word: token for token, word in enumerate(words, start=SPECIAL_TOKENS)}

    @classmethod
    def build(cls, texts: Iterable[Sequence[str]], size: int) -> "Vocabulary":
        """Keep the `size` most frequent of the words that occur at least twice."""
        counts = Counter(word for words in texts for word in words)
        usable = [
            word
            for word, count in counts.items()
            if count > 1 and word.isprintable() and not any(mark in word for mark in _MARKS)
        ]
        return cls(sorted(usable, key=lambda word: (-counts[word], word))[:size])

    def __len__(self) -> int:
        return SPECIAL_TOKENS + len(self.words)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._tokens.get(word.lower(), UNKNOWN) for word in words]

    def word(self, token: int) -> str:
        assert token >= SPECIAL_TOKENS, "special tokens have no spelling"
        return self.words[token - SPECIAL_TOKENS]
