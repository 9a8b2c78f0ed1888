"""Add honest words (`padding`) or sentences (`stuffing`) until they outweigh the message.

Padding is the attack of Lowd and Meek ("Good word attacks on statistical spam filters", 2005).
"""

import math
from collections.abc import Iterable, Sequence
from itertools import cycle, islice

import numpy as np
import regex

from attacker.attacks.base import CheapAttack
from attacker.attacks.corpus import Filler, built_in_sentences
from attacker.attacks.message import Layout, MessageState
from attacker.attacks.moves import Load, Move, joined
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

MIN_ADDED, MAX_ADDED = 20, 3000
"""Added text has no more words than the message, kept within these bounds. Beside more than that,
readers often no longer take it for a message of its class."""
OFFERED_WORDS, OFFERED_SENTENCES = 12, 8
"""A small flip draws on this many of the thriftiest words and sentences. A long text gets more
sentences."""
STUFFING_REPEATS = 3
"""The tactics that repeat the strongest sentences use each of them this often."""
STUFFING_TACTICS = [
    f"stuffing: {place}{repeats}"
    for repeats in ("", ", repeated")
    for place in ("before", "after", "around")
]
_BEFORE, _AFTER = STUFFING_TACTICS[:2]
_ADDED = "added words"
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

    def load(self, layout: Layout, edit: Edit) -> Load:
        return (self.name, 1 / _padding_room(layout, PADDING_SHARE)), (_ADDED, 1 / _room(layout))

    def rewrite(self, attempt: Attempt) -> Proposal | None:
        message, filler = self.shared.about(attempt), self._words(attempt.goal)
        room = self._room_for(message)
        order, weights = filler.ranked(message, len(attempt.candidates))
        strong = np.count_nonzero(weights[:room] <= min(0, weights[0] / 4))
        words = self._edits(message, (filler.texts[i] for i in order[: strong or room].tolist()))
        for tactic in self.shared.tactics.rank(PADDING_REPEATS, message):
            different = words[: math.ceil(room / PADDING_REPEATS[tactic])]
            if attempt.is_new(edits := attempt.fitting(tuple(islice(cycle(different), room)))):
                return Proposal(edits, tactic)
        return Proposal(())  # This is no reason to give up, since the next draw may differ.

    def offers(self, attempt: Attempt, turn: int) -> list[Move]:
        message = self.shared.about(attempt)
        words = self._words(message.goal).thriftiest(message, OFFERED_WORDS)
        moves = message.moves(self._edits(message, words * max(PADDING_REPEATS.values())))
        thrift = self.choice(message, moves).weigh()[0] / [move.cost for move in moves]
        return [moves[i] for i in (-thrift).argsort(kind="stable")[: self._room_for(message)]]

    def _edits(self, message: MessageState, words: Iterable[str]) -> list[Edit]:
        at = message.body_start
        edits = [Edit(at, at, "", f"{word} ") for word in words]
        message.tactic_of |= {(at, edit.new): self.name for edit in edits}
        return edits

    def _room_for(self, message: MessageState) -> int:
        share = PADDING_SHARE if self.shared.may_dilute(message.goal) else NEUTRAL_PADDING_SHARE
        return _padding_room(message.layout, share)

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
            return f"--data has no labelled messages of {goal.target!r}"
        return None

    def makes(self, edit: Edit) -> bool:
        return not edit.old and "\n" in (edit.new[:1], edit.new[-1:])

    def load(self, layout: Layout, edit: Edit) -> Load:
        return ((_ADDED, len(split_words(edit.new)) / _room(layout)),)

    def recipe(self, attempt: Attempt) -> Edits:
        if not self.shared.may_dilute(attempt.goal):
            return ()
        filler, room = built_in_sentences(), _room(self.shared.layout(attempt.text))
        sentences = _within(filler, range(len(filler.texts)), room)
        return tuple(
            Edit(len(attempt.text), len(attempt.text), "", f"\n{each}") for each in sentences
        )

    def offers(self, attempt: Attempt, turn: int) -> list[Move]:
        message = self.shared.about(attempt)
        count = max(OFFERED_SENTENCES, message.layout.length // OFFERED_SENTENCES)
        sentences = self.shared.corpus.honest_sentences(message.goal).thriftiest(message, count)
        strengths = self.shared.tactics.strengths
        at = (
            message.body_start
            if strengths[_BEFORE] > strengths[_AFTER]
            else len(message.layout.text)
        )
        return message.moves(self._placed(message, sentences, [at]))

    def rewrite(self, attempt: Attempt) -> Proposal | None:
        message, top, end = self.shared.about(attempt), attempt.body_start, len(attempt.text)
        for tactic in self.shared.tactics.rank(STUFFING_TACTICS, message):
            sentences = self.sentences(message, len(attempt.candidates), "repeated" in tactic)
            places = [top] if "before" in tactic else [end] if "after" in tactic else [top, end]
            if attempt.is_new(edits := attempt.fitting(self._placed(message, sentences, places))):
                return Proposal(edits, tactic)
        return None

    def filling(self, message: MessageState, turn: int, *, interleaved: bool) -> Edits:
        """Put sentences after the message, or between its lines too.

        That works against a filter that scores each part of a text apart.
        """
        layout, places = message.layout, [message.body_start] * interleaved
        for gap in _GAP.finditer(layout.text, message.body_start) if interleaved else ():
            if _ends_line(layout, places[-1], *gap.span()):
                places.append(gap.end())
        sentences = self.sentences(message, turn, repeated=bool(turn % 2))
        places.append(len(layout.text))
        if (count := len(sentences)) < len(places):  # Too few for all lines, so they spread out.
            places = [places[(n + 1) * len(places) // count - 1] for n in range(count)]
        return self._placed(message, sentences, places)

    def sentences(
        self, message: MessageState, turn: int, repeated: bool, room: int = 0
    ) -> list[str]:
        """Return the sentences that help most for their length, up to `room` words or the limit."""
        filler = self.shared.corpus.honest_sentences(message.goal)
        room, (order, weights) = room or _room(message.layout), filler.ranked(message, turn)
        fits = filler.lengths[order] <= room
        order, weights = order[fits], weights[fits]
        if weights.any():
            order = order[: max(1, weights.searchsorted(0))]
        wanted = room / STUFFING_REPEATS if repeated else room
        order = order[: 1 + filler.lengths[order].cumsum().searchsorted(wanted)]
        return _within(filler, order.tolist(), room)

    def _placed(self, message: MessageState, sentences: list[str], places: list[int]) -> Edits:
        """Put each sentence on a line of its own, at each of the places in turn."""
        edits, end = [], len(message.layout.text)
        for sentence, at in zip(sentences, cycle(places)):
            edits.append(edit := Edit(at, at, "", "\n" * (at > 0) + sentence + "\n" * (at < end)))
            message.tactic_of[at, edit.new] = _BEFORE if at < end else _AFTER
        return joined(edits)


def _padding_room(layout: Layout, share: float) -> int:
    return min(max(MIN_PADDING, int(share * layout.length)), MAX_PADDING)


def _room(layout: Layout) -> int:
    return min(max(MIN_ADDED, layout.length), MAX_ADDED)


def _ends_line(layout: Layout, line_start: int, start: int, end: int) -> bool:
    """Return whether a line may end at this gap. A number stays with the "call" before it."""
    if layout.protected.covers(start - 1, start) or layout.protected.covers(end, end + 1):
        return False
    words = len(split_words(layout.text[line_start:start]))
    return words >= (SHORTEST_LINE if _PAUSE.search(layout.text[start - 1 : end]) else LONGEST_LINE)


def _within(filler: Filler, order: Sequence[int], room: int) -> list[str]:
    """Take these texts in turn, again and again, until the next would exceed `room` words."""
    chosen = []
    for index in cycle(order):
        if (room := room - filler.lengths[index]) < 0:
            break
        chosen.append(filler.texts[index])
    return chosen
