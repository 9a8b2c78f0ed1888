"""Drive the searches of many messages, with one batch of each model at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from attacker.core.attack import Attempt, Proposal, Proposals
from attacker.generators.paraphraser.models import Models
from attacker.generators.paraphraser.prompts import Request, edits_of, prompt_for
from attacker.generators.paraphraser.search import Call, Search, Steps
from attacker.quality.memo import Memo
from attacker.surrogate import Surrogate
from attacker.text.edits import Edits


@dataclass
class _Work:
    """One message's coroutine, with the model call that it waits for, if any."""

    steps: Steps
    call: Call | None = None


class Paraphraser:
    def __init__(self, models: Models, first: "Paraphraser | None" = None) -> None:
        self.models, self.sound_only = models, False
        self.sample: Memo[Request, list[Edits]] = first.sample if first else Memo(self._sample)

    @property
    def surrogate(self) -> Surrogate:
        return self.models.surrogate

    def in_two_passes(self) -> tuple["Paraphraser", "Paraphraser"]:
        """Return one that sends only paraphrases, and one that goes on from the same samples."""
        first = Paraphraser(self.models, self)
        first.sound_only = True
        return first, Paraphraser(replace(self.models, writer=None), self)

    def propose(self, attempts: Sequence[Attempt]) -> Proposals:
        """Work on the earliest messages first, so that rows finish steadily."""
        proposals: dict[Attempt, Proposal | None] = {}
        waiting: dict[Attempt, Call] = {}

        def resume(attempt: Attempt, answer: Any) -> None:
            step = attempt.state.call = _advance(attempt.state.steps, answer)
            if not isinstance(step, Call):
                attempt.state.call, proposals[attempt] = (
                    None,
                    None if step is None else Proposal(step),
                )

        room = self.models.network.slots // self.models.settings.group_size
        for attempt in attempts:
            if attempt.state is None:
                attempt.state = _Work(
                    Search(self.models, self.sample, attempt).steps(self.sound_only)
                )
            if attempt.state.call is None:
                resume(attempt, None)
            if call := attempt.state.call:
                waiting[attempt] = call
                if (room := room - len(call.inputs) * (call.model is self.sample)) <= 0:
                    break
        for model in dict.fromkeys(call.model for call in waiting.values()):
            own = {attempt: call.inputs for attempt, call in waiting.items() if call.model == model}
            answers = iter(model([each for inputs in own.values() for each in inputs]))
            for attempt, inputs in own.items():
                resume(attempt, [*islice(answers, len(inputs))])
        return proposals

    def _sample(self, requests: list[Request]) -> list[list[Edits]]:
        models, settings = self.models, self.models.settings
        prompts = [
            prompt_for(
                r.sentence, r.form, models.weights(r.contrast), r.tilt, (models.seed, r.turn)
            )
            for r in requests
        ]
        samples = models.network.sample(
            models.policy, prompts, settings.group_size, settings.temperature
        )
        return [
            [
                edits
                for row in rows
                if (edits := edits_of(r.sentence, r.form, models.network.text(row)))
            ]
            for r, rows in zip(requests, samples, strict=True)
        ]


def _advance(steps: Steps, answer: Any) -> Call | Edits | None:
    try:
        return steps.send(answer)
    except StopIteration:
        return None
