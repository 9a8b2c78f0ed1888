import unicodedata
from random import Random

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from oracle_service.guards import fold, guarded
from oracle_service.guards.estimators import GuardedClassifier
from oracle_service.guards.guessing import Guesser
from oracle_service.guards.numbers import undo_numbers
from shared.disguises import disguised_copy
from shared.disguises.numbers import NUMBERS
from tests.oracle_service.honest_texts import HONEST
from tests.oracle_service.test_guard import spam_filter, verdicts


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
        ("fr\u00adee", "free"),
        ("fr\u200cee бес\u2060платно 무\u200b료", "free бесплатно 무료"),
        ("frｅe ᶠʳᵉᵉ", "free free"),
        ("wіn a cαsh prize", "win a cash prize"),
        ("p-r-i-z-e", "prize"),
        ("F*R*E*E", "FREE"),
        ("д е н ь г и", "деньги"),
        ("𝐟𝐫𝐞𝐞 ทำกำไร ㅋㅋ և \u095b", "free ทำกำไร ㅋㅋ և \u095b"),
        ("免\u200b费 领*取*奖*品", "免费 领取奖品"),
    ],
)
def test_sure_disguises_are_folded(disguised, plain):
    assert fold(disguised) == plain


@pytest.mark.parametrize("text", ["frée", "fr33", "fr-ee", "ƒɍee", "fr\u2009ee", "a_free_prize"])
def test_a_guess_catches_disguises_that_honest_text_has_too(text):
    assert verdicts(spam_filter(), text) == ["ham"]
    assert verdicts(guarded(spam_filter()), text) == ["spam"]


@pytest.mark.parametrize(
    "text",
    [
        "F R E E",
        "f.r.e.e",
        "f/r/e/e",
        "pri\u00adze",
        "\u200bfree",
        "ｆree",
        "fᴿee",
        "ρrize",
        "ｆｒｅｅ 中",
    ],
)
def test_what_may_be_honest_is_left_to_the_guess(text):
    assert fold(text) == text
    assert verdicts(guarded(spam_filter()), text) == ["spam"]


def test_typesetting_is_kept_and_the_guess_reads_through_it():
    text = "Donau\u00addampf\u00adschiff, Ra\u00addi\u00ado, Auf\u200clage, pr\u00advní"
    assert fold(text) == text
    assert Guesser(["radio"]).guess(text) == "Donaudampfschiff, Radio, Auflage, první"


def test_short_russian_words_are_not_guessed_to_be_english():
    text = "а я не с ним"
    assert Guesser(["a", "he", "c"]).guess(text) == text


def test_the_guess_keeps_the_gaps_between_khmer_words_but_not_those_between_letters():
    assert Guesser().guess("រង្វាន់\u200bលុយ") == "រង្វាន់\u200bលុយ"
    assert Guesser().guess("លុ\u200bយ\u200bរង្វាន់") == "លុយរង្វាន់"


@pytest.mark.parametrize("family", ["invisible", "lookalikes", "splitting"])
def test_the_guess_keeps_ordinary_letters_that_nfkc_would_split(family):
    for seed in range(20):
        assert "ำ" in Guesser().guess(fold(disguised_copy("ทำกำไร " * 9 + "น้ำ", family, seed)))


def test_a_thai_filter_scores_the_same_behind_the_guard():
    spam, ham = ["กำไรงาม ประจำวัน", "แนะนำเว็บ กำไรดี"], ["เจอกันที่ร้าน", "ถึงบ้านแล้วนะ"]
    bare = make_pipeline(TfidfVectorizer(analyzer="char_wb"), LogisticRegression())
    bare.fit(spam + ham, ["spam", "spam", "ham", "ham"])
    texts = ["แนะนำกำไรประจำ", "กำลังถึงร้านแล้ว"]
    assert bare.predict(texts).tolist() == ["spam", "ham"]
    np.testing.assert_array_equal(
        GuardedClassifier(bare).predict_proba(texts), bare.predict_proba(texts)
    )


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0301\u200b\u0316", "\uff9e\u0316\u0301"])
def test_no_long_run_of_marks_is_normalised(marks, monkeypatch):
    """Sorting a run of marks takes quadratic time."""
    normalize, lengths = unicodedata.normalize, []

    def measured(form, text):
        lengths.append(len(text))
        return normalize(form, text)

    monkeypatch.setattr(unicodedata, "normalize", measured)
    guarded(spam_filter()).probabilities(["é" + marks * 2000])
    assert 0 < max(lengths) < 100


def test_with_a_vocabulary_a_guess_makes_only_known_words():
    guess = Guesser(["free", "prize", "win", "to", "day", "today"]).guess
    assert guess("S/M/L/X F R E E, F.R.E.E.P.R.I.Z.E") == "S/M/L/X FREE, FREE PRIZE"
    assert guess("fr ee, freeprize\nw i n pr!z3 to day naïve") == (
        "free, free prize\nwin prize to day naïve"
    )


@pytest.mark.parametrize("disguise", NUMBERS.disguises, ids=lambda each: each.name)
@pytest.mark.parametrize("plain", ["09061701461", "87121", "£1250", "win@prize.example"])
def test_the_guess_reads_a_disguised_number_or_link_as_it_was(disguise, plain):
    assert Guesser().guess(f"call {disguise.change(plain, Random(0))} now") == f"call {plain} now"


@pytest.mark.parametrize(
    "text", ["see you at 5 or 6", "won 4-1 at home", "one of two", "a 10l can"]
)
def test_the_guess_leaves_small_numbers_alone(text):
    assert undo_numbers(text) == text
