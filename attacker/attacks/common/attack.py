"""What an attack provides. It only proposes: the search checks, asks and judges."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from attacker.attacks.common.knowledge import Knowledge
from attacker.attacks.common.shrinking import Shrinker
from attacker.core.attack import Attack, Attempt, Candidate, Proposal, Proposals
from attacker.core.limits import Breach, Quality
from attacker.text.edits import Edit, Edits, apply_edits, edit_rate


class CheapAttack(Attack):
    """An attack that needs no training. It shrinks each flip that it finds."""

    shrinks = True

    def __init__(self, name: str, knowledge: Knowledge, parts: Sequence["CheapAttack"]) -> None:
        self.name, self.knowledge = name, knowledge
        self.parts = parts
        """The attacks that it combines, if it does."""

    @abstractmethod
    def rewrite(self, attempt: Attempt) -> Proposal | None:
        """The next rewrite, or None to give up. Go to the limit: a flip is shrunk afterwards."""

    @abstractmethod
    def makes(self, edit: Edit) -> bool:
        """Whether the edit is of this attack's kind, and leaves the message readable."""

    def has_room(self, text: str, edits: Edits) -> bool:
        """Whether so much may be changed. Protected spans are checked besides."""
        return True

    def propose(self, attempts: Sequence[Attempt]) -> Proposals:
        return {attempt: self._next(attempt) for attempt in attempts}

    def _next(self, attempt: Attempt) -> Proposal | None:
        if attempt.flip is None:
            return None if self.obstacle(attempt.text, attempt.goal) else self.rewrite(attempt)
        shrinker = attempt.state = attempt.state or Shrinker(attempt, self.knowledge.about(attempt))
        return shrinker.propose()

    def observe(self, attempt: Attempt, candidate: Candidate) -> None:
        self.knowledge.observe(self.name, attempt, candidate)

    def check(self, rewrites: Sequence[tuple[str, Edits]]) -> list[Quality]:
        return [
            Quality(edit_rate(text, apply_edits(text, edits)), breach=self._breach(text, edits))
            for text, edits in rewrites
        ]

    def _breach(self, text: str, edits: Edits) -> Breach | None:
        if self.knowledge.layout(text).harmed_by(edits):
            return "protected"
        if not all(map(self.makes, edits)):
            return "similarity"
        return None if self.has_room(text, edits) else "edit_rate"


@dataclass(frozen=True)
class AttackEntry:
    """An attack's line in the table: all that the audit and its report know of it."""

    title: str
    sees: str
    """What a reader sees."""
    changes: str
    remedy: str
    """What to try first, as a sentence."""
    command: str
    """The remedy's command. Words in capitals are for the user to fill in."""
    build: Callable[[str, Knowledge, Sequence[CheapAttack]], CheapAttack] | None
    """Makes the attack from its name and parts. None for one that is loaded from a trained run."""
    combines: bool = False
    """It joins the others' moves, and is tried only on the messages that they left standing."""
    borrows: bool = False
    """It adds text from the user's honest messages, which its rewrites then quote."""
    needs_raw_mail: bool = False
    """It is no part of the suite unless the texts are whole mails."""


HARDEN = "dancin-oracle harden --base PIPELINE.joblib --data DATA --out hardened.joblib"
"""It measures best against every attack on text: see docs/results.md."""
OR_GUARD = "For a model that is no scikit-learn pipeline, use dancin-oracle serve --guard."
OR_AUGMENT = "For a model that is no scikit-learn pipeline, train on what dancin augment writes."
