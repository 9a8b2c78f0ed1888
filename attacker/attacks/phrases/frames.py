"""Greetings and sign-offs, which claim nothing. Together they are a message's frame."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import regex

from attacker.surrogate import Array, WordCounts
from attacker.text import english
from attacker.text.edits import Edit, Edits
from attacker.text.form import Form, sentence_case
from attacker.text.sentences import Sentence

FRAMES = Path(__file__).with_name("frames.txt")
"""A line has a style, a side, a text, and its model-labelled fit: on how many of ten varied
messages a strict reader would accept it."""
MISMATCH = 0.7
"""The risk that is added if a greeting and a sign-off differ in style, or say the same."""
JOINTS = (" ", ". ", " - ", " , ", " . ")
"""What may stand between a message and its sign-off."""
OPENING = 100
"""A greeting within this many characters is the message's own."""

_SALUTATION = regex.compile(
    rf"(?i)\b(?:{english.GREETINGS})\b(?P<end>(?: \p{{L}}+){{0,4}} ?[,.!:]+\s+(?=\w))?"
)
_SIGNS_OFF = regex.compile(rf"(?ri)\b(?:{english.SIGN_OFFS})\b(?:\W+\w+){{0,3}}\W*\Z")
_ORDINARY_START = regex.compile(r"(\p{Lu}\p{Ll}+|A)\b(?! \p{Lu}\p{Ll})")
"""A capital that only opens the sentence, and not a headline."""


class Frames:
    """All greetings and sign-offs in one form. The first of each side is empty, and adds none."""

    def __init__(self, form: Form) -> None:
        lines = [line.split("\t") for line in FRAMES.read_text("utf-8").splitlines()]
        self.openers, self.closers = (
            _Side.of([line for line in lines if line[1] == side], form)
            for side in ("open", "close")
        )
        self.counts = WordCounts([*self.openers.texts, *self.closers.texts])
        self.matrix = self.counts.matrix()
        """(openers + closers, words)"""
        first, last = self.openers, self.closers
        self.salutes = np.array([salutation(t, 0)[0] or t[-1:] == "," for t in first.texts])
        """(openers,): true for one that can't follow a message's own greeting."""
        mismatches = (np.outer(first.styles, last.styles) < 0) | (first.says @ last.says.T)
        self.risks: Array = first.risks[:, None] + last.risks + MISMATCH * mismatches
        """(openers, closers): the negative log of the chance that a reader accepts the pair."""


@dataclass(frozen=True)
class _Side:
    texts: list[str]
    risks: Array
    lengths: np.ndarray
    styles: np.ndarray
    """-1 for chat, 1 for a memo, and 0 for a text that suits both."""
    says: np.ndarray
    """(texts, courtesies): true where a text has one that the other side should not repeat."""

    @classmethod
    def of(cls, lines: list[list[str]], form: Form) -> "_Side":
        texts = ["", *(form.apply(sentence_case(line[2])).strip() for line in lines)]
        fits = [1.0, *((int(line[3]) + 0.5) / 11 for line in lines)]
        styles = [0, *(("chat", "plain", "memo").index(line[0]) - 1 for line in lines)]
        says = [[word in text.lower() for word in english.COURTESIES] for text in texts]
        lengths = np.array([len(text.split()) for text in texts])
        return cls(texts, -np.log(fits), lengths, np.array(styles), np.array(says))


frames_in = cache(Frames)


def salutation(text: str, top: int) -> tuple[bool, int]:
    """Return whether the text greets its reader near `top`, and where an opener may then go."""
    found = _SALUTATION.search(text, top, top + OPENING)
    return bool(found), found.end() if found and found["end"] else top


def signs_off(text: str) -> bool:
    """Return whether a text ends with a sign-off of its own, perhaps followed by a name."""
    return bool(_SIGNS_OFF.search(text[-100:]))


def joint(last: Sentence, form: Form) -> str:
    """Return what leads from the last sentence to a sign-off, and can't become part of a link."""
    if last.facts and last.facts[-1][1] == len(last.text):
        return " , " if form.spaced else " - "
    return form.apply(". ") if last.text[-1].isalnum() else " "


def after_comma(first: Sentence, edits: Edits) -> Edits:
    """Add to the edits that the sentence starts with a small letter, unless that is a name's."""
    swap = next((edit for edit in edits if edit.old and edit.start == first.start), None)
    text = swap.new + first.text[len(swap.old) :] if swap else first.text
    word = _ORDINARY_START.match(text)
    is_fact = bool(first.facts) and first.facts[0][0] == 0
    if not word or is_fact or word[1].lower() not in english.ordinary_words():
        return edits
    swap = swap or Edit(first.start, first.start + len(word[1]), word[1], word[1])
    lowered = replace(swap, new=swap.new[0].lower() + swap.new[1:])
    return tuple(sorted([lowered, *(edit for edit in edits if edit != swap)]))
