"""Fit the surrogate to every answer so far, by ridge regression."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import nnls
from scipy.sparse import csr_array, hstack
from scipy.sparse.linalg import LinearOperator, cg

from attacker.editor.corpus import Company
from attacker.editor.lexicon import Lexicon
from attacker.editor.surrogate import REACH, Array, Surrogate, read_words
from attacker.generator import State
from attacker.scoring import Verdict

RIDGE = 0.1
"""The variance of an answer's noise over that of a word's own part of its weight."""
SHARED = 0.6
"""The prior scale of what a word's vector says about its weight, against its own part."""
ITERATIONS = 120


@dataclass(frozen=True)
class Observation:
    """`source` is the passage that `text` was made from. Texts of one source share an offset,
    so that where the oracle is not linear, weights come from what the edits changed."""

    text: str
    source: str
    verdict: Verdict


class Regression:
    """Holds the observations, and the last solution as the next fit's starting point."""

    def __init__(self, lexicon: Lexicon, company: Company, prior: Surrogate | None) -> None:
        self.lexicon, self.company, self.prior = lexicon, company, prior
        self.observations: dict[str, Observation] = {}
        self.solution: Array = np.zeros((0, 0))
        self.sizes = (0, 0)
        """The numbers of words and of sources that `solution` covers."""
        self._index = {w: i for i, w in enumerate(dict.fromkeys([*lexicon.words, *company.words]))}
        self._sources: dict[str, tuple[int, Counter[str]]] = {}
        self._columns: list[list[int]] = []
        self._positions: list[Array] = []
        self._varied: Counter[str] = Counter()
        self._features = np.zeros((0, 0), np.float32)

    def add(self, observation: Observation) -> None:
        self.observations[observation.text] = observation
        words, positions = read_words(observation.text)
        self._columns.append([self._index.setdefault(word, len(self._index)) for word in words])
        self._positions.append(positions)  # type: ignore[arg-type]
        if observation.source not in self._sources:
            counts = Counter(read_words(observation.source)[0])
            self._sources[observation.source] = len(self._sources), counts
            self._varied.update(counts.keys())
        before, after = self._sources[observation.source][1], Counter(words)
        self._varied.update([*(after - before), *(before - after)] * 2)

    def state(self) -> State:
        return {
            "observations": [
                [o.text, o.source, vars(o.verdict)] for o in self.observations.values()
            ],
            "solution": torch.from_numpy(self.solution),
            "sizes": self.sizes,
        }

    def restore(self, state: State) -> None:
        for text, source, verdict in state["observations"]:
            self.add(Observation(text, source, Verdict(**verdict)))
        self.solution, self.sizes = state["solution"].numpy(), state["sizes"]

    def fit(self, previous: Surrogate) -> Surrogate:
        observations = list(self.observations.values())
        verdicts = [observation.verdict for observation in observations]
        classes = list(dict.fromkeys(name for verdict in verdicts for name in verdict.evidence))
        if len(classes) < 2:
            classes.append("")  # whatever else the oracle might have answered
        evidence = np.array([_evidence(verdict, classes) for verdict in verdicts])
        exact = np.array([verdict.exact for verdict in verdicts])
        words = list(self._index)
        features = self._features_of(words)
        sources = [self._sources[observation.source][0] for observation in observations]
        offsets = csr_array((np.ones(len(sources)), (range(len(sources)), sources)))
        columns, positions = (
            np.concatenate(self._columns).astype(int),
            np.concatenate(self._positions),
        )
        rows = np.repeat(np.arange(len(verdicts)), [len(row) for row in self._columns])

        def design(reach: Array) -> csr_array:
            counts = csr_array((reach[positions], (rows, columns)), (len(verdicts), len(words)))
            return hstack([counts, offsets, np.full((len(verdicts), 1), 3.0)], "csr", np.float32)

        model = _Linear(features, offsets.shape[1])
        solution = model.grown(self.solution, self.sizes, len(classes))
        reach = previous.reach
        for last in (False, True):
            matrix = design(reach)
            for _ in range(1 if exact.all() else 2):
                predicted = matrix @ model.expand(solution)
                wanted = exact | _falls_short(predicted, evidence)
                solution = model.solve(matrix[wanted], evidence[wanted], solution)
            expanded = model.expand(solution)
            if not last:
                by_position = [
                    csr_array((column[columns], (rows, positions)), (len(verdicts), REACH))
                    for column in expanded[: len(words)].T
                ]
                reach = _fit_reach(by_position, evidence, np.array(sources), wanted, reach)
        self.solution, self.sizes = solution, (len(words), offsets.shape[1])

        weights = expanded[: len(words)].astype(np.float64)
        doubt = 1 / (1 + 0.15 * np.array([self._varied[word] for word in words]))
        shared = solution[len(expanded) :].astype(np.float64)
        width = self.lexicon.vectors.shape[1]
        errors = (matrix @ expanded - evidence)[wanted]
        return Surrogate(
            classes=classes,
            words=words,
            weights=weights,
            doubt=doubt,
            readout=np.vstack([SHARED * shared[:width], shared[-1:]]),
            bias=3.0 * expanded[-1].astype(np.float64),
            reach=reach,
            spread=float(np.sqrt(np.average(np.ptp(weights, axis=1) ** 2, weights=1.001 - doubt))),
            context=float(np.sqrt(np.mean(np.ptp(errors, axis=1) ** 2))) if len(errors) else 0.0,
        )

    def _features_of(self, words: list[str]) -> np.ndarray:
        """(words, features): the word's vector, its company in the corpus, its weights against
        an earlier oracle if there was one, and a constant."""
        new = words[len(self._features) :]
        if new:
            parts = [SHARED * self.lexicon.vectors_of(new).numpy(), self.company.features_of(new)]
            if self.prior is not None:
                parts.append(
                    2 * self.prior.look_up(new, self.lexicon)[0] / (self.prior.spread + 1e-9)
                )
            rows = np.column_stack([*parts, np.ones(len(new))])
            self._features = np.vstack([self._features.reshape(-1, rows.shape[1]), rows], dtype="f")
        return self._features


class _Linear:
    """Parameters are, in order: each word's own part, the sources' offsets, the bias, and the
    coefficients of the word features. Each column is one class."""

    def __init__(self, features: np.ndarray, sources: int) -> None:
        self.features, self.words = features, len(features)
        self.direct = len(features) + sources + 1

    def grown(self, solution: Array, sizes: tuple[int, int], classes: int) -> np.ndarray:
        """An earlier solution, with zeros for the words and sources that are new."""
        grown = np.zeros((self.direct + self.features.shape[1], classes), np.float32)
        if solution.shape[1] == classes:
            words, sources = sizes
            grown[:words] = solution[:words]
            grown[self.words : self.words + sources] = solution[words : words + sources]
            grown[self.direct - 1 :] = solution[words + sources :]
        return grown

    def expand(self, solution: np.ndarray) -> np.ndarray:
        """The coefficient of each column of the design matrix."""
        expanded = solution[: self.direct].copy()
        expanded[: self.words] += self.features @ solution[self.direct :]
        return expanded

    def solve(self, matrix: csr_array, targets: Array, start: np.ndarray) -> np.ndarray:
        used = np.flatnonzero(abs(matrix[:, : self.words]).sum(axis=0))
        features, transposed = self.features[used], matrix.T.tocsr()

        def gather(residuals: np.ndarray) -> np.ndarray:
            direct = transposed @ residuals
            return np.concatenate([direct, direct[used] @ features])

        def normal(vector: np.ndarray) -> np.ndarray:
            expanded = vector[: self.direct].copy()
            expanded[used] += features @ vector[self.direct :]
            return gather(matrix @ expanded) + RIDGE * vector

        counts = matrix.power(2).sum(axis=0)
        diagonal = np.concatenate([counts, counts[used] @ features**2]) + RIDGE
        shape, scale = (len(start), len(start)), (1 / np.sqrt(diagonal)).astype(np.float32)
        operator = LinearOperator(shape, normal, dtype=np.float32)
        jacobi = LinearOperator(shape, lambda vector: vector * scale, dtype=np.float32)
        # Evidence is centred, so the last class is minus the sum of the others.
        columns = [
            cg(operator, gather(target), guess, rtol=1e-7, maxiter=ITERATIONS, M=jacobi)[0]
            for target, guess in zip(targets.T[:-1].astype(np.float32), start.T, strict=False)
        ]
        return np.column_stack([*columns, -np.sum(columns, axis=0)])


def _evidence(verdict: Verdict, classes: list[str]) -> Array:
    floor = verdict.unnamed if np.isfinite(verdict.unnamed) else min(verdict.evidence.values())
    values = np.array([verdict.evidence.get(name, floor) for name in classes])
    return values - values.mean()


def _falls_short(predicted: np.ndarray, evidence: Array) -> np.ndarray:
    """Where the top class is predicted a smaller lead than the one observed. An inexact answer is
    only a bound, so it teaches nothing once the prediction has passed it."""
    excess = predicted - evidence
    top = excess[np.arange(len(evidence)), evidence.argmax(axis=1)]
    return np.asarray(top < excess.max(axis=1))


def _fit_reach(
    by_position: list[csr_array], evidence: Array, sources: Array, wanted: Array, reach: Array
) -> Array:
    """The falling curve that best explains the answers: a sum of steps, each at least zero."""
    if wanted.sum() < 4 * REACH:
        return reach
    members = csr_array((np.ones(wanted.sum()), (sources[wanted], range(wanted.sum()))))
    sizes = members.sum(axis=1)[:, None] + 1.0

    def within_sources(values: Array) -> Array:
        values = values - values.mean(axis=0)
        return np.asarray(values - members.T @ (members @ values / sizes))

    sums = np.vstack(
        [within_sources(each[wanted].toarray().cumsum(axis=1)) for each in by_position]
    )
    targets = within_sources(evidence[wanted]).T.ravel()
    # No step where hardly any text was long enough to show one.
    possible = np.count_nonzero(by_position[0][wanted].toarray(), axis=0)[1:] >= 30
    possible = np.append(possible, True)
    steps = np.zeros(REACH)
    steps[possible] = nnls(sums[:, possible], targets)[0]
    curve = steps[::-1].cumsum()[::-1]
    return np.asarray(curve / curve[0]) if curve[0] > 0 else reach
