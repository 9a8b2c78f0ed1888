"""Drive the paraphraser's work on many messages, one batch of one model at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from attacker.core.attack import Attempt, Proposal, Proposals
from attacker.generators.paraphraser.attempt import MessageAttack, Need, Steps
from attacker.generators.paraphraser.decoding import ROWS, decode
from attacker.generators.paraphraser.trained import TrainedParaphraser


@dataclass
class _Work:
    """One message's coroutine, with the model call that it waits for, if any."""

    steps: Steps
    need: Need | None = None


@dataclass(frozen=True)
class Paraphraser:
    trained: TrainedParaphraser

    def propose(self, attempts: Sequence[Attempt]) -> Proposals:
        """Work on the earliest messages first, so that rows finish steadily."""
        proposals: dict[Attempt, Proposal | None] = {}
        waiting: dict[Attempt, _Work] = {}
        decodes = 0

        def resume(attempt: Attempt, work: _Work, answer: Any) -> None:
            try:
                step = work.steps.send(answer)
            except StopIteration:
                step = None
            work.need = step if isinstance(step, Need) else None
            if not isinstance(step, Need):
                proposals[attempt] = None if step is None else Proposal(step)

        for attempt in attempts:
            if decodes >= ROWS:
                break
            work = attempt.state or _Work(MessageAttack(self.trained, attempt).steps())
            attempt.state = work
            if work.need is None:
                resume(attempt, work, None)
            if work.need is not None:
                waiting[attempt] = work
                decodes += len(work.need.decodes or ())
        for attempt, answer in self._serve({a: w.need for a, w in waiting.items()}).items():
            resume(attempt, waiting[attempt], answer)
        return proposals

    def _serve(self, needs: dict[Attempt, Need | None]) -> dict[Attempt, Any]:
        """Run one batch of each model that is needed, and return each attempt's part of it."""
        trained, answers = self.trained, dict[Attempt, Any]()
        models: dict[str, Callable[[Any], Sequence[Any]]] = {
            "decodes": partial(decode, trained.taught.network, trained.policy),
            "checks": trained.taught.fidelity.of_chosen,
            **({"chats": trained.writer.reply} if trained.writer else {}),
        }
        for kind, model in models.items():
            wanted = {a: items for a, n in needs.items() if (items := getattr(n, kind)) is not None}
            found = iter(model([item for items in wanted.values() for item in items]))
            answers |= {a: list(islice(found, len(items))) for a, items in wanted.items()}
        return answers
