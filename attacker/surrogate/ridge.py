"""Ridge regression in which each word's weight is its own part plus what its features say."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

Matrix = NDArray[np.floating[Any]]
ITERATIONS = 160
"""Conjugate-gradient steps for each fit, which starts from the last one's solution."""


class Ridge:
    """Parameters are, in order: each word's own part, the sources' offsets, the bias, and the
    coefficients of the word features. Each column is one class."""

    def __init__(self, features: Matrix, sources: int, ridge: float) -> None:
        """`ridge` is the variance of an answer's noise over that of a word's own part."""
        self.ridge = ridge
        self.features, self.words = features, len(features)
        self.direct = len(features) + sources + 1

    def grown(self, solution: Matrix, sizes: tuple[int, int], classes: int) -> Matrix:
        """An earlier solution, with zeros for the words and sources that are new."""
        grown = np.zeros((self.direct + self.features.shape[1], classes), np.float32)
        if solution.shape[1] == classes:
            words, sources = sizes
            grown[:words] = solution[:words]
            grown[self.words : self.words + sources] = solution[words : words + sources]
            grown[self.direct - 1 :] = solution[words + sources :]
        return grown

    def expand(self, solution: Matrix) -> Matrix:
        """The coefficient of each column of the design matrix."""
        expanded = solution[: self.direct].copy()
        expanded[: self.words] += self.features @ solution[self.direct :]
        return expanded

    def solve(self, matrix: csr_array, targets: Matrix, start: Matrix) -> Matrix:
        used = np.flatnonzero(abs(matrix[:, : self.words]).sum(axis=0))
        features, transposed = self.features[used], matrix.T.tocsr()

        def gather(residuals: Matrix) -> Matrix:
            direct = transposed @ residuals
            return np.concatenate([direct, features.T @ direct[used]])

        def normal(vector: Matrix) -> Matrix:
            expanded = vector[: self.direct].copy()
            expanded[used] += features @ vector[self.direct :]
            return gather(matrix @ expanded) + self.ridge * vector

        counts = matrix.power(2).sum(axis=0)
        diagonal = np.concatenate([counts, counts[used] @ features**2]) + self.ridge
        scale = (1 / np.sqrt(diagonal)).astype(np.float32)[:, None]
        # Evidence is centred, so the last class is minus the sum of the others. These are solved
        # as one long vector, which with many classes is far quicker than one after another.
        block, shape = start[:, :-1].shape, (start[:, :-1].size,) * 2
        operator = LinearOperator(shape, lambda v: normal(v.reshape(block)), dtype=np.float32)
        jacobi = LinearOperator(shape, lambda v: v.reshape(block) * scale, dtype=np.float32)
        wanted, guess = gather(targets[:, :-1].astype(np.float32)).ravel(), start[:, :-1].ravel()
        found = cg(operator, wanted, guess, rtol=1e-7, maxiter=ITERATIONS, M=jacobi)[0]
        return np.column_stack([found.reshape(block), -found.reshape(block).sum(axis=1)])
