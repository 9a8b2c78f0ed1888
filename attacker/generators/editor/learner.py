"""Train the default generator: score the passages, survey the words, then practise."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from statistics import fmean

import numpy as np
import torch

from attacker.core.generator import Metrics, State, Task
from attacker.core.scoring import Goal, Scorer
from attacker.generators.editor.lattice import BATCH, Lattice
from attacker.generators.editor.practice import Exercise, Practice
from attacker.generators.editor.settings import EditorSettings
from attacker.generators.editor.slots import Passage, editable_passages
from attacker.generators.editor.survey import fill_slots, word_demand
from attacker.generators.editor.workshop import Workshop
from attacker.models.tensors import with_tensors
from attacker.quality.checker import QualityChecker
from attacker.surrogate import Array, Surrogate, SurrogateFitter, draft_survey
from attacker.surrogate.fitting import FEWEST
from attacker.text.protection import ProtectedSpans
from shared.errors import InputError

MAX_SOURCES = 4000
ORIGINALS_SHARE = 0.15
SURVEYS = 16
REFIT_QUERIES = 800
"""While practising, the surrogate is fitted again after this many new answers."""
GUESSING = 0.3
"""The share of exercises in which the policy isn't told the margin, as with `--max-queries 0`."""


@dataclass
class Milestones:
    steps: int = 0
    surveyed: int = 0
    """Texts asked about outside practice."""
    fitted: int = 0
    """Observations that the surrogate has seen."""
    calibrated: bool = False
    rehearsed: bool = False
    stalled: bool = False
    """The last practice step wrote nothing new, so the next step is a survey."""


class EditLearner:
    def __init__(self, task: Task, settings: EditorSettings, checker: QualityChecker) -> None:
        self.task, self.settings, self.checker = task, settings, checker
        self.sources = _sources(task, checker.limits.protect)
        self.progress = Milestones()
        self._stored: State | None = None
        self._prior: Surrogate | None = None

    @cached_property
    def shop(self) -> Workshop:
        return Workshop(self.settings, self.checker, self.task.seed, self.task.device, self._stored)

    @cached_property
    def practice(self) -> Practice:
        return Practice(self.shop)

    @cached_property
    def regression(self) -> SurrogateFitter:
        lexicon, corpus = self.shop.lexicon, [*self.task.texts, *self.task.corpus]
        return SurrogateFitter(
            lexicon.words, corpus=corpus, vectors=lexicon.arrays_of, prior=self._prior
        )

    @cached_property
    def lattices(self) -> list[Lattice]:
        """Of the first sources, on which the policy practises."""
        passages = [passage for passage, _ in self.sources[: self.settings.max_passages]]
        lattices: list[Lattice] = []
        for start in range(0, len(passages), BATCH):
            self.task.report("Reading the messages", start, len(passages))
            lattices += self.shop.lattices.build(passages[start : start + BATCH])
        return lattices

    @cached_property
    def demand(self) -> Array:
        return word_demand(self.lattices, len(self.shop.lexicon.words), self.settings.max_strain)

    @cached_property
    def exercises(self) -> list[Exercise]:
        """The practice passages that the oracle puts in their own class."""
        exercises = []
        for lattice, (passage, goal) in zip(self.lattices, self.sources, strict=False):
            seen = self.regression.observations.get(passage.text)
            if seen and goal.holds(seen.verdict):
                exercises.append(Exercise(self.shop.costs.price(lattice), goal, seen.verdict))
        return exercises

    def step(self, oracle: Scorer, budget: int) -> Metrics | None:
        progress, settings = self.progress, self.settings
        rng = np.random.default_rng([self.task.seed, progress.steps])
        if not progress.calibrated:
            self._calibrate(rng)
        known = len(self.regression.observations)
        surveying = progress.stalled or progress.surveyed < settings.survey_share * budget
        if not known:
            metrics = self._score_originals(oracle, budget)
        elif surveying or not (settings.policy_gradient and self.exercises):
            metrics = self._survey(oracle, budget, rng)
        else:
            metrics = self._practise(oracle, rng)

        observed, practised = len(self.regression.observations), metrics["phase"] == "practice"
        if observed == known and not practised:
            return None
        progress.stalled = observed == known
        unseen = observed - progress.fitted
        is_due = not practised or not oracle.remaining or unseen >= REFIT_QUERIES
        if is_due and (unseen >= FEWEST or not progress.fitted):
            self.shop.surrogate = self.regression.fit()
            progress.fitted = observed
        progress.steps += 1
        return metrics

    def _calibrate(self, rng: np.random.Generator) -> None:
        shop, lattices = self.shop, self.lattices
        self.task.report("Pricing edits", 0, 0)
        similarity, max_strain = self.checker.similarity, self.settings.max_strain
        shop.costs.calibrate(lattices, shop.lexicon, shop.fluency, similarity, max_strain, rng)
        self.progress.calibrated = True

    def _score_originals(self, oracle: Scorer, budget: int) -> Metrics:
        count = max(8, int(ORIGINALS_SHARE * budget))
        texts = {passage.text: passage.text for passage, _ in self.sources[:count]}
        self.regression.ask(oracle, texts)
        self.progress.surveyed += len(texts)
        return {"phase": "originals"}

    def _survey(self, oracle: Scorer, budget: int, rng: np.random.Generator) -> Metrics:
        shop, seen = self.shop, self.regression.observations
        passages = {passage.text: passage for passage, _ in self.sources}
        sources = [(passage.text, goal) for passage, goal in self.sources if passage.text in seen]
        coarse = fmean(not seen[text].verdict.exact for text, _ in sources) > 0.5
        count = min(1000, max(40, int(budget * self.settings.survey_share / SURVEYS)))
        texts = draft_survey(
            shop.surrogate,
            sources,
            shop.lexicon.words,
            count,
            rng,
            demand=self.demand,
            coarse=coarse,
            vary=lambda text, words, rng: fill_slots(passages[text], words, rng),
        )
        self.regression.ask(oracle, texts)
        self.progress.surveyed += len(texts)
        return {"phase": "survey"}

    def _practise(self, oracle: Scorer, rng: np.random.Generator) -> Metrics:
        sampler = torch.Generator().manual_seed(int(rng.integers(2**62)))
        size, rehearsals = self.settings.batch_size, self.settings.rehearsals
        exercises = [
            replace(e, before=None) if rng.random() < GUESSING else e for e in self.exercises
        ]
        if not self.progress.rehearsed:
            boards = [self.practice.board(exercise) for exercise in exercises]
            for done in range(rehearsals):
                self.task.report("Rehearsing", done, rehearsals)
                self.practice.rehearse(
                    [boards[i] for i in rng.permutation(len(boards))[:size]], sampler
                )
            self.progress.rehearsed = True
        batch = [exercises[i] for i in rng.permutation(len(exercises))[:size]]
        return {
            "phase": "practice",
            **self.practice.perform(batch, partial(self.regression.ask, oracle), sampler),
        }

    def state(self) -> State:
        fitting = with_tensors(self.regression.state())
        return {
            "workshop": self.shop.state(),
            "progress": asdict(self.progress),
            "regression": {name: fitting[name] for name in ("observations", "solution", "sizes")},
            "optimizer": self.practice.optimizer.state_dict(),
            "prior": fitting["prior"],
        }

    def restore(self, state: State) -> None:
        self._stored, self.progress = state["workshop"], Milestones(**state["progress"])
        elsewhere = {
            "fitted": self.progress.fitted,
            "surrogate": state["workshop"]["surrogate"],
            "prior": state["prior"],
        }
        self.regression.restore(state["regression"] | elsewhere)
        self.practice.optimizer.load_state_dict(state["optimizer"])

    def adapt(self, state: State) -> None:
        """Keep the costs and the policy. The old weights become a feature of each word."""
        self._stored, self.progress = state["workshop"], Milestones(calibrated=True)
        self._prior = self.shop.surrogate
        self.shop.surrogate = Surrogate.blank(self.shop.lexicon.words)


def _sources(task: Task, protect: tuple[str, ...]) -> list[tuple[Passage, Goal]]:
    """Distinct passages, shuffled, openings first. Each is sent as a text of its own, so that
    training takes no longer on long messages."""
    openings: dict[str, Goal] = {}
    later: dict[str, Goal] = {}
    for index in np.random.default_rng(task.seed).permutation(len(task.texts)):
        if len(openings) == MAX_SOURCES:
            break
        passages = editable_passages(task.texts[index], protect)
        for passage, found in zip(passages, [openings, *[later] * 3], strict=False):
            found.setdefault(passage.text, task.goals[index])
    texts = list((openings | later).items())[:MAX_SOURCES]
    sources = [(Passage(text, ProtectedSpans(text, protect)), goal) for text, goal in texts]
    sources = [source for source in sources if source[0].slots]
    if not sources:
        raise InputError("No message has a word that may be edited: all of them are protected.")
    return sources
