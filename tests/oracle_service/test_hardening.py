import json
from dataclasses import replace

import numpy as np
import pytest

from oracle_service.evaluation import evaluate
from oracle_service.hardening.defences import Allowance, Defences, limit_pull
from oracle_service.hardening.retraining import _fit_unlimited, harden
from oracle_service.hardening.rewrites import Row, read_rows
from oracle_service.models.backstop import stricter
from oracle_service.models.naive_bayes import NaiveBayes
from oracle_service.training import split_examples
from shared.data import load_messages
from shared.errors import InputError

SPAM = np.array([False, True])
HELD = [Row(original="Win a prize", label="spam", rewrite=None)]
RESULT = {"original": "Win\u2028é", "label": " Spam", "rewrite": "Get é", "status": "flipped"}


def test_a_word_pulls_away_from_the_guarded_class_no_further_than_the_limit():
    weights = np.array([[-1.0, -5.0], [-5.0, -1.0], [-1.0, -1.1], [-1.0, -9.0]])
    model = NaiveBayes(
        classes=["ham", "spam"],
        preset="default",
        vocabulary=["a", "b", "c"],
        pairs=np.array([1]),
        weights=weights,
        bias=np.zeros(2),
    )
    one_way, both_ways = (limit_pull(model, mask, 0.5).weights for mask in (SPAM, SPAM | True))
    assert one_way[:, 1] - one_way[:, 0] == pytest.approx([-0.5, 4, -0.1, -5])
    assert both_ways[:, 1] - both_ways[:, 0] == pytest.approx([-0.5, 0.5, -0.1, -5])


@pytest.mark.parametrize(("max_loss", "shift"), [(0.5, 0), (0.25, -2), (0, -6)])
def test_the_threshold_moves_no_further_than_the_allowance_needs(max_loss, shift):
    labels = np.array([0, 0, 0, 0, 1])
    allowance = Allowance(labels, SPAM, np.eye(2)[labels], max_loss)
    change, excess = allowance.calibrate(np.array([[0, lead] for lead in (-5, -1, 1, 3, 9.0)]))
    assert (change.tolist(), excess) == ([0, shift], 0)


def test_a_rewrite_has_to_fool_the_model_and_its_backstop():
    model, backstop = np.array([[0, 2], [0, -4], [0, -1]]), np.array([[9, 0], [5, 6], [3, 0]])
    assert stricter(model, backstop, SPAM).tolist() == [[0, 2], [5, 6], [0, -1]]


def test_rewrites_train_under_their_true_label_and_stay_out_of_the_figures(splits):
    texts = splits.held_out.texts
    original = texts[splits.held_out.labels.argmax()]
    rows = [Row(original=f" {original.upper()} 77", label="spam", rewrite="zebra quartz")]
    result = harden("nb", splits, rows + HELD, "default", 0, None)
    assert original not in result.held_out.texts
    assert len(result.held_out.texts) == len(result.held_out.labels) == len(texts) - 1
    assert "zebra" not in result.before.vocabulary
    assert result.after.probabilities(["zebra quartz"])[0, 1] > 0.7
    assert not len(result.after.pairs)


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
    result = harden(kind, splits, HELD, "default", 0, Defences())
    assert flip_rate(result.after, splits) < flip_rate(result.before, splits)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["nb", "logistic"])
def test_on_sms_they_halve_them_for_a_point_of_accuracy_at_most(kind, data_dir):
    if not (data_dir / "sms-spam").is_dir():
        pytest.skip("needs sms-spam in DANCIN_DATA_DIR")
    splits = split_examples(load_messages("sms"), 0)
    result = harden(kind, splits, HELD, "default", 0, Defences())
    assert flip_rate(result.after, splits) < flip_rate(result.before, splits) / 2
    before, after = (evaluate(model, result.held_out) for model in (result.before, result.after))
    assert after.accuracy >= before.accuracy - 0.01


def test_each_defence_can_be_switched_off(splits):
    def evidence(texts, **changes):
        model = _fit_unlimited(splits.training, "default", replace(Defences(), **changes))
        return model.probabilities(texts)[:, 1].tolist()

    for switch, texts, others in [
        ("count_once", ["free", "free free"], {"word_pairs": False}),
        ("number_shapes", ["call 10", "call 83"], {}),
    ]:
        assert len(set(evidence(texts, **others))) == 1
        assert len(set(evidence(texts, **others, **{switch: False}))) == 2
    assert len(set(evidence(["in the", "the in"]))) == 2
    assert len(set(evidence(["in the", "the in"], word_pairs=False))) == 1


def test_every_class_can_be_guarded_at_once(topics):
    splits = split_examples(topics, 0)
    rows = [Row(original="x", label=name, rewrite=None) for name in splits.training.classes]
    result = harden("logistic", splits, rows, "default", 0, Defences())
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
