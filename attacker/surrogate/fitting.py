"""Fit the surrogate to every answer so far, by ridge regression."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from attacker.core.generator import State
from attacker.core.scoring import Goal, Scorer, Verdict
from attacker.surrogate.model import (
    REACH,
    THRESHOLD,
    Array,
    Indices,
    Surrogate,
    read_words,
)
from attacker.surrogate.reach import fit_reach
from attacker.surrogate.ridge import Matrix, Ridge
from attacker.text.tokens import split_words

BIAS = 3.0
"""The prior scale of the bias, relative to that of a word's weight."""
REACH_TEXTS = 300
"""How many of the newest answers the reach, and the last fit's error, are judged on."""
FEWEST = 20
"""With fewer new answers, there is no telling how good the last fit was."""


@dataclass(frozen=True)
class Observation:
    """`source` is the passage that `text` was made from. Texts of one source share an offset,
    so that where the oracle is not linear, weights come from what the edits changed."""

    text: str
    source: str
    verdict: Verdict


class SurrogateFitter:
    """Holds the observations, and the last solution as the next fit's starting point."""

    def __init__(
        self,
        vocabulary: Sequence[str] = (),
        *,
        corpus: Sequence[str] = (),
        prior: Surrogate | None = None,
    ) -> None:
        """Each of the last two lets one answer speak for words that were never sent: texts of
        the same domain, and the surrogate of an earlier oracle."""
        self.prior, self.topics = prior, None
        if corpus:
            from attacker.surrogate.topics import WordTopics  # scikit-learn is slow to import

            self.topics = WordTopics(corpus)
        self.surrogate = Surrogate.blank(vocabulary)
        """The last fit."""
        self.fitted = 0
        """How many observations it has seen."""
        self.observations: dict[str, Observation] = {}
        self.solution: Matrix = np.zeros((0, 0))
        self.sizes = (0, 0)
        """The numbers of words and of sources that `solution` covers."""
        words = dict.fromkeys([*vocabulary, *(self.topics.words if self.topics else ())])
        self._index = {word: i for i, word in enumerate(words)}
        self._sources: dict[str, tuple[int, Counter[str]]] = {}
        self._columns: list[Indices] = []
        self._positions: list[Indices] = []
        self._varied: Counter[str] = Counter()
        self._features = np.zeros((0, 0), np.float32)

    @property
    def coarse(self) -> bool:
        """Whether most answers are labels, or scores that saturate."""
        exact = sum(each.verdict.exact for each in self.observations.values())
        return 2 * exact < len(self.observations)

    def ask(self, oracle: Scorer, sources: Mapping[str, str]) -> dict[str, Verdict]:
        """The verdict on each text (a key of `sources`) that gets one. Known ones are not sent."""
        seen = self.observations
        new = [text for text in sources if text not in seen]
        for text, answer in zip(new, oracle.score(new) if new else (), strict=True):
            if answer.verdict is not None:
                self.add(Observation(text, sources[text], answer.verdict))
        return {text: seen[text].verdict for text in sources if text in seen}

    def add(self, observation: Observation) -> None:
        """A text that is already known keeps its first verdict."""
        if observation.text in self.observations:
            return
        self.observations[observation.text] = observation
        words, positions = read_words(observation.text)
        columns = [self._index.setdefault(word, len(self._index)) for word in words]
        self._columns.append(np.array(columns, dtype=np.int64))
        self._positions.append(positions)
        if observation.source not in self._sources:
            counts = Counter(read_words(observation.source)[0])
            self._sources[observation.source] = len(self._sources), counts
            self._varied.update(counts.keys())
        before, after = self._sources[observation.source][1], Counter(words)
        self._varied.update([*(after - before), *(before - after)] * 2)

    def state(self) -> State:
        """Plain values and arrays. `models.tensors.with_tensors` makes it fit for a checkpoint."""
        return {
            "observations": [
                [o.text, o.source, vars(o.verdict)] for o in self.observations.values()
            ],
            "solution": self.solution,
            "sizes": self.sizes,
            "fitted": self.fitted,
            "surrogate": self.surrogate.state(),
            "prior": self.prior and self.prior.state(),
        }

    def restore(self, state: State) -> None:
        """On a new fitter with the same vocabulary and corpus. Tensors will do too."""
        for text, source, verdict in state["observations"]:
            self.add(Observation(text, source, Verdict(**verdict)))
        self.solution, self.sizes = np.asarray(state["solution"]), state["sizes"]
        self.fitted = state["fitted"]
        self.surrogate = Surrogate.from_state(state["surrogate"])
        self.prior = state["prior"] and Surrogate.from_state(state["prior"])

    def fit(self) -> Surrogate:
        """Fit to all observations, unless none is new. The result is also `self.surrogate`."""
        if unseen := len(self.observations) - self.fitted:
            self.surrogate = self._fit(self.surrogate, unseen)
            self.fitted += unseen
        return self.surrogate

    def _fit(self, previous: Surrogate, unseen: int) -> Surrogate:
        observations = list(self.observations.values())
        verdicts = [observation.verdict for observation in observations]
        classes = list(dict.fromkeys(name for verdict in verdicts for name in verdict.evidence))
        if verdicts[0].independent:
            classes.append(THRESHOLD)
        elif len(classes) < 2:
            classes.append("")  # whatever else the oracle might have answered
        evidence = np.array([_evidence(verdict, classes) for verdict in verdicts])
        exact = np.array([verdict.exact for verdict in verdicts])
        self._index = self._index or {"": 0}  # every text so far was empty
        words, reach = list(self._index), self._reach(previous, max(unseen, REACH_TEXTS))
        matrix = self._design(reach)
        context, unexplained = self._surprise(previous, unseen)

        model = Ridge(self._features_of(words), len(self._sources), max(0.1, 6 * unexplained**2))
        solution = model.grown(self.solution, self.sizes, len(classes))
        for _ in range(1 if exact.all() else 3):
            wanted = exact | _falls_short(matrix @ model.expand(solution), evidence)
            solution = model.solve(matrix[wanted], evidence[wanted], solution)
        self.solution, self.sizes = solution, (len(words), len(self._sources))

        expanded = model.expand(solution).astype(np.float64)
        weights, shared = expanded[: len(words)], solution[len(expanded) :].astype(np.float64)
        doubt = 1 / (1 + 0.15 * np.array([self._varied[word] for word in words]))
        spread = float(np.sqrt(np.average(np.ptp(weights, axis=1) ** 2, weights=1.001 - doubt)))
        return Surrogate(
            classes=classes,
            words=words,
            weights=weights,
            doubt=doubt,
            readout=shared[-1:],
            bias=BIAS * expanded[-1],
            reach=reach,
            spread=spread,
            context=spread / 2 if context is None else context,
        )

    def _design(self, reach: Array) -> csr_array:
        """(observations, words + sources + 1)"""
        size = len(self._columns)
        starts = np.cumsum([0, *map(len, self._columns)])
        entries = reach[np.concatenate(self._positions)], np.concatenate(self._columns), starts
        sources = [self._sources[each.source][0] for each in self.observations.values()]
        offsets = csr_array((np.ones(size), (range(size), sources)))
        counts = csr_array(entries, (size, len(self._index)))
        return hstack([counts, offsets, np.full((size, 1), BIAS)], "csr", np.float32)

    def _surprise(self, previous: Surrogate, unseen: int) -> tuple[float | None, float]:
        """How far off `previous` was about what the newest texts' edits would do: its error for
        one word, and the share of the variance that it missed. The less linear the oracle, the
        higher both stay, and the more the fit is smoothed."""
        errors, changes, words = [], [], 0
        for each in list(self.observations.values())[-min(unseen, REACH_TEXTS) :]:
            source = self.observations.get(each.source, each)
            if (
                previous.classes
                and source is not each
                and source.verdict.exact
                and each.verdict.exact
            ):
                seen = [_evidence(one.verdict, previous.classes) for one in (each, source)]
                guessed = [previous.evidence(one.text) for one in (each, source)]
                changes.append(seen[0] - seen[1])
                errors.append(changes[-1] - guessed[0] + guessed[1])
                words += len(_distinct_words(each.text) ^ _distinct_words(source.text))
        if len(errors) < FEWEST:
            return None, 0.4
        context = np.sqrt(np.square(np.ptp(errors, axis=1)).sum() / max(1, words))
        unexplained = np.var(errors, axis=0).sum() / (np.var(changes, axis=0).sum() + 1e-12)
        return float(context), min(1.0, float(unexplained))

    def _reach(self, previous: Surrogate, count: int) -> Array:
        recent = [each for each in list(self.observations.values())[-count:] if each.verdict.exact]
        if len(previous.classes) < 2 or len(recent) < REACH_TEXTS // 2:
            return previous.reach
        goal = Goal(previous.classes[0], previous.classes[-1])
        contrast = previous.contrast(goal, {})
        by_position = np.zeros((len(recent), REACH))
        for row, each in zip(by_position, recent, strict=True):
            words, positions = read_words(each.text)
            np.add.at(row, positions, previous.look_up(words)[0] @ contrast)
        margins = (
            np.array([_evidence(each.verdict, previous.classes) for each in recent]) @ contrast
        )
        return fit_reach(by_position, margins, previous.reach)

    def _features_of(self, words: list[str]) -> Matrix:
        """(words, features): the word's topics in the corpus, its weights against
        an earlier oracle if there was one, and a constant."""
        new = words[len(self._features) :]
        if new:
            parts = []
            if self.topics is not None:
                parts.append(self.topics.features_of(new))
            if self.prior is not None:
                parts.append(2 * self.prior.look_up(new)[0] / (self.prior.spread + 1e-9))
            rows = np.column_stack([*parts, np.ones(len(new))])
            self._features = np.vstack([self._features.reshape(-1, rows.shape[1]), rows], dtype="f")
        return self._features


def _distinct_words(text: str) -> set[str]:
    return set(split_words(text.lower()))


def _evidence(verdict: Verdict, classes: list[str]) -> Array:
    floor = verdict.unnamed if np.isfinite(verdict.unnamed) else min(verdict.evidence.values())
    values = np.array(
        [0.0 if name == THRESHOLD else verdict.evidence.get(name, floor) for name in classes]
    )
    return np.asarray(values - values.mean())


def _falls_short(predicted: Matrix, evidence: Array) -> NDArray[np.bool_]:
    """Where the top class is predicted a smaller lead than the one observed. An inexact answer is
    only a bound, so it teaches nothing once the prediction has passed it."""
    excess = predicted - evidence
    top = excess[np.arange(len(evidence)), evidence.argmax(axis=1)]
    return np.asarray(top < excess.max(axis=1))
