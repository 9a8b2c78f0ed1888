"""Scans and guards that the release 6f1b6fc stored, of the toy oracle and model-written texts.

Never make this archive again.
"""

import json
import zipfile
from pathlib import Path

import joblib
import pytest

from attacker.store.results_file import read_results
from tests.audit import toy
from tests.audit.conftest import dancin, oracle  # noqa: F401
from tests.audit.test_audit import figures

NUMBERED = ("--data", "numbered.jsonl", "--label-map", "ham=0,spam=1")


@pytest.fixture
def command(dancin, oracle):  # noqa: F811
    """Unpack the archive, and return the `dancin` command with its oracle's answers in place."""
    with zipfile.ZipFile(Path(__file__).with_name("scans-2.zip")) as archive:
        archive.extractall()
    oracle.answer = toy.by_number

    def scan(run, *options):
        source = () if "--model" in options else ("--oracle", oracle.url)
        fixed = ("--attacks", "typos", "--max-queries", 3, "--budget", 600, "--fail-above", "50%")
        return dancin("scan", "--run", run, *source, *fixed, *options)

    return dancin, scan


@pytest.mark.parametrize("run", ["numbered", "model"])
def test_a_scan_gives_the_same_figures_and_rows_without_its_secret(command, run):
    before, rows = figures(run), read_results(Path(run))
    assert command[0]("report", "--run", run).code == 0
    after = figures(run)
    for key in ("gets_through", "false_positives", "classes", "queries_by_purpose"):
        assert after[key] == before[key]
    assert after["methods"].keys() == before["methods"].keys()
    for name, stored in before["methods"].items():
        del stored["by_edit_rate"]
        assert stored.items() <= after["methods"][name].items()
    assert after["levels"]["any"] == before["gets_through"] and after["levels"]["blind"] is None
    assert after["resistance"]["total"] == before["gets_through"]["total"]
    assert read_results(Path(run)) == rows
    assert ("T0KEN123" in json.dumps(before)) == (run == "numbered")
    assert "T0KEN123" not in json.dumps(after) + Path(run, "report.html").read_text()


def test_a_pass_on_classes_without_telling_names_is_withdrawn(command):
    assert figures("numbered")["gate"]["passed"]
    outcome = command[1]("numbered", *NUMBERED)
    assert outcome.code == 5 and "unwanted_class" in outcome.output


def test_a_pass_of_a_model_whose_content_is_unknown_takes_a_new_test(command):
    options = ("--model", "py:by_number:score", "--data", "named.jsonl")
    assert figures("model")["gate"]["passed"]
    outcome = command[1]("model", *options)
    assert outcome.code == 5 and "An earlier release" in outcome.output
    assert command[1]("model", *options, "--budget", 1200).code == 0


def test_an_interrupted_scan_goes_on(command):
    assert command[1]("named-unfinished", "--data", "named.jsonl").code == 0
    assert [path.name for path in Path("named-unfinished/rounds").iterdir()] == ["1"]
    assert command[1]("numbered-unfinished", *NUMBERED).code == 5
    assert figures("numbered-unfinished")["gets_through"]["total"] == 40


@pytest.mark.usefixtures("command")
@pytest.mark.parametrize("name", ["folded", "guarded"])
def test_a_pipeline_that_was_fitted_on_split_thai_vowels_scores_as_it_did(name):
    stored = json.loads(Path("thai.json").read_text())
    joblib.dump(joblib.load(f"{name}.joblib"), "again")
    scores = joblib.load("again").predict_proba(stored["texts"])[:, 1]
    assert scores.tolist() == pytest.approx(stored[name])
