import json
import re

import joblib
import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from oracle_service.hardening.bases import _with_ngrams
from oracle_service.models.storage import load_classifier

pytestmark = pytest.mark.usefixtures("one_fold")


def of_class(examples, label):
    return [t for t, own in zip(examples.texts, examples.labels, strict=True) if own == label]


def save(tmp_path, estimator, texts, labels):
    pipeline = make_pipeline(TfidfVectorizer(sublinear_tf=True), estimator).fit(texts, labels)
    joblib.dump(pipeline, tmp_path / "base")
    lines = (
        json.dumps({"text": t, "label": label}) for t, label in zip(texts, labels, strict=True)
    )
    (tmp_path / "data.jsonl").write_text("\n".join(lines))
    return pipeline, [f"--base={tmp_path}/base", f"--data={tmp_path}/data.jsonl"]


def test_a_pipeline_keeps_its_estimator_and_classes_and_resists_stuffing(command, splits, tmp_path):
    training, out = splits.training, tmp_path / "hard"
    base, options = save(
        tmp_path, LogisticRegression(C=7), training.texts, training.labels.tolist()
    )
    code, said, _ = command("harden", *options, "--label=1", "--max-loss=0.03", "--out", out)
    assert code == 0
    assert re.search(r"\+ One-way backstop( +\d+\.\d\d%){7} +\w", said), said
    hardened = joblib.load(out)
    assert hardened.classes_.tolist() == [0, 1] and hardened.estimator[-1].C == 7
    ham, spam = (of_class(splits.held_out, label) for label in (0, 1))
    stuffed = [" ".join([*ham[:8], text.replace("e", "е"), *ham[8:16]]) for text in spam]
    assert base.predict(stuffed).mean() < 0.2 < 0.5 < hardened.predict(stuffed).mean()
    assert hardened.predict(ham).mean() <= base.predict(ham).mean() + 0.06
    served = load_classifier(str(out)).probabilities(stuffed)
    np.testing.assert_array_equal(served, hardened.predict_proba(stuffed))


def test_an_svm_of_topics_is_hardened_against_disguises_alone(command, topics, tmp_path):
    labels = [message.label.upper() for message in topics]
    _, options = save(tmp_path, LinearSVC(), [message.text for message in topics], labels)
    code, said, err = command("harden", *options, "--out", tmp_path / "hard")
    assert code == 0 and "backstop" not in said and "name a class with --label" in err
    hardened = joblib.load(tmp_path / "hard")
    assert hardened.predict(["br\u200bead", "кoмaндa"]).tolist() == ["FOOD", "SPORT"]


def test_mistakes_are_named_and_nothing_is_written(command, tmp_path):
    _, options = save(tmp_path, LogisticRegression(), ["win cash", "see you"], [1, 0])
    for more, cause in [
        (["--data=sample"], "classes are 0, 1.*labels are ham, spam.*--rename-label"),
        (["--classes=a,b"], "keeps its classes"),
        (["--base", tmp_path / "none"], "There is no model file"),
        (["--model=lstm"], "keeps your estimator"),
        (["--without=guard"], "--without takes"),
        (["--attacks=magic"], "no attack 'magic'"),
        (["--out", tmp_path / "base"], "is an input"),
    ]:
        code, _, err = command("harden", *options, "--out", tmp_path / "hard", *more)
        assert code == 2 and re.search(cause, err), err
    assert not (tmp_path / "hard").exists()


def test_character_ngrams_join_the_vectorizer_with_its_settings():
    words = TfidfVectorizer(sublinear_tf=True, stop_words="english")
    union, estimator = _with_ngrams(make_pipeline(words, LogisticRegression(C=7)))
    first, second = (step for _, step in union.transformer_list)
    assert first.get_params() == words.get_params() and estimator.C == 7
    assert second.analyzer == "char_wb" and second.sublinear_tf
