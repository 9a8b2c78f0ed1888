"""Fitting the backstop, setting the thresholds, and what a run of `harden` learns from."""

import json
import logging
import threading

import numpy as np
import pytest

from oracle_service.hardening import OPTIONAL_DEFENCES
from oracle_service.hardening.calibration import Calibrator, Probes, Scored
from oracle_service.hardening.fitting import fit_backstop, mean_backstop
from oracle_service.hardening.progress import progress
from oracle_service.hardening.selection import roles_for
from oracle_service.hardening.validation import Plan, Row, make_folds, read_rows
from oracle_service.training import labelled_examples
from shared.copies import WITH_NUMBERS
from shared.data import load_messages, split_messages
from shared.disguises import disguised_copy
from shared.errors import InputError
from tests.oracle_service.conftest import harden, spam_and_ham

pytestmark = pytest.mark.usefixtures("one_fold")
SPAM = np.array([False, True])
RESULT = {"original": "Win\u2028é", "label": " Spam", "rewrite": "Get é", "status": "flipped"}


def texts_of(messages, label):
    return [message.text for message in messages if message.label == label]


def calibrator(labels, leads, long=False, **settings):
    """Return a calibrator of plain messages, and the model's evidence on them."""
    every = np.ones(len(labels), bool)
    probes = Probes(np.array(labels), every, every & long, ~every, every)
    evidence = np.outer(leads, [0.0, 1.0])
    return Calibrator(probes, SPAM, evidence, **{"max_loss": 0.003} | settings), evidence


def by_span(scores):
    return np.column_stack([scores, np.zeros(len(scores))])


def test_the_model_hands_its_false_positives_to_the_backstop_where_recall_allows():
    honest, spam = np.linspace(-9, 1, 1000), np.linspace(2, 9, 100)
    each, evidence = calibrator([0] * 1000 + [1] * 100, [*honest, *spam])
    # The backstop catches the spam only at the price of 20 other honest messages.
    backstop = by_span([*np.linspace(9, 8, 20), *np.linspace(1, 0, 980), *[5] * 100])
    alone, together = (each.best(Scored(evidence, backstop), m) for m in ("no", "lenient"))
    assert (alone.figures.proved, together.figures.proved) == (0, 1)
    assert together.thresholds.logit_bias < 0 and together.figures.missed == 0
    assert together.figures.false_positives <= each.undefended.false_positives


def test_recall_is_not_given_up_for_a_proof_or_for_fewer_false_positives():
    honest, spam = np.linspace(-9, 1, 1000), [0.01] * 5 + [5] * 95
    each, evidence = calibrator([0] * 1000 + [1] * 100, [*honest, *spam], max_loss=0.01)
    backstop = by_span([*np.linspace(9, 8, 20), *np.linspace(1, 0, 980), *[0] * 5, *[5] * 95])
    choice = each.best(Scored(evidence, backstop), "both")
    assert (choice.figures.missed, choice.figures.proved, choice.excess) == (0, 0, 0)


@pytest.mark.parametrize(("long", "proved"), [(False, 0), (True, 1)])
def test_long_texts_have_an_allowance_of_their_own(long, proved):
    labels = [0] * 5000 + [1] * 100
    each, evidence = calibrator(labels, np.multiply(labels, 9) - 4, (np.arange(5100) < 1000) & long)
    if not long:  # With no messages but these thousand, seven are too many.
        each, evidence = calibrator(labels[4000:], np.multiply(labels[4000:], 9) - 4)
    backstop = by_span([*np.linspace(9, 8, 7), *np.linspace(1, 0, len(evidence) - 107), *[5] * 100])
    assert each.best(Scored(evidence, backstop), "no").figures.proved == proved


@pytest.mark.parametrize("target", [0.01, 0.05, 0.3])
def test_a_target_rate_moves_the_threshold_either_way(target):
    leads = [*np.linspace(-9, 1, 1000), *np.linspace(-3, 3, 1000)]
    each, evidence = calibrator([0] * 1000 + [1] * 1000, leads, target_fpr=target)
    assert 0.4 * target < each.best(Scored(evidence), "lenient").figures.false_positives <= target


def test_the_final_figures_use_thresholds_that_were_set_on_other_messages():
    labels = [0] * 50 + [1] * 50
    each, evidence = calibrator(labels, np.multiply(labels, 9) - 4)
    scored = Scored(evidence, by_span([100, *np.linspace(0, 1, 49), *[500] * 50]))
    assert each.best(scored, "no").figures.false_positives == 0
    assert np.flatnonzero(each.held_out(scored, "no")[1][:50]).tolist() == [0]


def test_a_backstop_ranks_spam_with_typos_above_honest_text():
    known, unseen = spam_and_ham(300, seed=0), spam_and_ham(100, seed=1)
    backstop = fit_backstop(texts_of(known, "spam"), texts_of(known, "ham"), 100, WITH_NUMBERS, 0)
    attacked = [disguised_copy(text, "typos", 0) for text in texts_of(unseen, "spam")]
    honest = backstop.scores(texts_of(unseen, "ham"))
    assert (backstop.scores(attacked) > honest.max(axis=0)).all()
    np.testing.assert_array_equal(mean_backstop([backstop] * 3).table, backstop.table)


@pytest.mark.parametrize(("spam", "ham"), [("", ""), ("win", "..."), ("🔥", "see you")])
def test_a_backstop_with_nothing_to_learn_scores_nothing(spam, ham):
    assert not fit_backstop([spam], [ham], 100, WITH_NUMBERS, 0).scores([spam, ""]).any()


def test_a_rewrite_is_trained_on_only_where_its_original_is_not_validated(monkeypatch):
    monkeypatch.setattr("oracle_service.hardening.validation.ENOUGH_TO_CALIBRATE", 10**6)
    messages = spam_and_ham(100, seed=0)
    original = texts_of(messages, "spam")[0]
    rows = [Row(original=f" {original.upper()} 77", label="spam", rewrite="zebra quartz")]
    plan = Plan(roles_for(["ham", "spam"], (), rows), rows=rows)
    folds = make_folds(labelled_examples(messages), None, plan, None)
    assert [bool(f.rewrites.texts) for f in folds] == [original not in f.texts for f in folds]
    assert sum(original in each.texts for each in folds) == 1
    assert all(set(each.texts).isdisjoint(each.training.texts) for each in folds)
    hardened = harden("nb", messages, rows, OPTIONAL_DEFENCES).hardened
    assert hardened.predict_proba(["zebra quartz"])[0, 1] > 0.7


def flip_rate(model, known, spam):
    """A new attack on each model: add 30% more words, those that pull it hardest towards ham."""
    words = sorted(filter(str.isalpha, {w for m in known for w in m.text.lower().split()}))
    best = [words[i] for i in np.argsort(model.predict_proba(words)[:, 1])]
    padded = [" ".join([text, *best[: len(text.split()) * 3 // 10]]) for text in spam]
    return np.mean(model.predict(padded) == "ham")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["nb", "logistic"])
def test_on_sms_most_spam_is_proved_and_a_new_attack_fails(kind, data_dir, monkeypatch):
    monkeypatch.undo()
    known, unseen = split_messages(load_messages("sms"), [4, 1], 0)
    hardened = harden(kind, known).hardened
    spam, ham = texts_of(unseen, "spam"), texts_of(unseen, "ham")
    assert flip_rate(hardened, known, spam) < flip_rate(hardened.estimator, known, spam) / 2
    assert hardened.proved(spam).mean() > 0.7
    blocked = [np.mean(each.predict(ham) == "spam") for each in (hardened.estimator, hardened)]
    assert blocked[1] <= blocked[0] + 0.01


def test_each_defence_can_be_switched_off():
    outcome = harden("nb", spam_and_ham(100, seed=0), without=["backstop", "copies"])
    titles = ["Undefended", "+ Guard", "+ Guesses and windows", "+ Stricter threshold"]
    assert [step.title for step in outcome.steps] == titles
    assert outcome.hardened.backstop is None and not outcome.hardened.proved(["win"]).any()


def test_every_class_can_be_guarded_at_once(topics):
    rows = [Row(original="x", label=name, rewrite=None) for name in {m.label for m in topics}]
    assert harden("logistic", topics, rows).steps[-1].figures.accuracy == 1


def test_a_long_call_is_reported_while_it_lasts(monkeypatch, caplog):
    monkeypatch.setattr("oracle_service.hardening.progress.EVERY_SECONDS", 0.001)
    told = threading.Event()
    caplog.handler.addFilter(lambda record: "Fitting" in record.getMessage() and not told.set())
    with caplog.at_level(logging.INFO), progress() as doing:
        doing("Fitting")
        assert told.wait(60)
    caplog.handler.filters.clear()
    assert "progress" not in [thread.name for thread in threading.enumerate()]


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
