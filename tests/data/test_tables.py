import bz2
import csv
import gzip
import json
import lzma
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shared.data import reading, records
from shared.errors import InputError
from tests.data.examples import (
    HEADER,
    RECORDS,
    ROWS,
    delimited,
    json_lines,
    parquet,
    tarred,
    workbook,
    zipped,
)

TABLE = [HEADER, *ROWS]
CSV = delimited(TABLE)
TEXTS, LABELS = map(list, zip(*ROWS, strict=True))
SAME_ROWS = {
    "plain.csv": CSV,
    "semicolons.csv": delimited(TABLE, delimiter=";"),
    "pipes.csv": delimited(TABLE, delimiter="|"),
    "tabs.tsv": delimited(TABLE, delimiter="\t"),
    "tabs.txt": delimited(TABLE, delimiter="\t"),
    "no-suffix": CSV,
    "all-quoted.csv": delimited(TABLE, quoting=csv.QUOTE_ALL),
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf16.csv": CSV.encode("utf-16"),
    "utf16-no-bom.csv": CSV.encode("utf-16-be"),
    "windows.csv": CSV.replace("\n", "\r\n").encode("cp1252"),
    "excel-line-ends.csv": delimited(TABLE, lineterminator="\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "title.csv": f"Messages\nExported:,Monday\n\n{CSV}",
    "hint.csv": "sep=;\n" + delimited(TABLE, delimiter=";"),
    "fenced.csv": f"```csv\n{CSV}```\n",
    "no-header.csv": delimited(ROWS),
    "title-no-header.csv": "Our export\n" + delimited(ROWS),
    "label-first.tsv": delimited([row[::-1] for row in ROWS], delimiter="\t"),
    "gaps.csv": delimited(row for t, x in TABLE for row in [("", t, "", x, ""), (), ("",) * 5]),
    "untidy.csv": delimited([(" TEXT ", "Label "), *((t, f" {x.upper()}.") for t, x in ROWS)]),
    "other-names.csv": delimited([("v1", "v2", ""), *((x, t, "") for t, x in ROWS)]),
    "index.csv": delimited([("", *HEADER), *((n, *row) for n, row in enumerate(ROWS))]),
    "joined.csv": delimited([*TABLE[:4], HEADER, *TABLE[4:]]),
    "lines.jsonl": json_lines(RECORDS),
    "lines.json": json_lines(RECORDS),
    "lines.txt": json_lines(RECORDS),
    "array.json": json.dumps(RECORDS, indent=2).encode("utf-16"),
    "wrapped.json": json.dumps({"message": "OK", "links": [{"next": 2}], "data": RECORDS}),
    "columns.json": json.dumps({"text": TEXTS, "label": LABELS}),
    "frame.json": json.dumps({"text": dict(enumerate(TEXTS)), "label": dict(enumerate(LABELS))}),
    "split.json": json.dumps({"columns": HEADER, "index": [], "data": ROWS}),
    "by-id.json": json.dumps(dict(enumerate(RECORDS))),
    "pairs.json": json.dumps(ROWS),
    "keys.jsonl": json_lines([*RECORDS[:5], *({"Text ": t, "LABEL": x} for t, x in ROWS[5:])]),
    "results.jsonl": json_lines(
        {"original": t, "label": x, "rewrite": "some other words", "edits": [{"start": 1}]}
        for t, x in ROWS
    ),
    "book.xlsx": workbook(Notes=[["Made on Monday"]], Data=[["Export"], [], *TABLE]),
    "no-header.xlsx": workbook(Data=[(None, *row) for row in ROWS]),
    "table.parquet": parquet(RECORDS),
    "table.csv.gz": gzip.compress(CSV.encode()),
    "table.csv.bz2": bz2.compress(CSV.encode()),
    "table.jsonl.xz": lzma.compress(json_lines(RECORDS).encode()),
    "table.tgz": tarred({"export/table.parquet": parquet(RECORDS), "export/README": b"Hello"}),
    "table.zip": zipped({"book.xlsx": workbook(Data=TABLE), "__MACOSX/._book.xlsx": b"\0"}),
}


@pytest.mark.parametrize("name", SAME_ROWS)
def test_the_way_a_table_is_saved_changes_nothing(load, name):
    assert load(name, SAME_ROWS[name]) == ROWS


texts = st.text(st.characters(codec="utf-8") | st.sampled_from(',;|\t"\n\r '), max_size=30)


@settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(
    rows=st.lists(st.tuples(texts, st.sampled_from(["ham", "spam"])), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
)
def test_any_text_comes_back_exactly(load, rows, separator):
    dicts = [dict(zip(HEADER, row, strict=True)) for row in rows]
    assert load("any.jsonl", json_lines(dicts)) == rows
    padded = [*rows, ("a bare line feed\nand enough plain text " * 20, "ham")]
    table = delimited([HEADER, *padded], delimiter=separator, lineterminator="\r\n")
    if not any(c < " " and c not in "\t\r\n" for text, _ in rows for c in text):
        assert load("any.csv", table) == padded


def test_typed_labels_become_strings(load):
    expected = [("a b c", "1"), ("d e f", "0"), ("g h i", None)]
    rows = [("a b c", 1.0), ("d e f", 0.0), ("g h i", None)]
    dicts = [dict(zip(HEADER, row, strict=True)) for row in rows]
    assert load("a.jsonl", json_lines(dicts)) == expected
    assert load("a.parquet", parquet(dicts)) == expected
    assert load("a.xlsx", workbook(Data=[HEADER, *rows])) == expected
    assert load("a.csv", delimited([HEADER, *rows])) == expected
    assert load("b.jsonl", '{"text": 1.50, "label": true}') == [("1.50", "true")]


def test_a_one_word_message_is_not_taken_for_the_header(load):
    rows = [("see you at noon", "0"), ("Message", "1"), ("win a prize now", "1"), ("a b c", "0")]
    assert load("a.csv", delimited(rows)) == rows


@pytest.mark.parametrize(
    "content",
    [
        'ham\t"Wait for me\nspam\tWin a prize now"\nham\tFine by me\n',
        'ham\t"Wait" she said\nspam\tWin a prize now\n',
        'ham\t"All of it quoted"\nspam\tWin a "prize" now\n',
    ],
)
def test_quotes_in_a_plain_tsv_belong_to_the_text(load, content):
    assert load("sms", content) == [tuple(line.split("\t")[::-1]) for line in content.splitlines()]


def test_a_table_typed_with_spaces_after_commas(load):
    content = 'label, text\nham, "Yes, at noon"\nspam, Win a prize\n'
    assert load("a.csv", content) == [("Yes, at noon", "ham"), ("Win a prize", "spam")]


@pytest.mark.parametrize(
    ("name", "header"), [("a.txt", ""), ("a", ""), ("a.csv", "text\n"), ("a.csv", "Messages\n")]
)
def test_texts_without_labels_keep_their_commas(load, name, header):
    lines = ["[URGENT] Hello, are you there?", "Yes, on my way\x0cnow", "Fine, see you\u2028soon"]
    assert load(name, header + "\n\n".join(lines)) == [(line, None) for line in lines]


def test_json_lists_of_texts(load):
    assert load("a.json", '["one", "two"]') == [("one", None), ("two", None)]
    assert load("a.json", '{"Spam": ["one"], "ham": ["two"]}') == [("one", "spam"), ("two", "ham")]


def test_sheets_named_by_class(load):
    book = workbook(Spam=[["text"], ["win"]], Ham=[["text"], ["hello_x000D_"]])
    assert load("a.xlsx", book) == [("win", "spam"), ("hello\r", "ham")]


def test_half_an_emoji_is_replaced_and_reported_once(load, caplog):
    lines = '{"text": "whole"}\n' + '{"text": "hi \\ud83d"}\n' * 2
    assert load("a.jsonl", lines) == [("whole", None), *[("hi \ufffd", None)] * 2]
    (warning,) = caplog.messages
    assert "in 2 of 3 records, first in record 2" in warning


def test_titles_and_gaps_are_reported(load, caplog):
    load("a.csv", f"Export\n{CSV}no label here,\n")
    assert "above row 2 for a title" in caplog.text
    assert "1 of 11 messages have no text" in caplog.text
    assert "1 of 11 messages have no label" in caplog.text


def test_a_plain_file_loads_without_a_word(load, caplog):
    assert load("a.csv", "id,text,label\n1,hello,ham\n") == [("hello", "ham")]
    assert not caplog.records


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "holds no messages"),
        ("a.csv", "text,label\n", "holds no messages"),
        ("a.csv", "label\nspam\nham\n", "no column holds texts"),
        ("a.csv", "text,label\nfine,ham\nwin, now,spam\n", "line 3 has 3 cells where 2"),
        ("a.csv", "fine by me,0\nwin, now,1\nok then,0\n", "line 2 has 3 cells where 2"),
        ("a.csv", 'text,label\nfine,ham\n"win,spam\nok,ham\n', "row at line 3 don't pair up"),
        ("a.csv", "text\nhello".encode("utf-16")[:-1], "cut short"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b\n{"text": "c"}\n', "starts on line 2"),
        ("a.jsonl", '{"text": "a"}\nnull\n', "record 2 is not a text"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", '{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "'train', 'test'"),
        ("a.xlsx", "text,label", "not a .xlsx file"),
        ("a.xlsx", zipped({"xl/workbook.xml": b"<"}), "workbook can't be read"),
        ("a.parquet", parquet(RECORDS)[:-9], "Parquet file can't be read"),
        ("a.pdf", "%PDF-1.7", "this kind of file can't be read"),
        ("a.bin", bytes(range(8, 255)) * 9, "this kind of file can't be read"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-20], "can't be unpacked"),
        ("a.zip", zipped({"a.csv": CSV})[:-20], "can't be unpacked"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(load, name, content, cause):
    with pytest.raises(InputError, match=cause) as error:
        load(name, content)
    assert name in str(error.value)


@pytest.mark.parametrize("spare", [",,", ",Unnamed: 2,Unnamed: 3"])
def test_a_text_that_spills_into_unnamed_columns_is_put_together(load, spare):
    content = (
        f"v1,v2{spare}\nham,See you then,,\nspam,Win now, or never,really\nham,All is well,,\n"
    )
    assert load("a.csv", content)[1] == ("Win now, or never,really", "spam")


def test_notes_in_an_unnamed_column_stay_out_of_the_text(load):
    content = "label,text,\nham,See you then,checked\nspam,Win it now,\n"
    assert load("a.csv", content) == [("See you then", "ham"), ("Win it now", "spam")]


@pytest.mark.parametrize("separator", ",;\t")
def test_quotes_escaped_with_a_backslash(load, separator):
    rows = ["text|label", r'"Say \"yes\", then go"|ham', r'"Open C:\new \\ now"|spam']
    found = load("a.csv", "\n".join(rows).replace("|", separator))
    assert found == [('Say "yes", then go', "ham"), (r"Open C:\new \ now", "spam")]


def test_a_lone_carriage_return_ends_a_row_only_where_a_row_ends(load):
    expected = [("one\rtwo", "ham"), ("three", "spam")]
    assert load("a.csv", "text,label\none\rtwo,ham\nthree,spam\n") == expected
    assert load("a.csv", "label,text\nham,one\rtwo\nspam,three\n") == expected
    assert load("a.csv", "text,label\none,ham\rtwo,spam\n") == [("one", "ham"), ("two", "spam")]


@pytest.mark.parametrize("shape", ["[%s]", '{"score": NaN, "data": [%s]}'])
def test_too_long_an_array_is_refused_before_its_end_is_read(load, monkeypatch, shape):
    monkeypatch.setattr(reading, "MAX_MESSAGES", 5)
    monkeypatch.setattr(records, "MAX_MESSAGES", 5)
    with pytest.raises(InputError, match="limit of 5 rows"):
        load("a.json", shape % ('{"text": "a"},' * 9 + "not JSON"))
    assert len(load("a.json", shape % ",".join(['{"text": "a", "b": 1}'] * 5))) == 5
    text = 'commas ", in, a, text, [are, not, records, {\\'
    assert load("a.json", shape % json.dumps({"text": text})) == [(text, None)]


@pytest.mark.parametrize(
    ("name", "package"), [("book.xlsx", "openpyxl"), ("table.parquet", "pyarrow")]
)
def test_a_missing_package_is_not_reported_as_a_damaged_file(load, monkeypatch, name, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ModuleNotFoundError, match=package):
        load(name, SAME_ROWS[name])
