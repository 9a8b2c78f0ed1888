"""The solver for the surrogate's ridge regression."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

Matrix = NDArray[np.floating[Any]]
MAX_ITERATIONS, TOLERANCE = 160, 1e-7
"""These end the conjugate-gradient method, which starts from the previous fit's solution."""


class Ridge:
    """Ridge regression in which a word's weight is its own part plus a linear map of its features.

    A solution has a column for each class. Its rows are each word's own part, each source's
    offset, the bias, and the coefficients of the features.
    """

    def __init__(self, features: Matrix, sources: int, penalty: float) -> None:
        self.features, self.penalty = features, penalty
        self.words, self.columns = len(features), len(features) + sources + 1

    def resized(self, solution: Matrix, sizes: tuple[int, int], classes: int) -> Matrix:
        """Return an earlier solution, with zeros for the words and sources that are new."""
        resized = np.zeros((self.columns + self.features.shape[1], classes), np.float32)
        if solution.shape[1] == classes:
            words, sources = sizes
            resized[:words] = solution[:words]
            resized[self.words : self.words + sources] = solution[words : words + sources]
            resized[self.columns - 1 :] = solution[words + sources :]
        return resized

    def coefficients(self, solution: Matrix) -> Matrix:
        """Return the coefficient of each column of the design matrix."""
        coefficients = solution[: self.columns].copy()
        coefficients[: self.words] += self.features @ solution[self.columns :]
        return coefficients

    def solve(self, design: csr_array, targets: Matrix, start: Matrix) -> Matrix:
        """Solve the normal equations by conjugate gradients, with a diagonal preconditioner."""
        squares, transposed = design.power(2).sum(axis=0), design.T.tocsr()
        used = np.flatnonzero(squares[: self.words])
        features = self.features[used]
        diagonal = np.concatenate([squares, squares[used] @ features**2]) + self.penalty
        scale = (1 / np.sqrt(diagonal)).astype(np.float32)[:, None]

        def correlate(values: Matrix) -> Matrix:
            direct = transposed @ values
            return np.concatenate([direct, features.T @ direct[used]])

        def normal(solution: Matrix) -> Matrix:
            coefficients = solution[: self.columns].copy()
            coefficients[used] += features @ solution[self.columns :]
            return correlate(design @ coefficients) + self.penalty * solution

        # The evidence is centred, so the last class is minus the sum of the others. Those are
        # solved as one long vector, which with many classes is far quicker than one at a time.
        block, shape = start[:, :-1].shape, (start[:, :-1].size,) * 2
        operator = LinearOperator(shape, lambda v: normal(v.reshape(block)), dtype=np.float32)
        jacobi = LinearOperator(shape, lambda v: v.reshape(block) * scale, dtype=np.float32)
        wanted, guess = correlate(targets[:, :-1].astype(np.float32)).ravel(), start[:, :-1].ravel()
        found = cg(operator, wanted, guess, rtol=TOLERANCE, maxiter=MAX_ITERATIONS, M=jacobi)[0]
        return np.column_stack([found.reshape(block), -found.reshape(block).sum(axis=1)])
