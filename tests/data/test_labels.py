import io
import json

import pyarrow
import pyarrow.parquet
import pytest

from shared.data import load_messages
from shared.errors import InputError
from tests.data.examples import SENTENCES, delimited, json_lines, lines, parquet, workbook

TAGS = [["rude", "advert"], [], ["advert"], ["rude"]]
TAGGED = list(zip(SENTENCES, TAGS, strict=False))
RECORDS = [{"text": text, "labels": tags} for text, tags in TAGGED]
MULTI_LABEL = {
    "list.jsonl": json_lines(RECORDS),
    "list.parquet": parquet(RECORDS),
    "list.csv": delimited([("text", "labels"), *TAGGED]),
    "flags.csv": delimited(
        [("text", "rude", "advert")] + [(t, int("rude" in x), "advert" in x) for t, x in TAGGED]
    ),
    "cats.jsonl": json_lines(
        {"text": t, "cats": {k: float(k in x) for k in ("rude", "advert")}} for t, x in TAGGED
    ),
    "fasttext.txt": lines(
        "{label}{text}", [(t, "".join(f"__label__{k} " for k in x)) for t, x in TAGGED]
    ),
}


def labels(rows):
    return [label for _, label in rows]


@pytest.mark.parametrize("name", MULTI_LABEL)
def test_one_of_several_labels_has_to_be_picked(load, name):
    with pytest.raises(InputError, match=r"multi-label.*'rude', 'advert'.*--pick-label"):
        load(name, MULTI_LABEL[name])
    for pick, expected in {
        "Rude": ["rude", "not rude", "not rude", "rude"],
        "advert,rude": ["advert", "other", "advert", "rude"],
        "any": ["flagged", "clean", "flagged", "flagged"],
        "first": ["rude", None, "advert", "rude"],
    }.items():
        found = load(name, MULTI_LABEL[name], pick_label=pick)
        assert found == list(zip(SENTENCES, expected, strict=False))
    with pytest.raises(InputError, match="no message has the label 'nice'"):
        load(name, MULTI_LABEL[name], pick_label="nice")


def test_labels_joined_in_a_cell_are_split_only_when_one_is_picked(load, caplog):
    content = delimited([("text", "label"), *((t, "|".join(x)) for t, x in TAGGED)])
    assert labels(load("a.csv", content))[0] == "rude|advert"
    assert "--pick-label" in caplog.text
    assert labels(load("a.csv", content, pick_label="first"))[0] == "rude"


def test_flags_that_exclude_each_other_are_classes(load):
    rows = [(text, n % 2, 1 - n % 2) for n, text in enumerate(SENTENCES)]
    assert labels(load("a.csv", delimited([("text", "bad", "good"), *rows]))) == ["good", "bad"] * 3


QUEUES = "text,label\na,US\nb,us\nc,Card_Lost\nd,\n"


def test_case_is_kept_on_request_and_a_merge_is_reported(load, load_folder, caplog):
    assert labels(load("a.csv", QUEUES, keep_case=True)) == ["US", "us", "Card_Lost", None]
    assert "merged" not in caplog.text
    assert labels(load("a.csv", QUEUES)) == ["us", "us", "card_lost", None]
    assert "merged the labels 'US' and 'us'. --keep-case" in caplog.text
    files = {"Billing/1.txt": "a", "SPAM/1.txt": "b"}
    assert labels(load_folder(files, keep_case=True)) == ["Billing", "SPAM"]


@pytest.mark.parametrize(
    ("renames", "expected"),
    [
        (["1=0", "2=1"], ["0", "1", "3", None]),
        (["1=2,2=1"], ["2", "1", "3", None]),
        (["1,3=Odd"], ["odd", "2", "odd", None]),
        (["2=spam", "*=ham"], ["ham", "spam", "ham", None]),
        (["=ham"], ["1", "2", "3", "ham"]),
    ],
)
def test_labels_are_renamed_once(load, renames, expected):
    content = "text,label\na,1\nb,2\nc,3\nd,\n"
    assert labels(load("a.csv", content, rename_label=renames)) == expected


def test_a_rename_that_does_nothing_is_reported(load, caplog):
    load("a.csv", QUEUES, rename_label=["uk=eu"])
    assert "uk=eu fits no label" in caplog.text
    with pytest.raises(InputError, match="takes OLD=NEW"):
        load("a.csv", QUEUES, rename_label=["us"])


def test_kinds_of_ham_stay_apart_until_they_are_merged(load_folder, caplog):
    files = {"ham_old/1": "a", "not_spam/1": "b", "spam_3/1": "c"}
    assert labels(load_folder(files)) == ["ham_old", "not_spam", "spam_3"]
    assert "--rename-label 'ham_old=ham,spam_3=spam'" in caplog.text
    merged = load_folder(files, rename_label=["ham*,not*=ham", "spam*=spam"])
    assert labels(merged) == ["ham", "ham", "spam"]


def test_no_option_is_ignored(load, load_folder, caplog):
    files = {"ham/1.txt": "a", "spam/1.txt": "b"}
    book = workbook(Spam=[["text"], ["win"]])
    assert labels(load_folder(files, label_column="none")) == [None, None]
    assert labels(load("a.xlsx", book, label_column="none", encoding="cp1251")) == [None]
    assert "--encoding cp1251 does not apply" in caplog.text
    assert {message.label for message in load_messages("sample", label_column="none")} == {None}
    for option in ("text_column", "label_column"):
        with pytest.raises(InputError, match="has no columns"):
            load_folder(files, **{option: "body"})


def test_class_names_in_a_parquet_schema(load):
    features = {"label": {"names": ["Calm", "Angry"], "_type": "ClassLabel"}}
    table = pyarrow.table({"text": ["a", "b", "c"], "label": [1, 0, -1]})
    out = io.BytesIO()
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pyarrow.parquet.write_table(table.replace_schema_metadata(metadata), out)
    assert labels(load("a.parquet", out.getvalue())) == ["angry", "calm", None]


def test_prodigy_exports(load, caplog):
    answers = {"a": "accept", "b": "ignore", "c": "reject"}
    binary = [{"text": text, "label": "RUDE", "answer": each} for text, each in answers.items()]
    assert load("a.jsonl", json_lines(binary)) == [("a", "rude"), ("c", "not rude")]
    assert "left out 1 record (the annotator's answer is 'ignore'): '2'" in caplog.text
    choice = [{"text": text, "accept": ["rude"], "answer": each} for text, each in answers.items()]
    assert load("a.jsonl", json_lines(choice)) == [("a", "rude")]


def annotation(choice, **more):
    return {"result": [{"from_name": "tone", "value": {"choices": [choice]}}], **more}


def test_label_studio_exports(load, caplog):
    tasks = {
        "most": [annotation("Rude"), annotation("Calm"), annotation("Calm")],
        "truth": [annotation("Rude", ground_truth=True), annotation("Calm")],
        "tie": [annotation("Rude"), annotation("Calm")],
        "skipped": [annotation("Rude", was_cancelled=True)],
        "open": [],
    }
    content = json.dumps(
        [{"data": {"body": text}, "annotations": each} for text, each in tasks.items()]
    )
    expected = [("most", "calm"), ("truth", "rude"), ("open", None)]
    assert load("a.json", content) == expected
    assert load("a.json", content, text_column="data.body", label_column="tone") == expected
    assert "disagree" in caplog.text and "skipped it" in caplog.text
    with pytest.raises(InputError, match="no column 'mood'"):
        load("a.json", content, label_column="mood")
