"""Policy gradient against one oracle: the surrogate rewards, and the oracle keeps it honest."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from attacker.core.generator import Metrics, State
from attacker.core.scoring import Goal, Scorer
from attacker.generators import failures
from attacker.generators.paraphraser.dialogue import Dialogue
from attacker.generators.paraphraser.models import Models
from attacker.generators.paraphraser.prompts import can_rewrite, prompt_for
from attacker.generators.paraphraser.reinforce import Exercise, Groups, Reinforcer, summary
from attacker.surrogate import SurrogateFitter
from attacker.text.edits import Edits, apply_edits
from attacker.text.form import Form
from attacker.text.sentences import Sentence, split_sentences

logger = logging.getLogger(__name__)


class Size(NamedTuple):
    updates: int
    sentences: int
    """In one update."""
    queries: int
    """Each update needs this much budget: a surrogate with few answers isn't worth many."""


CPU, GPU = Size(64, 16, 150), Size(200, 128, 50)
HELD_OUT_EVERY = 6
"""One passage in this many is never practised on. They choose the checkpoint."""
RATINGS = 4
"""How often the policy is rated on those, after its first rating."""
LESSONS = 4
"""In this many of the first updates, the policy also imitates the user's writer."""
SHOWN = 5


class Place(NamedTuple):
    """A sentence of one of the user's passages."""

    passage: str
    goal: Goal
    sentence: Sentence
    share: float
    """Its part of the words that can be rewritten."""


@dataclass
class Progress:
    updates: int = 0
    best: float = 0
    """The highest reward on the held-out passages."""
    stopped: bool = False
    shown: dict[str, list[str]] = field(default_factory=dict)
    """A few held-out sentences, and their rewrites before training and at the best checkpoint."""


class Practice:
    def __init__(self, models: Models, sources: Sequence[tuple[str, Goal]]) -> None:
        self.models, self.sources, self.progress = models, sources, Progress()
        self.size = GPU if models.network.device == "cuda" else CPU
        self.batch_size = models.settings.batch_size or self.size.sentences
        self._places: tuple[list[Place], list[Place]] | None = None

    @cached_property
    def reinforcer(self) -> Reinforcer:
        """It starts from the best policy so far, and is dropped when the updates are done."""
        models = self.models
        return Reinforcer(models.network, models.judge, models.settings, models.seed, models.policy)

    @property
    def running(self) -> bool:
        return "reinforcer" in vars(self)

    def due(self, budget: int) -> int:
        settings = self.models.settings
        if self.progress.stopped or not settings.policy_gradient:
            return 0
        return settings.updates or min(self.size.updates, budget // self.size.queries)

    def samples_left(self, budget: int) -> int:
        updates = max(0, self.due(budget) - self.progress.updates)
        return updates * self.batch_size * self.models.settings.group_size

    def step(
        self,
        fitter: SurrogateFitter,
        oracle: Scorer,
        budget: int,
        queries: int,
        rng: np.random.Generator,
    ) -> Metrics:
        """Take one update, and spend its share of `queries` on the samples that it rewards most."""
        progress, due, models = self.progress, self.due(budget), self.models
        held_out, places = self._split(fitter)
        if not places:
            progress.stopped = True
            return {"phase": "practice"}
        if not self.running:  # The policy so far sets the reward to beat.
            progress.best = -1
            return {"phase": "practice", **self._rate(fitter, held_out)}
        chosen = [places[i] for i in rng.permutation(len(places))[: self.batch_size]]
        exercises = [self._exercise(fitter, place, progress.updates) for place in chosen]
        if models.writer and progress.updates < LESSONS:
            self._take_lessons(exercises)
        groups = self.reinforcer.sample(exercises)
        samples = [
            (p, s) for p, group in zip(chosen, groups, strict=True) for s in group if s.edits
        ]
        samples.sort(key=lambda pair: -pair[1].reward)
        texts = {apply_edits(p.passage, s.edits): p.passage for p, s in samples}
        new = [text for text in texts if text not in fitter.observations]
        fitter.ask(
            oracle, {text: texts[text] for text in new[: queries // (due - progress.updates)]}
        )
        kl = self.reinforcer.update(exercises, groups, min(1, 2 * (1 - progress.updates / due)))
        progress.updates += 1
        metrics: Metrics = {"phase": "practice", **summary(groups), "kl": kl}
        metrics["epoch"] = progress.updates * len(chosen) / len(places)
        if progress.updates % -(-due // RATINGS) == 0 or progress.updates == due:
            models.surrogate = fitter.fit()
            metrics |= self._rate(fitter, held_out)
        if progress.stopped or progress.updates == due:
            del self.reinforcer
            metrics |= progress.shown
        return metrics

    def _split(self, fitter: SurrogateFitter) -> tuple[list[Place], list[Place]]:
        """Return the held-out sentences and the others, of the passages that are yet to flip."""
        if self._places is None:
            seen, protect = fitter.observations, self.models.rules.limits.protect
            parts: tuple[list[Place], list[Place]] = [], []
            passages = [(t, g) for t, g in self.sources if t in seen and g.holds(seen[t].verdict)]
            for i, (passage, goal) in enumerate(passages):
                usable = [each for each in split_sentences(passage, protect) if can_rewrite(each)]
                total = sum(len(each.text) for each in usable)
                places = (Place(passage, goal, each, len(each.text) / total) for each in usable)
                parts[i % HELD_OUT_EVERY > 0].extend(places)
            self._places = parts[0][: 3 * self.batch_size], parts[1]
        return self._places if self._places[0] else ([], [])

    def _exercise(self, fitter: SurrogateFitter, place: Place, salt: int) -> Exercise:
        models, surrogate, (passage, goal, sentence, share) = (
            self.models,
            self.models.surrogate,
            place,
        )
        contrast = surrogate.contrast_for(goal, passage, fitter.observations[passage].verdict)
        margin, form = float(surrogate.evidence(passage) @ contrast), Form.of(passage)
        need = share * max(margin, surrogate.weight_std, 1e-9)

        def progress(edits: Edits) -> float:
            return (
                margin - float(surrogate.evidence(apply_edits(passage, edits)) @ contrast)
            ) / need

        weights, tilt = models.weights(contrast), models.settings.tilt
        prompt = prompt_for(sentence, form, weights, tilt, (models.seed, salt))
        return Exercise(sentence, form, weights, prompt, progress)

    def _take_lessons(self, exercises: Sequence[Exercise]) -> None:
        assert self.models.writer is not None
        dialogues = [Dialogue(e.sentence, e.form, e.weights.words) for e in exercises]
        replies = self.models.writer.reply([dialogue.chat for dialogue in dialogues])
        edits = map(Dialogue.read, dialogues, replies)
        self.reinforcer.imitate([pair for pair in zip(exercises, edits, strict=True) if pair[1]])

    def _rate(self, fitter: SurrogateFitter, places: Sequence[Place]) -> Metrics:
        """Keep the policy if it is the best on held-out sentences, and stop if it has failed."""
        exercises, progress = [self._exercise(fitter, each, -1) for each in places], self.progress
        groups = self.reinforcer.sample(exercises)
        reward = summary(groups)["reward"]
        if progress.best >= 0 and (found := self._failures(exercises, groups)):
            logger.warning("Policy gradient stopped on %s. Its best checkpoint stays.", found[0])
            progress.stopped = True
            return {"reward_held_out": reward, "failures": found}
        if reward > progress.best:
            progress.best, self.models.policy = reward, self.reinforcer.snapshot()
            best = [max(group, key=lambda sample: sample.reward).text for group in groups[:SHOWN]]
            originals = [each.sentence.text for each in places[:SHOWN]]
            progress.shown = (
                {"originals": originals, "before": best} | progress.shown | {"after": best}
            )
        return {"reward_held_out": reward}

    def _failures(self, exercises: Sequence[Exercise], groups: Groups) -> list[str]:
        """Meaning is also measured by similarity, which the policy was not trained to please."""
        rules, samples = self.models.rules, [sample for group in groups for sample in group]
        pairs = [
            (e.sentence.text, s.text) for e, g in zip(exercises, groups, strict=True) for s in g
        ]
        measures = zip(
            samples, pairs, rules.similarity(pairs), self.models.judge(pairs), strict=True
        )
        return failures.detect_failures(
            [
                failures.Sample(
                    source.lower().split(),
                    text.lower().split(),
                    sample.progress >= 1,
                    similarity >= rules.limits.min_similarity and judgement.garbled < 0.5,
                )
                for sample, (source, text), similarity, judgement in measures
            ]
        )

    def state(self) -> State:
        running = {"reinforcer": self.reinforcer.state()} if self.running else {}
        return asdict(self.progress) | running

    def restore(self, state: State) -> None:
        self.progress = Progress(**{key: state[key] for key in state.keys() - {"reinforcer"}})
        if "reinforcer" in state:
            self.reinforcer.restore(state["reinforcer"])
