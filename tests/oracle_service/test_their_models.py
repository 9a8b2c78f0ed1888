"""Models in the shapes that people save them in."""

import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline

import dancin
from oracle_service.bridges.digest import digest_of
from oracle_service.bridges.spec import ModelSpec
from shared.errors import InputError
from shared.terminal import as_input_errors
from tests.oracle_service.bridges.test_hugging_face import ENCODER, save
from tests.python.conftest import KNOWN, UNSEEN, fitted

MODEL, TEXTS = fitted(), UNSEEN.text.tolist()
FRAME = pd.DataFrame({"sender": "me", "size": KNOWN.text.str.len(), "message": KNOWN.text})


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(contents):
    joblib.dump(contents, "model.pkl")
    return ModelSpec("model.pkl").open()


def of_a_frame(*more):
    columns = ColumnTransformer([("words", TfidfVectorizer(), "message"), *more])
    return make_pipeline(columns, LogisticRegression(C=10, max_iter=999)).fit(FRAME, KNOWN.label)


@pytest.mark.parametrize(
    "contents",
    [(MODEL[0], MODEL[1]), [MODEL[1], MODEL[0]], {"model": MODEL[1], "v": MODEL[0]}, of_a_frame()],
)
def test_parts_and_pipelines_for_a_frame_score_as_the_plain_pipeline(contents):
    np.testing.assert_allclose(opened(contents).probabilities(TEXTS), MODEL.predict_proba(TEXTS))


@pytest.mark.parametrize(
    ("contents", "remedy"),
    [
        (MODEL[0], r"make_pipeline\(vectorizer, classifier\)"),
        (MODEL[1], r"make_pipeline\(vectorizer, classifier\)"),
        ({"v": MODEL[0], "model": MODEL[1], "threshold": 0.9}, "make_pipeline.*py:MODULE:NAME"),
        (of_a_frame(("n", "passthrough", ["size"])), r"\(sender, size, message\).*py:MODULE:NAME"),
        (
            make_pipeline(TfidfVectorizer(), MultiOutputClassifier(LogisticRegression())).fit(
                KNOWN.text, pd.get_dummies(KNOWN.label)
            ),
            "py:MODULE:NAME",
        ),
    ],
)
def test_the_rest_is_refused_with_the_remedy_in_one_line(contents, remedy):
    with pytest.raises(InputError, match=remedy) as caught:
        opened(contents)
    assert "\n" not in str(caught.value)


def test_a_hardened_pipeline_never_scores_the_names_of_a_frames_columns():
    hardened = dancin.harden(of_a_frame(), KNOWN, without=["copies", "threshold"], progress=False)
    assert (hardened.predict(FRAME[["message"]]) == hardened.predict(FRAME.message)).all()
    with pytest.raises(ValueError, match="Pass its column of texts"):
        hardened.predict(FRAME)


def test_a_skops_file_opens_under_any_name_and_is_no_pickle(caplog):
    skops.io.dump(MODEL, "model.bin")
    scores = ModelSpec("model.bin").open().probabilities(TEXTS)
    np.testing.assert_allclose(scores, MODEL.predict_proba(TEXTS))
    assert not caplog.text


def words_of(text):
    return text.split()


def test_a_skops_file_with_the_users_code_or_without_skops_is_refused(monkeypatch):
    skops.io.dump(fitted().set_params(tfidfvectorizer__tokenizer=words_of), "model.skops")
    with pytest.raises(InputError, match=r"skops.io.load\('model.skops', trusted=.*words_of"):
        ModelSpec("model.skops").open()
    monkeypatch.setitem(sys.modules, "skops.io", None)
    with pytest.raises(InputError, match="pip install skops"), as_input_errors():
        ModelSpec("model.skops").open()


def test_a_transformers_folder_needs_no_prefix(tmp_path):
    save("bert")
    plain, prefixed = (ModelSpec(name).open().probabilities(TEXTS) for name in ("bert", "hf:bert"))
    np.testing.assert_array_equal(plain, prefixed)
    assert digest_of("bert", ()) == digest_of("hf:bert", ())
    save("multi", config=ENCODER | {"problem_type": "multi_label_classification"})
    with pytest.raises(InputError, match="add --scores independent"):
        ModelSpec("multi").open()
    with pytest.raises(InputError, match=r"no config\.json"):
        ModelSpec(str(tmp_path)).open()
