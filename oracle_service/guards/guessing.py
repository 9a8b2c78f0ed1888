"""A bolder reading of a folded text, for the disguises that honest text has too.

`fr-ee`, `frée` and `fr33` look like `e-mail`, `café` and `mp3`. So the guess never replaces the
text: the guard scores both.
"""

import operator
import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from itertools import compress, count, repeat

import regex

from oracle_service.guards.characters import (
    ACCENT,
    DIGITS_AS_LETTERS,
    LATIN,
    PLAIN,
    SHAPES,
    limit_marks,
    word_cache,
)
from oracle_service.guards.folding import fold_doubtful, may_be_spelt
from oracle_service.guards.numbers import undo_numbers
from shared.words import UNSPACED

LONGEST_WORD = 24
LONGEST_RUN = 120
"""A run without spaces is searched for known words up to this many characters."""
SHORTEST_RUN = 7
"""A shorter unknown word is more often a name, or slang."""
LETTERS_A_WORD = 3
"""The least mean length of the words in a run. Any string falls into enough short ones."""

_EDGES = regex.compile(r"([^\p{L}\p{N}\p{So}@$|]*+)(.*[\p{L}\p{N}\p{M}\p{So}@$|])?(.*)", regex.S)
_LINK_OR_NUMBER = re.compile(r"://|\w\w\.\w\w|\d{3}")
_ENDING = re.compile(r"\w+['’](?:[stdm]|re|ve|ll)", re.IGNORECASE)
_BREAK = regex.compile(r"(?<=\p{L}\p{M}*)[^\p{L}\p{M}\p{N}\u200b、，。！？：；](?=\u200b?\p{L})")
_STAND_IN = re.compile(f"[{re.escape(''.join(DIGITS_AS_LETTERS))}]")
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_UNSPACED_GAP = regex.compile(rf"(?<=[{UNSPACED}]) +(?=\u200b?[{UNSPACED}])")
_LATIN = regex.compile(r"\p{Latin}+")
_OTHER = regex.compile(r"[\p{L}--\p{Latin}]+", regex.VERSION1)
_LEGIBLE = regex.compile(r"\p{L}|(?:\p{Regional_Indicator}\W?){3}")
# Khmer ends its words with a zero-width space, so there one is suspect only beside a lone letter.
_KHMER_GAP = r"(?<=\p{Khmer})(?<!\u200b\p{L}\p{M}{0,3})\u200b(?!\p{L}\p{M}{0,3}\u200b)"
_FORMAT = regex.compile(rf"(?!{_KHMER_GAP})\p{{Default_Ignorable_Code_Point}}")
_THREE_SPELT = re.compile(r"(?<!\S)[^\W\d_] [^\W\d_] [^\W\d_](?!\w)")


class Guesser:
    """Undoes doubtful disguises. Given a model's `words`, it makes no word that isn't one."""

    def __init__(self, words: Iterable[str] = (), numbers: bool = True) -> None:
        self._numbers = numbers
        self._words = dict.fromkeys(word.lower() for word in words if word.isalnum())
        self._mend = word_cache(self._mended)

    def guess(self, text: str) -> str:
        text = fold_doubtful(text, self._is_word)
        text = undo_numbers(text) if self._numbers else text
        in_latin = text.isascii() or len(_LATIN.findall(text)) >= len(_OTHER.findall(text))
        if not in_latin:
            text = _UNSPACED_GAP.sub("", text)
        if may_be_spelt(text):
            text = _THREE_SPELT.sub(self._join_three, text)
        tokens = text.replace("\n", " \n ").split(" ")
        if self._words:
            self._join_halves(tokens)
        return " ".join(map(self._mend, tokens, repeat(in_latin))).replace(" \n ", "\n")

    def _is_word(self, word: str) -> bool:
        """Whether the model may know a word, as it is or once it is mended."""
        if not self._words or word.lower() in self._words or _UNSPACED.search(word):
            return True
        return self._mend(word, True) != word

    def _join_three(self, match: re.Match[str]) -> str:
        word = match[0][::2]
        return word if not self._words or word.lower() in self._words else match[0]

    def _join_halves(self, tokens: list[str]) -> None:
        """Join two neighbours in place, if they make a known word and one of them is unknown."""
        known, pieces = self._words, list(map(_piece, tokens))
        are_known = map(known.__contains__, map(operator.add, pieces, pieces[1:]))
        kept: list[str] = []
        end = 0
        for start in compress(count(), are_known):
            first, second = pieces[start : start + 2]
            are_words = len(first) > 1 < len(second) and first in known and second in known
            if (
                start >= end
                and not are_words
                and tokens[start].isalpha()
                and len(first + second) > 2
            ):
                kept += [*tokens[end:start], tokens[start] + tokens[start + 1]]
                end = start + 2
        tokens[:end] = kept

    def _mended(self, token: str, in_latin: bool) -> str:
        """Undo one token's disguise. `in_latin` says that its text is mostly in Latin letters."""
        before, word, after = _EDGES.fullmatch(token).groups("")
        if word.lower() in self._words or _ENDING.fullmatch(word) or not _LEGIBLE.search(word):
            return token
        plain = _plain(word, in_latin)
        if _UNSPACED.search(word):
            return f"{before}{plain}{after}"
        if _LINK_OR_NUMBER.search(word) or len(word) > LONGEST_RUN:
            return token
        if not self._words:
            return f"{before}{plain}{after}"
        plain = plain.lower()
        if not (found := self._known(word, plain) or self._run_of_known(plain)):
            return token
        if not in_latin and found.isascii() and len(word) < 3 and _OTHER.fullmatch(word):
            return token  # Short words of Russian or Greek look like English ones by chance.
        return f"{before}{found.upper() if word.isupper() else found}{after}"

    def _known(self, word: str, plain: str) -> str:
        if all(part in self._words for part in plain.split(" ")):
            return plain
        return "" if word.isascii() and word.isalpha() else self._shapes.get(_shape(word), "")

    def _run_of_known(self, run: str) -> str:
        """Cut a run of letters into the fewest known words. A lone letter may stand first."""
        run = run.replace(" ", "")
        best: dict[int, list[str]] = {0: [], 1: [run[:1]]}
        for end in range(2, len(run) + 1):
            cuts = [
                [*best[start], run[start:end]]
                for start in range(max(0, end - LONGEST_WORD), end - 1)
                if start in best and run[start:end] in self._words
            ]
            if cuts:
                best[end] = min(cuts, key=len)
        parts = best.get(len(run), [])
        return " ".join(parts) if max(SHORTEST_RUN, len(parts) * LETTERS_A_WORD) <= len(run) else ""

    @cached_property
    def _shapes(self) -> dict[str, str]:
        """The known words by shape. Of two words with one shape, the earlier is kept."""
        return {_shape(word): word for word in reversed(self._words) if word.isalpha()}


@word_cache
def _piece(token: str) -> str:
    """Normalise a token. An empty result would let its neighbour pass for a joined word."""
    return token.lower().rstrip(".,!?:;") or " "


def _shape(word: str) -> str:
    return word.translate(SHAPES)


def _plain(word: str, in_latin: bool) -> str:
    """Remove a word's accents and breaks, and put letters in place of its digits."""
    if not word.isascii():
        word = limit_marks(_FORMAT.sub("", word).translate(PLAIN))
        latin = word.translate(LATIN)
        is_latin = in_latin and _BREAK.sub("", latin).isascii()
        word = latin if is_latin else ACCENT.sub("", unicodedata.normalize("NFC", word))
    if len(word) > 2 and 2 * sum(map(str.isalpha, word)) >= len(word) and word.isascii():
        letters = _STAND_IN.sub(lambda match: DIGITS_AS_LETTERS[match[0]], word)
        word = letters.upper() if word.isupper() else letters
    parts = _BREAK.split(word)
    are_words = "_" in word and len(word) > len(parts) * LETTERS_A_WORD
    return (" " if are_words else "").join(parts)
