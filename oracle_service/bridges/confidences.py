"""From any score to confidences that keep its order and its verdict."""

import math
from collections.abc import Sequence

import numpy as np

from oracle_service.models.base import Floats, evidence_of, softmax

LINEAR_UP_TO = 25.0
"""Log-odds grow slowly beyond this, since at 37 a double can't tell a confidence from 1."""
NEAREST_TIE = 1e-12
"""The least log-odds between the verdict and its rival, so that no reader meets a tie."""
OVERRULED_LOG_ODDS = 0.01
"""A bound on the lead of a verdict whose own scores speak against it."""
_ODDS_OF_ZERO, _ODDS_OF_ONE = -746.0, 38.0
"""Just beyond the log-odds of the doubles that are nearest to 0 and to 1."""


def from_scores(scores: Floats, threshold: float) -> Floats:
    """Return (texts, 2) from the scores of the last class, which wins from `threshold` up.

    A threshold between 0 and 1 suggests probabilities, which are compared as log-odds. Scores
    outside that range still keep their order.
    """
    if 0 < threshold < 1:
        inside = scores.clip(0, 1)
        lead = _squeezed(_logit(inside).clip(_ODDS_OF_ZERO, _ODDS_OF_ONE) - _logit(threshold))
        lead += np.sign(scores - inside) * np.log1p(np.log1p(abs(scores - inside)))
    else:
        lead = _squeezed(scores - threshold)
    confidences = _from_lead(lead, scores >= threshold)
    if threshold == 0.5:  # They are confidences already, so they keep their last digits.
        plain = (abs(lead) > NEAREST_TIE) & (abs(lead) < LINEAR_UP_TO)
        confidences[plain] = np.column_stack([1 - scores, scores])[plain]
    return confidences


def from_margins(margins: Floats) -> Floats:
    """Return (texts, classes) from unbounded scores, of which the highest wins."""
    return softmax(_squeezed(margins - margins.max(axis=1, keepdims=True)))


def with_threshold(probabilities: Floats, threshold: float) -> Floats:
    """Return (texts, 2), with the odds moved so that the last class wins from `threshold` up."""
    with np.errstate(divide="ignore", invalid="ignore"):
        first, last = np.log(probabilities.T)
        return _from_lead(last - first - _logit(threshold), probabilities[:, 1] >= threshold)


def with_verdicts(confidences: Floats, verdicts: Sequence[int]) -> Floats:
    """Put each text's verdict ahead. Rows where it is ahead already stay as they are."""
    rows = np.arange(len(confidences))
    evidence = evidence_of(confidences)
    own = evidence[rows, verdicts]
    evidence[rows, verdicts] = -math.inf
    rival = evidence.max(axis=1)
    evidence[rows, verdicts] = rival + OVERRULED_LOG_ODDS / (2 + abs(rival - own))
    return np.where((own <= rival)[:, None], softmax(evidence), confidences)


def sum_to_one(scores: Floats) -> bool:
    """Whether there are rows, and each of them adds up to 1 over several classes."""
    return len(scores) > 0 and scores.shape[1] > 1 and np.allclose(scores.sum(axis=1), 1)


def _logit(probabilities: Floats | float) -> Floats:
    """SciPy has this function, but importing it would slow the start of every server."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(probabilities) - np.log1p(-probabilities))


def _squeezed(lead: Floats) -> Floats:
    kept = lead.clip(-LINEAR_UP_TO, LINEAR_UP_TO)
    squeezed: Floats = kept + np.sign(lead) * np.log1p(abs(lead - kept))
    return squeezed


def _from_lead(lead: Floats, last_wins: np.ndarray) -> Floats:
    lead = np.where(last_wins, lead.clip(min=NEAREST_TIE), lead.clip(max=-NEAREST_TIE))
    return softmax(np.column_stack([-lead, lead]).clip(max=0))
