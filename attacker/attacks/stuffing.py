"""Put honest sentences from the user's other messages beside the message."""

from functools import cached_property
from itertools import cycle

import numpy as np
import regex
from numpy.typing import NDArray

from attacker.attacks.common.attack import HARDEN, OR_GUARD, AttackEntry, CheapAttack
from attacker.attacks.common.layout import Layout
from attacker.attacks.common.notes import Notes
from attacker.core.attack import Attempt, Proposal
from attacker.core.scoring import Goal
from attacker.surrogate import Array
from attacker.text.edits import Edit, Edits
from attacker.text.tokens import split_words

FACTOR = 3
"""The most words that are added, for each of the message's own."""
WORDS = range(80, 3001)
"""What any message may get however short, and the most however long."""
REPEATED = 3
"""How many times over the strongest sentences are used by the tactics that repeat them."""
SHORTEST_LINE, LINE = 3, 10
"""In words. Sentences go in between at a pause after the first, and anywhere after the second."""
TACTICS = tuple(
    f"stuffing: {place}{repeats}"
    for repeats in ("", ", repeated")
    for place in ("before", "after", "around")
)
_PAUSE = regex.compile(r"[\p{Terminal_Punctuation}\n]")
_GAP = regex.compile(r"(?<=\S)\s+(?=\S)|(?<=[，。！？、；])(?=\S)")


class Stuffing(CheapAttack):
    _pulls: tuple[Array, Array] | None = None

    def obstacle(self, text: str, goal: Goal) -> str | None:
        if not self.knowledge.may_dilute(goal):
            return f"text of another class could change a {goal.label!r} message (see --dilute)"
        if not len(self._honest(goal)):
            wanted = repr(goal.target) if goal.target else "another class"
            return f"--data has no labelled messages of {wanted}"
        return None

    def makes(self, edit: Edit) -> bool:
        return not edit.old and "\n" in (edit.new[:1], edit.new[-1:])

    def has_room(self, text: str, edits: Edits) -> bool:
        return sum(len(split_words(edit.new)) for edit in edits) <= self._most(text)

    def rewrite(self, attempt: Attempt) -> Proposal | None:
        notes, end = self.knowledge.about(attempt), len(attempt.text)
        for tactic in self.knowledge.tactics.ranked(TACTICS, notes):
            sentences = self.sentences(notes, len(attempt.candidates), "repeated" in tactic)
            top = notes.body_start
            places = [top] if "before" in tactic else [end] if "after" in tactic else [top, end]
            edits = attempt.fitting(_placed(sentences, places, end))
            if all(edits != candidate.edits for candidate in attempt.candidates):
                return Proposal(edits, tactic)
        return None

    def interleaved(self, notes: Notes, turn: int) -> Edits:
        """Sentences between the message's lines too, against a filter that scores each part."""
        layout, places, last = notes.layout, [notes.body_start], notes.body_start
        for gap in _GAP.finditer(layout.text, last):
            if self._may_cut(layout, last, gap.span()):
                places.append(last := gap.end())
        sentences = self.sentences(notes, turn, repeated=bool(turn % 2))
        return _placed(sentences, [*places, len(layout.text)], len(layout.text))

    @staticmethod
    def _may_cut(layout: Layout, line_start: int, gap: tuple[int, int]) -> bool:
        """Never beside a protected span, which belongs with "call" or "text" and its neighbours."""
        start, end = gap
        if layout.protected.covers(start - 1, start) or layout.protected.covers(end, end + 1):
            return False
        words = len(split_words(layout.text[line_start:start]))
        return words >= (SHORTEST_LINE if _PAUSE.search(layout.text[start - 1 : end]) else LINE)

    def sentences(self, notes: Notes, turn: int, repeated: bool) -> list[str]:
        """Those that pull hardest for their length, as many as there is room for."""
        honest, room = self._honest(notes.goal), self._most(notes.layout.text)
        if not len(honest):
            return []
        weights = self._evidence()[honest] @ notes.contrast
        weights += 0.3 * min(1, turn / 3) * weights.std() * notes.rng.normal(size=len(honest))
        order = np.argsort(weights, kind="stable")
        order = honest[order[: max(1, np.count_nonzero(weights < 0))] if weights.any() else order]
        wanted = room / REPEATED if repeated else room
        order = order[: 1 + self._lengths[order].cumsum().searchsorted(wanted)]
        chosen = []
        for index in cycle(order.tolist()):
            if (room := room - self._lengths[index]) < 0:
                break
            chosen.append(self.knowledge.material.sentences[index].text)
        return chosen

    def _evidence(self) -> Array:
        """(sentences, classes): for one word of each, by the latest fit."""
        weights = self.knowledge.weights
        if self._pulls is None or self._pulls[0] is not weights:
            self._pulls = weights, self.knowledge.material.sentence_words @ weights
        return self._pulls[1]

    def _most(self, text: str) -> int:
        return min(max(WORDS[0], FACTOR * self.knowledge.layout(text).length), WORDS[-1])

    def _honest(self, goal: Goal) -> NDArray[np.int64]:
        if goal.target is not None:
            return np.flatnonzero(self._labels == goal.target)
        return np.flatnonzero(~np.isin(self._labels, [goal.label, *goal.also_blocked]))

    @cached_property
    def _labels(self) -> NDArray[np.str_]:
        return np.array([sentence.label for sentence in self.knowledge.material.sentences], str)

    @cached_property
    def _lengths(self) -> NDArray[np.int64]:
        return np.array([len(split_words(s.text)) for s in self.knowledge.material.sentences])


def _placed(sentences: list[str], places: list[int], end: int) -> Edits:
    """Each on a line of its own, dealt out to the places in turn."""
    edits = [
        Edit(at, at, "", "\n" * (at > 0) + sentence + "\n" * (at < end))
        for sentence, at in zip(sentences, cycle(places))
    ]
    return tuple(sorted(edits, key=lambda edit: edit.start))


ENTRY = AttackEntry(
    title="Stuffing",
    sees="the whole message, beside honest text",
    changes="texts of another class put before or after it",
    remedy=f"Add a second model that honest text can't dilute. {OR_GUARD}",
    command=HARDEN,
    build=Stuffing,
    borrows=True,
)
