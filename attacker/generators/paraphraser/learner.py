"""Train the paraphraser: survey the words, rehearse against the surrogate, then go live."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial

import numpy as np

from attacker.core.generator import Metrics, State, Task
from attacker.core.scoring import Scorer
from attacker.generators.paraphraser.reinforce import Exercise, Reinforcer
from attacker.generators.paraphraser.rewriting import can_rewrite
from attacker.generators.paraphraser.trained import TrainedParaphraser
from attacker.generators.paraphraser.writer import Dialogue
from attacker.models.tensors import with_tensors
from attacker.surrogate import Surrogate, SurrogateFitter, draft_survey, read_words, survey_sources
from attacker.text.form import Form
from attacker.text.sentences import Sentence, split_sentences

MAX_SOURCES = 4000
ORIGINALS_SHARE, LIVE_SHARE = 0.15, 0.1
"""The most of the budget that scores the user's own passages, and the policy's rewrites."""
LOOKED_UP, LISTED_DEMAND = 500, 0.5
"""The phrasebook's words for so many passages weigh this much beside all of the network's."""
SURVEYS = 12
"""Each is drafted from a fit to those before."""
QUERIES_PER_WORD = 2
"""The survey tests only the writer's commonest words, as many as it can afford at this price."""
QUERIES_PER_REHEARSAL = 100
"""A surrogate that rests on few answers isn't worth rehearsing against for long."""
LESSONS = 8
"""Batches of sentences that a chat model rewrites for the policy to imitate."""


@dataclass
class Milestones:
    steps: int = 0
    rehearsals: int = 0
    lessons: int = 0
    live_steps: int = 0
    """Since the budget was last raised."""


class ParaphraseLearner:
    def __init__(self, task: Task, trained: TrainedParaphraser) -> None:
        self.task, self.trained, self.settings = task, trained, trained.settings
        order = np.random.default_rng(task.seed).permutation(len(task.texts))
        self.sources = survey_sources((task.texts[i], task.goals[i]) for i in order)[:MAX_SOURCES]
        self.reinforcer, self.progress = Reinforcer(trained), Milestones()
        self._prior: Surrogate | None = None

    @cached_property
    def demand(self) -> dict[str, int]:
        """How often each word is written, in these messages' form. Commonest first."""
        form, demand = Form.of(" ".join(text for text, _ in self.sources)), Counter[str]()
        for written, count in self.trained.taught.words.items():
            demand.update(dict.fromkeys(read_words(form.apply(written))[0], count))
        listed = Counter(
            word
            for text, _ in self.sources[:LOOKED_UP]
            for swap in self.trained.taught.book.swaps(Sentence.whole(text), form)
            for word in read_words(swap.new)[0]
        )
        scale = LISTED_DEMAND * demand.total() / max(1, listed.total())
        demand.update({word: math.ceil(scale * count) for word, count in listed.items()})
        return dict(demand.most_common())

    @cached_property
    def fitter(self) -> SurrogateFitter:
        corpus = [*self.task.texts, *self.task.corpus]
        return SurrogateFitter([*self.demand], corpus=corpus, prior=self._prior)

    def step(self, oracle: Scorer, budget: int) -> Metrics | None:
        settings, progress, known = self.settings, self.progress, len(self.fitter.observations)
        rng = np.random.default_rng([self.task.seed, progress.steps])
        live = settings.live_steps * settings.batch_size * settings.group_size
        reserve = min(live, int(LIVE_SHARE * budget)) * settings.policy_gradient
        remaining = budget if oracle.remaining is None else oracle.remaining
        progress.steps += 1
        metrics: Metrics | None = None
        if not known:
            count = max(8, int(ORIGINALS_SHARE * budget))
            self.fitter.ask(oracle, {text: text for text, _ in self.sources[:count]})
            metrics = {"phase": "originals"}
        elif remaining > reserve:
            progress.live_steps = 0
            metrics = self._survey(oracle, budget, remaining - reserve, rng)
        if len(self.fitter.observations) == known and known and reserve:
            if practised := self._practise(oracle, budget, rng):
                if not oracle.remaining:
                    self.trained.surrogate = self.fitter.fit()
                return practised
            metrics = self._survey(oracle, budget, remaining, rng)
        self.trained.surrogate = self.fitter.fit()
        return metrics if len(self.fitter.observations) > known else None

    def _survey(self, oracle: Scorer, budget: int, most: int, rng: np.random.Generator) -> Metrics:
        fitter, words = self.fitter, [*self.demand][: max(50, budget // QUERIES_PER_WORD)]
        texts = draft_survey(
            fitter.surrogate,
            [source for source in self.sources if source[0] in fitter.observations],
            words,
            min(most, 1000, max(40, budget // SURVEYS)),
            rng,
            demand=np.array([self.demand[word] for word in words], float),
            coarse=fitter.coarse,
        )
        fitter.ask(oracle, texts)
        return {"phase": "survey"}

    def _practise(self, oracle: Scorer, budget: int, rng: np.random.Generator) -> Metrics | None:
        """None once there is nothing more to practise."""
        settings, progress, reinforcer = self.settings, self.progress, self.reinforcer
        batch, live = self._exercises(rng), partial(self._margins, oracle)
        if not batch:
            return None
        if self.trained.writer is not None and progress.lessons < LESSONS:
            progress.lessons += 1
            dialogues = [Dialogue(e.sentence, e.form, reinforcer.weights(e).words) for e in batch]
            replies = self.trained.writer.reply([dialogue.chat for dialogue in dialogues])
            edits = map(Dialogue.read, dialogues, replies)
            lessons = [lesson for lesson in zip(batch, edits, strict=True) if lesson[1]]
            return {"phase": "writer", **(reinforcer.imitate(lessons, live) if lessons else {})}
        if progress.rehearsals < (due := min(settings.rehearsals, budget // QUERIES_PER_REHEARSAL)):
            self.task.report("Rehearsing", progress.rehearsals, due)
            progress.rehearsals += 1
            return {"phase": "rehearsal", **reinforcer.step(batch, reinforcer.predicted, rng)}
        if progress.live_steps < settings.live_steps:
            progress.live_steps += 1
            return {"phase": "live", **reinforcer.step(batch, live, rng)}
        return None

    def _exercises(self, rng: np.random.Generator) -> list[Exercise]:
        """From each of a few passages, one sentence that stands in the way of a flip."""
        seen, exercises = self.fitter.observations, list[Exercise]()
        scored = [source for source in self.sources if source[0] in seen]
        for index in rng.permutation(len(scored)):
            passage, goal = scored[index]
            if goal.holds(before := seen[passage].verdict):
                sentences = split_sentences(passage, self.trained.rules.limits.protect)
                if usable := [each for each in sentences if can_rewrite(each)]:
                    exercises.append(
                        Exercise(passage, goal, before, usable[rng.integers(len(usable))])
                    )
            if len(exercises) == self.settings.batch_size:
                break
        return exercises

    def _margins(self, oracle: Scorer, texts: Sequence[tuple[Exercise, str]]) -> list[float | None]:
        verdicts = self.fitter.ask(oracle, {text: each.passage for each, text in texts})
        return [e.goal.margin(verdicts[text]) if text in verdicts else None for e, text in texts]

    def state(self) -> State:
        return {
            "trained": self.trained.state(),
            "progress": asdict(self.progress),
            "fitter": with_tensors(self.fitter.state()),
            "optimizer": self.reinforcer.optimizer.state_dict(),
        }

    def restore(self, state: State) -> None:
        self.trained.restore(state["trained"])
        self.progress = Milestones(**state["progress"])
        self.fitter.restore(state["fitter"])
        if "optimizer" in state:  # A refitted run has none.
            self.reinforcer.optimizer.load_state_dict(state["optimizer"])

    def adapt(self, state: State) -> None:
        """Keep the policy. The old weights become a feature of each word."""
        self.trained.restore(state["trained"])
        self._prior, self.trained.surrogate = self.trained.surrogate, Surrogate.blank()
