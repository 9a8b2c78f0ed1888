"""The surrogate for one message, on numbers worked by hand."""

import numpy as np
import pytest

from attacker.core.scoring import Verdict
from attacker.surrogate import MessageSurrogate, Surrogate
from attacker.surrogate.message import NOISE, RECENT_ANSWERS
from tests.attacks.toys import SPAM

WORDS = ["prize", "claim", "dinner"]
SURROGATE = Surrogate(
    classes=["spam", "ham"],
    words=WORDS,
    weights=np.array([[1.0, -1.0], [0.5, -0.5], [-0.5, 0.5]]),
    relative_variance=np.zeros(3),
    unknown_weights=np.zeros((1, 2)),
    bias=np.zeros(2),
    error_std=1.0,
)


def verdict(margin):
    return Verdict("spam" if margin > 0 else "ham", {}, {"spam": margin, "ham": 0.0})


def model(scale_variance):
    return MessageSurrogate(SURROGATE, "claim prize", SPAM, verdict(5.0), scale_variance)


def test_a_rewrite_is_predicted_from_the_originals_margin():
    assert model(0).predict("claim dinner") == pytest.approx((5 - 2 - 1, 2**0.5))


def test_an_answer_corrects_the_words_that_changed():
    (message := model(0)).observe("claim", verdict(1.0))
    assert message.weights(WORDS) == pytest.approx([2 + 2 / (1 + NOISE), 1, -1])


def test_an_answer_rescales_the_other_words_if_the_scale_is_unsure():
    (message := model(1)).observe("claim", verdict(1.0))
    scale = 1 + 2 * 2 / (5 * (1 + NOISE))
    assert message.weights(WORDS[1:]) == pytest.approx([scale, -scale])


def test_the_updates_agree_with_a_regression_on_all_answers_at_once():
    changes, margins = np.array([[-1, 0, 0], [-1, -1, 0], [0, -1, 2.0]]), np.array([2, 1.5, 0])
    (message := model(0)).track(WORDS)
    for change, margin in zip(changes, margins, strict=True):
        message.update(dict(zip(WORDS, change, strict=True)), margin)
    prior, kernel = np.array([2, 1, -1]), changes @ changes.T
    gain = np.linalg.solve(kernel + NOISE * np.diag(kernel.diagonal()), changes).T
    weights, deviations = message.tracked()
    assert weights == pytest.approx(prior + gain @ (margins - 5 - changes @ prior))
    assert deviations**2 == pytest.approx(1 - (gain @ changes).diagonal())


def test_it_stays_accurate_after_more_answers_than_it_keeps():
    message, rng, truth = model(1), np.random.default_rng(0), np.array([4.0, 0.5, -2.0])
    for change in rng.integers(-1, 2, (5 * RECENT_ANSWERS, 3)):
        message.update(dict(zip(WORDS, change, strict=True)), 5 + change @ truth)
    assert message.weights(WORDS) == pytest.approx(truth, abs=0.05)
