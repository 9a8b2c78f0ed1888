import joblib
import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

TRAINING = ["win cash", "see you", "cash prize", "you there"]
TEXTS = ["see you there", "you", "cash you there", "win you", "win cash you", "win cash prize"]


@pytest.fixture
def saved(tmp_path):
    def save(estimator, labels=("spam", "ham") * 2, texts=TRAINING):
        pipeline = make_pipeline(TfidfVectorizer(), estimator).fit(texts, list(labels))
        joblib.dump(pipeline, tmp_path / "model")
        return tmp_path / "model", pipeline

    return save


@pytest.mark.parametrize("threshold", [None, -0.4, 0.5])
def test_an_svm_keeps_the_order_of_its_margins(served, saved, threshold):
    path, pipeline = saved(LinearSVC())
    client = served(path, *([] if threshold is None else [f"--threshold={threshold}"]))
    margins = pipeline.decision_function(TEXTS)
    spam = np.array([scores["spam"] for scores in client.scores(*TEXTS)])
    assert len(set(spam)) == len(TEXTS) and (spam.argsort() == margins.argsort()).all()
    assert ((spam > 0.5) == (margins > (threshold or 0))).all()


@pytest.mark.parametrize("estimator", [LinearSVC(), SVC(), SVC(decision_function_shape="ovo")])
def test_an_svm_of_three_classes_keeps_its_verdicts(served, saved, topics, estimator):
    path, pipeline = saved(estimator, [m.label for m in topics], [m.text for m in topics])
    texts = [f"{a.text} {b.text}" for a, b in zip(topics, topics[::-1], strict=True)]
    assert served(path).verdicts(*texts) == list(pipeline.predict(texts))


@pytest.mark.parametrize(("inner", "at"), [(LogisticRegression(), 0.6), (LinearSVC(), 0.5)])
def test_an_estimators_own_threshold_decides(served, saved, inner, at):
    path, pipeline = saved(FixedThresholdClassifier(inner, threshold=at))
    assert list(pipeline.predict(TEXTS)) != list(saved(inner)[1].predict(TEXTS))
    joblib.dump(pipeline, path)
    assert served(path).verdicts(*TEXTS) == list(pipeline.predict(TEXTS))


@pytest.mark.parametrize(
    ("own", "classes", "cash_is"),
    [
        ((1, 0), "ham,spam", "spam"),
        (("POSITIVE", "NEGATIVE"), "ham,spam", "spam"),
        (("abuse", "ok"), "ok,abuse", "abuse"),
        (("Abuse", "OK"), "ok,abuse", "abuse"),
    ],
)
def test_classes_are_matched_by_name_or_else_in_order(served, saved, own, classes, cash_is):
    path, pipeline = saved(LogisticRegression(), own * 2)
    assert served(path, "--classes", classes).verdicts("cash") == [cash_is]
    score = float(pipeline.predict_proba(["cash"]).max())
    for threshold, applies in [(score, True), (score + 1e-9, False)]:
        client = served(path, "--classes", classes, "--threshold", threshold)
        assert (client.verdicts("cash") == [cash_is]) == applies


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--classes=a,b,c"], "the model has ham, spam"),
        (["--classes=spam,other"], "in the model's order"),
        (["--classes=ham,ham"], "a name for each"),
        (["--threshold=5"], "between 0 and 1"),
        (["--threshold=nan"], "finite"),
        (["--timeout=5"], "for cmd: and spamd"),
    ],
)
def test_options_that_cannot_apply_are_refused(served, model_file, options, cause):
    assert cause in served(model_file, *options)
