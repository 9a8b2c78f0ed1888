"""Join the other attacks' best edits on a message that none of them flipped alone."""

from itertools import chain

from attacker.attacks.base import CheapAttack
from attacker.attacks.dilution import Stuffing
from attacker.attacks.message import MessageState
from attacker.attacks.words import WordDisguise
from attacker.core.attack import Attempt, Proposal
from attacker.text.edits import Edit, Edits

DROP_CHANCE = 0.25
"""After the first try, the chance that a part is left out, since a guard may notice just that."""
REDO_CHANCE = 0.35
"""After the first try, the chance that a part makes new edits in place of its best ones."""
BESIDE, INTERLEAVED = "combined: best moves", "combined: honest text in between"


class Combined(CheapAttack):
    """Uses the attacks in `parts` together, each within its own limits."""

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
        message, turn = self.shared.about(attempt), len(attempt.candidates)
        parts = [part for part in self.parts if not part.obstacle(attempt.text, attempt.goal)]
        if not parts:
            return None
        stuffs = any(isinstance(part, Stuffing) for part in parts)
        tactic = self.shared.rank_tactics([BESIDE, INTERLEAVED] if stuffs else [BESIDE], message)[0]
        others = [[part] for part in parts[::-1] if not isinstance(part, WordDisguise)]
        groups = [_choose_disguises(message, parts, turn), *others]
        kept = [group for group in groups if not turn or message.rng.random() > DROP_CHANCE]
        edits: list[Edit] = []
        for part in chain.from_iterable(kept or groups):
            best = message.closest.get(part.name)
            if isinstance(part, Stuffing) and tactic == INTERLEAVED:
                edits += part.interleaved(message, turn)
            elif best and (not turn or message.rng.random() > REDO_CHANCE):
                edits += best.edits
            elif proposal := part.rewrite(attempt):
                edits += proposal.edits
        return Proposal(_without_overlaps(edits), tactic)


def _choose_disguises(
    message: MessageState, parts: list[CheapAttack], turn: int
) -> list[CheapAttack]:
    """Mostly choose the disguise that came nearest. On odd turns, another hides what it leaves."""
    margins = {name: best.margin for name, best in message.closest.items()}
    disguises: list[CheapAttack] = [part for part in parts if isinstance(part, WordDisguise)]
    disguises.sort(key=lambda part: margins.get(part.name, message.margin))
    lead = min(int(message.rng.geometric(0.5)), len(disguises)) - 1 if turn else 0
    return [*disguises[lead:], *disguises[:lead]][: 1 + turn % 2]


def _without_overlaps(edits: list[Edit]) -> Edits:
    """Sort the edits. Of two that change the same word, keep the one that was made first."""
    kept: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: (edit.start, bool(edit.old))):
        if not kept or kept[-1].end <= edit.start:
            kept.append(edit)
    return tuple(kept)


def _is_limited(part: CheapAttack) -> bool:
    return isinstance(part, WordDisguise) and part.family.share < 1
