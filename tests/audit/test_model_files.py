"""A run knows a model by the content of its files."""

import json
import shutil
from pathlib import Path

import joblib
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from tests.audit import toy
from tests.audit.test_audit import figures, junit
from tests.audit.test_gate import assert_inconclusive

MESSAGES = toy.numbered(40)


def save_model(path, alpha=1.0):
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB(alpha=alpha))
    joblib.dump(pipeline.fit([m.text for m in MESSAGES], [m.label for m in MESSAGES]), path)


@pytest.fixture
def gate(dancin):
    rows = (json.dumps({"text": m.text, "label": m.label}) for m in MESSAGES)
    Path("data.jsonl").write_text("\n".join(rows))
    command = "scan --data data.jsonl --run run --budget 400 --attacks typos --fail-above 50%"
    return lambda *options: dancin(*command.split(), "--model", "model.joblib", *options)


def test_a_swapped_model_never_gets_the_stored_pass(gate):
    save_model("model.joblib")
    shutil.copy("model.joblib", "same.joblib")
    assert gate().code == 0
    spent = figures()["queries"]
    save_model("model.joblib", alpha=1.0001)  # No score that a re-check could see has moved.
    for options in ((), ("--budget", 2000)):
        outcome = gate(*options)
        assert (outcome.code, junit()) == (3, "error") and "model has changed" in outcome.output
        assert figures()["gate"]["passed"] is False and figures()["queries"] == spent
    assert gate("--model", "same.joblib").code == 0


def test_a_pickle_from_another_scikit_learn_passes_no_gate_unasked(gate, dancin, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "1.4.2")
        save_model("model.joblib")
    assert_inconclusive(gate(), "other_version")
    assert "scikit-learn 1.4.2" in Path("run/summary.md").read_text()
    assert dancin("compare", "run", "run", "--no-worse").code == 5
    assert gate("--trust-oracle").code == 0 and "1.4.2" in figures()["warnings"][0]


def test_a_recheck_at_a_url_asks_about_the_rewrites_that_were_withstood(scan, oracle):
    """The weaker model scores every plain text as the stronger one did."""
    weak = oracle.answer
    oracle.answer = lambda texts: weak([text.encode("ascii", "ignore").decode() for text in texts])
    options = ("--attacks", "invisible", "--fail-above", "50%")
    assert scan(*options).code == 0
    oracle.answer = weak
    outcome = scan(*options)
    assert outcome.code == 3 and "The oracle has changed" in outcome.output


def test_an_old_pickle_that_a_function_loads_on_first_use_passes_no_gate(gate, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "1.4.2")
        save_model("model.joblib")
    Path("lazy.py").write_text(
        "import functools, joblib\n"
        "load = functools.cache(joblib.load)\n"
        "score = lambda texts: load('model.joblib').predict_proba(texts)\n"
    )
    assert_inconclusive(gate("--model", "py:lazy:score"), "other_version")
