"""A command replaces only its own earlier output, and never one of its inputs."""

import os
import shutil
from pathlib import Path

import pytest

from tests.audit import toy

COMMANDS = {
    "export": ("export run --out", ".csv"),
    "ledger as CSV": ("ledger --run run --out", ".csv"),
    "ledger": ("ledger --run run --out", ".jsonl"),
    "augment": ("augment --data data.jsonl --copies 1 --out", ".jsonl"),
    "compare": ("compare run run --markdown", ".md"),
    "page": ("compare run run --html", ".html"),
}


@pytest.fixture
def finished(scan):
    assert scan("--attacks", "typos", "--budget", 200, messages=toy.messages(12)).code == 0


def assert_kept(dancin, path, *words):
    before, outcome = Path(path).read_bytes(), dancin(*words)
    assert outcome.code == 2 and Path(path).name in outcome.output, outcome.output
    assert Path(path).read_bytes() == before


@pytest.mark.parametrize("name", COMMANDS)
def test_only_an_earlier_output_of_the_same_kind_is_replaced(dancin, finished, name):
    command, suffix = COMMANDS[name]
    out = Path(f"new/out{suffix}")
    words = (*command.split(), out)
    assert dancin(*words).code == dancin(*words).code == 0
    own = out.read_bytes()
    foreign = [
        b"text,label\nmine,ham\n",
        b"\xff\x00",
        *map(Path.read_bytes, Path("run").glob("*.*")),
    ]
    for other, (other_command, other_suffix) in COMMANDS.items():
        if other.split()[0] != name.split()[0]:
            dancin(*other_command.split(), f"other{other_suffix}", "--overwrite")
            foreign.append(Path(f"other{other_suffix}").read_bytes())
    annotated = [own + b"\nMy notes\n"] * (name in ("compare", "page", "augment"))
    for content in filter(None, [*foreign, *annotated, Path("data.jsonl").read_bytes()]):
        out.write_bytes(content)
        assert_kept(dancin, out, *words)
    assert dancin(*words, "--overwrite").code == 0 and out.read_bytes() == own


def test_an_input_is_kept_under_any_of_its_names(dancin, finished):
    Path("folder").mkdir()
    dancin("augment", "--data", "data.jsonl", "--out", "folder/copies.jsonl")
    Path("link.jsonl").symlink_to("folder/copies.jsonl")
    os.link("folder/copies.jsonl", "hard.jsonl")
    for data, out in [
        ("folder", "folder/copies.jsonl"),
        ("folder", "link.jsonl"),
        ("folder/copies.jsonl", "hard.jsonl"),
        ("link.jsonl", "run/../folder/copies.jsonl"),
    ]:
        assert_kept(dancin, out, "augment", "--data", data, "--out", out)


def test_copies_that_were_joined_with_other_data_are_kept(dancin, finished):
    command = ("augment", "--data", "data.jsonl", "--out", "train.jsonl")
    dancin(*command)
    Path("train.jsonl").write_text(Path("train.jsonl").read_text() + Path("data.jsonl").read_text())
    assert_kept(dancin, "train.jsonl", *command)


def test_a_link_and_its_permissions_survive_and_a_pipe_is_never_replaced(dancin, finished):
    Path("private.csv").touch(0o600)
    Path("link.csv").symlink_to("private.csv")
    assert dancin("export", "run", "--out", "link.csv").code == 0
    assert Path("link.csv").is_symlink() and Path("private.csv").stat().st_mode & 0o777 == 0o600
    Path("loop.csv").symlink_to("loop.csv")
    assert dancin("export", "run", "--out", "loop.csv").code == 0
    os.mkfifo("pipe.csv")
    assert dancin("export", "run", "--out", "pipe.csv", "--overwrite").code == 2
    assert Path("pipe.csv").is_fifo()


def test_an_audit_keeps_a_file_that_has_taken_a_reports_name(audit, oracle):
    audit()
    for path in Path("run").iterdir():
        if path.name not in ("run.json", "ledger.sqlite", "checkpoint.pt", "metrics.jsonl"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    Path("run/results.jsonl").write_text("paid for by dancin attack\n")
    outcome = audit()
    assert outcome.code == 2 and "results.jsonl" in outcome.output
    assert Path("run/results.jsonl").read_text() == "paid for by dancin attack\n"
