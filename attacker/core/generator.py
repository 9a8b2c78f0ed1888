"""What a preset provides: a generator that proposes rewrites, and a learner that trains it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from attacker.core.limits import Quality
from attacker.core.scoring import Goal, Scorer, Verdict
from attacker.core.size_limit import SizeLimit, byte_length
from attacker.mail import Mail
from attacker.text.edits import Edit, Edits, apply_edits


@dataclass(frozen=True)
class Proposal:
    """Edits with the name of the way that they were made, which comes back on their candidate."""

    edits: Edits
    tactic: str | None = None


@dataclass(frozen=True)
class Candidate:
    """A proposed rewrite. Without a verdict, it was refused, or broke a limit and was not sent."""

    edits: Edits
    quality: Quality
    verdict: Verdict | None = None
    tactic: str | None = None
    refused: bool = False


@dataclass(eq=False)
class Attempt:
    """The attack on one message so far."""

    text: str
    goal: Goal
    before: Verdict | None = None
    """The oracle's verdict on `text`. None when the generator answers alone."""
    queries_left: int = 0
    candidates: list[Candidate] = field(default_factory=list)
    flip: Candidate | None = None
    """The latest that flipped. Only a search that shrinks goes on after it."""
    mail: Mail | None = None
    """The whole mail, of which `text` is what a reader sees."""
    size_limit: SizeLimit = field(default_factory=SizeLimit)
    """What all attempts have learned of the longest text that the oracle takes."""
    spare_bytes: float = math.inf
    """The most that a rewrite may add. A refusal that `size_limit` can't explain halves it."""

    @property
    def body_start(self) -> int:
        """Where text goes that is put before the message: in a mail, after the subject."""
        return self.mail.body_start if self.mail else 0

    def fitting(self, edits: Edits) -> Edits:
        """Keep the edits that a mail's charset can hold, and that the oracle has room for."""
        edits = self.mail.fitting(edits) if self.mail else edits
        characters, size = self.size_limit.characters, self.spare_bytes
        if characters == size == math.inf:
            return edits
        characters, kept = characters - len(self.written()), []
        for edit in edits:
            longer, larger = len(edit.new) - len(edit.old), _added_bytes(edit)
            if longer <= characters and larger <= size:
                kept.append(edit)
                characters, size = characters - longer, size - larger
        return tuple(kept)

    def note_refusal(self, edits: Edits) -> None:
        """Make the next rewrite smaller than this refused one, if its size may be the cause."""
        added = sum(map(_added_bytes, edits))
        still_fits = added > 0 and self.fitting(edits) == edits
        if still_fits and self.size_limit.may_explain(self.written(edits)):
            self.spare_bytes = added // 2

    def written(self, edits: Edits = ()) -> str:
        """What the oracle gets."""
        return self.mail.write(edits) if self.mail else apply_edits(self.text, edits)


def _added_bytes(edit: Edit) -> int:
    return byte_length(edit.new) - byte_length(edit.old)


Proposer = Callable[[Sequence[Attempt]], Sequence[Edits | Proposal | None]]
"""The next edits to try for each attempt that is still open, or None to give it up."""


class Generator(Protocol):
    def start(self, attempts: Sequence[Attempt]) -> Proposer:
        """Prepare for a batch of messages. The proposer holds all state, and is then dropped.

        What it proposes depends on the run's seed and on the attempt alone.
        """


class Checker(Protocol):
    def check(self, rewrites: Sequence[tuple[str, Edits]]) -> list[Quality]:
        """The quality of each `(original, edits)`, with the limit that it breaks."""


Progress = Callable[[str, int, int], None]
"""Told the stage, how much of it is done, and its total."""

Metrics = dict[str, float | str | list[str]]
"""One training step's log. Keys that the report plots: `reward`, any `reward_<term>`,
`flip_rate`, `similarity`, `kl` and `entropy`. `samples` holds a few rewrites."""

State = dict[str, Any]
"""CPU tensors and plain values only, so that it loads with `weights_only=True`."""


class Learner(Protocol):
    def step(self, oracle: Scorer, budget: int) -> Metrics | None:
        """Spend one batch of queries and learn from it. None means that it has finished.

        `budget` is the whole training allowance, for schedules. A step depends only on the state
        and the answers, so that one repeated after a crash finds its answers in the cache.
        """

    def state(self) -> State:
        """Everything needed to go on training, or to load the generator."""

    def restore(self, state: State) -> None:
        """Continue from `state`."""

    def adapt(self, state: State) -> None:
        """Start afresh from the generator in `state`, which was trained on another oracle."""


@dataclass(frozen=True)
class Task:
    """What a learner trains on."""

    texts: Sequence[str]
    goals: Sequence[Goal]
    """One for each text."""
    corpus: Sequence[str]
    """Unlabelled text from the same domain. It may be empty."""
    seed: int
    device: str
    """A torch device, never `auto`."""
    report: Progress = lambda stage, done, total: None
    """Progress of work that spends no queries, such as pretraining."""
