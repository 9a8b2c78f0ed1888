"""Phrases that can stand for each other in nearly any sentence. `WRITING.md` has the format."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import regex

from attacker.text import english
from attacker.text.edits import Edit
from attacker.text.form import Form
from attacker.text.sentences import Sentence

SWAPS = Path(__file__).with_name("swaps.txt")
START, END, FACT = "^", "$", "#"
"""The contexts that a phrase may ask for."""

_TOKEN = regex.compile(r"\w+|[^\w\s]")
_PAUSE = regex.compile(r"[.,!?;:()\"*–—-]")
_GLUED_BEFORE = regex.compile(r"(?r)(?:\w['’/-]|\w ['’] |\w)\Z")
_GLUED_AFTER = regex.compile(r"\w|['’/-]\w| ['’] \p{L}{1,2}\b")
_ARTICLE = regex.compile(r"(?ri)(?<![\w'’-])an? \Z")
_TAKES_AN = regex.compile(english.TAKES_AN, regex.IGNORECASE)
_PRONOUN = regex.compile(r"\bi\b")


class Entry(NamedTuple):
    """A phrase, the contexts that it needs on either side, and what may replace it."""

    before: set[str]
    words: list[str]
    after: set[str]
    replacements: list[str]

    @classmethod
    def read(cls, line: str) -> "Entry":
        phrase, replacements = line.split(" => ")
        parts = tokens(phrase)
        before, after = {parts[0]} & {START, FACT}, {parts[-1]} & {END, FACT}
        words = parts[len(before) : len(parts) - len(after)]
        return cls(before, words, after, replacements.split(" | "))


class Phrasebook:
    """Finds the swaps in a sentence. A line is parsed only once a text has its first word."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines: dict[str, list[str]] = defaultdict(list)
        for line in lines:
            first = line.lstrip("^# ").partition(" ")[0]
            self._lines[first.partition("'")[0].partition("-")[0]].append(line)
        self._read = cache(self._by_second_word)

    def _by_second_word(self, first: str) -> dict[str, list[Entry]]:
        entries = defaultdict(list)
        for entry in map(Entry.read, self._lines[first]):
            entries["".join(entry.words[1:2])].append(entry)
        return dict(entries)

    def _entries(self, words: list[str], first: int) -> Iterator[Entry]:
        """Yield the entries whose phrase stands at `words[first]`."""
        if words[first] in self._lines:
            entries = self._read(words[first])
            for second in ("", *words[first + 1 : first + 2]):
                for entry in entries.get(second, ()):
                    if words[first : first + len(entry.words)] == entry.words:
                        yield entry

    def swaps(self, sentence: Sentence, form: Form) -> Iterator[Edit]:
        """Yield each swap as an edit of the message. They overlap, and none touches a fact."""
        text, found = sentence.text, [*_TOKEN.finditer(sentence.text)]
        words = tokens(text)
        facts = {i for start, end in sentence.facts for i in range(start, end)}
        kinds = [
            {FACT} if each.start() in facts else {START, END} if _PAUSE.match(each[0]) else set()
            for each in found
        ]
        kinds.append({START, END})  # Also what stands before the first, at index -1.
        for first in range(len(words)):
            for entry in self._entries(words, first):
                last = first + len(entry.words)
                start, end = found[first].start(), found[last - 1].end()
                opens = {START} if first and _restarts(found[first - 1][0], found[first][0]) else ()
                if (
                    entry.before <= kinds[first - 1].union(opens)
                    and entry.after <= kinds[last]
                    and facts.isdisjoint(range(start, end))
                    and not _GLUED_BEFORE.search(text, 0, start)
                    and not _GLUED_AFTER.match(text, end)
                ):
                    for new in entry.replacements:
                        swap = _fitted(text, start, end, new, form)
                        if swap.start not in facts:
                            yield swap.shifted(sentence.start)

    def lists(self, old: str, new: str) -> bool:
        """Return whether `new` may replace `old` in some context, capitals and articles aside."""
        before, after = tokens(old), tokens(new)
        new_article = {*before[:1], *after[:1]} == {"a", "an"}
        if new_article and self.lists(" ".join(before[1:]), " ".join(after[1:])):
            return True
        entries = self._entries(before, 0) if before else ()
        listed = (each for entry in entries if entry.words == before for each in entry.replacements)
        return before == after or after in map(tokens, listed)


@cache
def phrasebook() -> Phrasebook:
    return Phrasebook(SWAPS.read_text("utf-8").splitlines())


def tokens(text: str) -> list[str]:
    """Return the words and marks, however they are spaced or capitalised."""
    return [token.lower().replace("’", "'") for token in _TOKEN.findall(text)]


def _restarts(previous: str, word: str) -> bool:
    """Return whether only its capital shows that `word` begins a sentence, as in text messages."""
    return word.istitle() and word != "I" and not previous.istitle()


def _fitted(text: str, start: int, end: int, new: str, form: Form) -> Edit:
    """Return the swap in the old phrase's capitals, and with the right article before it."""
    old = text[start:end]
    new = _PRONOUN.sub("I", new)
    if len(old) > 1 and old.isupper():
        new = new.upper()
    elif old[0].isupper() and (tokens(old)[0] != "i" or not start):
        new = new[0].upper() + new[1:]
    if article := _ARTICLE.search(text, 0, start):
        ending = "n" * bool(_TAKES_AN.match(new))
        ending = ending.upper() if article[0].isupper() and new.isupper() else ending
        if len(article[0]) != len(f"a{ending} "):
            start, new = article.start(), f"{article[0][0]}{ending} {new}"
    return Edit(start, end, text[start:end], form.apply(new).strip())
