"""REINFORCE with a leave-one-out baseline (Kool and others, 2019) and a KL anchor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from attacker.core.generator import Metrics
from attacker.core.scoring import Goal, Verdict
from attacker.generators.paraphraser.decoding import Decoded, Request, decode, offsets
from attacker.generators.paraphraser.network import STYLES, Prompt
from attacker.generators.paraphraser.rewriting import (
    TokenWeights,
    Way,
    edits_of,
    request,
    rewritten,
)
from attacker.generators.paraphraser.trained import TrainedParaphraser
from attacker.text.edits import Edits, apply_edits
from attacker.text.form import Form
from attacker.text.sentences import Sentence

SAMPLING = Way(boldness=1, temperature=0.7, marked=1)
"""Near enough to how attacks decode for the lessons to carry over, and hot enough to explore."""
SAMPLES_SHOWN = 3


@dataclass(frozen=True)
class Exercise:
    """One sentence of a passage that the oracle puts in its own class."""

    passage: str
    goal: Goal
    before: Verdict
    sentence: Sentence

    @property
    def form(self) -> Form:
        return Form.of(self.passage)


Margins = Callable[[Sequence[tuple[Exercise, str]]], list[float | None]]
"""The margin left by each rewritten passage. None where the oracle gave no answer."""


def leave_one_out(rewards: Tensor) -> Tensor:
    """Each reward (groups, samples) less the mean of its group's others. NaN is no reward at all,
    and has no advantage."""
    known = ~rewards.isnan()
    others = (rewards.nansum(1, keepdim=True) - rewards) / (known.sum(1, keepdim=True) - 1)
    return (rewards - others).nan_to_num(0, 0, 0)


class Reinforcer:
    def __init__(self, trained: TrainedParaphraser) -> None:
        self.trained = trained
        self.optimizer = torch.optim.Adam(
            trained.policy.parameters(), trained.settings.learning_rate, eps=1e-3
        )

    def weights(self, exercise: Exercise) -> TokenWeights:
        surrogate = self.trained.surrogate
        contrast = surrogate.contrast_for(exercise.goal, exercise.passage, exercise.before)
        return TokenWeights.of(self.trained.taught, surrogate, contrast)

    def predicted(self, rewrites: Sequence[tuple[Exercise, str]]) -> list[float | None]:
        """`Margins`, by the surrogate."""
        model, found = self.trained.surrogate, []
        for each, text in rewrites:
            change = model.evidence(text) - model.evidence(each.passage)
            contrast = model.contrast_for(each.goal, each.passage, each.before)
            found.append(each.goal.margin(each.before) + float(change @ contrast))
        return [*found]

    def step(
        self, batch: Sequence[Exercise], margins: Margins, rng: np.random.Generator
    ) -> Metrics:
        policy, size = self.trained.policy, self.trained.settings.group_size
        exercises = [exercise for exercise in batch for _ in range(size)]
        chances = policy.styles.detach().cpu().double().softmax(0).numpy()  # MPS has no float64.
        styles = rng.choice(len(STYLES), len(exercises), p=chances)
        weights = {exercise.passage: self.weights(exercise) for exercise in batch}
        requests = [
            request(e.sentence, e.form, weights[e.passage], STYLES[style], SAMPLING, rng.random())
            for e, style in zip(exercises, styles, strict=True)
        ]
        decodes = decode(self.trained.taught.network, policy, requests)
        edits = [edits_of(e.sentence, e.form, d) for e, d in zip(exercises, decodes, strict=True)]
        rewards, metrics = self._reward(exercises, edits, margins)
        advantages = leave_one_out(rewards.view(-1, size)).flatten()
        log_chances, divergences, entropies = self._score(requests, decodes)
        log_chances = log_chances + policy.styles.log_softmax(0)[styles]
        self._update(advantages, log_chances, divergences)
        return metrics | {"kl": divergences.mean().item(), "entropy": entropies.mean().item()}

    def imitate(self, lessons: Sequence[tuple[Exercise, Edits]], margins: Margins) -> Metrics:
        """Make another writer's rewrites of these sentences more likely, by their reward."""
        exercises, written = zip(*lessons, strict=True)
        rewards, metrics = self._reward(exercises, written, margins)
        requests, targets, network = [], [], self.trained.taught.network
        for each, edits in lessons:
            style = self.trained.styles[0]
            requests.append(request(each.sentence, each.form, self.weights(each), style, SAMPLING))
            targets.append(each.form.shown(Sentence.whole(rewritten(each.sentence, edits)))[0])
        prompts: list[Prompt] = [each.prompt for each in requests]
        with torch.no_grad():
            states, wanted, real, sources = network.forced(prompts, targets)
        decodes = [
            Decoded(None, tokens[kept], state[kept], torch.cat([source, tokens]))
            for tokens, state, kept, source in zip(wanted, states, real, sources, strict=True)
        ]
        log_chances, divergences, _ = self._score(requests, decodes)
        self._update(rewards.nan_to_num(0), log_chances, divergences)
        return metrics

    def _reward(
        self, exercises: Sequence[Exercise], edits: Sequence[Edits], margins: Margins
    ) -> tuple[Tensor, Metrics]:
        """The fall in log-odds over `weight_std`, times fidelity. Losing a fact earns 0."""
        made = [i for i, each in enumerate(edits) if each]
        texts = {i: apply_edits(exercises[i].passage, edits[i]) for i in made}
        left = dict(zip(made, margins([(exercises[i], texts[i]) for i in made]), strict=True))
        falls = {
            i: max(0.0, exercises[i].goal.margin(exercises[i].before) - margin)
            for i, margin in left.items()
            if margin is not None
        }
        useful = [i for i in falls if falls[i] > 0]
        pairs = [
            (exercises[i].sentence.text, rewritten(exercises[i].sentence, edits[i])) for i in useful
        ]
        same = {i: f.same for i, f in zip(useful, self.trained.taught.fidelity(pairs), strict=True)}
        rewards = torch.zeros(len(edits))
        for i in made:
            fall = falls.get(i, torch.nan) / (self.trained.surrogate.weight_std + 1e-9)
            rewards[i] = fall * same.get(i, 0)
        return rewards, {
            "reward": rewards.nanmean().item(),
            "reward_fall": fmean([*falls.values()] or [0]),
            "reward_fidelity": fmean([*same.values()] or [0]),
            "flip_rate": sum(m is not None and m < 0 for m in left.values()) / len(edits),
            "facts_kept": len(made) / len(edits),
            "samples": [texts[i] for i in made[:: 1 + len(made) // SAMPLES_SHOWN]],
        }

    def _score(self, requests: Sequence[Request], decodes: Sequence[Decoded]) -> tuple[Tensor, ...]:
        """For each rewrite: its log-probability, its divergence from the adapter's own choices,
        and the mean entropy. Only the output layer has a gradient, so the states are reused."""
        network, policy, rows = self.trained.taught.network, self.trained.policy, []
        sources = torch.nn.utils.rnn.pad_sequence([each.source for each in decodes], True)
        ids, barred = network.choices(sources)
        head, shifts = network.embeddings[ids].T, offsets(policy, requests, ids)
        for decoded, shift, bars in zip(decodes, shifts, barred.clamp(min=-1e4), strict=True):
            anchor, logs = (
                ((logits + bars) / SAMPLING.temperature).log_softmax(1)  # (time, choices)
                for logits in (decoded.states @ head, policy.correct(decoded.states) @ head + shift)
            )
            chosen = logs.gather(1, torch.searchsorted(ids, decoded.tokens.contiguous())[:, None])
            divergence = (logs.exp() * (logs - anchor)).sum()
            rows.append(torch.stack([chosen.sum(), divergence, -(logs.exp() * logs).sum(1).mean()]))
        return torch.stack(rows).unbind(1)

    def _update(self, advantages: Tensor, log_chances: Tensor, divergences: Tensor) -> None:
        weight = self.trained.settings.kl_weight
        loss = (weight * divergences - advantages.to(log_chances) * log_chances).mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
