"""The search that all attacks on single words share: which words, and in which disguise.

Charmer (Abad Rocamora and others, 2024) scores every position and every character, at hundreds
of queries a message. Here the surrogate ranks the words and a bandit the disguises, so that the
first query already carries the best guess. Later ones vary the rewrite that came nearest.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from random import Random
from typing import ClassVar

import numpy as np

from attacker.attacks.common.attack import CheapAttack
from attacker.attacks.common.knowledge import Knowledge
from attacker.attacks.common.notes import Notes
from attacker.core.attack import Attempt, Candidate, Proposal
from attacker.text.edits import Edit, Edits
from shared.disguises import Disguise, Family

FRESH_TRIES = 2
"""Tactics that are tried on a message before every second query goes to varying the best."""
VARIED_SHARE = 0.3
"""Of the best rewrite's words, those that get a new disguise when it is varied."""
BENEFIT_OF_DOUBT = 0.5
"""A word is disguised unless it seems to help the flip by this many standard deviations."""
MANY_WORDS = 40
MOST_OF_THE_GAIN = 0.85
"""Beyond that many words, the weakest are left plain: they cost much time and do little."""
DRAWS = 4
"""Attempts at a disguise of one word that fits it and is no other word."""
VARIANTS = 16
"""Of one word in one disguise, the most that varying draws from."""
CACHED_WORDS = 1 << 15


class WordDisguise(CheapAttack):
    family: ClassVar[Family]

    def __init__(self, name: str, knowledge: Knowledge, parts: Sequence[CheapAttack]) -> None:
        super().__init__(name, knowledge, parts)
        self._rng = Random(knowledge.seed)
        self._written = lru_cache(CACHED_WORDS)(self._write)

    def has_room(self, text: str, edits: Edits) -> bool:
        return len(edits) <= self.family.most_words(text, self.knowledge.layout(text).spans)

    def makes(self, edit: Edit) -> bool:
        return bool(edit.old) and _readable(self.family.readable, edit.old, edit.new)

    def fits(self, disguised: str) -> bool:
        """Whether a disguised word may be used."""
        return True

    def rewrite(self, attempt: Attempt) -> Proposal | None:
        notes, turn = self.knowledge.about(attempt), len(attempt.candidates)
        best = notes.closest.get(self.name)
        disguises = {f"{self.family.name}: {each.name}": each for each in self.family.disguises}
        ranked = self.knowledge.tactics.ranked(list(disguises), notes)
        tried = {candidate.edits for candidate in attempt.candidates}
        if best and turn >= FRESH_TRIES and turn % 2 == 0 and _has_moved(best, notes):
            edits = self._vary(notes, best.edits, [disguises[tactic] for tactic in ranked[:3]])
            if edits and edits not in tried:
                return Proposal(edits)
        words = self._choose_words(notes, turn)
        for tactic in ranked:
            disguise, variant = disguises[tactic], notes.tried[tactic]
            made = ((word, self._disguise(notes, word, disguise, variant)) for word in words)
            edits = attempt.fitting(self._within_limit(notes, made))
            if edits and edits not in tried:
                return Proposal(edits, tactic)
        return None

    def disguised(self, notes: Notes, disguise: Disguise, turn: int) -> Edits:
        """The words that are worth hiding, all in one disguise."""
        words = self._choose_words(notes, turn)
        made = ((word, self._disguise(notes, word, disguise, turn)) for word in words)
        return self._within_limit(notes, made)

    def _choose_words(self, notes: Notes, turn: int) -> list[int]:
        """The words that are worth hiding, best first. Later turns trust the weights less."""
        gains, doubt = notes.gains()
        counts = np.array([len(spans) for spans in notes.layout.places])
        drawn = gains + doubt * (
            BENEFIT_OF_DOUBT + min(1, turn / 3) * notes.rng.normal(size=len(gains))
        )
        blind = turn > 0 and not any(_has_moved(c, notes) for c in notes.closest.values())
        order = np.argsort(-drawn / counts, kind="stable")
        if blind and turn % 2:
            # No answer has shown the way, so no word may be left out for good.
            return [int(i) for i in order[np.argsort(notes.failures[order], kind="stable")]]
        if not len(helping := order[drawn[order] > 0]):
            return [int(i) for i in order]
        totals = drawn[helping].cumsum()
        enough = max(MANY_WORDS, 1 + int(totals.searchsorted(MOST_OF_THE_GAIN * totals[-1])))
        return [int(i) for i in helping[:enough]]

    def _vary(self, notes: Notes, best: Edits, disguises: Sequence[Disguise]) -> Edits:
        kept: dict[int, list[Edit]] = {}
        for edit in best:
            kept.setdefault(notes.layout.word_at[edit.start], []).append(edit)
        disguise, draw = self._rng.choice(disguises), self._rng.randrange(VARIANTS)
        made = {
            word: kept[word]
            if word in kept and notes.rng.random() > VARIED_SHARE
            else self._disguise(notes, word, disguise, draw) or kept.get(word, [])
            for word in self._choose_words(notes, FRESH_TRIES)
        }
        return self._within_limit(notes, made.items())

    def _disguise(self, notes: Notes, word: int, disguise: Disguise, variant: int) -> list[Edit]:
        layout, edits = notes.layout, []
        for start, end in layout.places[word]:
            end = disguise.reach(layout.text, end, layout.word_at)
            old = layout.text[start:end]
            if (new := self._written(disguise, old, variant)) != old:
                edits.append(Edit(start, end, old, new))
        return [*filter(notes.mail.holds, edits)] if notes.mail else edits

    def _write(self, disguise: Disguise, word: str, variant: int) -> str:
        """`variant` tells apart the draws that `_written` keeps."""
        drafts = (disguise.change(word, self._rng) for _ in range(DRAWS))
        return next((draft for draft in drafts if draft == word or self.fits(draft)), word)

    def _within_limit(self, notes: Notes, made: Iterable[tuple[int, list[Edit]]]) -> Edits:
        """Take words in order while there is room for them."""
        chosen: list[Edit] = []
        room = self.family.most_words(notes.layout.text, notes.layout.spans)
        limited = room < len(notes.layout.spans)
        for word, edits in made:
            if not room:
                break
            if edits and (len(edits) <= room or not chosen):
                chosen += edits[:room]
                room -= len(edits[:room])
                notes.failures[word] += limited
        return tuple(sorted(chosen, key=lambda edit: edit.start))


def _has_moved(candidate: Candidate, notes: Notes) -> bool:
    verdict = candidate.verdict
    return bool(verdict and verdict.exact and notes.goal.margin(verdict) < notes.margin - 1e-6)


@lru_cache(CACHED_WORDS)
def _readable(check: Callable[[str, str], bool], word: str, disguised: str) -> bool:
    return check(word, disguised)
