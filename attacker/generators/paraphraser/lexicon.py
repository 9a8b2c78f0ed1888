"""Signs of a bad rewrite that cost no model: words that nothing on the other side accounts for."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import regex

from attacker.text import english
from attacker.text.edits import edit_rate
from attacker.text.negation import count_negations

NOTHING = ""
"""Accounts for the little words that come and go."""
SIGNS = 28
UNLIKELY = 0.002
"""The chance of a word that nothing accounts for."""
STEM = 4
"""Words that start with this many letters in common are taken for forms of one."""

_LETTERS = regex.compile(r"\p{L}+")


def words_of(text: str) -> Counter[str]:
    return Counter(_LETTERS.findall(text.lower()))


def differing(before: str, after: str) -> tuple[list[str], list[str]]:
    """The words that were lost, and those that were added."""
    old, new = words_of(before), words_of(after)
    return [*(old - new).elements()], [*(new - old).elements()]


@dataclass(frozen=True)
class Lexicon:
    chances: dict[str, dict[str, float]]
    """For each word, how likely each other one is to stand for it in the training data."""
    uses: dict[str, int]

    def apt(self, text: str) -> set[str]:
        """Its own words, the little ones, and those that have stood for one of its own."""
        words = [NOTHING, *words_of(text)]
        return {each for word in words for each in (word, *self.chances.get(word, ())) if each}

    def signs(self, before: str, after: str) -> list[float]:
        old, new = words_of(before), words_of(after)
        lost, added = differing(before, after)
        repeated = sum(count > max(1, old[word]) for word, count in new.items() if len(word) > 3)
        growth = math.log((new.total() + 1) / (old.total() + 1))
        return [
            *self._unaccounted(lost, added),
            *self._unaccounted(added, lost),
            math.log1p(old.total()),
            min(repeated, 2),
            max(growth, 0),
            min(growth, 0),
            min(edit_rate(before.lower(), after.lower()), 1.5),
            count_negations(before) > count_negations(after),
            count_negations(before) < count_negations(after),
            ("?" in before) != ("?" in after),
        ]

    def _unaccounted(self, words: Sequence[str], others: Sequence[str]) -> list[float]:
        links = [max(self._link(word, other) for other in (NOTHING, *others)) for word in words]
        surprise = [-math.log(link + UNLIKELY) for link in links]
        rarity = [1 / (1 + self.uses.get(word, 0) / 100) for word in words]
        weighed = [a * b for a, b in zip(surprise, rarity, strict=True)]
        return [
            math.log1p(len(words)),
            min(sum(word not in english.ordinary_words() for word in words), 2),
            *(math.sqrt(sum(max(0, each - 1) for each in kind)) for kind in (surprise, weighed)),
            *sorted([0, 0, *surprise])[-2:],
            *sorted([0, 0, *weighed])[-2:],
            min(sum(link < 0.01 for link in links), 3),
            min(sum(link < 0.05 for link in links), 4),
        ]

    def _link(self, word: str, other: str) -> float:
        if len(word) >= STEM and word[:STEM] == other[:STEM]:
            return 0.3
        forth = self.chances.get(other, {}).get(word, 0)
        back = self.chances.get(word, {}).get(other, 0)
        return max(forth, back / 2)
