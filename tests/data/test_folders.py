import gzip
import subprocess
import sys

import pytest

from shared.data import load_messages, reading
from shared.errors import InputError
from shared.messages import Message
from tests.data.examples import RECORDS, json_lines, parquet, tarred, workbook, zipped

LAYOUTS = {
    "folders named by class": (
        {"Not Spam/1.txt": b"Lunch\nat noon?\n", "SPAM/1.txt": b"Win", "SPAM/2": b""},
        [("Lunch\nat noon?\n", "not spam"), ("Win", "spam"), ("", "spam")],
    ),
    "notes and litter": (
        {
            "set/Summary.txt": b"2 mails",
            "set/a/1.txt": b"One",
            "set/b/1.txt.gz": gzip.compress(b"Two"),
        }
        | {"set/a/.DS_Store": b"\0", "set/a/logo.png": b"\x89PNG", ".git/refs/x": b"abc"},
        [("One", "a"), ("Two", "b")],
    ),
    "a class above dates": (
        {"ham/2026/1.eml": b"Subject: Hi\n\nLunch?", "spam/2026/1.html": b"<p>Win</p>"},
        [("Hi\nLunch?", "ham"), ("Win", "spam")],
    ),
    "one class": ({"spam/1.txt": b"Win\nnow"}, [("Win\nnow", "spam")]),
    "archives named by class": (
        {"ham.zip": zipped({"1.txt": b"One"}), "spam.tar.gz": tarred({"1.txt": b"Two"})},
        [("One", "ham"), ("Two", "spam")],
    ),
    "a class named like a Maildir": (
        {"new/1.txt": b"Offer: one", "used/1.txt": b"Two"},
        [("Offer: one", "new"), ("Two", "used")],
    ),
    "a wrapping folder": ({"out/1.txt": b"a\nb", "out/2.txt": b"c"}, [("a\nb", None), ("c", None)]),
    "files named by class": (
        {"ham.txt": b"One\nTwo\n", "spam.csv": b"text\nThree\n"},
        [("One", "ham"), ("Two", "ham"), ("Three", "spam")],
    ),
    "tables with their own labels": (
        {"a/x.csv": b"text,label\nOne,ham\n", "train/x.jsonl": b'{"text": "Two"}'},
        [("One", "ham"), ("Two", None)],
    ),
    "labelled lines in two files": (
        {"test.txt": b"ham\tOne\nspam\tTwo\n", "train.txt": b"spam\tThree\nham\tFour\n"},
        [("One", "ham"), ("Two", "spam"), ("Three", "spam"), ("Four", "ham")],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_reads_the_same_on_disk_in_a_tar_and_in_a_zip(load, tmp_path, layout):
    files, expected = LAYOUTS[layout]
    for name, data in files.items():
        path = tmp_path / "folder" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    assert load_messages(tmp_path / "folder") == [Message(*pair) for pair in expected]
    assert load("a.tar.gz", tarred(files)) == expected
    assert load("a.zip", zipped(dict(reversed(files.items())))) == expected


def test_files_that_are_left_out_are_reported(load, caplog):
    load("a.zip", zipped(LAYOUTS["notes and litter"][0]))
    assert "left out 2 files" in caplog.text and "Summary.txt" in caplog.text


def test_an_archive_neither_writes_nor_reads_outside_itself(tmp_path, caplog):
    (tmp_path / "secret").write_text("secret")
    files = {"../spam/up.txt": b"Up", f"{tmp_path}/spam/absolute.txt": b"Absolute"}
    archive = tmp_path / "inner/a.tgz"
    archive.parent.mkdir()
    archive.write_bytes(tarred(files, links=[("spam/link.txt", f"{tmp_path}/secret")]))
    assert {message.text for message in load_messages(archive)} == {"Up", "Absolute"}
    assert {path.name for path in tmp_path.rglob("*")} == {"secret", "inner", "a.tgz"}
    assert "link.txt: left out" in caplog.text


def test_a_folder_that_links_to_itself_is_read_once(tmp_path):
    (tmp_path / "a.txt").write_text("Hello")
    (tmp_path / "again").symlink_to(tmp_path)
    assert load_messages(tmp_path) == [Message("Hello")]


def test_a_missing_source_names_the_corpora(tmp_path):
    with pytest.raises(InputError, match=r"no file or folder 'enrn'.*enron, sms, sample"):
        load_messages("enrn")
    with pytest.raises(InputError, match="holds no messages"):
        load_messages(tmp_path)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as stream:
        stream.truncate(reading.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 1,024 MiB"):
        load_messages(tmp_path / "a.csv")


LONG = "word " * 40_000
SMALL_UNTIL_UNPACKED = {
    "a.txt.gz": gzip.compress(LONG.encode()),
    "a.zip": zipped({f"{n}.txt": LONG[:30_000] for n in range(4)}),
    "a.tgz": tarred({f"{n}.txt.gz": gzip.compress(LONG[:30_000].encode()) for n in range(4)}),
    "a.xlsx": workbook(Data=[[f"{n}{LONG[:30_000]}"] for n in range(4)]),
    "a.parquet": parquet([{"text": LONG[:30_000]}] * 4),
}


@pytest.mark.parametrize("name", SMALL_UNTIL_UNPACKED)
def test_the_size_limit_counts_what_is_unpacked(load, monkeypatch, name):
    monkeypatch.setattr(reading, "MAX_BYTES", 100_000)
    assert len(SMALL_UNTIL_UNPACKED[name]) < 100_000
    with pytest.raises(InputError, match="after decompression"):
        load(name, SMALL_UNTIL_UNPACKED[name])


TOO_MANY = {
    "a.txt": "a\n" * 6,
    "a.csv": "a,ham\n" * 6,
    "a.jsonl": json_lines(RECORDS),
    "a.parquet": parquet(RECORDS),
    "a.zip": zipped({f"{n}.txt": "a" for n in range(6)}),
}


@pytest.mark.parametrize("name", TOO_MANY)
def test_too_many_messages_are_refused(load, monkeypatch, name):
    monkeypatch.setattr(reading, "MAX_MESSAGES", 5)
    with pytest.raises(InputError, match="limit of 5 rows"):
        load(name, TOO_MANY[name])


def test_long_texts_load_up_to_the_limit(load):
    text = "a" * reading.MAX_TEXT_LENGTH
    assert load("a.csv", f"text,label\n{text},ham\n") == [(text, "ham")]
    with pytest.raises(InputError, match="message 2 has 1,000,001 characters"):
        load("a.txt", f"short\n{text}a")


def test_endless_nesting_and_endless_fields_are_refused(load):
    data = b"Hello"
    for _ in range(10):
        data = gzip.compress(data)
    with pytest.raises(InputError, match="nested too deeply"):
        load("a.gz", data)
    with pytest.raises(InputError, match="1,000 different fields"):
        load("a.jsonl", json_lines({f"field{n}": "a"} for n in range(1001)))


def test_heavy_libraries_are_not_imported_for_a_plain_file(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\ncafé,ham\n", "utf-8")
    code = (
        "import sys, attacker.mail, shared.data as data; data.load_messages('sample');"
        "data.load_messages(sys.argv[1]);"
        "print(*{'torch', 'numpy', 'scipy', 'sklearn', 'pyarrow', 'openpyxl', 'httpx', 'chardet'}"
        " & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path]).strip() == b""
