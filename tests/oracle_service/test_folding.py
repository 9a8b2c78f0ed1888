import numpy as np
import pytest

from oracle_service.guards import fold, guarded
from oracle_service.guards.guessing import Guesser
from tests.oracle_service.test_guard import spam_filter, verdicts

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
