import pickle
from random import Random

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from oracle_service.guards import guarded
from oracle_service.guards.estimators import FoldDisguises, GuardedClassifier
from oracle_service.guards.windows import windows
from oracle_service.models.base import softmax
from shared.errors import InputError

LUNCH = "see you at lunch, and bring the notes.\n"


class Words:
    """One sum of weights for each class."""

    def __init__(self, **weights):
        self.classes, self.weights, self.asked = list(weights), weights, []

    def probabilities(self, texts):
        self.asked += texts
        rows = [
            [
                sum(own.get(word, 0) for word in text.lower().split())
                for own in self.weights.values()
            ]
            for text in texts
        ]
        return softmax(np.array(rows, float) + np.eye(len(self.classes))[0])


def spam_filter():
    return Words(ham={"lunch,": 1}, spam={"free": 5, "prize": 5})


def verdicts(classifier, *texts):
    return [classifier.classes[i] for i in classifier.probabilities(texts).argmax(axis=1)]


def test_honest_text_does_not_dilute_a_guarded_class():
    stuffed = f"{LUNCH * 30}a free prize\n{LUNCH * 30}"
    assert verdicts(spam_filter(), stuffed) == ["ham"]
    assert verdicts(guarded(spam_filter()), stuffed, LUNCH * 60) == ["spam", "ham"]


def test_a_model_that_suspects_any_short_text_still_passes_long_ones():
    suspicious = Words(spam={}, ham={"lunch,": 1})
    assert verdicts(guarded(suspicious), LUNCH * 9 + "and so on " * 50) == ["ham"]


def test_without_an_unwanted_class_disguises_are_undone_and_no_window_is_scored():
    topics = Words(other={}, food={"soup": 3}, sport={"goal": 3})
    assert verdicts(guarded(topics), "sоup", "gôal", "goal " + "soup " * 99) == [
        "food",
        "sport",
        "food",
    ]
    long = "goal goal goal\n" + "the soup is on the table, next to the bread and the salt.\n" * 9
    assert verdicts(guarded(topics), long) == ["food"]
    assert verdicts(guarded(topics, ["Sport"], window=40), long) == ["sport"]
    with pytest.raises(InputError, match="no class 'spam'"):
        guarded(topics, ["spam"])


@pytest.mark.parametrize("seed", range(20))
def test_windows_leave_nothing_out_and_grow_with_the_text(seed):
    rng = Random(seed)
    gaps = rng.choice([[""], [" "], [" ", "\n", ". "]])
    text = "".join(chr(0xA000 + i) + rng.choice([*gaps, *[""] * 9]) for i in range(1000))
    parts = windows(text, rng.choice([5, 40, 160]))
    assert set("".join(parts)) >= set(text.strip())
    assert sum(map(len, parts)) < 2 * len(text)


def test_the_guard_fits_into_scikit_learn():
    texts, labels = ["free prize", "see you", "cash prize", "you there"] * 5, [1, 0, 1, 0] * 5
    plain = make_pipeline(TfidfVectorizer(), LogisticRegression(C=100)).fit(texts, labels)
    folding = make_pipeline(FoldDisguises(), *clone(plain)).fit(texts, labels)
    attacked = ["you prіze frее", "see you there\n" * 60 + "free cash prize\n" * 15]
    assert plain.predict(attacked).tolist() == [0, 0]
    assert folding.predict(attacked).tolist() == [1, 0]
    wrapped = GuardedClassifier(plain, labels=[1], margin=1.0)
    for model in (wrapped, pickle.loads(pickle.dumps(wrapped)), clone(wrapped).fit(texts, labels)):
        assert model.predict(attacked).tolist() == [1, 1]
        assert model.predict_proba([]).shape == (0, 2)
