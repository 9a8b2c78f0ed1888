"""Train the paraphraser: score the user's passages, survey the words, then practise."""

import math
from collections import Counter
from functools import cached_property

import numpy as np

from attacker.core.generator import Metrics, State, Task
from attacker.core.scoring import Scorer
from attacker.generators.paraphraser.models import Models
from attacker.generators.paraphraser.practice import Practice
from attacker.models.tensors import with_tensors
from attacker.surrogate import Surrogate, SurrogateFitter, draft_survey, read_words, survey_sources
from attacker.text.form import Form

MAX_SOURCES = 4000
ORIGINALS_SHARE, LIVE_SHARE = 0.15, 0.25
"""The most of the budget that scores the user's own passages, and the policy's samples."""
LOOKED_UP, LISTED_DEMAND = 500, 0.5
"""The words of `phrases` for so many passages weigh this much beside all of the network's."""
SURVEYS = 12
"""Each is drafted from a fit to those before."""
QUERIES_PER_WORD = 2
"""The survey tests only the commonest words, as many as it can afford at this price."""


class ParaphraseLearner:
    def __init__(self, task: Task, models: Models) -> None:
        self.task, self.models, self.steps = task, models, 0
        order = np.random.default_rng(task.seed).permutation(len(task.texts))
        self.sources = survey_sources((task.texts[i], task.goals[i]) for i in order)[:MAX_SOURCES]
        self.practice = Practice(models, self.sources)
        self._prior: Surrogate | None = None

    @cached_property
    def demand(self) -> dict[str, int]:
        """How often each word could be written into these messages, commonest first."""
        texts = [text for text, _ in self.sources]
        form, demand = Form.of(" ".join(texts)), Counter[str]()
        for written, count in self.models.words.items():
            demand.update(dict.fromkeys(read_words(form.apply(written))[0], count))
        listed = self.task.demand(texts[:LOOKED_UP])
        scale = LISTED_DEMAND * demand.total() / max(1, sum(listed.values()))
        demand.update({word: math.ceil(scale * count) for word, count in listed.items()})
        return dict(demand.most_common())

    @cached_property
    def fitter(self) -> SurrogateFitter:
        corpus = [*self.task.texts, *self.task.corpus]
        return SurrogateFitter([*self.demand], corpus=corpus, prior=self._prior)

    def step(self, oracle: Scorer, budget: int) -> Metrics | None:
        fitter, known = self.fitter, len(self.fitter.observations)
        rng = np.random.default_rng([self.task.seed, self.steps])
        remaining = budget if oracle.remaining is None else oracle.remaining
        reserve = min(self.practice.samples_left(budget) // 2, int(LIVE_SHARE * budget))
        self.steps += 1
        if not known:
            count = max(8, int(ORIGINALS_SHARE * budget))
            fitter.ask(oracle, {text: text for text, _ in self.sources[:count]})
        elif remaining > reserve and not self.practice.running:
            self._survey(oracle, budget, remaining - reserve, rng)
        if known and len(fitter.observations) == known and (reserve or self.practice.running):
            return self.practice.step(fitter, oracle, budget, remaining, rng)
        self.models.surrogate = fitter.fit()
        if len(fitter.observations) == known:
            return None
        return {"phase": "survey" if known else "originals"}

    def _survey(self, oracle: Scorer, budget: int, most: int, rng: np.random.Generator) -> None:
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

    def state(self) -> State:
        return {
            **with_tensors(
                {"surrogate": self.models.surrogate.state(), "fitter": self.fitter.state()}
            ),
            "policy": {name: each.cpu() for name, each in self.models.policy.items()},
            "practice": self.practice.state(),
            "steps": self.steps,
        }

    def restore(self, state: State) -> None:
        self.models.restore(state)
        self.fitter.restore(state["fitter"])
        self.practice.restore(state["practice"])
        self.steps = state["steps"]

    def adapt(self, state: State) -> None:
        """Keep the policy. The old weights become a feature of each word."""
        self.models.restore(state)
        self._prior, self.models.surrogate = self.models.surrogate, Surrogate.blank()
