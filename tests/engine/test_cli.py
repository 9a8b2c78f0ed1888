import json
import shlex
import subprocess
import sys

import pytest

from attacker.api import settings_for
from attacker.cli.app import app
from attacker.cli.display import progress_bar
from attacker.store.results_file import read_results
from attacker.store.run import Run
from shared.terminal import run_app
from tests.engine.tiny import SPAM, TINY_FLAGS
from tests.oracle import fakes
from tests.servers import serve_app


@pytest.fixture
def dancin(monkeypatch, capsys):
    """Runs a command in this process, and gives its exit code and all that it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["dancin", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            run_app(app)
        return ended.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results" / "out.jsonl"


@pytest.fixture
def attack(dancin, oracle, data, trained, out):
    common = ["attack", "--oracle", oracle.url, "--data", data, "--run", trained, "--out", out]
    return lambda *more: dancin(*common, *more)


def test_attack_writes_a_row_for_each_spam_and_counts_as_the_oracle_does(attack, oracle, out):
    code, said = attack()
    rows = read_results(out)
    assert code == 0 and "Flip rate" in said
    assert [row.original for row in rows] == SPAM
    assert sum(row.queries for row in rows) == len(oracle.received)
    flips = [row.rewrite for row in rows if row.status == "flipped"]
    assert flips and all(flip in oracle.received for flip in flips)


def test_the_budget_covers_the_file_and_raising_it_continues(attack, oracle, out):
    for _ in range(2):
        assert attack("--budget", 15)[0] == 4
        assert len(oracle.received) == 15 and len(read_results(out)) == len(SPAM)
    assert attack("--budget", 500)[0] == 0
    assert sum(row.queries for row in read_results(out)) == len(oracle.received)
    assert attack("--budget", 15, "--out", out.with_name("second.jsonl"))[0] == 4


def test_without_queries_no_oracle_is_needed_or_contacted(
    dancin, attack, oracle, data, trained, out
):
    assert attack("--max-queries", 0)[0] == 0
    assert {row.status for row in read_results(out)} == {"unverified"} and not oracle.requests
    alone = ["attack", "--data", data, "--run", trained, "--out", out]
    assert dancin(*alone, "--max-queries", 0)[0] == 0
    assert dancin(*alone) == (2, "Error: Name the oracle with --oracle, or pass --max-queries 0.\n")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (["--max-queries", 3], "max_queries was 2 and is now 3"),
        (["--label", "ham"], "messages was"),
        (["--max-edit-rate", 0.1], "limits.max_edit_rate was 0.3 and is now 0.1"),
    ],
)
def test_the_results_of_another_attack_are_kept(attack, out, change, cause):
    attack("--max-queries", 2)
    before = out.read_bytes()
    code, said = attack("--max-queries", 2, *change)
    assert code == 2 and cause in said and out.read_bytes() == before
    assert attack("--max-queries", 2, *change, "--overwrite")[0] == 0


def test_a_file_that_dancin_did_not_write_is_kept(attack, out):
    out.parent.mkdir()
    out.write_text("my notes")
    code, said = attack()
    assert code == 2 and "is not this run's results" in said and out.read_text() == "my notes"


def test_refused_credentials_exit_with_3_and_the_same_command_resumes(attack, oracle, out):
    oracle.always = lambda texts: len(oracle.received) > 12 and fakes.status(401)(texts)
    assert attack("--budget", 80, "--batch-size", 4)[0] == 3
    oracle.always = None
    assert attack()[0] == 0 and len(read_results(out)) == len(SPAM)


def test_an_oracle_that_only_gives_errors_exits_with_3(dancin, attack, oracle, data, tmp_path):
    oracle.always = fakes.html
    assert attack()[0] == 3
    train = ["train", "--oracle", oracle.url, "--data", data, "--run", tmp_path / "new"]
    assert dancin(*train, "--budget", 100, *TINY_FLAGS)[0] == 3


def test_limits_given_to_attack_replace_the_runs(attack, out):
    attack("--max-queries", 0, "--quality-limits", "--min-similarity", -1, "--protect", "free")
    rows = read_results(out)
    assert all("free" in row.rewrite and row.edit_rate <= 0.3 for row in rows)


def test_options_come_from_the_environment(dancin, oracle, data, tmp_path, monkeypatch):
    variables = {
        "ORACLE": oracle.url.replace("://", "://me:hunter2@") + "?key=hunter2",
        "ORACLE_API_KEY": "hunter2",
        "DATA": data,
        "RUN": tmp_path,
        "BUDGET": 40,
        "SEED": "",
        "NO_QUALITY_LIMITS": 1,
        "PROTECT": "two words\nacme",
        "SET": "\n".join(TINY_FLAGS[1::2]).replace("enabled=false", "enabled=true"),
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"DANCIN_{name}", str(value))
    code, said = dancin("train")
    assert code == 0 and "40 of 40 queries" in said
    settings = Run.open(tmp_path).settings
    assert (settings.seed, settings.limits.protect) == (0, ("two words", "acme"))
    assert not settings.limits.enabled
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.iterdir())


def test_from_adapts_a_run_to_another_oracle(dancin, data, trained, tmp_path):
    with serve_app(fakes.FakeOracle()) as base:
        arguments = ["--oracle", base, "--data", data, "--run", tmp_path / "new", "--budget", 40]
        assert dancin("train", *arguments, "--from", trained)[0] == 0
    old, new = Run.open(trained), Run.open(tmp_path / "new")
    assert new.settings == old.settings and new.metrics()[0]["step"] == 1
    assert new.autoencoder_path.read_bytes() == old.autoencoder_path.read_bytes()


def test_columns_are_named(dancin, trained, tmp_path, out):
    data = tmp_path / "odd.jsonl"
    data.write_text(json.dumps({"a": SPAM[0], "b": "SPAM", "text": "no", "label": "ham"}))
    columns = ["--text-column", "a", "--label-column", "b", "--max-queries", 0]
    assert dancin("attack", "--data", data, "--run", trained, "--out", out, *columns)[0] == 0
    assert [row.original for row in read_results(out)] == SPAM[:1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--set", "seed"], "NAME=VALUE"),
        (["--set", "paper.epoch=1"], "paper.epochs"),
        (["--seed", 1], "seed was 0 and is now 1"),
        (["--data", "sample"], "messages or the corpus differ"),
        (["--from", "nowhere"], "no run in nowhere"),
        (["--seed", -1], "--seed: "),
        (["--max-edit-rate", "nan"], "--max-edit-rate: "),
        (["--protect", "("], "--protect: '(' is not a regular expression"),
        (["--preset", "editor"], "--preset: the preset 'editor' was removed"),
        (["--writer", "http://127.0.0.1/v1"], "--writer-model: this option is needed too"),
        (["--writer", "me:hunter2@nowhere", "--writer-model", "m"], "--writer: expected an"),
    ],
)
def test_bad_usage_exits_with_2_before_any_query(dancin, oracle, data, trained, arguments, cause):
    common = ["--oracle", oracle.url, "--data", data, "--run", trained, "--budget", 500]
    code, said = dancin("train", *common, *arguments)
    assert code == 2 and cause in said and not oracle.requests and "hunter2" not in said


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("scan --budget 9 --fail-above 1", "--fail-above: 1 is ambiguous"),
        ("scan --budget 9 --max-false-positives 20", "--max-false-positives: expected a share"),
        ("audit --budget 9 --max-queries 1", "--max-queries: "),
        ("scan --budget -1", "--budget: "),
        ("scan", "Missing option '--budget'"),
        ("serve --max-seconds 0", "--max-seconds: "),
        ("serve --port 70000", "--port: "),
    ],
)
def test_a_bad_value_names_its_flag(dancin, oracle, data, tmp_path, words, cause):
    code, said = dancin(*words.split(), "--oracle", oracle.url, "--data", data, "--run", tmp_path)
    assert code == 2 and cause in said and not oracle.requests


def test_a_flag_wins_over_the_variable_of_its_opposite(attack, out, monkeypatch):
    monkeypatch.setenv("DANCIN_NO_QUALITY_LIMITS", "1")
    assert attack("--max-queries", 0, "--quality-limits")[0] == 0
    assert "limits.enabled was True and is now False" in attack("--max-queries", 0)[1]
    monkeypatch.setenv("DANCIN_NO_QUALITY_LIMITS", "perhaps")
    assert attack() == (2, "Error: DANCIN_NO_QUALITY_LIMITS has to be 1 or 0.\n")


def test_the_repeat_command_has_what_the_run_stored_and_no_secret(
    dancin, oracle, data, trained, monkeypatch
):
    asked = []

    def run_audit(*_, command, **options):
        asked.append((command, options))
        raise SystemExit(0)

    monkeypatch.setattr("attacker.api.run_audit", run_audit)
    source = ["--oracle", f"{oracle.url}?key=hunter2", "--data", data]
    gate = ["--budget", 9, "--fail-above", "100%", "--no-dilute", "--attacks", "typos,padding"]
    dancin("audit", *source, *gate, "--run", trained)
    dancin(*shlex.split(asked[0][0])[1:], "--run", trained.with_name("unused"))
    (command, first), (_, second) = asked
    assert "hunter2" not in command and first.pop("settings") == {}
    stored = Run.open(trained).settings
    assert settings_for(trained.with_name("unused"), second.pop("settings")) == stored
    assert first | {"hooks": None} == second | {"hooks": None} and first["fail_above"] == 1


def test_a_log_has_no_empty_count_and_ends_each_stage_with_its_last(capsys):
    with progress_bar() as progress:
        for done in range(4):
            progress("Attacking", done, 30)
        progress("Checking", 0, 0)
        for done in (5, 6, 7):
            progress("Training", done, 9)
    lines = capsys.readouterr().err.splitlines()
    expected = [
        "Attacking",
        "Attacking: 3 of 30",
        "Checking",
        "Training: 5 of 9",
        "Training: 7 of 9",
    ]
    assert [line for line in lines if line in expected] == expected and lines[-1] == expected[-1]
    assert not any(" 0 of" in line for line in lines)


def loaded(script):
    script += "\nimport sys; print(*sys.modules)"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    return set(ended.stdout.decode().split())


def test_the_api_loads_no_torch():
    assert "torch" not in loaded("from attacker import *")


def test_training_does_not_load_the_sweep(oracle, data, tmp_path):
    words = ["train", "--oracle", oracle.url, "--data", data, "--run", tmp_path, "--budget", 30]
    words = [*map(str, words), "--device", "cpu", *TINY_FLAGS]
    modules = loaded(f"from attacker.cli.app import app; app({words}, standalone_mode=False)")
    assert "torch" in modules and not modules & {"attacker.sweep", "matplotlib"}


def test_the_help_loads_none_of_the_work():
    assert not loaded("import attacker.cli.app") & {"torch", "numpy", "jinja2", "attacker.api"}
