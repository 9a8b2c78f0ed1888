"""`--scores independent` with models that are not from Hugging Face."""

import sys
import types

import joblib
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

INDEPENDENT = "--scores=independent"


@pytest.fixture
def answering(served, monkeypatch):
    def start(answer, *options):
        module = types.SimpleNamespace(score=lambda texts: [answer] * len(texts))
        monkeypatch.setitem(sys.modules, "own_filter", module)
        return served("py:own_filter:score", INDEPENDENT, *options)

    return start


@pytest.mark.parametrize(
    ("answer", "options", "expected"),
    [
        ({"toxic": 0.9, "insult": 0.8}, [], {"toxic": 0.9, "insult": 0.8}),
        ({"toxic": 0, "insult": 0}, [], {"toxic": 0, "insult": 0}),
        ({"toxic": 0.2}, [], {"toxic": 0.2}),
        ([{"label": "toxic", "score": 0.2}], [], {"toxic": 0.2}),
        ([0.9, 0.8, 0.0], ["--classes=c,b,a"], {"c": 0.9, "b": 0.8, "a": 0}),
        ([i / 20 for i in range(12)], [], {str(i): i / 20 for i in range(12)}),
    ],
)
def test_a_functions_scores_arrive_unchanged(answering, answer, options, expected, caplog):
    assert answering(answer, *options).scores("x") == [expected]
    assert not caplog.text


@pytest.mark.parametrize("answer", [{"a": 2.5, "b": -1}, {"a": 0.9}, 0.9, "a", {}])
def test_any_other_answer_is_an_error(answering, answer):
    assert answering(answer, "--classes=a,b").score("x").status_code == 500


def test_a_functions_softmax_is_warned_of_once(answering, caplog):
    client = answering({"a": 0.25, "b": 0.75})
    assert client.scores("x") == client.scores("y") == [{"a": 0.25, "b": 0.75}]
    assert caplog.text.count("add up to 1") == 1


def test_a_multi_label_pipeline_keeps_its_scores(served, tmp_path):
    pipeline = make_pipeline(CountVectorizer(), OneVsRestClassifier(LogisticRegression()))
    pipeline.fit(["fool", "threat", "fool threat", "lunch"], [[1, 0], [0, 1], [1, 1], [0, 0]])
    joblib.dump(pipeline, tmp_path / "model")
    [scores] = served(tmp_path / "model", INDEPENDENT).scores("fool threat")
    assert [*scores.values()] == pipeline.predict_proba(["fool threat"])[0].tolist()


def test_whatever_chooses_one_class_is_refused(served, answering, model_file):
    for model in (model_file, "cmd:cat", "spamd://127.0.0.1:1"):
        assert "Leave out --scores independent" in served(model, INDEPENDENT)
    for option in ("--guard", "--threshold=0.5", "--label-only"):
        assert "omit --scores independent" in answering({"a": 1, "b": 1}, option)
