import pickle
from random import Random

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from oracle_service.guards import fold, guarded
from oracle_service.guards.estimators import FoldDisguises, GuardedClassifier
from oracle_service.guards.guessing import Guesser
from oracle_service.guards.windows import windows
from oracle_service.models.base import softmax
from shared.errors import InputError

HONEST = [
    "Привет, а у нас в офисе HP и iPhone, сор и ура!",
    "Καλημέρα, το ΚΑΙ και ο φίλος μου",
    "The TNFα cells are 5μm wide, 2 m² in all ™ ½",
    "مرحبا، كيف حالك؟ می\u200cخواهم \u200f(10)",
    "你好，我们２０２４年见。好、的、啊、吧，用iPhone",
    "Tiếng Việt được créé à Zürich, 1º, cafe\u0301\u00a0!",
    "👨\u200d👩\u200d👧 ❤\ufe0f 1\ufe0f\u20e3 🇩🇪 Ⓜ\ufe0f 👍🏽 ℹ\ufe0f",
    "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    "नमस्ते क्\u200dष สวัสดี\u200bครับ",
    "U.S.A. it's a b c, e-mail\tmp3\r\n",
    "",
    "\ud800 alone",
]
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


@pytest.mark.parametrize("text", HONEST, ids=range(len(HONEST)))
def test_honest_text_comes_out_as_it_went_in(text, naive_bayes):
    assert fold(text) == text
    scores = guarded(naive_bayes).probabilities([text])
    np.testing.assert_array_equal(scores, naive_bayes.probabilities([text]))


@pytest.mark.parametrize(
    ("disguised", "plain"),
    [
        ("fr\u200be\U000e0041e pr\u00adi\ufe0fz\x01e", "free prize"),
        ("frее саІl сору", "free call copy"),
        ("𝐟𝐫𝐞𝐞 ｆｒｅｅ ⓕⓡⓔⓔ ꜰʀᴇᴇ 🅵🆁🅴🅴", "free free free free FREE"),
        ("f̶r̶e̶e̶", "free"),
        ("f r e e   p.r.i.z.e c_a_s_h", "free   prize cash"),
        ("бeсплaтный пpиз для вас", "бесплатный приз для вас"),
        ("δωρεάν δώρo", "δωρεάν δώρο"),
        ("免\u200b费 领*取*奖*品", "免费 领取奖品"),
    ],
)
def test_sure_disguises_are_folded(disguised, plain):
    assert fold(disguised) == plain


@pytest.mark.parametrize("text", ["frée", "fr33", "fr-ee", "ƒɍee", "fr\u2009ee", "a_free_prize"])
def test_a_guess_catches_disguises_that_honest_text_has_too(text):
    assert verdicts(spam_filter(), text) == ["ham"]
    assert verdicts(guarded(spam_filter()), text) == ["spam"]


def test_with_a_vocabulary_a_guess_makes_only_known_words():
    guess = Guesser(["free", "prize", "win", "to", "day", "today"]).guess
    assert guess("fr ee, freeprize\nw i n pr!z3 to day naïve") == (
        "free, free prize\nwin prize to day naïve"
    )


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
