"""What a preset provides: a generator that proposes rewrites, and a learner that trains it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from attacker.core.attack import Attempt, Proposals
from attacker.core.limits import Quality
from attacker.core.scoring import Goal, Scorer
from attacker.text.edits import Edits

Progress = Callable[[str, int, int], None]
"""A callback that gets the stage, the work done, and the total or else 0."""

Metrics = dict[str, float | str | list[str]]
"""One training step's log. The report plots `reward`, any `reward_<term>`, `flip_rate`,
`similarity`, `kl` and `entropy`. `samples` holds a few rewrites, and `originals`, `before` and
`after` show what training did to a few sentences."""

State = dict[str, Any]
"""A checkpoint's content: CPU tensors and plain values, which load with `weights_only=True`."""


class Generator(Protocol):
    def propose(self, attempts: Sequence[Attempt]) -> Proposals:
        """Run a model on about one batch, and return the proposals that are then ready."""


class Checker(Protocol):
    def check(self, rewrites: Sequence[tuple[str, Edits]]) -> list[Quality]:
        """Measure each `(original, edits)`, and name the limit that it breaks, if any."""


class Learner(Protocol):
    def step(self, oracle: Scorer, budget: int) -> Metrics | None:
        """Spend one batch of queries and learn from it. Return None when training is over.

        `budget` is the whole training allowance, for schedules. A step depends only on the state
        and the answers, so that one repeated after a crash finds its answers in the cache.
        """

    def state(self) -> State:
        """Return everything that is needed to go on training, or to load the generator."""

    def restore(self, state: State) -> None:
        """Continue from `state`."""

    def adapt(self, state: State) -> None:
        """Start afresh from the generator in `state`, which was trained on another oracle."""


@dataclass(frozen=True)
class Task:
    """What a learner trains on."""

    texts: Sequence[str]
    goals: Sequence[Goal]
    """The goal of each text."""
    corpus: Sequence[str]
    """Unlabelled text from the same domain. It may be empty."""
    seed: int
    device: str
    """A torch device, never `auto`."""
    report: Progress = lambda stage, done, total: None
    """Receives the progress of work that spends no queries, such as pretraining."""
    demand: Callable[[Sequence[str]], Mapping[str, int]] = lambda texts: {}
    """Counts the words that another attack, which will share the surrogate, may write."""
