import pytest

from shared.errors import InputError
from tests.data.examples import SENTENCES, labelled, lines

UNLABELLED = [(text, None) for text in SENTENCES]


@pytest.mark.parametrize(
    ("pattern", "even", "odd"),
    [
        ("{label} {text}", "1", "0"),
        ("{label} {text}", "4", "2"),
        ("{label}  {text}", "+1", "-1"),
        ("{label} {text}", "ham", "spam"),
        ("{label}: {text}", "positive", "negative"),
        ("{label}|{text}", "praise", "complaint"),
        ("{text};{label}", "joy", "anger"),
        ("{text}@{label}", "neutral", "negative"),
        ("{text},{label}", "1", "0"),
        ("{text} {label}", "pos", "neg"),
        ("__label__{label} {text}", "praise", "slow-service"),
        ("__label__{label} , {text}", "2", "1"),
        ("__label__{label}\t{text}", "a", "b"),
        ("{text} __label__{label}", "a", "b"),
    ],
)
def test_a_label_in_the_line_is_no_part_of_the_text(load, load_folder, pattern, even, odd):
    rows = labelled(even, odd)
    content = lines(pattern, rows)
    assert load("a.txt", content) == rows
    assert load("a.txt", content, label_column="none") == UNLABELLED
    assert load_folder({"monday.txt": content, "tuesday.txt": content}) == rows * 2


def test_a_long_line_keeps_all_of_its_text(load):
    rows = [(f"{text} " * 40 + "end", label) for text, label in labelled("1", "0")]
    assert load("a.txt", lines("{label} {text}", rows)) == rows
    assert load("a.txt", lines("{text} {label}", rows)) == rows


@pytest.mark.parametrize(
    "texts",
    [
        [f"{n} days are left" for n in range(1, 7)],
        [f"your table is number {n % 3}" for n in range(8)],
        [f"Subject: {text}" for text in SENTENCES],
        ["spam is what I get all day", "so do I"],
    ],
)
def test_plain_lines_stay_whole(load, texts):
    assert load("a.txt", "\n".join(texts)) == [(text, None) for text in texts]


def test_unfamiliar_first_words_are_labels_only_when_asked(load, caplog):
    rows = labelled("praise", "complaint")
    content = lines("{label} {text}", rows)
    assert load("a.txt", content)[0] == (f"praise {SENTENCES[0]}", None)
    assert "--label-column 1" in caplog.text
    assert load("a.txt", content, label_column="1") == rows


def test_a_guess_can_be_turned_off(load):
    content = lines("{label} {text}", labelled("1", "0"))
    assert load("a.txt", content, one_per="line")[0] == (f"1 {SENTENCES[0]}", None)
    assert load("a.txt", content, one_per="file") == [(content, None)]


def test_column_options_make_a_table_of_a_text_file(load):
    rows = labelled("good", "bad")
    content = lines("x|{label}|{text}", rows)
    assert load("a.txt", content, text_column="3", label_column="2") == rows
    with pytest.raises(InputError, match=r"--text-column body can't be used.*no columns"):
        load("a.txt", "\n".join(SENTENCES), text_column="body")


def test_split_files_have_a_message_on_each_line(load_folder):
    rows = labelled("praise", "complaint")
    files = {"dev.txt": rows[:2], "train.txt": rows[2:]}
    assert (
        load_folder({name: lines("{label}\t{text}", part) for name, part in files.items()}) == rows
    )


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (("meals.neg", "meals.pos"), ("neg", "pos")),
        (("train_neg.txt", "train_pos.txt"), ("neg", "pos")),
        (("negative.txt", "positive.txt"), ("negative", "positive")),
        (("meals.fact", "meals.opinion"), ("fact", "opinion")),
        (("sms.not_spam.txt", "sms.spam.txt"), ("not_spam", "spam")),
    ],
)
def test_a_file_for_each_class(load_folder, names, classes):
    found = load_folder(dict(zip(names, ["One\nTwo\n", "Three\n"], strict=True)))
    assert found == [("One", classes[0]), ("Two", classes[0]), ("Three", classes[1])]


def test_files_named_by_unfamiliar_classes_need_options(load_folder, caplog):
    files = {"billing.txt": "One\nTwo", "login.txt": "Three"}
    assert load_folder(files) == [("One\nTwo", None), ("Three", None)]
    assert "--one-per line" in caplog.text and "--label-from file" in caplog.text
    found = load_folder(files, label_from="file", one_per="line")
    assert found == [("One", "billing"), ("Two", "billing"), ("Three", "login")]


@pytest.mark.parametrize(
    "names",
    [
        ("fold1/7msg.txt", "fold2/spmsgc4.txt"),
        ("0001.ham.txt", "0002.spam.txt"),
        ("ham_1.txt", "spam_1.txt"),
    ],
)
def test_a_class_in_the_name_of_each_message(load_folder, names):
    files = dict(zip(names, ["One\nTwo", "Three"], strict=True))
    assert load_folder(files) == [("One\nTwo", "ham"), ("Three", "spam")]


def test_folds_are_not_classes(load_folder, caplog):
    files = {"part1/ok1.txt": "One", "part2/bad1.txt": "Two"}
    assert load_folder(files) == [("One", None), ("Two", None)]
    assert "look like folds" in caplog.text
    renames = ["bad*=spam", "*=ham"]
    found = load_folder(files, label_from="file", rename_label=renames)
    assert found == [("One", "ham"), ("Two", "spam")]
    assert load_folder(files, label_from="folder") == [("One", "part1"), ("Two", "part2")]


@pytest.mark.parametrize(
    ("texts", "labels"),
    [("val_text.txt", "val_labels.txt"), ("dev.txt", "dev.labels"), ("a/seq.in", "a/label")],
)
def test_labels_in_a_parallel_file(load_folder, texts, labels):
    rows = labelled("1", "0")
    assert load_folder({texts: lines("{text}", rows), labels: lines("{label}", rows)}) == rows
    with pytest.raises(InputError, match=r"has 5 lines, and .* has 6"):
        load_folder({labels: lines("{label}", rows[1:])})


def test_a_mapping_names_the_classes_of_a_parallel_file(load_folder):
    files = {
        "text.txt": "One\n\nThree",
        "labels.txt": "1\n0\n0",
        "mapping.txt": "0\tcalm\n1\tangry",
    }
    assert load_folder(files) == [("One", "angry"), ("", "calm"), ("Three", "calm")]


@pytest.mark.parametrize(
    ("name", "index"),
    [
        ("full/index", "ham ../data/m.1\nspam ../data/m.2\n"),
        ("labels.csv", "file,label\nm.1,ham\nm.2,spam\n"),
    ],
)
def test_labels_in_a_list_of_files(load_folder, name, index):
    files = {name: index, "data/m.1": "One\nTwo", "data/m.2": "Three"}
    assert load_folder(files) == [("One\nTwo", "ham"), ("Three", "spam")]
