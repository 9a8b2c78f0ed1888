"""The examples that users copy."""

import json
import os
import shlex
import subprocess
import sys

import pytest
import typer
import yaml

from attacker.cli.app import app
from tests.audit import toy
from tests.oracle.fakes import FakeOracle
from tests.packaging.tools import ROOT
from tests.servers import serve_app

EXAMPLES = ROOT / "examples"


def commands(name):
    document = yaml.safe_load((EXAMPLES / name).read_text())
    if "jobs" in document:
        return [step["run"] for step in document["jobs"]["scan"]["steps"] if "run" in step]
    return document["classifier-robustness"]["script"]


@pytest.mark.parametrize("name", ["github-actions.yml", "gitlab-ci.yml"])
def test_a_pipeline_installs_no_extra_and_gates_with_real_options(name):
    install, scan = map(shlex.split, commands(name))
    assert install in (
        ["pip", "install", f"git+${repo}"] for repo in ("SOURCE", "DANCIN_REPOSITORY")
    )
    command = typer.main.get_command(app).commands[scan[1]]
    assert command.make_context("scan", scan[2:]).params["budget"] == 5000


@pytest.mark.parametrize(("sturdy", "outcome"), [(True, "1 passed"), (False, "1 failed")])
def test_the_pytest_example_passes_a_sturdy_classifier_and_fails_a_weak_one(
    tmp_path, sturdy, outcome
):
    """The sturdy one goes by a link, which no attack may touch."""
    link = "http://prize.example/claim"
    rows = [
        {"text": f"{m.text} {link}" if m.label == "spam" else m.text, "label": m.label}
        for m in toy.messages(24)
    ]
    (tmp_path / "messages.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    telling = {row["text"] for row in rows if row["label"] == "spam"}

    def score(text):
        spam = 0.9 if (link in text if sturdy else text in telling) else 0.1
        spam += len(text) % 7 / 1000
        return {"ham": 1 - spam, "spam": spam}

    with serve_app(FakeOracle(score)) as base:
        variables = {"CLASSIFIER_URL": f"{base}/score", "MESSAGES": tmp_path / "messages.jsonl"}
        done = subprocess.run(
            [sys.executable, "-m", "pytest", EXAMPLES / "test_robustness.py"],
            env=os.environ | variables | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            text=True,
        )
    assert outcome in done.stdout, done.stdout
    assert sturdy or "AssertionError" in done.stdout
