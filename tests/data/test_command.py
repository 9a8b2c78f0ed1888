"""`dancin data`, the options that both command lines share, and the ids that it shows."""

import shlex

import pytest
from typer.testing import CliRunner

from attacker.cli.app import app
from shared.data import load_messages
from shared.errors import InputError
from shared.options import DataOptions, Reading, as_arguments
from tests.data.examples import json_lines, mbox, plain_mail, workbook, zipped


def run(*arguments):
    return CliRunner().invoke(app, ["data", *map(str, arguments)], catch_exceptions=False).stdout


def test_it_shows_counts_messages_and_what_was_left_out(tmp_path, caplog):
    files = {"ham/1.txt": "Hi\n\x1b[2J", "spam/1.txt": "Win", "spam/2.txt": "a", "README": "b"}
    (tmp_path / "a.zip").write_bytes(zipped(files))
    assert run(tmp_path / "a.zip", "--first", 1).splitlines() == [
        "3 messages",
        "  2  spam",
        "  1  ham",
        "",
        "First messages",
        "  ham/1.txt  [ham]",
        r"    Hi\n\x1b[2J",
        "",
        "Guessed or left out",
        "  left out 1 file (not messages): 'README'.",
    ]
    assert not caplog.records


def test_warnings_before_an_error_are_not_lost(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("Export\ntext,label\na,ham\n")
    with pytest.raises(InputError):
        run(tmp_path / "a.csv", "--pick-label", "x")
    assert "for a title" in caplog.text


def test_options_come_back_as_the_arguments_that_give_them():
    options = DataOptions(rename_label=["ham=Fine", "spam=Bad"], keep_case=True)
    words = "--rename-label ham=Fine --rename-label spam=Bad --keep-case"
    assert shlex.join(as_arguments(Reading, options)) == words
    assert "240  Fine\n  240  Bad" in run("sample", *as_arguments(Reading, options))


def test_other_sources_need_not_have_the_columns_of_the_data(tmp_path):
    (tmp_path / "a.txt").write_text("__label__a Hello\n")
    options = DataOptions(text_column="body", label_column="class", rename_label=["a=b"])
    path = str(tmp_path / "a.txt")
    assert [(m.text, m.label) for m in options.read_held_out(path)] == [("Hello", "b")]
    assert options.read_corpus(path) == ["Hello"]


def test_an_id_is_the_sources_own_or_else_the_file_and_row(tmp_path):
    files = {
        "a.csv": b"text,label\n\none,ham\n",
        "b.jsonl": json_lines([{"id": "t-7", "text": "two"}, {"text": "three"}]),
        "c.xlsx": workbook(Data=[["text"], ["four"]]),
        "d.mbox": mbox(plain_mail("5", headers="Message-ID: <5@example.test>\n"), plain_mail("6")),
        "spam.txt": "\nseven",
    }
    (tmp_path / "a.zip").write_bytes(zipped(files))
    assert [message.id for message in load_messages(tmp_path / "a.zip")] == [
        *("a.csv:3", "t-7", "b.jsonl:2", "c.xlsx:Data:2"),
        *("5@example.test", "d.mbox:2", "spam.txt:2"),
    ]
    assert len({message.id for message in load_messages("sample")}) == 480
