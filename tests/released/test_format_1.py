"""What users stored under format version 1 still opens.

Never make these archives again. When a format changes, add new ones beside them.
"""

import json
import math
import zipfile
from pathlib import Path

import numpy as np
import pytest

import attacker
from attacker.audit.record import read_record
from attacker.audit.report.files import write_reports
from attacker.store.results_file import read_results
from oracle_service.models.storage import load_classifier
from tests.engine import tiny
from tests.models.toys import write_encoder
from tests.oracle.fakes import FakeOracle
from tests.paraphraser import word_oracle as toys
from tests.paraphraser.toys import write_models
from tests.servers import serve_app

MESSAGES = [
    attacker.Message(text, label)
    for seed, label in enumerate(["spam", "ham"])
    for text in toys.messages(40, seed, label)
]
TEXTS = ["prize balata winner", "agenda corery", "prize agenda", ""]


def toy_scores(text):
    evidence = toys.WordOracle().verdict(text).evidence
    spam = 1 / (1 + math.exp(evidence["ham"] - evidence["spam"]))
    return {"ham": 1 - spam, "spam": spam}


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def extract(name):
        with zipfile.ZipFile(Path(__file__).with_name(name)) as archive:
            archive.extractall()

    return extract


def test_a_run_of_the_paper_preset_rewrites_and_resumes(unpack):
    unpack("paper-run-1.zip")
    assert attacker.load(".").rewrite(tiny.SPAM[0], max_queries=0).status == "unverified"
    with serve_app(oracle := FakeOracle()) as base:
        rows = attacker.train(f"{base}/score", tiny.MESSAGES, ".", 100).run.metrics()
    assert len(oracle.received) == 100 - 40
    assert [row["step"] for row in rows] == [*range(1, len(rows) + 1)]


def test_an_audit_gives_the_same_figures_and_results(unpack):
    unpack("audit-1.zip")
    run = Path("run")
    figures, results = json.loads((run / "report.json").read_text()), read_results(run)
    summary = write_reports(run, read_record(run))
    assert summary.flip_rate.model_dump() == figures["flip_rate"]
    assert summary.queries_by_purpose == figures["queries_by_purpose"]
    assert read_results(run) == results
    assert summary.settings["training"]["preset"] == "editor"
    assert "paraphraser" not in summary.settings["training"]


def test_an_audit_of_the_editor_is_refitted_rewrites_and_goes_on(unpack):
    unpack("audit-1.zip")
    write_encoder(Path("models/word_model"))
    # Version 1 had no paraphraser. Naming the tiny one spares a download.
    record, tiny_models = json.loads(Path("run/run.json").read_text()), write_models(Path("models"))
    record["settings"]["paraphraser"] = {
        name.removeprefix("paraphraser."): value
        for name, value in tiny_models.items()
        if name.startswith("paraphraser.")
    }
    Path("run/run.json").write_text(json.dumps(record))
    before = json.loads(Path("run/report.json").read_text())["queries"]
    with serve_app(oracle := FakeOracle(toy_scores)) as base:
        url = f"{base}/score"
        summary = attacker.run_audit(url, MESSAGES, "run", 1100, max_test=8, device="cpu")
        assert summary.queries == before + len(oracle.received) <= 1100
        text = "prize table winner water"  # The tiny paraphraser writes only these few words.
        assert attacker.load("run", device="cpu").rewrite(text, url).status == "flipped"


@pytest.mark.parametrize("kind", ["nb", "logistic", "lstm"])
def test_a_hardened_oracle_gives_the_same_scores(unpack, kind):
    unpack("oracles-1.zip")
    scores = json.loads(Path("scores.json").read_text())[kind]
    found = load_classifier(f"{kind}.joblib").probabilities(TEXTS)
    np.testing.assert_allclose(found, scores, atol=1e-4)
