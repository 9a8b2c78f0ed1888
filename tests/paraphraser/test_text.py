"""Sentences, forms and facts: all that needs no model."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from attacker.attacks.phrases.frames import after_comma
from attacker.generators.paraphraser.prompts import edits_of
from attacker.text.edits import apply_edits
from attacker.text.form import Form, sentence_case
from attacker.text.protection import Facts
from attacker.text.sentences import MOST_WORDS, Sentence, split_sentences


def rewrite(text, written):
    form, sentence = Form.of(text), Sentence.whole(text)
    edits = form.edits(sentence, written, form.shown(sentence)[1])
    assert edits is None or not Facts(text).touched_by(edits)
    return edits and apply_edits(text, edits)


def test_sentences_end_at_marks_and_lines_but_never_inside_a_fact():
    text = "Subject: Big news for you\nWow! It costs £1.50 a day.Call us on a.example now. Bye!"
    assert [each.text for each in split_sentences(text)] == [
        "Big news for you",
        "Wow! It costs £1.50 a day.",
        "Call us on a.example now. Bye!",
    ]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.sampled_from(["word ", "end. ", ", ", "\n", "长" * 30, "£5 ", " "]), max_size=120)
)
def test_sentences_hold_every_word_once_and_stay_short(pieces):
    text = "".join(pieces)
    sentences = split_sentences(text)
    assert all(text[each.start : each.end] == each.text for each in sentences)
    assert "".join("".join(each.text for each in sentences).split()) == "".join(text.split())
    assert all(each.text.count("word") <= MOST_WORDS for each in sentences)


def test_long_facts_have_stand_ins_and_come_back_letter_for_letter():
    text = "Txt QUIZ to 80155 or see www.Quiz-Night.example/a?b=1 or call 09061701461"
    shown = Form.of(text).shown(Sentence.whole(text))[0]
    assert shown == "Txt QUIZ to 80155 or see site.com or call 0800"
    assert (
        rewrite(text, "just send quiz to 80155, go to site.com or ring 0800")
        == "just send QUIZ to 80155, go to www.Quiz-Night.example/a?b=1 or ring 09061701461"
    )


@pytest.mark.parametrize("written", ["pay for 2", "pay £50 for 2", "2 for £5", "pay £5 for 25"])
def test_a_rewrite_that_loses_changes_or_swaps_a_fact_is_dropped(written):
    assert rewrite("Only £5 for 2", written) is None


def test_a_sample_may_stutter_only_where_the_original_does():
    def kept(text, written):
        return bool(edits_of(Sentence.whole(text), Form.of(text), written))

    assert kept("go on, buy it", "come on, get it")
    assert not kept("go on, buy it", "go, go, go, get it")
    assert kept("go, go, go, buy it", "go, go, go, get it")


def test_a_tokenised_message_is_read_plainly_and_written_back_tokenised():
    text = "don ' t miss it , only $ 60 today !"
    assert Form.of(text).shown(Sentence.whole(text))[0] == "don't miss it, only $60 today!"
    assert rewrite(text, "Be sure to go, it's $60.") == "be sure to go , it ' s $ 60 ."


def test_a_lower_case_subject_and_a_trailing_currency_sign_keep_their_spaces():
    assert Form.of("subject: save now , or never") == Form(lower_case=True, spaced=True)
    text = "pills cost 64 $ creams cost less"
    assert Form.of(text).shown(Sentence.whole(text))[0].endswith("$ creams cost less")


def test_a_spaced_out_link_keeps_its_country():
    text = "see shop . net . au today"
    assert rewrite(text, "visit shop.net now") is None
    assert rewrite(text, "visit shop.net.au now") == "visit shop . net . au now"


@pytest.mark.parametrize(
    ("text", "written", "expected"),
    [
        ("Your prize is here", None, "your prize is here"),
        ("Your prize is here", "The prize is here", "the prize is here"),
        ("Your prize is here", "Your gift is here", "your gift is here"),
        ("I have a prize", None, "I have a prize"),
        ("Orbicell has a prize", None, "Orbicell has a prize"),
        ("New Tones are here", None, "New Tones are here"),
    ],
)
def test_only_a_capital_that_opens_the_sentence_goes_after_a_comma(text, written, expected):
    sentence = Sentence.whole(text)
    edits = Form().edits(sentence, written, []) if written else ()
    assert apply_edits(text, after_comma(sentence, edits)) == expected


def test_chat_gets_the_capitals_of_a_message_that_has_them():
    assert sentence_case("ok, i'll stop. bye, e.g. now") == "Ok, I'll stop. Bye, e.g. now"
    assert sentence_case("and so on", opens=False) == "and so on"
