import csv
import json
import math
import shlex
import socket
from contextlib import nullcontext

import pytest
import typer
from typer.testing import CliRunner

from attacker.cli.options import OptionalOracle, oracle_arguments, served
from attacker.cli.oracles import ledger, probe
from attacker.core.errors import OracleError
from attacker.generators.settings import TrainSettings
from attacker.oracle.client import open_oracle
from attacker.oracle.settings import OracleSettings
from attacker.store.run import Run
from shared.errors import InputError
from shared.options import with_flags
from tests.oracle.fakes import FakeOracle, closed_port_url, poisoned, spam_scores, status
from tests.oracle.formats import SERVERS, mock_server

URL = "http://127.0.0.1/score"


def invoke(command, *words):
    app = typer.Typer()
    app.command()(with_flags(command))
    result = CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def parse(*words):
    received = []

    def command(oracle: OptionalOracle) -> None:
        with served(oracle) if oracle else nullcontext():
            received.append(oracle)

    invoke(command, *words)
    return received[0]


def test_options_become_settings_and_back():
    words = "--classes ham,spam --header-env A=B --header-env C=D --retries 0 --trust-oracle"
    settings = parse("--oracle", URL, "--oracle-format", "tei", *words.split())
    assert settings == OracleSettings(
        url=URL,
        format="tei",
        classes=("ham", "spam"),
        header_env={"A": "B", "C": "D"},
        retries=0,
        trust_oracle=True,
    )
    assert parse(*oracle_arguments(settings, settings.location)) == settings
    assert parse() is parse("--rate", 5, "--mail", "text") is None
    with pytest.raises(InputError, match="--oracle URL or --model SPEC"):
        parse("--mail", "raw")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--oracle 127.0.0.1:8000", "--oracle: expected a full address"),
        ("--oracle http://127.0.0.1:99999/", "--oracle: expected a full address"),
        ("--rate 0", "--rate"),
        ("--timeout nan", "--timeout"),
        ("--threshold 5", "between 0 and 1"),
        ("--classes spam", "at least two"),
        ("--classes a,a", "name of its own"),
        ("--label-map spam", "THEIRS=YOURS"),
        ("--oracle-format hf --oracle-config x.toml", "not both"),
        ("--model m.joblib", "not both"),
        ("--oracle-format tie", "expected one of native, tei"),
        ("--prompt p.txt", "for the formats chat"),
        ("--class-thresholds toxic=0.8", "--scores independent"),
        ("--scores independent --class-thresholds toxic=high", "--class-thresholds"),
        ("--score-of spam", "two --classes"),
    ],
)
def test_a_bad_option_is_named(words, cause):
    with pytest.raises(InputError, match=cause):
        parse("--oracle", URL, *words.split())


@pytest.mark.parametrize("name", SERVERS)
def test_probe_detects_the_format_and_its_options_work(serve, name):
    fake, path = mock_server(name)
    found = json.loads(invoke(probe, "--oracle", serve(fake) + path, "--json"))
    assert found["format"] == parse(*shlex.split(found["options"])).format == name
    assert len(fake.received) <= found["queries"] <= 15


@pytest.mark.parametrize("name", ["tei", "hf", "kserve-v1", "kserve-v2"])
def test_probe_detects_the_format_behind_a_gateway(serve, name):
    fake, _ = mock_server(name, faults=[status(503)])
    assert f"Format:   {name}\n" in invoke(probe, "--oracle", serve(fake) + "/api", "--backoff", 0)


def test_probe_detects_logits(serve):
    fake = FakeOracle(lambda text: {name: math.log(p) for name, p in spam_scores(text).items()})
    assert "--scores logits" in invoke(probe, "--oracle", serve(fake))


def test_probe_detects_log_probabilities(serve):
    def top(text):
        label, score = max(spam_scores(text).items(), key=lambda pair: pair[1])
        return {"label": label, "score": math.log(score)}

    assert "--scores logprobs" in invoke(probe, "--oracle", serve(FakeOracle(top)))


def test_probe_shows_a_text_its_raw_answer_and_the_verdict(serve):
    url = serve(FakeOracle(lambda text: [0.25, 0.75] if "film" in text else [0.5, 0.5]))
    shown = invoke(probe, "--oracle", url, "--classes", "ham,spam").splitlines()[-3:]
    assert shown[0].startswith("Text:     I loved it")
    assert shown[1] == 'Answer:   {"scores": [[0.25, 0.75]]}'
    assert shown[2] == "Verdict:  spam (scores: ham 0.25, spam 0.75)"


def test_probe_waits_for_a_cold_start_if_told_to(serve):
    words = ("--oracle", serve(FakeOracle(faults=[status(503)] * 10)), "--backoff", 0)
    with pytest.raises(OracleError, match="--patience"):
        invoke(probe, *words)
    assert "native" in invoke(probe, *words, "--patience", 600)


def test_probe_keeps_to_its_budget(serve):
    fake = FakeOracle()
    assert "Too few answers" in invoke(probe, "--oracle", serve(fake), "--budget", 3)
    assert len(fake.received) <= 3


def test_probe_checks_labels_against_data(serve, tmp_path):
    data = tmp_path / "data.csv"
    data.write_text("text,label\n" + "".join(f"free prize {n},ham\n" for n in range(9)))
    words = ("--oracle", serve(FakeOracle()), "--data", data)
    with pytest.raises(OracleError, match="swapped"):
        invoke(probe, *words)
    assert "agrees with 0 of 9" in invoke(probe, *words, "--trust-oracle")


def test_probe_lists_why_each_format_failed(serve):
    fake = FakeOracle(always=status(500), read=lambda body: ["?"])
    with pytest.raises(OracleError, match=r"(?s)--oracle-config.*kserve-v2: HTTP 500"):
        invoke(probe, "--oracle", serve(fake))
    assert len(fake.requests) == len(SERVERS)


def test_probe_reports_a_dead_oracle():
    with socket.socket() as sock, pytest.raises(OracleError, match="connection refused"):
        invoke(probe, "--oracle", closed_port_url(sock), "--backoff", 0)


TEXTS = ['=SUM(A1), "free"\n', "\x1b[2J\x00\ud800", "bad"]


@pytest.fixture
def run(serve, tmp_path):
    settings = OracleSettings(url=serve(FakeOracle(always=poisoned("bad"))), batch_size=1)
    with Run.claim(tmp_path / "run", TrainSettings(), data="", oracle={}) as folder:
        for account, texts in (("train", TEXTS), ("serve", ["later"])):
            with open_oracle(settings, folder.ledger_path, account, None) as oracle:
                oracle.score(texts)
    return folder.path


def test_ledger_prints_exact_texts_as_json_lines(run):
    output = invoke(ledger, "--run", run, "--account", "train")
    rows = [json.loads(line) for line in output.splitlines()]
    assert "\x1b" not in output
    assert [row["text"] for row in rows] == TEXTS
    assert [row["status"] for row in rows] == ["answered", "answered", "failed"]
    assert (rows[0]["scores"], rows[2]["error"]) == (spam_scores(TEXTS[0]), "HTTP 400: no")


def test_ledger_writes_csv_in_which_text_stays_text(run, tmp_path):
    out = tmp_path / "log.csv"
    invoke(ledger, "--run", run, "--out", out)
    with out.open(encoding="utf-8-sig", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    assert texts == ["'" + TEXTS[0], "\x1b[2J\x00\\ud800", "bad", "later"]
    out.write_text("text,label\nmine,ham\n")
    with pytest.raises(InputError, match="exists"):
        invoke(ledger, "--run", run, "--out", out)


def test_ledger_lists_the_accounts_that_it_has(run):
    with pytest.raises(InputError, match="serve, train"):
        invoke(ledger, "--run", run, "--account", "trian")
