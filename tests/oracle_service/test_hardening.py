import json

import numpy as np
import pytest

from oracle_service.hardening import OPTIONAL_DEFENCES
from oracle_service.hardening.calibration import CLEAN, Calibrator, Scored
from oracle_service.hardening.trainers import BundledTrainer, limit_weights
from oracle_service.hardening.validation import Row, read_rows
from oracle_service.models.base import stricter
from oracle_service.models.linear import NaiveBayes, fit_naive_bayes
from oracle_service.training import evaluate, split_examples
from shared.data import load_messages
from shared.errors import InputError
from tests.oracle_service.conftest import harden

SPAM = np.array([False, True])
HELD = [Row(original="Win a prize", label="spam", rewrite=None)]
RESULT = {"original": "Win\u2028é", "label": " Spam", "rewrite": "Get é", "status": "flipped"}


def test_a_word_favours_an_honest_class_by_no_more_than_the_limit():
    weights = np.array([[-1.0, -5.0], [-5.0, -1.0], [-1.0, -1.1], [-1.0, -9.0]])
    model = NaiveBayes(
        classes=["ham", "spam"],
        preset="default",
        vocabulary=["a", "b", "c"],
        pairs=np.array([1]),
        weights=weights,
        bias=np.zeros(2),
    )
    one_way, both_ways = (limit_weights(model, mask, 0.5).weights for mask in (SPAM, SPAM | True))
    assert one_way[:, 1] - one_way[:, 0] == pytest.approx([-0.5, 4, -0.1, -5])
    assert both_ways[:, 1] - both_ways[:, 0] == pytest.approx([-0.5, 0.5, -0.1, -5])


def test_a_limited_model_still_catches_its_true_share_of_messages(splits):
    training = splits.training
    model = BundledTrainer("nb", "default", 0).fit(training, ["pairs", "limit"], SPAM)
    caught = model.probabilities(training.texts).argmax(axis=1)
    assert caught.sum() == pytest.approx(training.labels.sum(), abs=1)


@pytest.mark.parametrize(("max_loss", "bias"), [(1, 0), (0.5, -1), (0, -4)])
def test_the_threshold_moves_no_further_than_the_allowance_needs(max_loss, bias):
    labels = np.array([0, 0, 0, 0, 1])
    calibrator = Calibrator(labels, np.array([CLEAN] * 5), SPAM, np.eye(2)[labels], max_loss)
    at, figures = calibrator.best(Scored(np.array([[0, lead] for lead in (-5, -1, 1, 3, 9.0)])))
    assert (at.logit_bias, calibrator.excess(figures)) == (bias, 0)


def test_a_rewrite_has_to_fool_both_models_of_an_ensemble():
    model, bayes = np.array([[0, 2], [0, -4], [0, -1]]), np.array([[9, 0], [5, 6], [3, 0]])
    assert stricter(model, bayes, SPAM).tolist() == [[0, 2], [5, 6], [0, -1]]


def test_rewrites_train_under_their_true_label_and_stay_out_of_the_figures(splits):
    texts = splits.held_out.texts
    original = texts[splits.held_out.labels.argmax()]
    rows = [Row(original=f" {original.upper()} 77", label="spam", rewrite="zebra quartz")]
    result = harden("nb", splits, rows + HELD, OPTIONAL_DEFENCES)
    assert original not in result.held_out.texts
    assert len(result.held_out.texts) == len(result.held_out.labels) == len(texts) - 1
    assert "zebra" not in result.before.vocabulary
    for hardened in (result.after, result.deployed):
        assert hardened.probabilities(["zebra quartz"])[0, 1] > 0.7
        assert not len(hardened.model.pairs)


def flip_rate(model, splits):
    """A new attack on each model: add 30% more words, those that pull it hardest towards ham."""
    words = sorted(filter(str.isalpha, set(" ".join(splits.training.texts).lower().split())))
    best = [words[i] for i in np.argsort(model.probabilities(words)[:, 1])]
    held_out = splits.held_out
    spam = [text for text, label in zip(held_out.texts, held_out.labels, strict=True) if label]
    padded = [" ".join([text, *best[: len(text.split()) * 3 // 10]]) for text in spam]
    return np.mean(model.probabilities(padded)[:, 1] < 0.5)


@pytest.mark.parametrize("kind", ["nb", "logistic"])
def test_defences_lower_the_flips_of_a_new_attack(kind, splits):
    result = harden(kind, splits, HELD)
    assert flip_rate(result.after, splits) < flip_rate(result.before, splits)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["nb", "logistic"])
def test_on_sms_they_halve_them_for_a_point_of_accuracy_at_most(kind, data_dir):
    if not (data_dir / "sms-spam").is_dir():
        pytest.skip("needs sms-spam in DANCIN_DATA_DIR")
    splits = split_examples(load_messages("sms"), 0)
    result = harden(kind, splits, HELD)
    assert flip_rate(result.after, splits) < flip_rate(result.before, splits) / 2
    before, after = (evaluate(model, result.held_out) for model in (result.before, result.after))
    assert after.accuracy >= before.accuracy - 0.01


@pytest.mark.parametrize(
    ("texts", "plain_scores", "scores_with_pairs"),
    [
        (["free free", "free free free"], 2, 1),
        (["call 10", "call 83"], 2, 1),
        (["in the", "the in"], 1, 2),
    ],
)
def test_pairs_weigh_order_and_neither_digits_nor_repeats(
    splits, texts, plain_scores, scores_with_pairs
):
    for with_pairs, expected in (False, plain_scores), (True, scores_with_pairs):
        model = fit_naive_bayes(splits.training, "default", with_pairs)
        assert len(set(model.probabilities(texts)[:, 1])) == expected


def test_each_defence_can_be_switched_off(splits, monkeypatch):
    monkeypatch.setattr("oracle_service.hardening.validation.ENOUGH_TO_CALIBRATE", 1)
    result = harden("nb", splits, without=["pairs", "backstop", "copies"])
    titles = ["Undefended", "+ Guard", "+ Limit on a word's weight", "+ Stricter threshold"]
    assert [step.title for step in result.steps] == titles
    assert not len(result.deployed.model.pairs) and result.deployed.backstop is None


def test_every_class_can_be_guarded_at_once(topics):
    splits = split_examples(topics, 0)
    rows = [Row(original="x", label=name, rewrite=None) for name in splits.training.classes]
    result = harden("logistic", splits, rows)
    assert evaluate(result.after, result.held_out).accuracy == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_results_file_is_read_however_it_was_saved(encoding, tmp_path):
    line = json.dumps(RESULT, ensure_ascii=False)
    (tmp_path / "results").write_bytes(f"{line}\r\n\r\n{line}".encode(encoding))
    expected = Row(original="Win\u2028é", label="spam", rewrite="Get é")
    assert read_rows(tmp_path / "results", ["ham", "spam"]) == [expected] * 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n", "holds no results"),
        (json.dumps(RESULT) + '\n{"original": "cu', "Line 2 .*bad JSON"),
        ('{"text": "a", "label": "spam"}', "Line 1 .*original"),
        (json.dumps(RESULT | {"label": "junk"}), "'junk' is not among.*ham, spam"),
        ('{"version": 2}', "version 2, from a newer"),
    ],
)
def test_a_bad_results_file_is_explained(content, cause, tmp_path):
    (tmp_path / "results").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_rows(tmp_path / "results", ["ham", "spam"])
