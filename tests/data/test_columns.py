import pytest

from shared.data import match_label
from shared.errors import InputError
from tests.data.examples import delimited, json_lines, labelled

WIDE = delimited(
    [("Id", "Question", "Our Answer", "Team", "Mood")]
    + [
        (n, f"is part {n} in stock", f"part {n} is not", "ab"[n % 2], "xy"[n // 3])
        for n in range(6)
    ]
)


def test_ambiguous_texts_are_refused_with_the_candidates(load):
    with pytest.raises(InputError, match=r"2 \('Question'\), 3 \('Our Answer'\).*--text-column"):
        load("a.csv", WIDE)
    with pytest.raises(InputError, match=r"named like the text: 1 \('message'\), 2 \('body'\)"):
        load("a.csv", "message,body\na,b\n")


def test_ambiguous_labels_are_refused_with_the_candidates(load):
    with pytest.raises(InputError, match=r"4 \('Team'\), 5 \('Mood'\).*--label-column"):
        load("a.csv", WIDE, text_column="question")


@pytest.mark.parametrize(("text", "label"), [("our_answer", " MOOD"), ("3", "5")])
def test_flags_take_names_or_numbers(load, text, label):
    assert load("a.csv", WIDE, text_column=text, label_column=label)[0] == ("part 0 is not", "x")


def test_labels_can_be_turned_off(load):
    rows = load("a.csv", WIDE, text_column="question", label_column="none")
    assert rows[0] == ("is part 0 in stock", None)


def test_a_flag_that_names_no_column_lists_those_there_are(load):
    with pytest.raises(InputError, match=r"no column 'body'.*1 \('text'\), 2 \('label'\)"):
        load("a.csv", "text,label\nhello,ham\n", text_column="body")
    with pytest.raises(InputError, match="can't be the same column"):
        load("a.csv", "text,label\nhello,ham\n", text_column="1", label_column="1")


def test_unknown_names_are_told_by_what_they_hold_and_reported(load, caplog):
    rows = [(n, "今日は会議がありますので" + "あ" * n, "ja" if n % 2 else "nein") for n in range(4)]
    assert load("a.csv", delimited([("Nr", "Inhalt", "Werbung"), *rows])) == [r[1:] for r in rows]
    assert "column 2 ('Inhalt') for the text" in caplog.text
    assert "column 3 ('Werbung') for the label" in caplog.text


def test_the_plainest_name_wins_and_the_others_are_reported(load, caplog):
    record = {"message": "b", "text": "a b", "label": 1, "label_text": "spam"}
    assert load("a.jsonl", json_lines([record])) == [("a b", "1")]
    assert "not 4 ('label_text')" in caplog.text


def test_a_column_of_addresses_is_not_the_text(load):
    content = "email,note,spam\na@example.com,win a prize now,1\nb@example.com,see you at noon,0\n"
    assert load("a.csv", content) == [("win a prize now", "1"), ("see you at noon", "0")]


def test_a_number_for_each_row_is_not_a_label(load):
    assert load("a.csv", "id,text\n1,a\n2,b\n") == [("a", None), ("b", None)]


def test_nested_fields_have_dotted_names(load):
    content = json_lines([{"mail": {"body": "hello"}, "review": {"verdict": "Ham"}}])
    rows = load("a.jsonl", content, text_column="mail.body", label_column="review.verdict")
    assert rows == [("hello", "ham")]


@pytest.mark.parametrize(
    ("label", "classes", "expected"),
    [
        (" Spam ", ["ham", "spam"], "spam"),
        ("not spam", ["NOT_SPAM", "SPAM"], "NOT_SPAM"),
        ("1", ["-1", "0"], None),
        ("Spam", ["Spam", "spam"], "Spam"),
        ("SPAM", ["Spam", "spam"], None),
    ],
)
def test_match_label(label, classes, expected):
    assert match_label(label, classes) == expected


def test_several_columns_are_joined_on_request(load, caplog):
    content = "Subject,Body,label\nLunch,At noon?,ham\n,Win now,spam\n"
    assert load("a.csv", content) == [("At noon?", "ham"), ("Win now", "spam")]
    assert "--text-column Subject,Body joins it" in caplog.text
    for columns in ("subject, body", "1,2"):
        joined = load("a.csv", content, text_column=columns)
        assert joined == [("Lunch\nAt noon?", "ham"), ("Win now", "spam")]
    with pytest.raises(InputError, match="join them with --text-column 2,3"):
        load("a.csv", WIDE)


@pytest.mark.parametrize(
    "date", ["Sat Jun 0{} 08:15:00 CEST 2011", "Friday, {} May 2020 at 9:05 pm"]
)
def test_dates_are_not_sentences(load, date):
    rows = labelled("0", "4")
    content = delimited((label, date.format(n), text) for n, (text, label) in enumerate(rows))
    assert load("a.csv", content) == rows
