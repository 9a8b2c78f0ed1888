"""The base class of the attacks that need no training."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial

from attacker.attacks.message import Layout, MessageState
from attacker.attacks.moves import FULL, Load, Move, Room, joined, total
from attacker.attacks.search import AFTER_BREACH, TINY, Choice, Minimiser, room_for
from attacker.attacks.state import SharedState
from attacker.core.attack import Attack, Attempt, Candidate, Proposal, Proposals
from attacker.core.limits import Breach, Quality
from attacker.text.edits import Edit, Edits

FIRST_AIM = 3
"""The first try keeps only enough edits for this multiple of the fall in margin that it needs."""


class CheapAttack(Attack):
    """An attack that needs no training. Subclasses provide `rewrite` and `makes`."""

    minimises = True

    def __init__(self, name: str, shared: SharedState, parts: Sequence["CheapAttack"] = ()) -> None:
        """`parts` are the attacks that this one combines."""
        self.name, self.shared, self.parts = name, shared, parts

    @abstractmethod
    def rewrite(self, attempt: Attempt) -> Proposal | None:
        """Propose as much as the attack's own limits allow. None gives up."""

    @abstractmethod
    def makes(self, edit: Edit) -> bool:
        """Return whether the edit is of this attack's kind, and leaves the message readable."""

    def load(self, layout: Layout, edit: Edit) -> Load:
        """Return how much the edit uses up of this attack's own limits."""
        return ()

    def disguises_numbers(self, edit: Edit) -> bool:
        """Return whether this attack may make the edit to a whole number or link."""
        return False

    def offers(self, attempt: Attempt, turn: int) -> Iterable[Move]:
        """Return the moves that a mixed or a smaller rewrite may draw on. Later turns explore."""
        proposal = self.rewrite(attempt)
        return self.shared.about(attempt).moves(proposal.edits if proposal else ())

    def recipe(self, attempt: Attempt) -> Sequence[Edit]:
        """Return the blind try's edits, which use no answer and no other message, best first."""
        return ()

    def blind(self, attempt: Attempt) -> Edits:
        recipe = self.recipe(attempt)
        while attempt.breach(edits := joined(recipe)) and recipe:
            recipe = recipe[: int(AFTER_BREACH * len(recipe))]
        return edits

    def propose(self, attempts: Sequence[Attempt]) -> Proposals:
        return {attempt: self._next(attempt) for attempt in attempts}

    def _next(self, attempt: Attempt) -> Proposal | None:
        if attempt.to_beat < math.inf:
            return self.smaller(attempt)
        proposal = None if self.obstacle(attempt.text, attempt.goal) else self.rewrite(attempt)
        return proposal and self.cut_down(attempt, proposal)

    def cut_down(self, attempt: Attempt, proposal: Proposal) -> Proposal:
        """Keep the best edits that the user's limits allow, and at a first try only enough."""
        message, room = self.shared.about(attempt), room_for(attempt)
        is_first = message.exact and self.name not in message.closest
        if not is_first and room == Room():
            return proposal
        choice = Choice(message.moves(proposal.edits), message, lambda _: ())
        gains, need = choice.weigh()[0], FIRST_AIM * message.margin if is_first else math.inf
        if room == Room() and gains.clip(min=0).sum() < need:
            message.chosen = proposal.edits, choice.moves
            return proposal
        if not (edits := choice.choose(gains.clip(min=TINY), need, room)[0]):
            message.ineffective.add(proposal.tactic)
        return Proposal(edits, proposal.tactic)

    def smaller(self, attempt: Attempt) -> Proposal | None:
        """Propose a rewrite that changes less than the best flip so far. None settles for that."""
        if room_for(attempt).cost < 1:
            return None
        if not isinstance(attempt.state, Minimiser):
            message = self.shared.about(attempt)
            choice = self.choice(message, self.offers(attempt, 0))
            if flip := message.smallest_flip(each.name for each in (self, *self.parts)):
                choice.add(message.moves(flip))
            attempt.state = Minimiser(choice)
        edits = attempt.state.next(attempt)
        return Proposal(edits) if edits else None

    def choice(self, message: MessageState, moves: Iterable[Move]) -> Choice:
        """Return a choice among these moves, under this attack's limits."""
        return Choice(moves, message, partial(self.load, message.layout))

    def observe(self, attempt: Attempt, candidate: Candidate) -> None:
        self.shared.observe(self.name, attempt, candidate)

    def check(self, rewrites: Sequence[tuple[str, Edits]]) -> list[Quality]:
        return [Quality(breach=self._breach(text, edits)) for text, edits in rewrites]

    def _breach(self, text: str, edits: Edits) -> Breach | None:
        layout = self.shared.layout(text)

        def is_number(edit: Edit) -> bool:
            return (edit.start, edit.end) in layout.numbers and self.disguises_numbers(edit)

        if layout.harmed_by([edit for edit in edits if not is_number(edit)]):
            return "protected"
        if not all(map(self.makes, edits)):
            return "similarity"
        used = total(self.load(layout, edit) for edit in edits)
        return "edit_rate" if any(share > FULL for _, share in used) else None
