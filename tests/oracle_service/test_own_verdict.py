"""Serving, guarding and hardening all start from a scikit-learn classifier's own `predict`."""

import json

import joblib
import numpy as np
import pytest
from sklearn.ensemble import StackingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier as Fixed
from sklearn.model_selection import GridSearchCV
from sklearn.model_selection import TunedThresholdClassifierCV as Tuned
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from oracle_service.bridges.spec import ModelSpec
from oracle_service.guards.estimators import GuardedClassifier
from oracle_service.guards.guard import known_words
from oracle_service.guards.guessing import Guesser
from oracle_service.hardening.bases import _unfitted, _with_ngrams
from oracle_service.models.estimator import own_confidences
from shared.data import load_messages, split_messages
from shared.errors import InputError
from tests.oracle_service.conftest import GUARD_ONLY

pytestmark = [
    pytest.mark.filterwarnings("ignore:The `probability` parameter:FutureWarning"),
    pytest.mark.usefixtures("one_fold"),
]


class Cautious(LogisticRegression):
    cut = 0.5

    def predict(self, features):
        return self.classes_[(self.predict_proba(features)[:, 1] >= self.cut) * 1]


class Wrapper:
    """It has no `get_params`, and its `predict` is no threshold."""

    def fit(self, texts, labels):
        self.model = words(logistic()).fit(texts, labels)
        self.classes_ = self.model.classes_
        return self

    def predict_proba(self, texts):
        return self.model.predict_proba(texts)

    def predict(self, texts):
        return np.where(["your" in text for text in texts], "spam", self.model.predict(texts))


def logistic():
    return LogisticRegression(C=10)


def words(last):
    return make_pipeline(TfidfVectorizer(), last)


def cautious(cut):
    step = Cautious(C=10)
    step.cut = cut
    return step


def tuned(inner, **settings):
    return Tuned(inner, scoring=make_scorer(f1_score, pos_label="ham"), cv=2, **settings)


MODELS = {
    "high": lambda: words(Fixed(logistic(), threshold=0.85)),
    "low": lambda: words(Fixed(logistic(), threshold=0.2)),
    "outermost": lambda: Fixed(words(logistic()), threshold=0.85, pos_label="spam"),
    "first class": lambda: words(Fixed(logistic(), threshold=0.8, pos_label="ham")),
    "margins": lambda: words(Fixed(LinearSVC(), threshold=0.6)),
    "margins of the first class": lambda: words(Fixed(LinearSVC(), threshold=0.5, pos_label="ham")),
    "margins beside probabilities": lambda: words(
        Fixed(logistic(), threshold=1.5, response_method="decision_function")
    ),
    "tuned": lambda: words(tuned(logistic(), thresholds=[0.8, 0.9])),
    "tuned outermost": lambda: tuned(words(LinearSVC()), thresholds=[0.5, 0.6]),
    "searched": lambda: GridSearchCV(Fixed(words(logistic())), {"threshold": [0.85, 0.95]}, cv=2),
    "search as last step": lambda: words(
        GridSearchCV(Fixed(logistic()), {"threshold": [0.1, 0.2]}, cv=2)
    ),
    "stacked": lambda: words(
        StackingClassifier([("a", logistic())], Fixed(logistic(), threshold=0.9), cv=2)
    ),
    "svc": lambda: words(SVC(probability=True, class_weight={"ham": 0.3}, random_state=0)),
    "subclass": lambda: words(cautious(0.85)),
    "wrapper": Wrapper,
}


@pytest.fixture(scope="module")
def halves():
    return split_messages(load_messages("sample"), [1, 1], seed=0)


@pytest.fixture(scope="module")
def texts(halves):
    return [message.text for message in halves[1]]


def fitted(name, messages):
    return MODELS[name]().fit([m.text for m in messages], [m.label for m in messages])


def served(path, texts, **options):
    model = ModelSpec(str(path), **options).open()
    return [model.classes[i] for i in model.probabilities(texts).argmax(axis=1)]


def options(tmp_path, model, messages):
    joblib.dump(model, tmp_path / "base")
    lines = (json.dumps({"text": m.text, "label": m.label}) for m in messages)
    (tmp_path / "data.jsonl").write_text("\n".join(lines))
    return [f"--base={tmp_path}/base", f"--data={tmp_path}/data.jsonl", f"--out={tmp_path}/hard"]


@pytest.mark.parametrize("name", MODELS)
def test_the_service_and_the_guard_start_from_predict(name, halves, texts, tmp_path):
    model = fitted(name, halves[0])
    own = model.predict(texts)
    if hasattr(model, "predict_proba"):
        assert (own != model.classes_[model.predict_proba(texts).argmax(axis=1)]).any()
    else:
        assert ((own == "spam") != (model.decision_function(texts) > 0)).any()
    joblib.dump(model, tmp_path / "bare")
    assert served(tmp_path / "bare", texts) == own.tolist()

    joblib.dump(GuardedClassifier(model), tmp_path / "guarded")
    guarded = joblib.load(tmp_path / "guarded").predict(texts)
    assert (guarded[own == "spam"] == "spam").all()
    guess = Guesser(known_words(model)).guess  # It reads "callback" as "call back" too.
    plain = [len(text) <= 160 and guess(text) == text for text in texts]
    assert sum(plain) > len(texts) / 2 and (guarded == own)[plain].all()
    assert served(tmp_path / "guarded", texts) == guarded.tolist()
    assert served(tmp_path / "bare", texts, guard=True) == guarded.tolist()


@pytest.mark.parametrize("name", MODELS)
def test_hardening_starts_from_predict(name, halves, texts, command, tmp_path):
    model = fitted(name, halves[0])
    code, said, err = command("harden", *options(tmp_path, model, halves[0]), *GUARD_ONLY)
    assert code == 0 and "stays as it is" not in err
    hardened = joblib.load(tmp_path / "hard")
    own, after = model.predict(texts), hardened.predict(texts)
    assert hardened.logit_bias == 0 and (after[own == "spam"] == "spam").all()
    assert (after != own)[[len(text) <= 160 for text in texts]].mean() < 0.02
    assert served(tmp_path / "hard", texts) == after.tolist()

    first, *rest = split_messages(halves[0], [1] * 5, 0)
    training = [message for part in rest for message in part]
    twin = _unfitted(model).fit([m.text for m in training], [m.label for m in training])
    caught = twin.predict([m.text for m in first]) == "spam"
    spam = np.array([m.label == "spam" for m in first])
    assert f"'spam' missed, of {spam.sum()} {(spam & ~caught).sum()} " in " ".join(said.split())
    assert f"as 'spam', of {(~spam).sum()} {(~spam & caught).sum()} " in " ".join(said.split())


@pytest.mark.parametrize("name", MODELS)
def test_a_copy_for_training_has_the_same_verdicts(name, halves, texts):
    model = fitted(name, halves[0])
    twin = _unfitted(model).fit([m.text for m in halves[0]], [m.label for m in halves[0]])
    assert twin.predict(texts).tolist() == model.predict(texts).tolist()


def test_a_tuned_threshold_is_not_tuned_again(halves):
    model = fitted("tuned outermost", halves[0])
    twin = _with_ngrams(_unfitted(model))
    assert (twin.threshold, twin.pos_label) == (model.best_threshold_, "ham")
    assert len(twin.estimator[0].transformer_list) == 2
    assert isinstance(model.estimator_[0], TfidfVectorizer)


@pytest.mark.parametrize(
    ("name", "odds"), [("high", 0.85 / 0.15), ("low", 0.2 / 0.8), ("first class", 0.2 / 0.8)]
)
def test_a_known_threshold_divides_the_odds(name, odds, halves, texts):
    model = fitted(name, halves[0])
    raw, moved = model.predict_proba(texts), own_confidences(model, texts)
    assert moved[:, 1] / moved[:, 0] == pytest.approx(raw[:, 1] / raw[:, 0] / odds)


def test_the_users_threshold_replaces_the_models(halves, texts, tmp_path):
    joblib.dump(model := fitted("high", halves[0]), tmp_path / "bare")
    caught = np.array(served(tmp_path / "bare", texts, threshold=0.3)) == "spam"
    assert (caught == (model.predict_proba(texts)[:, 1] >= 0.3)).all()


def test_a_multi_label_model_keeps_its_probabilities():
    texts = ["win cash", "you fool", "win cash you fool", "see you"]
    model = words(OneVsRestClassifier(logistic())).fit(texts, [[1, 0], [0, 1], [1, 1], [0, 0]])
    np.testing.assert_array_equal(own_confidences(model, texts), model.predict_proba(texts))


def test_a_verdict_that_is_no_class_is_explained(halves, tmp_path):
    model = fitted("wrapper", halves[0])
    model.classes_ = np.array(["fine", "scam"])
    joblib.dump(model, tmp_path / "bare")
    with pytest.raises(InputError, match="not among `classes_`"):
        served(tmp_path / "bare", [])


def test_the_guard_catches_a_disguise_that_the_bare_model_has_learnt():
    texts = ["ｏｆｆｅｒ now", "offer sent", "see you"]
    model = words(logistic()).fit(texts, ["spam", "ham", "ham"])
    assert model.predict(["ｏｆｆｅｒ", "offer"]).tolist() == ["spam", "ham"]
    assert GuardedClassifier(model).predict(["ｏｆｆｅｒ", "offer"]).tolist() == ["spam", "ham"]
