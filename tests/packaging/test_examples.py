"""The examples that users copy."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import joblib
import pytest
import yaml
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from tests.audit import toy
from tests.oracle.fakes import FakeOracle
from tests.packaging.tools import ROOT
from tests.servers import serve_app

EXAMPLES = ROOT / "examples"
ROWS = [
    {"text": m.text + " http://shop.example/claim" * (m.label == "spam"), "label": m.label}
    for m in toy.messages(64)
]


def commands(name):
    document = yaml.safe_load((EXAMPLES / name).read_text())
    if "jobs" in document:
        return [step["run"] for step in document["jobs"]["scan"]["steps"] if "run" in step]
    return document["classifier-robustness"]["script"]


def save_model(path, words):
    """A classifier that counts these words, or without any the link, which no attack may touch."""
    counter = CountVectorizer(vocabulary=words or ["example"])
    model = make_pipeline(counter, LogisticRegression(C=100))
    joblib.dump(model.fit([r["text"] for r in ROWS], [r["label"] for r in ROWS]), path)


@pytest.mark.parametrize("name", ["github-actions.yml", "gitlab-ci.yml"])
def test_a_pipeline_passes_the_same_model_and_then_fails_a_weaker_one(name, tmp_path):
    install, *steps = commands(name)
    assert shlex.split(install) in (
        ["pip", "install", f"git+${repo}"] for repo in ("SOURCE", "DANCIN_REPOSITORY")
    )
    branches = dict.fromkeys(("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME"), "main")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | branches | {"PATH": path, "DANCIN_ATTACKS": "typos"}

    def shell(folder, *lines):
        words = ["bash", "-e", "-c", "\n".join(lines)]
        return subprocess.run(words, cwd=folder, env=variables, capture_output=True, text=True)

    (origin := tmp_path / "origin").mkdir()
    (origin / "messages.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in ROWS))
    save_model(origin / "model.joblib", None)
    commit = "git -c user.name=Test -c user.email=test@example.com commit -m Start"
    shell(origin, "git init -b main", "git add .", commit, "git clone . ../job").check_returncode()
    same = shell(job := tmp_path / "job", *steps)
    assert same.returncode == 0 and "Gate passed" in same.stdout, same.stdout + same.stderr
    save_model(job / "model.joblib", ["prize", "jackpot"])  # The passing runs are left in place.
    weaker = shell(job, *steps)
    assert weaker.returncode == 1 and "resistance fell" in weaker.stdout, weaker.stderr
    kept = re.findall(r"^[ -]+(dancin-runs/\S+)$", (EXAMPLES / name).read_text(), re.MULTILINE)
    assert kept and all((job / artifact).is_file() for artifact in kept)


@pytest.mark.parametrize(("sturdy", "outcome"), [(True, "1 passed"), (False, "1 failed")])
def test_the_pytest_example_passes_a_sturdy_classifier_and_fails_a_weak_one(
    tmp_path, sturdy, outcome
):
    """The sturdy one goes by a placeholder, which no attack may touch."""
    link = "{{claim_link}}"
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
