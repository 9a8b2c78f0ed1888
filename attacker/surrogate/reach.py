"""Find out whether the oracle reads only the opening of a text, or gives it more weight."""

import numpy as np

from attacker.surrogate.model import REACH, Array

SHORTEST = 8
"""The shortest opening that is considered."""
SIGNIFICANT = 15.0
"""The fall in squared error, in residual variances, for which the curve is changed."""


def fit_reach(by_position: Array, margins: Array, current: Array) -> Array:
    """The curve that best explains `margins`: 1 up to some position, and a lower level after it.

    `by_position` (texts, REACH) is the weight at each position. The weights should not have been
    fitted to these texts, since they would then explain them under any curve.
    """
    constant = np.ones(len(margins))

    def explain(*curves: Array) -> tuple[float, Array]:
        design = np.column_stack([*(by_position @ curve for curve in curves), constant])
        coefficients = np.linalg.lstsq(design, margins)[0]
        return float(np.square(design @ coefficients - margins).sum()), coefficients

    curves = [np.ones(REACH)]
    for length in range(SHORTEST, REACH):
        opening = (np.arange(REACH) < length).astype(float)
        head, tail, _ = explain(opening, 1 - opening)[1]
        if np.count_nonzero(by_position[:, length]) >= 20 and tail < 0.7 * head and head > 0:
            level = tail / head if tail > 0.25 * head else 0.0
            curves.append(opening + level * (1 - opening))
    errors = [explain(curve)[0] for curve in curves]
    best = int(np.argmin(errors))
    gain = explain(current)[0] - errors[best]
    return curves[best] if gain > SIGNIFICANT * errors[best] / len(margins) else current
