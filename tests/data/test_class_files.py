"""Files that hold a class, a message on each line. The texts are model-written."""

import textwrap

import pytest

from shared.errors import InputError

HONEST = [f"see you at {n}" + ", and bring the notes" * (n % 3) for n in range(30)]
UNWANTED = [f"Win {n} prizes" + " if you call today" * (n % 4) for n in range(24)]
LETTER = "Dear Sam,\n" + "\n".join(HONEST) + "\nYours,\nKim\n"
WRAPPED = textwrap.fill(" ".join(HONEST * 3), 72)
PARAGRAPHS = "\n\n".join(UNWANTED)
MAIL = "Subject: prizes\n" + "\n".join(UNWANTED)


def files(names, end="\n"):
    return {name: end.join((HONEST, UNWANTED)[n % 2]) for n, name in enumerate(names.split())}


def pairs(honest, unwanted):
    return [(text, honest) for text in HONEST] + [(text, unwanted) for text in UNWANTED]


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        ("texts.ham texts.spam", "ham spam"),
        ("inbox.ham junk.spam", "ham spam"),
        ("rt-polarity.neg rt-polarity.pos", "neg pos"),
        ("ham/all.txt spam/all.txt", "ham spam"),
        ("ham/ham.txt spam/spam.txt", "ham spam"),
        ("0/export.txt 1/export.txt", "0 1"),
        ("ham_messages.txt spam_texts.txt", "ham spam"),
        ("fine.txt scam.txt", "fine scam"),
        ("train/ok.txt train/abuse.txt test/ok.txt test/abuse.txt", "ok abuse"),
        ("ham/train.txt spam/train.txt ham/test.txt spam/test.txt", "ham spam"),
        ("may/texts.ham may/texts.spam june/texts.ham june/texts.spam", "ham spam"),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_message_on_each_line(load_folder, names, classes, end):
    expected = pairs(*classes.split()) * (len(names.split()) // 2)
    assert sorted(load_folder(files(names, end))) == sorted(expected)


@pytest.mark.parametrize(
    "other",
    [
        {"about.txt": "Collected in May.\nAsk before sharing."},
        {"train.py": "import sys\n" * 30},
        {"model.bin": bytes(range(256)) * 9},
        {"docs/README": "About"},
    ],
)
def test_other_files_beside_the_classes_are_left_out(load_folder, caplog, other):
    assert load_folder(files("texts.ham texts.spam") | other) == pairs("ham", "spam")
    assert "left out 1 file" in caplog.text


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        ("0.txt 1.txt", "0 1"),
        ("texts.0 texts.1", "0 1"),
        ("billing.txt login.txt", "billing login"),
        ("ham_1.txt spam_1.txt", "ham spam"),
        ("ham/lunch.txt spam/offer.txt", "lunch offer"),
    ],
)
def test_where_both_readings_are_likely_the_user_is_asked(load_folder, names, classes):
    with pytest.raises(InputError, match="--one-per file or --one-per line"):
        load_folder(files(names))
    assert load_folder({}, one_per="line", label_from="file") == pairs(*classes.split())
    assert [text for text, _ in load_folder({}, one_per="file")] == [*files(names).values()]


@pytest.mark.parametrize("text", [LETTER, WRAPPED, PARAGRAPHS, MAIL, "One\nTwo\nThree"])
@pytest.mark.parametrize(
    "names", ["ham/1.txt spam/1.txt", "ham/lunch.txt spam/offer.txt", "lunch.txt phishing.txt"]
)
def test_a_file_that_is_laid_out_like_a_message_is_one(load_folder, names, text):
    assert [found for found, _ in load_folder(dict.fromkeys(names.split(), text))] == [text] * 2


@pytest.mark.parametrize("first", ["Subject: lunch", "Hello there,", "Lunch?\n\n\n\n"])
def test_a_collection_may_start_like_a_message(load_folder, first):
    found = load_folder({"ham/all.txt": "\n".join([first, *HONEST]), "spam/all.txt": "Win\nCall"})
    assert [text for text, _ in found] == [first.strip(), *HONEST, "Win", "Call"]


def test_a_small_third_class_is_kept(load_folder):
    found = load_folder(files("texts.ham texts.spam") | {"texts.tricks": "One\nTwo"})
    assert found == [*pairs("ham", "spam"), ("One", "tricks"), ("Two", "tricks")]


def test_many_files_in_a_class_are_messages_whatever_they_hold(load_folder):
    names = [f"neg/{n}.txt" for n in range(5)] + ["neg/all.txt", "pos/0.txt"]
    assert len(load_folder(files(" ".join(names)))) == 7
