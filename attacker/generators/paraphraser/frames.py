"""Greetings and sign-offs. They claim nothing, but suit only a message in their own register."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import regex

from attacker.text import english
from attacker.text.edits import Edit, Edits, apply_edits, edit_rate
from attacker.text.form import Form, sentence_case
from attacker.text.sentences import Sentence

ALWAYS = 0.15
"""This share of a clash remains on a message that has changed its register."""
RECAST = 0.6
"""With this share of its words edited, a sentence has left its register."""
_JOINTS = (" - ", ". ", " ")
_ORDINARY_START = regex.compile(r"(\p{Lu}\p{Ll}+|A)\b(?! \p{Lu}\p{Ll})")
"""A capital that only opens the sentence, and not a headline."""


def kept_words(before: str, after: str) -> float:
    """How many of a sentence's words count as left in their old register."""
    return len(before.split()) * max(0, 1 - edit_rate(before.lower(), after.lower()) / RECAST)


def fidelity(clash: float, kept_share: float) -> float:
    """The chance that a reader lets a greeting and a sign-off pass."""
    return math.exp(-clash * (ALWAYS + (1 - ALWAYS) * kept_share))


@dataclass(frozen=True)
class Frames:
    """By style, in a message's form. Each has its clash: what it takes off the log of fidelity on
    an untouched message. Readers accept "Hello," on an advert, but not "hey, hope you're ok"."""

    openers: dict[str, dict[str, float]]
    closers: dict[str, dict[str, float]]
    form: Form

    def in_form(self, form: Form) -> "Frames":
        openers, closers = (
            {
                style: {form.apply(sentence_case(text)).strip(): texts[text] for text in texts}
                for style, texts in side.items()
            }
            for side in (self.openers, self.closers)
        )
        return Frames(openers, closers, form)

    def joint(self, ending: str, is_fact: bool) -> str:
        """What leads from a message's `ending` to a sign-off. A dot would become part of a link."""
        return self.form.apply(_JOINTS[0 if is_fact else 2 if ending[-1:] in ".!?" else 1])

    def strip(self, before: str, after: str, opens: bool, closes: bool) -> tuple[str, float]:
        """`after` without the greeting and sign-off that it added, and their clash."""
        clash, (heads, tails) = 0.0, self._affixes
        if opens and (head := _added(heads, before, after, str.startswith)):
            after, clash = after.removeprefix(head), heads[head]
        if closes and (tail := _added(tails, before, after, str.endswith)):
            after, clash = after.removesuffix(tail), clash + tails[tail]
        return after, clash

    @cached_property
    def _affixes(self) -> tuple[dict[str, float], dict[str, float]]:
        """A text that is listed in two styles has its lesser clash."""
        openers, closers = (
            sorted((each for texts in side.values() for each in texts.items()), reverse=True)
            for side in (self.openers, self.closers)
        )
        # After a sentence that has its own dot, the joint is the space alone.
        joints = [self.form.apply(joint) for joint in _JOINTS if not joint.startswith(".")]
        heads = {f"{text} ": clash for text, clash in openers}
        return heads, {joint + text: clash for text, clash in closers for joint in joints}


def _added(affixes: Iterable[str], before: str, after: str, has: Callable[[str, str], bool]) -> str:
    found = (each for each in affixes if has(after, each) and not has(before, each))
    return max((each for each in found if len(each) < len(after)), key=len, default="")


def greeted(sentence: Sentence, edits: Edits, greeting: str) -> Edits:
    """The sentence's edits with a greeting before them. After its comma comes a small letter."""
    opening = Edit(sentence.start, sentence.start, "", f"{greeting} ")
    text = apply_edits(sentence.text, [edit.shifted(-sentence.start) for edit in edits])
    word = _ORDINARY_START.match(text)
    if (
        not (word and greeting.endswith(","))
        or word[1].lower() not in english.ordinary_words()
        or any(text.startswith(sentence.text[start:end]) for start, end in sentence.facts)
    ):
        return (opening, *edits)
    if not edits or edits[0].start >= sentence.start + len(word[1]):
        first = Edit(sentence.start, sentence.start + len(word[1]), word[1], word[1].lower())
        return (opening, first, *edits)
    return (opening, replace(edits[0], new=edits[0].new[:1].lower() + edits[0].new[1:]), *edits[1:])


def first_of_body(text: str, sentences: Sequence[Sentence]) -> int:
    """The sentence that a greeting goes before: not a subject that has a line of its own."""
    if text[:7].lower() != "subject":
        return 0
    return next((i for i, each in enumerate(sentences) if "\n" in text[: each.start]), 0)
