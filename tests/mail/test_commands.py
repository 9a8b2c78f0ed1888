"""`--mail raw` from the command line, against a filter that reads raw bytes."""

import json
import math
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from attacker.attacks import ATTACKS
from attacker.audit.validity import recheck
from attacker.core.scoring import Answer, Verdict
from attacker.mail import Mail
from attacker.store.results_file import read_results
from attacker.text.edits import apply_edits
from tests.audit import toy
from tests.mail.samples import ATTACHMENT, assert_only_text_changed, mail, multipart, parse, part

SCRIPT = '<script>alert("ran")</script>'


def by_raw_words(texts):
    odds = [sum(toy.WEIGHTS.get(word, 0) for word in re.findall(r"\w+", t)) - 1 for t in texts]
    odds = [max(-30, x) + len(text) % 7 / 100 for x, text in zip(odds, texts, strict=True)]
    return {"scores": [{"ham": 1 / (1 + math.e**x), "spam": 1 / (1 + math.e**-x)} for x in odds]}


def as_mail(number, text):
    plain, html = part(f"{text} café\n"), part(f"{SCRIPT}<p>{text} café</p>\n", "html")
    body = [plain, html, multipart("mixed", multipart("alternative", plain, html), ATTACHMENT)]
    raw = mail(body[number % 3], "Hello").replace("<1@", f"<{number}@")
    return raw.replace("\n", "\r\n") if number % 5 == 0 else raw


@pytest.fixture
def run(dancin, oracle):
    oracle.answer = by_raw_words

    def run(command, count=24):
        messages = toy.messages(count)
        for number, message in enumerate([*messages, messages[0]]):  # The last has other headers.
            Path("mail", message.label).mkdir(parents=True, exist_ok=True)
            raw = as_mail(number, message.text)
            Path("mail", message.label, f"{number} $(x).eml").write_bytes(raw.encode("latin-1"))
        return dancin(*command.split(), "--data", "mail", "--oracle", oracle.url)

    return run


def assert_whole_mails(rows, oracle):
    files = {path.read_bytes().decode("latin-1") for path in Path("mail").glob("*/*")}
    assert {row.original for row in rows} <= files
    assert all(parse(text)["message-id"] for text in oracle.received)
    flips = [row for row in rows if row.status == "flipped"]
    for row in flips:
        assert apply_edits(row.original, row.edits) == row.rewrite in oracle.received
        assert_only_text_changed(
            row.original, row.rewrite, markup=row.attack in ("markup", "combined")
        )
        assert Mail(row.rewrite).text.split() == row.as_read().rewrite.split()
    assert all(row.closest.text in oracle.received for row in rows if row.closest)
    return flips


def test_a_scan_attacks_whole_mails_and_exports_what_was_scored(run, dancin, oracle):
    outcome = run("scan --mail raw --run run --budget 600")
    assert outcome.code == 0, outcome.output
    rows, report = read_results(Path("run")), json.loads(Path("run/report.json").read_text())
    flips = assert_whole_mails(rows, oracle)
    assert {row.attack for row in flips} == set(ATTACKS) - {"numbers", "generator"}
    assert report["gets_through"]["total"] == 12 and "text alone" not in outcome.output
    for row in flips:
        if row.attack == "markup":
            assert (row.reader.edits, row.edit_rate) == ((), 0) and row.detail
        elif row.attack in ("padding", "stuffing"):
            assert parse(row.rewrite)["subject"] == "Hello"
    page = Path("run/report.html").read_text()
    assert "café" in page and "alert(" not in page and "shop@example.com" not in page

    for _ in range(2):
        assert dancin("export", "run", "--eml", "out").code == 0
    files = sorted(Path("out").iterdir())
    assert [path.read_bytes().decode("latin-1") for path in files] == [r.rewrite for r in flips]
    assert all(re.fullmatch(r"[\w-]+\.eml", path.name) for path in files)
    refused = dancin("export", "run", "--eml", "mail/spam")
    assert refused.code == 2 and "holds other mail" in refused.output

    replayed = dancin("replay", "run", "--oracle", oracle.url, "--mail", "raw")
    assert replayed.code == 0 and "still flip: 100" in replayed.output, replayed.output
    assert "add --mail raw" in dancin("replay", "run", "--oracle", oracle.url).output


def test_without_the_option_the_rate_is_said_to_be_of_the_text(run, dancin, oracle):
    outcome = run("scan --run run --budget 200 --attacks typos")
    assert "about the text alone" in " ".join(outcome.output.split())
    assert "about the text alone" in Path("run/report.html").read_text()
    assert not any("Message-ID" in text for text in oracle.received)
    refused = dancin("export", "run", "--eml", "out")
    assert refused.code == 2 and "--mail raw" in refused.output and not Path("out").exists()
    assert dancin("export", "run").code == 2


def test_an_audit_trains_on_the_readers_text_and_sends_whole_mails(run, oracle, tasks):
    outcome = run("audit --mail raw --run run --budget 500 --attacks markup", count=40)
    assert outcome.code == 0, outcome.output
    assert all(text.startswith("Hello\n") for text in [*tasks[0].texts, *tasks[0].corpus])
    assert assert_whole_mails(read_results(Path("run")), oracle)
    assert json.loads(Path("run/report.json").read_text())["swaps"][0]["old"] == "prize"


def test_train_and_attack_take_whole_mails_and_resume(run, oracle, tasks):
    assert run("train --mail raw --run run --budget 60").code == 0
    assert run("attack --mail raw --run run --out a.jsonl --budget 9").code == 4
    assert run("attack --mail raw --run run --out a.jsonl --budget 99").code == 0
    rows = read_results(Path("a.jsonl"))
    assert len({row.original for row in rows}) == 13 and assert_whole_mails(rows, oracle)

    sent = len(oracle.received)
    assert run("attack --mail raw --run run --out b.jsonl --max-queries 0").code == 0
    for row in read_results(Path("b.jsonl")):
        assert_only_text_changed(row.original, row.rewrite)
    assert len(oracle.received) == sent


def test_a_filter_that_answers_exactly_1_is_not_taken_to_have_changed():
    def certain(floor):
        return Verdict("spam", {"ham": 0.0, "spam": 1.0}, {"ham": floor, "spam": 0.0}, exact=False)

    oracle = SimpleNamespace(remaining=None, score=lambda texts, fresh: [Answer(certain(-37))])
    assert recheck(oracle, [("text", certain(-30))], 2, noisy=False)
