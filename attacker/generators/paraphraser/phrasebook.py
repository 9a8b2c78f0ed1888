"""Phrases that can stand for each other in nearly any sentence, from `training/phrasebook`.

A network's word is apt only by chance, and a reader rejects a message for one that isn't.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex
from rapidfuzz.distance import Levenshtein

from attacker.text import english
from attacker.text.edits import Edit, Edits, apply_edits
from attacker.text.form import Form
from attacker.text.sentences import Sentence

START, END, FACT = "^", "$", "#"
"""The contexts that a phrase may ask for."""

_TOKEN = regex.compile(r"\w+|[^\w\s]")
_PAUSE = regex.compile(r"[.,!?;:()\"*–—-]")
_GLUED_BEFORE = regex.compile(r"(?r)(?:\w['’/-]|\w ['’] |\w)\Z")
_GLUED_AFTER = regex.compile(r"\w|['’/-]\w| ['’] \p{L}{1,2}\b")
_ARTICLE = regex.compile(r"(?ri)(?<![\w'’-])an? \Z")
_TAKES_AN = regex.compile(english.TAKES_AN, regex.IGNORECASE)


class Entry(NamedTuple):
    before: frozenset[str]
    words: tuple[str, ...]
    after: frozenset[str]
    replacements: Sequence[str]


class Phrasebook:
    def __init__(self, phrases: Mapping[str, Sequence[str]]) -> None:
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        """By their first word."""
        for phrase, replacements in phrases.items():
            parts = tokens(phrase)
            before, after = {parts[0]} & {START, FACT}, {parts[-1]} & {END, FACT}
            words = tuple(parts[len(before) : len(parts) - len(after)])
            entry = Entry(frozenset(before), words, frozenset(after), replacements)
            self._entries[words[0]].append(entry)
        self._known = lru_cache(256)(self._swaps_in)

    def swaps(self, sentence: Sentence, form: Form) -> Iterator[Edit]:
        """Each is one change to the message. They overlap, and none touches a fact."""
        text, found = sentence.text, [*_TOKEN.finditer(sentence.text)]
        words = tokens(text)
        facts = {i for start, end in sentence.facts for i in range(start, end)}
        kinds = [
            {FACT} if each.start() in facts else {START, END} if _PAUSE.match(each[0]) else set()
            for each in found
        ]
        kinds.append({START, END})  # Also what stands before the first, at index -1.
        for first, word in enumerate(words):
            for entry in self._entries.get(word, ()):
                last = first + len(entry.words)
                if tuple(words[first:last]) != entry.words:
                    continue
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

    def follow(self, before: str, after: str) -> Edits:
        """Those of the listed swaps in `before` that lead towards `after`."""
        wanted = tokens(after)
        present, chosen = {*wanted}, list[Edit]()
        left = Levenshtein.distance(tokens(before), wanted)
        for size, words, swap in self._known(before):
            if words <= present and all(swap.end <= o.start or o.end <= swap.start for o in chosen):
                nearer = tokens(apply_edits(before, sorted([*chosen, swap])))
                if Levenshtein.distance(nearer, wanted) <= left - size:
                    chosen.append(swap)
                    left = Levenshtein.distance(nearer, wanted)
        return tuple(sorted(chosen))

    def _swaps_in(self, text: str) -> list[tuple[int, set[str], Edit]]:
        """Each with its size and its new words, the largest first."""
        sized = [
            (Levenshtein.distance(tokens(swap.old), tokens(swap.new)), {*tokens(swap.new)}, swap)
            for swap in self.swaps(Sentence.whole(text), Form.of(text))
        ]
        return sorted((each for each in sized if each[0]), key=lambda each: -each[0])


def tokens(text: str) -> list[str]:
    """Words and marks, however they are spaced or capitalised."""
    return [token.lower().replace("’", "'") for token in _TOKEN.findall(text)]


def _restarts(previous: str, word: str) -> bool:
    """Text messages often begin a sentence with nothing but its capital."""
    return word.istitle() and word != "I" and not previous.istitle()


def _fitted(text: str, start: int, end: int, new: str, form: Form) -> Edit:
    """In the old phrase's capitals, and with the right article."""
    old = text[start:end]
    new = regex.sub(r"\bi\b", "I", new)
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
