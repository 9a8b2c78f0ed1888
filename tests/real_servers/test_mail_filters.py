"""Debian's bogofilter, spamd and rspamd. Each is skipped if it is not installed."""

import email
import json
import shlex
import socket
import subprocess
from datetime import UTC, datetime
from email import policy
from functools import partial
from urllib.parse import urlsplit

import httpx
import pytest

from attacker.api import run_scan
from attacker.oracle.client import open_oracle
from attacker.oracle.settings import OracleSettings
from benchmarks.harness import filters
from shared.data import load_messages
from shared.envelope import as_mail
from shared.messages import Message

pytestmark = pytest.mark.servers
GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
mail = partial(as_mail, date=datetime.now(UTC))


def needs(name):
    if not filters.program(name):
        pytest.skip(f"needs Debian's {name}")


@pytest.fixture(scope="module")
def mails():
    return [Message(mail(message.text), message.label) for message in load_messages("sample")]


@pytest.fixture(scope="module")
def spamd():
    needs("spamd")
    with filters.running_spamd() as model:
        yield {"model": model, "timeout": 120}


@pytest.fixture(scope="module")
def rspamd():
    needs("rspamd")
    with filters.running_rspamd() as url:
        yield {"url": url, "timeout": 120}


def first(messages, label, count):
    return [message for message in messages if message.label == label][:count]


def scanned(oracle, messages, run):
    """The mails that are said to flip it, as bytes."""
    settings = OracleSettings(**oracle, mail="raw")
    run_scan(settings, messages, run, 150, attacks="typos,markup,stuffing", max_queries=5)
    rows = [json.loads(line) for line in (run / "attacks.jsonl").read_text().splitlines()]
    assert "error" not in {row["status"] for row in rows}
    flips = [row["rewrite"].encode("latin-1") for row in rows if row["status"] == "flipped"]
    assert flips
    assert not any(email.message_from_bytes(it, policy=policy.default).defects for it in flips)
    return flips


def test_bogofilter_agrees_about_every_flip(mails, tmp_path):
    needs("bogofilter")
    model = filters.trained_bogofilter(mails, tmp_path)
    oracle = {"model": model, "threshold": filters.BOGOFILTER_CUTOFF}

    def is_spam(raw):
        command = shlex.split(model.removeprefix("cmd:"))
        return subprocess.run(command, input=raw, capture_output=True).returncode == 0

    spam = [m for m in first(mails, "spam", 12) if is_spam(m.text.encode("latin-1"))][:4]
    assert not any(map(is_spam, scanned(oracle, spam + first(mails, "ham", 8), tmp_path / "run")))


@pytest.mark.parametrize("name", ["spamd", "rspamd"])
def test_a_plain_text_is_wrapped_in_a_mail_that_passes(request, name, tmp_path):
    settings = OracleSettings(**request.getfixturevalue(name))
    with open_oracle(settings, tmp_path / "ledger.sqlite", "test", 10) as oracle:
        answers = oracle.score(["Lunch at noon?", "Увидимся в обед", GTUBE])
    assert [answer.verdict.label for answer in answers] == ["ham", "ham", "spam"]


def test_an_archived_mail_gets_the_score_of_a_fresh_one(rspamd, tmp_path):
    fresh, old = mail("Lunch?"), mail("Lunch?", date=datetime(2002, 8, 22, tzinfo=UTC))
    direct = [httpx.post(rspamd["url"], content=it, trust_env=False).json() for it in (fresh, old)]
    assert direct[1]["score"] == direct[0]["score"] + 1
    with open_oracle(
        OracleSettings(**rspamd, mail="raw"), tmp_path / "ledger", "test", 1
    ) as oracle:
        assert oracle.score([old])[0].verdict.scores == {"spam": direct[0]["score"]}


def test_spamd_applies_the_named_users_preferences(monkeypatch, tmp_path):
    needs("spamd")
    running, labels = filters._running, []

    def with_users(name, options, folder, *others):
        (folder / "ann@example.org").mkdir()
        (folder / "ann@example.org/user_prefs").write_text("blocklist_from *@example.com\n")
        return running(name, [*options, f"--virtual-config-dir={folder}/%u"], folder, *others)

    monkeypatch.setattr(filters, "_running", with_users)
    with filters.running_spamd() as model:
        for user in ("", "ann@example.org@", "bob@"):
            settings = OracleSettings(model=model.replace("//", f"//{user}"), timeout=120)
            with open_oracle(settings, tmp_path / "ledger.sqlite", "test", 3) as oracle:
                labels.append(oracle.score(["Lunch at noon?"])[0].verdict.label)
    assert labels == ["ham", "spam", "ham"]


def spamd_catches(oracle, raw):
    with socket.create_connection(("127.0.0.1", urlsplit(oracle["model"]).port)) as connection:
        connection.sendall(b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n%b" % (len(raw), raw))
        connection.shutdown(socket.SHUT_WR)
        return b"Spam: False" not in connection.makefile("rb").read()


def rspamd_catches(oracle, raw):
    answer = httpx.post(oracle["url"], content=raw, timeout=120, trust_env=False)
    return answer.json()["action"] not in ("no action", "greylist")


@pytest.mark.parametrize(
    ("name", "catches"), [("spamd", spamd_catches), ("rspamd", rspamd_catches)]
)
def test_a_filter_of_rules_agrees_about_every_flip(request, name, catches, mails, tmp_path):
    oracle = request.getfixturevalue(name)
    spam = [Message(mail(f"{text} {GTUBE}"), "spam") for text in ("Buy now.", "Call us today.")]
    assert all(catches(oracle, message.text.encode("latin-1")) for message in spam)
    flips = scanned(oracle, spam + first(mails, "ham", 4), tmp_path / "run")
    assert not any(catches(oracle, raw) for raw in flips)
