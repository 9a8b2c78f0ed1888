"""`serve --guard`, in front of each kind of model."""

import sys
import types

import joblib
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

DISGUISED = "a pr\u200biz\u0435"
STUFFED = "See you at lunch. " * 12 + "\n" + "A prize. " * 25 + "\n" + "See you at lunch. " * 30


@pytest.fixture(params=["file", "py", "cmd", "spamd"])
def model(request, tmp_path, monkeypatch, script, fake_spamd):
    """Each calls a text spam if it has a prize and no lunch."""
    if request.param == "cmd":
        return script(
            'case "$(cat)" in *lunch*) echo 0.01;; *prize*) echo 0.99;; *) echo 0.1;; esac'
        )
    if request.param == "spamd":

        def reply(mail):
            is_spam = b"prize" in mail and b"lunch" not in mail
            return b"SPAMD/1.1 0 EX_OK\r\nSpam: %a ; %d / 5\r\n\r\n" % (is_spam, 10 * is_spam)

        return fake_spamd(reply)[0]
    if request.param == "py":

        def score(texts):
            return ["prize" in text and "lunch" not in text for text in texts]

        monkeypatch.setitem(sys.modules, "own_filter", types.SimpleNamespace(score=score))
        return "py:own_filter:score"
    pipeline = make_pipeline(TfidfVectorizer(), LinearSVC(C=100))
    texts, labels = ["prize", "see you at lunch", "", "prize prize lunch"], ["spam", *["ham"] * 3]
    joblib.dump(pipeline.fit(texts, labels), tmp_path / "model")
    return tmp_path / "model"


def test_the_guard_catches_what_the_bare_model_misses(served, model):
    texts = ["a prize", "See you at lunch.", DISGUISED, STUFFED]
    assert served(model).verdicts(*texts) == ["spam", "ham", "ham", "ham"]
    client = served(model, "--guard")
    assert client.verdicts(*texts) == ["spam", "ham", "spam", "spam"]
    assert client.get("/usage").json()["queries"] == len(texts)


def test_a_failed_window_fails_its_text_alone(served, script):
    client = served(script("grep -q lunch && echo 0.1"), "--guard")
    assert [bool(scores) for scores in client.score(STUFFED, "lunch").json()["scores"]] == [0, 1]


def test_the_guarded_class_can_be_named(served, script):
    spec = script('case "$(cat)" in *lunch*) echo 0.01;; *prize*) echo 0.999;; *) echo 0.3;; esac')
    options = [spec, "--classes=a,b", "--guard"]
    assert served(*options).verdicts(STUFFED) == ["a"]
    assert served(*options, "--guard-label=b").verdicts(STUFFED) == ["b"]
    assert "no class 'c'" in served(*options, "--guard-label=c")
    assert "needs --guard" in served(spec, "--guard-label=spam")
    assert "--mail raw" in served(*options, "--mail=raw")
