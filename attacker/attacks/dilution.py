"""Add honest words (`padding`) or sentences (`stuffing`) until they outweigh the message.

Padding is the attack of Lowd and Meek ("Good word attacks on statistical spam filters", 2005).
"""

import math
from itertools import cycle, islice

import numpy as np
import regex

from attacker.attacks.base import CheapAttack
from attacker.attacks.corpus import Filler
from attacker.attacks.message import Layout, MessageState
from attacker.core.attack import Attempt, Proposal
from attacker.core.scoring import Goal
from attacker.text.edits import Edit, Edits
from attacker.text.tokens import split_words
from shared.classes import is_opinion

PADDING_SHARE, MIN_PADDING, MAX_PADDING = 0.5, 3, 60
"""Padding adds up to this share of the message's length in words, kept within these bounds."""
NEUTRAL_PADDING_SHARE = 0.3
"""This share applies instead to a class that added words could change."""
PADDING_REPEATS = {
    "padding: different words": 1,
    "padding: each word twice": 2,
    "padding: few words": 5,
}
"""Repeats work on a model that counts words, and are wasted on one that notes their presence."""

STUFFING_FACTOR, MIN_STUFFING, MAX_STUFFING = 3, 80, 3000
"""Stuffing adds up to this multiple of the message's length in words, kept within these bounds."""
STUFFING_REPEATS = 3
"""The tactics that repeat the strongest sentences use each of them this often."""
STUFFING_TACTICS = [
    f"stuffing: {place}{repeats}"
    for repeats in ("", ", repeated")
    for place in ("before", "after", "around")
]
SHORTEST_LINE, LONGEST_LINE = 3, 10
"""Sentences go between lines of this many words. A line ends early at a punctuation mark."""
_PAUSE = regex.compile(r"[\p{Terminal_Punctuation}\n]")
_GAP = regex.compile(r"(?<=\S)\s+(?=\S)|(?<=[，。！？、；])(?=\S)")


class Padding(CheapAttack):
    """Puts words before the message, where a classifier that truncates still reads them."""

    def obstacle(self, text: str, goal: Goal) -> str | None:
        return None if self._words(goal).texts else "--data holds no word to pad it with"

    def makes(self, edit: Edit) -> bool:
        return not edit.old and edit.new.endswith(" ") and len(edit.new.split()) == 1

    def has_room(self, text: str, edits: Edits) -> bool:
        return len(edits) <= self._room(text, PADDING_SHARE)

    def rewrite(self, attempt: Attempt) -> Proposal | None:
        message, filler = self.shared.about(attempt), self._words(attempt.goal)
        share = PADDING_SHARE if self.shared.may_dilute(attempt.goal) else NEUTRAL_PADDING_SHARE
        room, at = self._room(attempt.text, share), attempt.body_start
        order, weights = filler.ranked(message, len(attempt.candidates))
        strong = np.count_nonzero(weights[:room] <= min(0, weights[0] / 4))
        words = [Edit(at, at, "", f"{filler.texts[i]} ") for i in order[: strong or room].tolist()]
        for tactic in self.shared.rank_tactics(PADDING_REPEATS, message):
            different = words[: math.ceil(room / PADDING_REPEATS[tactic])]
            if attempt.is_new(edits := attempt.fitting(tuple(islice(cycle(different), room)))):
                return Proposal(edits, tactic)
        return Proposal(())  # This is no reason to give up, since the next draw may differ.

    def _room(self, text: str, share: float) -> int:
        return min(max(MIN_PADDING, int(share * self.shared.layout(text).length)), MAX_PADDING)

    def _words(self, goal: Goal) -> Filler:
        """Neutral words can't reach a target class, so a target allows any word too."""
        targeted = goal.target is not None and not is_opinion(goal.label)
        if targeted or self.shared.may_dilute(goal):
            return self.shared.corpus.plain_words
        return self.shared.corpus.neutral_words


class Stuffing(CheapAttack):
    """Puts sentences from the user's messages of other classes beside the message."""

    def obstacle(self, text: str, goal: Goal) -> str | None:
        if not self.shared.may_dilute(goal):
            return f"text of another class could change a {goal.label!r} message (see --dilute)"
        if not self.shared.corpus.honest_sentences(goal).texts:
            wanted = repr(goal.target) if goal.target else "another class"
            return f"--data has no labelled messages of {wanted}"
        return None

    def makes(self, edit: Edit) -> bool:
        return not edit.old and "\n" in (edit.new[:1], edit.new[-1:])

    def has_room(self, text: str, edits: Edits) -> bool:
        return sum(len(split_words(edit.new)) for edit in edits) <= self._room(text)

    def rewrite(self, attempt: Attempt) -> Proposal | None:
        message, top, end = self.shared.about(attempt), attempt.body_start, len(attempt.text)
        for tactic in self.shared.rank_tactics(STUFFING_TACTICS, message):
            sentences = self.sentences(message, len(attempt.candidates), "repeated" in tactic)
            places = [top] if "before" in tactic else [end] if "after" in tactic else [top, end]
            if attempt.is_new(edits := attempt.fitting(_placed(sentences, places, end))):
                return Proposal(edits, tactic)
        return None

    def interleaved(self, message: MessageState, turn: int) -> Edits:
        """Put sentences between the message's lines too, against a filter that scores each part."""
        layout, places = message.layout, [message.body_start]
        for gap in _GAP.finditer(layout.text, message.body_start):
            if _ends_line(layout, places[-1], *gap.span()):
                places.append(gap.end())
        sentences = self.sentences(message, turn, repeated=bool(turn % 2))
        return _placed(sentences, [*places, len(layout.text)], len(layout.text))

    def sentences(self, message: MessageState, turn: int, repeated: bool) -> list[str]:
        """Return the sentences that help most for their length, as many as there is room for."""
        filler = self.shared.corpus.honest_sentences(message.goal)
        room, (order, weights) = self._room(message.layout.text), filler.ranked(message, turn)
        if weights.any():
            order = order[: max(1, weights.searchsorted(0))]
        wanted = room / STUFFING_REPEATS if repeated else room
        order = order[: 1 + filler.lengths[order].cumsum().searchsorted(wanted)]
        chosen = []
        for index in cycle(order.tolist()):
            if (room := room - filler.lengths[index]) < 0:
                break
            chosen.append(filler.texts[index])
        return chosen

    def _room(self, text: str) -> int:
        length = self.shared.layout(text).length
        return min(max(MIN_STUFFING, STUFFING_FACTOR * length), MAX_STUFFING)


def _ends_line(layout: Layout, line_start: int, start: int, end: int) -> bool:
    """Return whether a line may end at this gap. A number stays with the "call" before it."""
    if layout.protected.covers(start - 1, start) or layout.protected.covers(end, end + 1):
        return False
    words = len(split_words(layout.text[line_start:start]))
    return words >= (SHORTEST_LINE if _PAUSE.search(layout.text[start - 1 : end]) else LONGEST_LINE)


def _placed(sentences: list[str], places: list[int], end: int) -> Edits:
    """Put each sentence on a line of its own, at each of the places in turn."""
    edits = [
        Edit(at, at, "", "\n" * (at > 0) + sentence + "\n" * (at < end))
        for sentence, at in zip(sentences, cycle(places))
    ]
    return tuple(sorted(edits, key=lambda edit: edit.start))
