"""What every attack provides, and the state of one attack on one message."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from attacker.core.goals import Job
from attacker.core.limits import Breach, Quality
from attacker.core.results import Reason, Status
from attacker.core.scoring import Goal, Verdict
from attacker.core.size_limit import SizeLimit, byte_length
from attacker.mail import Mail, marks
from attacker.text.edits import Edit, Edits, apply_edits, change_of

PROPOSALS_PER_QUERY = 4
"""This limit bounds the time spent on an attack whose proposals keep breaking the limits."""


@dataclass(frozen=True)
class Proposal:
    """Edits that an attack wants to try, and the name of the tactic that made them."""

    edits: Edits
    tactic: str | None = None
    maker: "Attack | None" = None
    """The attack that checks the edits and gets the credit, if it works inside the runner's."""


@dataclass(frozen=True)
class Candidate:
    """A checked proposal. It has no verdict if it broke a limit or if the oracle refused it."""

    edits: Edits
    quality: Quality
    verdict: Verdict | None = None
    tactic: str | None = None
    refused: bool = False
    maker: "Attack | None" = None


class Ending(NamedTuple):
    """Why an attempt is over. A flip that it found before still counts."""

    status: Status
    detail: str | None = None
    reason: Reason | None = None
    refused: int = 0


@dataclass(eq=False)
class Attempt:
    """The progress of one attack on one message."""

    job: Job
    size_limit: SizeLimit = field(default_factory=SizeLimit)
    """What is known of the longest text that the oracle takes. Attempts may share it."""
    before: Verdict | None = None
    """The oracle's verdict on the untouched message, or None if it was not asked."""
    queries_left: int = 0
    proposals: int = 0
    candidates: list[Candidate] = field(default_factory=list)
    flip: Candidate | None = None
    """The flip with the least change. An attack that minimises its flips goes on after one."""
    to_beat: float = math.inf
    """The change of that flip, or of another attack's if this one is only to improve on it."""
    queries_to_flip: int | None = None
    spare_bytes: float = math.inf
    """The most that a rewrite may add. A refusal that `size_limit` can't explain halves it."""
    ending: Ending | None = None
    state: Any = None
    """Whatever the attack keeps between its proposals for this message."""
    _written: tuple[Edits, str] = ((), "")

    @property
    def text(self) -> str:
        return self.job.text

    @property
    def goal(self) -> Goal:
        return self.job.goal

    @property
    def mail(self) -> Mail | None:
        return self.job.mail

    @property
    def body_start(self) -> int:
        """The position for text that goes before the message: in a mail, after the subject."""
        return self.mail.body_start if self.mail else 0

    def end(self, ending: Ending) -> None:
        """End the attempt and free the attack's state, unless it has ended already."""
        self.ending, self.state = self.ending or ending, None

    def is_new(self, edits: Edits) -> bool:
        """Return whether the edits change something, and have not been tried in this attempt."""
        return bool(edits) and all(edits != candidate.edits for candidate in self.candidates)

    def written(self, edits: Edits = ()) -> str:
        """Return the text or the whole mail that the oracle gets for these edits."""
        if not edits:
            return self.job.original
        if edits is not self._written[0]:
            text = self.mail.write(edits) if self.mail else apply_edits(self.text, edits)
            self._written = edits, text
        return self._written[1]

    def change(self, edits: Edits) -> float:
        return change_of(self.job.original, self.written(edits), len(self.text))

    def breach(self, edits: Edits) -> Breach | None:
        """Return the user's limit on size that the edits break, if any."""
        job = self.job
        if job.max_length < math.inf:
            seen = marks.seen_edits(edits) if self.mail else edits
            if len(apply_edits(self.text, seen)) > job.max_length:
                return "length"
        limited = job.max_change < math.inf
        return "change" if limited and self.change(self.fitting(edits)) > job.max_change else None

    def fitting(self, edits: Edits) -> Edits:
        """Keep the edits that a mail can hold, and that the oracle has room for."""
        edits = self.mail.fitting(edits) if self.mail else edits
        characters, size = self.size_limit.characters, self.spare_bytes
        if characters == size == math.inf:
            return edits
        length, kept = len(self.written()), list[Edit]()
        for edit in edits:
            longer, larger = length + len(edit.new) - len(edit.old), _added_bytes(edit)
            # A first edit may go past the estimate, or a low one would never be corrected.
            fits = longer <= characters or (not kept and longer < self.size_limit.too_long)
            if fits and larger <= size:
                kept.append(edit)
                length, size = longer, size - larger
        return tuple(kept)

    def note_refusal(self, edits: Edits) -> None:
        """Make the next rewrite smaller than this refused one, if its size may be the cause."""
        added = sum(map(_added_bytes, edits))
        still_fits = added > 0 and self.fitting(edits) == edits
        if still_fits and self.size_limit.may_explain(self.written(edits)):
            self.spare_bytes = added // 2


def _added_bytes(edit: Edit) -> int:
    return byte_length(edit.new) - byte_length(edit.old)


Proposals = Mapping[Attempt, Proposal | None]
"""What to try next on each attempt. None gives it up, and a missing one needs more work first."""


class Attack(ABC):
    """A source of rewrites. It only proposes: the runner checks them and asks the oracle."""

    name: str
    minimises = False
    """Whether the attack goes on after a flip, to find a smaller one."""

    @abstractmethod
    def propose(self, attempts: Sequence[Attempt]) -> Proposals:
        """Do one short step of work, which depends only on the seed and on the answers so far."""

    @abstractmethod
    def check(self, rewrites: Sequence[tuple[str, Edits]]) -> list[Quality]:
        """Measure each `(original, edits)`, and name the limit that it breaks, if any."""

    def blind(self, attempt: Attempt) -> Edits:
        """Return a rewrite by a fixed recipe, which uses no answer and no other message."""
        return ()

    def observe(self, attempt: Attempt, candidate: Candidate) -> None:  # noqa: B027
        """Learn from a candidate that the oracle has scored or refused."""

    def obstacle(self, text: str, goal: Goal) -> str | None:
        """Return the reason why this attack does not apply to the message, if there is one."""
        return None
