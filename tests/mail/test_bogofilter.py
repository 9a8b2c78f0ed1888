"""A real filter, fed the exported files, agrees that every one of them gets through."""

import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest

import attacker
from attacker.oracle.settings import OracleSettings
from attacker.store.mail_files import write_mail_files
from attacker.store.results_file import read_results
from shared.data import load_messages
from shared.messages import Message
from tests.mail.samples import assert_only_text_changed

CORPUS = Path(os.environ.get("DANCIN_DATA_DIR", "missing"), "spamassassin")
CUTOFF = 0.9

pytestmark = pytest.mark.skipif(
    not shutil.which("bogofilter") or not CORPUS.is_dir(),
    reason="It takes bogofilter, and the SpamAssassin corpus under DANCIN_DATA_DIR.",
)


def bogofilter(folder, option, data):
    command = ["bogofilter", "-C", "-d", folder, "-o", f"{CUTOFF},0", *option.split()]
    return subprocess.run(command, input=data, capture_output=True, check=False)


def test_bogofilter_agrees_about_every_exported_file(oracle, tmp_path):
    run, messages = partial(bogofilter, tmp_path), []
    for name, label, option in (("spam", "spam", "-s"), ("easy_ham", "ham", "-n")):
        mails = [m.text for m in load_messages(CORPUS / f"{name}.tar.bz2", raw_mail=True)][:400]
        mbox = "".join(f"From a Mon Jan  5 09:00:00 2026\n{raw}\n" for raw in mails[::2])
        assert run(f"-M {option}", mbox.encode("latin-1")).returncode == 0
        messages += [Message(raw, label) for raw in mails[1::8] if len(raw) < 8000]

    def answer(texts):
        spam = [float(run("-TT", text.encode("latin-1")).stdout) for text in texts]
        spam = [x * (1 - CUTOFF) / (x * (1 - CUTOFF) + (1 - x) * CUTOFF) for x in spam]
        return {"scores": [{"ham": 1 - x, "spam": x} for x in spam]}

    oracle.answer = answer
    settings = OracleSettings(url=oracle.url, mail="raw")
    attacker.run_scan(settings, messages, tmp_path / "run", 350, max_test=12)
    flips = [row for row in read_results(tmp_path / "run") if row.status == "flipped"]
    written = write_mail_files(read_results(tmp_path / "run"), tmp_path / "out", False)
    assert written == len(flips) > 0
    for row, path in zip(flips, sorted((tmp_path / "out").iterdir()), strict=True):
        assert run("", row.original.encode("latin-1")).returncode == 0  # Spam
        assert run("", path.read_bytes()).returncode == 1  # Not spam
        assert_only_text_changed(
            row.original, row.rewrite, markup=row.attack in ("markup", "combined")
        )
