"""Greetings and sign-offs. They claim nothing, but suit only a message in their own register."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import regex

from attacker.generators.paraphraser.form import Form, sentence_case
from attacker.generators.paraphraser.network import WORD
from attacker.generators.paraphraser.sentences import Sentence
from attacker.text import english
from attacker.text.edits import Edit, Edits, apply_edits, edit_rate

RISK, CLASH = 0.015, 0.3
"""What each of their words takes off the log of fidelity: always, and in addition on a message
that is otherwise untouched. Readers reject "hey, hope you're ok" on an advert in its own words."""
RECAST = 0.6
"""With this share of its words edited, a sentence has left its register."""
_JOINTS = (" - ", ". ", " ")
_ORDINARY_START = regex.compile(r"(\p{Lu}\p{Ll}+|A)\b(?! \p{Lu}\p{Ll})")
"""A capital that only opens the sentence, and not a headline."""


def kept_words(before: str, after: str) -> float:
    """How many of a sentence's words count as left in their old register."""
    return len(before.split()) * max(0, 1 - edit_rate(before.lower(), after.lower()) / RECAST)


def fidelity(words: int, kept_share: float) -> float:
    """The chance that a reader lets so many words of greeting and sign-off pass."""
    return math.exp(-words * (RISK + CLASH * kept_share))


@dataclass(frozen=True)
class Frames:
    """By style, in a message's form."""

    openers: dict[str, list[str]]
    closers: dict[str, list[str]]
    form: Form

    def in_form(self, form: Form) -> "Frames":
        openers, closers = (
            {
                style: [form.apply(sentence_case(text)).strip() for text in texts]
                for style, texts in side.items()
            }
            for side in (self.openers, self.closers)
        )
        return Frames(openers, closers, form)

    def joint(self, ending: str, is_fact: bool) -> str:
        """What leads from a message's `ending` to a sign-off. A dot would become part of a link."""
        return self.form.apply(_JOINTS[0 if is_fact else 2 if ending[-1:] in ".!?" else 1])

    def strip(self, before: str, after: str, opens: bool, closes: bool) -> tuple[str, int]:
        """`after` without the greeting and sign-off that it added, and their number of words."""
        count, (heads, tails) = 0, self._affixes
        if opens and (head := next((h for h in heads if _adds(h, before, after, 1)), "")):
            after, count = after.removeprefix(head), len(WORD.findall(head))
        if closes and (tail := next((t for t in tails if _adds(t, before, after, -1)), "")):
            after, count = after.removesuffix(tail), count + len(WORD.findall(tail))
        return after, count

    @cached_property
    def _affixes(self) -> tuple[list[str], list[str]]:
        heads = [f"{text} " for texts in self.openers.values() for text in texts]
        closers = [text for texts in self.closers.values() for text in texts]
        tails = [self.form.apply(joint) + text for text in closers for joint in _JOINTS]
        # After a sentence that has its own dot, the joint is the space alone.
        tails = [tail for tail in tails if not tail.lstrip().startswith(".")]
        return sorted(heads, key=len, reverse=True), sorted(tails, key=len, reverse=True)


def _adds(affix: str, before: str, after: str, end: int) -> bool:
    has = str.startswith if end > 0 else str.endswith
    return has(after, affix) and not has(before, affix) and len(after) > len(affix)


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
