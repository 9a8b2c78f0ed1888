import numpy as np
import pytest

from oracle_service.bridges.confidences import from_scores, with_threshold, with_verdicts

SCORES = [-1e9, -1000, -5, -0.1, 0, 1e-300, 1e-30, 0.1, 0.4999, 0.5, 0.9, 0.99, 1 - 1e-15, 1, 2, 5]


@pytest.mark.parametrize("threshold", [-3, 0, 1e-20, 0.5, 0.99, 1, 5])
def test_any_scores_keep_their_order_and_their_verdict(threshold):
    scores = np.array([*SCORES, 7.5, 50, 1000, 1001])
    if not 0 < threshold < 1:  # As points, these differ by less than a double can show.
        scores = np.unique(scores.round(4))
    first, last = from_scores(scores, threshold).T
    assert (np.diff(np.log(last) - np.log(first)) > 0).all()
    assert ((last > first) == (scores >= threshold)).all() and (last != first).all()
    assert (last > 0).all() and (last < 1).all() and first + last == pytest.approx(1)


def test_probabilities_stay_as_they_are():
    assert from_scores(np.array([0.9, 1e-9]), 0.5)[:, 1].tolist() == [0.9, 1e-9]


def test_a_threshold_moves_the_odds():
    moved = with_threshold(np.array([[0.5, 0.5], [1e-200, 1], [1, 0], [0.25, 0.75]]), 0.75)
    assert moved[:3] == pytest.approx(
        np.array([[0.75, 0.25], [3e-200, 1], [1, 0]]), rel=1e-9, abs=0
    )
    assert moved[3].argmax() == 1


def test_a_verdict_outranks_scores_and_keeps_their_order():
    spam = np.linspace(0, 1, 41)
    ham, kept = with_verdicts(np.column_stack([1 - spam, spam]), (spam > 0.9) * 1).T
    assert ((kept > ham) == (spam > 0.9)).all() and (np.diff(kept) > 0).all()
