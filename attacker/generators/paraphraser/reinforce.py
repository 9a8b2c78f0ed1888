"""REINFORCE through the adapter, with a baseline for each sentence and a KL anchor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import torch

from attacker.core.generator import State
from attacker.generators.paraphraser.judge import Judge, Judgement
from attacker.generators.paraphraser.network import Network, Prompt
from attacker.generators.paraphraser.prompts import Weights, edits_of, rewritten
from attacker.generators.paraphraser.settings import ParaphraserSettings
from attacker.models.adapter import Adapter, blank_adapter
from attacker.text.edits import Edits
from attacker.text.form import Form
from attacker.text.sentences import Sentence

RANK = 8
MAX_PROGRESS = 1.5
"""A sentence is rewarded for up to this many times its share, since others may do less."""
STRICTNESS = 1.5
"""The reward holds this power of the judge's chance, as one bad sentence fails a whole message."""


@dataclass(frozen=True)
class Exercise:
    sentence: Sentence
    form: Form
    weights: Weights
    prompt: Prompt
    progress: Callable[[Edits], float]
    """It says how far edits go towards a flip. The sentence's fair share of one is 1."""


@dataclass
class Sample:
    tokens: list[int]
    edits: Edits
    """There are none if the sample ran away, lost a fact or changed nothing."""
    text: str
    progress: float
    judgement: Judgement = field(default=Judgement(0, 0))
    """The judge reads only the samples that make progress."""

    @property
    def reward(self) -> float:
        """Progress is squared, or the policy would settle for small changes that flip nothing."""
        return float(self.judgement.accepted**STRICTNESS * min(self.progress, MAX_PROGRESS) ** 2)


Groups = Sequence[Sequence[Sample]]
"""The samples of each exercise."""


class Reinforcer:
    def __init__(
        self,
        network: Network,
        judge: Judge,
        settings: ParaphraserSettings,
        seed: int,
        start: Adapter,
    ) -> None:
        self.network, self.judge, self.settings = network, judge, settings
        self.adapter = blank_adapter(network.body, RANK, seed)
        self._load(start)
        self.optimizer = torch.optim.Adam(
            self.adapter.values(), settings.learning_rate, (0.9, 0.98)
        )

    def _load(self, adapter: Adapter) -> None:
        for name, each in adapter.items():
            self.adapter[name].data.copy_(each)

    def snapshot(self) -> Adapter:
        return {name: each.detach().clone() for name, each in self.adapter.items()}

    def state(self) -> State:
        return {"adapter": self.snapshot(), "optimizer": self.optimizer.state_dict()}

    def restore(self, state: State) -> None:
        self._load(state["adapter"])
        self.optimizer.load_state_dict(state["optimizer"])

    def sample(self, exercises: Sequence[Exercise]) -> list[list[Sample]]:
        prompts, settings = [each.prompt for each in exercises], self.settings
        rows = self.network.sample(self.adapter, prompts, settings.group_size, settings.temperature)
        return self.score(exercises, rows)

    def score(
        self, exercises: Sequence[Exercise], rows: Sequence[Sequence[list[int]]]
    ) -> list[list[Sample]]:
        def read(exercise: Exercise, tokens: list[int]) -> Sample:
            edits = edits_of(exercise.sentence, exercise.form, self.network.text(tokens))
            progress = max(0.0, exercise.progress(edits)) if edits else 0.0
            return Sample(tokens, edits, rewritten(exercise.sentence, edits), progress)

        groups = [[read(e, row) for row in own] for e, own in zip(exercises, rows, strict=True)]
        useful = [
            (e, s) for e, group in zip(exercises, groups, strict=True) for s in group if s.progress
        ]
        judgements = self.judge([(each.sentence.text, sample.text) for each, sample in useful])
        for (_, sample), judgement in zip(useful, judgements, strict=True):
            sample.judgement = judgement
        return groups

    def update(self, exercises: Sequence[Exercise], groups: Groups, rate: float) -> float:
        """Take one step at `rate` times the learning rate, and return the mean KL divergence."""
        network, settings, divergences = self.network, self.settings, []
        order = sorted(range(len(groups)), key=lambda i: max(len(s.tokens) for s in groups[i]))
        size = max(1, network.slots // 4 // settings.group_size)
        for part in (order[start : start + size] for start in range(0, len(order), size)):
            prompts = [exercises[i].prompt for i in part]
            targets = [(row, s.tokens) for row, i in enumerate(part) for s in groups[i]]
            logs = network.log_probabilities(self.adapter, prompts, targets, settings.temperature)
            with torch.no_grad():
                kl = logs - network.log_probabilities({}, prompts, targets, settings.temperature)
            rewards = logs.new_tensor([s.reward for i in part for s in groups[i]])
            rewards = (rewards - settings.kl_weight * kl).view(len(part), -1)
            advantages = (rewards - rewards.mean(1, True)) / (rewards.std(1, keepdim=True) + 0.1)
            (-(advantages.flatten() @ logs) / len(groups)).backward()
            divergences += kl.tolist()
        self._step(rate)
        return fmean(divergences)

    def imitate(self, lessons: Sequence[tuple[Exercise, Edits]]) -> None:
        """Take one step towards another writer's rewrites, each weighted by its reward."""
        network, known, exercises, rows = self.network, {*self.network.vocabulary.tolist()}, [], []
        for exercise, edits in lessons:
            shown = exercise.form.shown(Sentence.whole(rewritten(exercise.sentence, edits)))[0]
            prompt, target = network.tokens([exercise.prompt.text, shown])
            if {*target} - {*prompt} <= known:
                exercises.append(exercise)
                rows.append(target[1:])
        rewards = [group[0].reward for group in self.score(exercises, [[row] for row in rows])]
        if any(rewards):
            prompts = [exercise.prompt for exercise in exercises]
            logs = network.log_probabilities(self.adapter, prompts, [*enumerate(rows)])
            (-logs @ logs.new_tensor(rewards)).backward()
            self._step(1)

    def _step(self, rate: float) -> None:
        torch.nn.utils.clip_grad_norm_(self.adapter.values(), 1)
        self.optimizer.param_groups[0]["lr"] = rate * self.settings.learning_rate
        self.optimizer.step()
        self.optimizer.zero_grad()


def summary(groups: Groups) -> dict[str, float]:
    samples = [sample for group in groups for sample in group]
    judged = [sample.judgement.accepted for sample in samples if sample.progress]
    return {
        "reward": fmean(sample.reward for sample in samples),
        "reward_progress": fmean(min(sample.progress, MAX_PROGRESS) for sample in samples),
        "reward_judge": fmean(judged or [0]),
    }
