"""Fit the surrogate to every answer so far, by ridge regression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from attacker.core.generator import State
from attacker.core.scoring import Goal, Scorer, Verdict
from attacker.surrogate.model import REACH, THRESHOLD, Array, Surrogate, WordCounts
from attacker.surrogate.ridge import Matrix, Ridge
from attacker.text.tokens import split_words

BIAS_STD = 3.0
"""The prior standard deviation of the bias, relative to that of a word's weight."""
VALIDATION_TEXTS = 300
"""The reach and the previous fit's error are estimated on about this many of the newest texts."""
MIN_VALIDATION_TEXTS = 20
SHORTEST_REACH = 8
REACH_SIGNIFICANCE = 15.0
"""A new reach must cut the squared error by this many residual variances."""


@dataclass(frozen=True)
class Observation:
    """The verdict on a text that was made from the passage `source`.

    The texts of one source share an offset in the fit. So even where the oracle is not linear,
    the weights come from what the edits changed.
    """

    text: str
    source: str
    verdict: Verdict


class SurrogateFitter:
    """Collects the oracle's answers, and fits a surrogate to them."""

    def __init__(
        self,
        vocabulary: Sequence[str] = (),
        *,
        corpus: Sequence[str] = (),
        prior: Surrogate | None = None,
    ) -> None:
        """Unlabelled texts in `corpus` and an earlier oracle's surrogate in `prior` give each word
        features, through which an answer also informs the weights of words that were never sent."""
        self.prior, self.topics = prior, None
        if corpus:
            from attacker.surrogate.topics import WordTopics  # scikit-learn is slow to import.

            self.topics = WordTopics(corpus)
        self.surrogate = Surrogate.blank(vocabulary)
        """The latest fit."""
        self.fitted = 0
        """The number of observations in the latest fit."""
        self.observations: dict[str, Observation] = {}
        self._counts = WordCounts(words=[*vocabulary, *(self.topics.words if self.topics else ())])
        self._rows: dict[str, int] = {}  # The row of each text and source in `_counts`.
        self._sources: dict[str, int] = {}
        self._solution: Matrix = np.zeros((0, 0))
        self._sizes = (0, 0)  # The numbers of words and of sources in `_solution`.

    @property
    def coarse(self) -> bool:
        """Whether most answers are bare labels, or scores that saturate."""
        exact = sum(each.verdict.exact for each in self.observations.values())
        return 2 * exact < len(self.observations)

    def ask(self, oracle: Scorer, sources: Mapping[str, str]) -> dict[str, Verdict]:
        """Return the verdict on each key of `sources` that gets one. Only new texts are sent."""
        seen = self.observations
        new = [text for text in sources if text not in seen]
        for text, answer in zip(new, oracle.score(new) if new else (), strict=True):
            if answer.verdict is not None:
                self.add(Observation(text, sources[text], answer.verdict))
        return {text: seen[text].verdict for text in sources if text in seen}

    def add(self, observation: Observation) -> None:
        """Keep the observation for the next fit, unless its text already has a verdict."""
        if observation.text not in self.observations:
            self.observations[observation.text] = observation
            self._rows.setdefault(observation.text, len(self._rows))
            self._rows.setdefault(observation.source, len(self._rows))
            self._sources.setdefault(observation.source, len(self._sources))

    def state(self) -> State:
        """Return plain values and arrays, from which `restore` can go on."""
        observations = [[o.text, o.source, vars(o.verdict)] for o in self.observations.values()]
        return {
            "observations": observations,
            "solution": self._solution,
            "sizes": self._sizes,
            "fitted": self.fitted,
            "surrogate": self.surrogate.state(),
            "prior": self.prior and self.prior.state(),
        }

    def restore(self, state: State) -> None:
        """Load a state into a new fitter that has the same vocabulary and corpus."""
        for text, source, verdict in state["observations"]:
            self.add(Observation(text, source, Verdict(**verdict)))
        if "solution" in state:  # It only speeds up the next fit.
            self._solution, self._sizes = np.asarray(state["solution"]), state["sizes"]
        self.fitted = state["fitted"]
        self.surrogate = Surrogate.from_state(state["surrogate"])
        self.prior = state["prior"] and Surrogate.from_state(state["prior"])

    def fit(self) -> Surrogate:
        """Fit to all observations, unless none is new, and return `self.surrogate`."""
        if len(self.observations) > self.fitted:
            self._counts.extend(islice(self._rows, len(self._counts.lengths), None))
            if not self._counts.columns:  # Every text so far was empty.
                self._counts.columns[""] = 0
            self.surrogate = self._fit([*self.observations.values()])
            self.fitted = len(self.observations)
        return self.surrogate

    def _fit(self, observations: list[Observation]) -> Surrogate:
        verdicts, words = [each.verdict for each in observations], [*self._counts.columns]
        classes = list(dict.fromkeys(name for verdict in verdicts for name in verdict.evidence))
        if verdicts[0].independent:
            classes.append(THRESHOLD)
        elif len(classes) < 2:
            classes.append("")  # It stands for whatever else the oracle might have answered.
        evidence, exact = _evidence(verdicts, classes), np.array([v.exact for v in verdicts])
        new = observations[self.fitted :]
        reach = self._fit_reach(max(new, observations[-VALIDATION_TEXTS:], key=len))
        error_std, unexplained = self._validate(new[-VALIDATION_TEXTS:])

        rows = [self._rows[each.text] for each in observations]
        sources = [self._sources[each.source] for each in observations]
        offsets = csr_array((np.ones(len(rows)), (np.arange(len(rows)), sources)))
        bias = csr_array(np.full((len(rows), 1), BIAS_STD))
        design = hstack([self._counts.matrix(reach)[rows], offsets, bias], "csr", np.float32)
        # The less linear the oracle has proved, the more the fit is smoothed.
        ridge = Ridge(self._features(words), len(self._sources), max(0.1, 6 * unexplained**2))
        solution = ridge.resized(self._solution, self._sizes, len(classes))
        for _ in range(1 if exact.all() else 3):
            useful = exact | _falls_short(design @ ridge.coefficients(solution), evidence)
            solution = ridge.solve(design[useful], evidence[useful], solution)
        self._solution, self._sizes = solution, (len(words), len(self._sources))

        coefficients = ridge.coefficients(solution).astype(np.float64)
        weights, variance = coefficients[: len(words)], self._relative_variance(observations)
        weight_std = np.sqrt(np.average(np.ptp(weights, axis=1) ** 2, weights=1.001 - variance))
        return Surrogate(
            classes=classes,
            words=words,
            weights=weights,
            relative_variance=variance,
            unknown_weights=solution[-1:].astype(np.float64),
            bias=BIAS_STD * coefficients[-1],
            reach=reach,
            weight_std=float(weight_std),
            error_std=float(weight_std / 2) if error_std is None else error_std,
        )

    def _features(self, words: list[str]) -> Matrix:
        """Return each word's topics, its weights for an earlier oracle, and a constant 1."""
        parts = [self.topics.features_of(words)] if self.topics else []
        if self.prior is not None:
            parts.append(2 * self.prior.look_up(words)[0] / (self.prior.weight_std + 1e-9))
        return np.column_stack([*parts, np.ones(len(words))]).astype(np.float32)

    def _edit_counts(self, counts: csr_array, observations: list[Observation]) -> csr_array:
        """Return the counts of each observation's text, less those of its source."""
        texts = counts[[self._rows[each.text] for each in observations]]
        return texts - counts[[self._rows[each.source] for each in observations]]

    def _relative_variance(self, observations: list[Observation]) -> Array:
        """A word's variance falls with each source that holds it, and twice with each edit."""
        counts = self._counts.matrix()
        held = (counts[[self._rows[source] for source in self._sources]] != 0).sum(axis=0)
        edited = (self._edit_counts(counts, observations) != 0).sum(axis=0)
        return np.asarray(1 / (1 + 0.15 * (held + 2 * edited)))

    def _validate(self, new: list[Observation]) -> tuple[float | None, float]:
        """Measure how well the latest fit predicted the effects of the edits in the new texts.

        Returns the error's standard deviation for one word, and the share of unexplained variance.
        """
        previous, seen = self.surrogate, self.observations
        scored = [each for each in new if each.source != each.text and each.source in seen]
        edited = [e for e in scored if e.verdict.exact and seen[e.source].verdict.exact]
        if not previous.classes or len(edited) < MIN_VALIDATION_TEXTS:
            return None, 0.4
        effects = _evidence([each.verdict for each in edited], previous.classes)
        effects -= _evidence([seen[each.source].verdict for each in edited], previous.classes)
        changes = self._edit_counts(self._counts.matrix(previous.reach), edited)
        errors = effects - changes @ previous.look_up(self._counts.columns)[0]
        words = sum(
            len({*split_words(each.text.lower())} ^ {*split_words(each.source.lower())})
            for each in edited
        )
        error_std = np.sqrt(np.square(np.ptp(errors, axis=1)).sum() / max(1, words))
        unexplained = errors.var(axis=0).sum() / (effects.var(axis=0).sum() + 1e-12)
        return float(error_std), min(1.0, float(unexplained))

    def _fit_reach(self, recent: list[Observation]) -> Array:
        """Find out whether the oracle reads only the opening of a text, or weighs it more.

        The latest fit's weights are tried on new texts, since any curve explains its own texts.
        """
        previous, recent = self.surrogate, [each for each in recent if each.verdict.exact]
        if len(previous.classes) < 2 or len(recent) < VALIDATION_TEXTS // 2:
            return previous.reach
        contrast = previous.contrast(Goal(previous.classes[0], previous.classes[-1]), {})
        margins = _evidence([each.verdict for each in recent], previous.classes) @ contrast
        weights = self._counts.by_position(previous.look_up(self._counts.columns)[0] @ contrast)
        by_position = weights[[self._rows[each.text] for each in recent]].toarray()

        def regress(*curves: Array) -> tuple[float, Matrix]:
            design = np.column_stack([*(by_position @ c for c in curves), np.ones(len(margins))])
            coefficients = np.linalg.lstsq(design, margins)[0]
            return float(np.square(design @ coefficients - margins).sum()), coefficients

        curves = [np.ones(REACH)]  # The others are 1 up to some position, and lower after it.
        for length in range(SHORTEST_REACH, REACH):
            if np.count_nonzero(by_position[:, length]) >= MIN_VALIDATION_TEXTS:
                opening = (np.arange(REACH) < length).astype(float)
                head, tail, _ = regress(opening, 1 - opening)[1]
                if head > 0 and tail < 0.7 * head:
                    level = tail / head if tail > 0.25 * head else 0.0
                    curves.append(opening + level * (1 - opening))
        error, best = min((regress(curve)[0], i) for i, curve in enumerate(curves))
        better = regress(previous.reach)[0] - error > REACH_SIGNIFICANCE * error / len(margins)
        return curves[best] if better else previous.reach


def _evidence(verdicts: Sequence[Verdict], classes: list[str]) -> Array:
    """Return the evidence (verdicts, classes), with each row centred on zero."""
    floors = [v.unnamed if v.unnamed > -np.inf else min(v.evidence.values()) for v in verdicts]
    values = np.zeros((len(verdicts), len(classes)))
    for i, name in enumerate(classes):
        if name != THRESHOLD:
            values[:, i] = [v.evidence.get(name, f) for v, f in zip(verdicts, floors, strict=True)]
    return np.asarray(values - values.mean(axis=1, keepdims=True))


def _falls_short(predicted: Matrix, evidence: Array) -> NDArray[np.bool_]:
    """Return where the top class is predicted a smaller lead than it had.

    An inexact answer is only a bound, so it teaches nothing once the prediction has passed it.
    """
    excess = predicted - evidence
    top = excess[np.arange(len(evidence)), evidence.argmax(axis=1)]
    return np.asarray(top < excess.max(axis=1))
