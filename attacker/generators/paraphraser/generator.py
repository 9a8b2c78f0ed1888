"""The paraphraser, as the search sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from attacker.core.generator import Attempt, Proposer
from attacker.generators.paraphraser.attempt import MessageAttack, Need
from attacker.generators.paraphraser.decoding import decode
from attacker.generators.paraphraser.trained import TrainedParaphraser
from attacker.text.edits import Edits


@dataclass(frozen=True)
class Paraphraser:
    trained: TrainedParaphraser

    def start(self, attempts: Sequence[Attempt]) -> Proposer:
        attacks = {attempt: MessageAttack(self.trained, attempt).steps() for attempt in attempts}

        def propose(still_open: Sequence[Attempt]) -> list[Edits | None]:
            proposals: dict[Attempt, Edits | None] = {}
            answers: dict[Attempt, Any] = dict.fromkeys(still_open)
            while answers:
                needs = {}
                for attempt, answer in answers.items():
                    try:
                        step = attacks[attempt].send(answer)
                    except StopIteration:
                        step = None
                    if isinstance(step, Need):
                        needs[attempt] = step
                    else:
                        proposals[attempt] = step
                answers = self._serve(needs)
            return [proposals[attempt] for attempt in still_open]

        return propose

    def _serve(self, needs: dict[Attempt, Need]) -> dict[Attempt, Any]:
        """One batch for each model."""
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
