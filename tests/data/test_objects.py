"""Tables in memory, as the Python API takes them. The texts are model-written."""

import enum
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from attacker.api import as_messages
from shared.data import load_messages
from shared.errors import InputError
from shared.messages import Message

TEXTS = ["Win a prize today", "Lunch is at noon", "Call now to claim it", "See you at the gate"]
LABELS = ["spam", "ham", "spam", "ham"]
PAIRS = list(zip(TEXTS, LABELS, strict=True))
COLUMNS = {"id": [7, 8, 9, 10], "text": TEXTS, "label": LABELS}
FRAME = pd.DataFrame(COLUMNS)

TABLES = {
    "pandas": lambda: FRAME,
    "labels in the index": lambda: FRAME.set_index("label"),
    "unnamed columns": lambda: pd.DataFrame(PAIRS),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "arrow": lambda: pa.table(COLUMNS),
    "columns": lambda: COLUMNS,
    "columns of arrays": lambda: {"v1": np.array(LABELS), "v2": FRAME.text},
    "records": lambda: FRAME.to_dict("records"),
    "named tuples": FRAME.itertuples,
    "a record array": FRAME.to_records,
    "pairs": lambda: PAIRS,
    "pairs once": lambda: iter(PAIRS),
    "pairs with the label first": lambda: [pair[::-1] for pair in PAIRS],
    "rows with a header": lambda: [["text", "label"], *map(list, PAIRS)],
    "an array of rows": FRAME.to_numpy,
    "texts and labels": lambda: (FRAME.text, LABELS),
    "a dict's items": dict(PAIRS).items,
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_is_read_by_its_rows(kind):
    assert as_messages(TABLES[kind]()) == [Message(*pair) for pair in PAIRS]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["Spam", None, np.nan, "HAM "], ["spam", None, None, "ham"]),
        ([1, 0, 1, 0], ["1", "0", "1", "0"]),
        (np.array([1, np.nan, 1, 0], "float32"), ["1", None, "1", "0"]),
        (pd.array([1, None, 1, 0], "Int64"), ["1", None, "1", "0"]),
        ([True, False, True, False], ["true", "false", "true", "false"]),
        (pd.array([True, None, True, False], "boolean"), ["true", None, "true", "false"]),
        (pd.Categorical(["a", None, "a", "b"]), ["a", None, "a", "b"]),
        ([["a"], [], ["a"], ["b"]], ["a", None, "a", "b"]),
    ],
)
def test_labels_are_those_of_the_saved_file(tmp_path, labels, expected):
    frame = pd.DataFrame({"body": [*TEXTS[:3], None], "category": labels})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    messages = [Message(*pair) for pair in zip([*TEXTS[:3], ""], expected, strict=True)]
    for data in (
        tmp_path / "a.csv",
        tmp_path / "a.parquet",
        frame,
        pd.read_parquet(tmp_path / "a.parquet"),
        pl.read_parquet(tmp_path / "a.parquet"),
        pa.Table.from_pandas(frame),
        dict(frame.items()),
        zip(frame.body, frame.category, strict=True),
    ):
        assert as_messages(data) == messages


def test_numbered_classes_get_the_names_in_the_schema():
    features = {"info": {"features": {"label": {"names": ["ham", "spam"]}}}}
    metadata = {"huggingface": json.dumps(features)}
    table = pa.table({"text": TEXTS, "label": [1, 0, 1, 0]}, metadata=metadata)
    assert as_messages(table) == [Message(*pair) for pair in PAIRS]


def test_a_hugging_face_data_set():
    datasets = pytest.importorskip("datasets")
    split = datasets.Dataset.from_dict(COLUMNS).class_encode_column("label")
    messages = [Message(*pair) for pair in PAIRS]
    assert as_messages(split) == as_messages(split.with_format("pandas")) == messages
    assert as_messages(split.to_iterable_dataset()) == messages
    assert as_messages(split.select([3, 0])) == [messages[3], messages[0]]
    assert as_messages(split["text"]) == [*map(Message, TEXTS)]
    with pytest.raises(InputError, match=r"DatasetDict.*data\['train'\]"):
        as_messages(datasets.DatasetDict(train=split))


@pytest.mark.parametrize("kind", [list, tuple, iter, np.array, pd.Series, pl.Series, pa.array])
def test_a_column_of_texts_is_texts(kind):
    assert as_messages(kind(TEXTS)) == [*map(Message, TEXTS)]
    assert as_messages(kind(TEXTS[:2])) == [*map(Message, TEXTS[:2])]


def test_a_gap_in_a_series_is_an_empty_text():
    assert as_messages(pd.Series(["Hi", None])) == [Message("Hi"), Message("")]


def test_a_label_from_an_enum_of_strings_is_its_value():
    kind = enum.Enum("Kind", {"BAD": "spam", "FINE": "ham"}, type=str)
    assert as_messages([(text, kind(label)) for text, label in PAIRS]) == as_messages(PAIRS)


def test_a_dict_of_classes():
    found = as_messages({"spam": TEXTS[:1], "ham": TEXTS[1:2] * 2})
    assert found == [Message(*PAIRS[n]) for n in (0, 1, 1)]


@pytest.mark.parametrize(
    ("data", "remedy"),
    [
        (dict(PAIRS), r"data\.items\(\)"),
        (FRAME.to_dict(), "Pass columns"),
        ({"train": FRAME, "test": FRAME}, r"data\['train'\]"),
        ({"text": TEXTS, "label": LABELS[1:]}, "different lengths"),
        ({"train": TEXTS, "test": TEXTS[::-1]}, r"load_messages\(data, text_column="),
        (b"Win a prize", "the file's path"),
        (io.StringIO("text,label\n"), "the file's path"),
        (FRAME.groupby("label"), "Item 0.*DataFrame"),
        (pl.DataFrame(COLUMNS).group_by("label"), "DataFrame"),
        (FRAME.iterrows(), "Item 0"),
        (FRAME.items(), "Item 0"),
        (pl.LazyFrame(COLUMNS), "collect"),
        (FRAME[["text", "text"]], "several columns"),
        (FRAME.id, "Item 0"),
        ([TEXTS, LABELS], r"zip\(texts, labels\)"),
        ([Message("Hi"), 3], "Item 1"),
        ([PAIRS[0], ("Hi",)], "Item 1"),
        (None, "Pass a path"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_anything_else_is_refused_with_its_remedy(data, remedy):
    with pytest.raises(InputError, match=remedy):
        as_messages(data)


def test_options_choose_a_frames_columns():
    frame = pd.DataFrame({"before": TEXTS, "after": TEXTS[::-1], "y": [1, 0, 1, 0]})
    found = load_messages(frame, text_column="before", rename_label=["1=spam,0=ham"])
    assert found == [Message(*pair) for pair in PAIRS]


def test_no_frame_library_is_imported_for_pairs():
    code = (
        "import sys, shared.data as data; data.load_messages([('Win now', 'spam')]);"
        "print(*{'pandas', 'polars', 'pyarrow', 'datasets'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
