"""Join the other attacks' best moves on a message that none of them flipped alone."""

from itertools import chain

from attacker.attacks.common.attack import HARDEN, OR_GUARD, AttackEntry, CheapAttack
from attacker.attacks.common.disguising import WordDisguise
from attacker.attacks.common.notes import Notes
from attacker.attacks.stuffing import Stuffing
from attacker.core.attack import Attempt, Proposal
from attacker.text.edits import Edit, Edits

LEFT_OUT = 0.25
"""After the first query, the chance that a part is left out: a guard may notice just that one."""
REMADE = 0.35
"""And the chance that a part's move is made anew."""
INTERLEAVED = "combined: honest text in between"
BESIDE = "combined: best moves"


class Combined(CheapAttack):
    def makes(self, edit: Edit) -> bool:
        return any(part.makes(edit) for part in self.parts)

    def has_room(self, text: str, edits: Edits) -> bool:
        """Each part keeps to its own limit. An edit that two could make goes to the freer one."""
        for part in sorted(self.parts, key=_is_limited):
            if not part.has_room(text, tuple(filter(part.makes, edits))):
                return False
            edits = tuple(edit for edit in edits if not part.makes(edit))
        return True

    def rewrite(self, attempt: Attempt) -> Proposal | None:
        notes, turn = self.knowledge.about(attempt), len(attempt.candidates)
        parts = [part for part in self.parts if not part.obstacle(attempt.text, attempt.goal)]
        if not parts:
            return None
        stuffs = any(isinstance(part, Stuffing) for part in parts)
        tactic = self.knowledge.tactics.ranked([BESIDE, INTERLEAVED][: 1 + stuffs], notes)[0]
        disguises = self._disguises(notes, parts, turn)
        others = [part for part in parts[::-1] if not isinstance(part, WordDisguise)]
        groups = [disguises, *([part] for part in others)]
        kept = [group for group in groups if not turn or notes.rng.random() > LEFT_OUT]
        edits: list[Edit] = []
        for part in chain.from_iterable(kept or groups):
            if isinstance(part, Stuffing) and tactic == INTERLEAVED:
                edits += part.interleaved(notes, turn)
            else:
                edits += self._move(part, attempt, notes)
        return Proposal(_without_overlaps(edits), tactic)

    def _disguises(self, notes: Notes, parts: list[CheapAttack], turn: int) -> list[CheapAttack]:
        """Mostly the one that came nearest. Every second turn, another hides the words it left."""
        disguises: list[CheapAttack] = [part for part in parts if isinstance(part, WordDisguise)]
        disguises.sort(key=lambda part: self._margin(notes, part))
        lead = min(int(notes.rng.geometric(0.5)), len(disguises)) - 1 if turn else 0
        return [*disguises[lead:], *disguises[:lead]][: 1 + turn % 2]

    def _move(self, part: CheapAttack, attempt: Attempt, notes: Notes) -> Edits:
        best = notes.closest.get(part.name)
        if best and (not attempt.candidates or notes.rng.random() > REMADE):
            return best.edits
        proposal = part.rewrite(attempt)
        return proposal.edits if proposal else ()

    def _margin(self, notes: Notes, part: CheapAttack) -> float:
        best = notes.closest.get(part.name)
        return notes.goal.margin(best.verdict) if best and best.verdict else notes.margin


def _without_overlaps(edits: list[Edit]) -> Edits:
    """Of two that change the same word, the one that was made first stays."""
    kept: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: (edit.start, bool(edit.old))):
        if not kept or kept[-1].end <= edit.start:
            kept.append(edit)
    return tuple(kept)


def _is_limited(part: CheapAttack) -> bool:
    return isinstance(part, WordDisguise) and part.family.share < 1


ENTRY = AttackEntry(
    title="Combined",
    sees="any of these",
    changes="the others' best moves together, on messages that are still standing",
    remedy=f"Harden it against disguises and dilution together. {OR_GUARD}",
    command=HARDEN,
    build=Combined,
    borrows=True,
    combines=True,
)
