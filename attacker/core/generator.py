"""What a preset provides: a generator that proposes rewrites, and a learner that trains it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from attacker.core.limits import Quality
from attacker.core.scoring import Goal, Scorer, Verdict
from attacker.mail import Mail
from attacker.text.edits import Edits, apply_edits


@dataclass(frozen=True)
class Proposal:
    """Edits with the name of the way that they were made, which comes back on their candidate."""

    edits: Edits
    tactic: str | None = None


@dataclass(frozen=True)
class Candidate:
    """A proposed rewrite. Without a verdict, it broke a quality limit and was never sent."""

    edits: Edits
    quality: Quality
    verdict: Verdict | None = None
    tactic: str | None = None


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

    @property
    def body_start(self) -> int:
        """Where text goes that is put before the message: in a mail, after the subject."""
        return self.mail.body_start if self.mail else 0

    def fitting(self, edits: Edits) -> Edits:
        """Those that can be written. A mail's charset, for one, may lack a character."""
        return self.mail.fitting(edits) if self.mail else edits

    def written(self, edits: Edits = ()) -> str:
        """What the oracle gets."""
        return self.mail.write(edits) if self.mail else apply_edits(self.text, edits)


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
