"""`harden --base` with models that can't be fitted again, and at other operating points."""

import json
import re
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from random import Random

import cloudpickle
import joblib
import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from attacker.api import run_scan
from attacker.oracle.process import serving_oracle
from attacker.store.results_file import read_results
from oracle_service.bridges.digest import digest_of, recording_reads
from oracle_service.bridges.origin import sources_behind
from oracle_service.hardening.pipeline import run_hardening
from oracle_service.hardening.settings import HardenSettings
from oracle_service.models.storage import load_classifier
from shared.data import load_messages
from shared.errors import InputError
from shared.messages import Message
from tests.oracle_service.conftest import spam_and_ham

KNOWN, UNSEEN = spam_and_ham(200, seed=0), spam_and_ham(120, seed=1)
SPAM, HAM = ([m.text for m in UNSEEN if m.label == name] for name in ("spam", "ham"))
STUFFED = ["\n".join([*HAM[:9], text, *HAM[9:18]]) for text in SPAM]
FUNCTION = """
asked = []
def score(texts):
    asked.extend(texts)
    return [sum(map(text.count, ("prize", "claim", "winner"))) * 20 / len(text) for text in texts]
"""
NOT_JUDGED = "is not judged on them"


def write(path, messages):
    Path(path).write_text(
        "\n".join(json.dumps({"text": m.text, "label": m.label}) for m in messages)
    )


def fitted(messages=KNOWN, **words):
    model = make_pipeline(TfidfVectorizer(**words), LogisticRegression(C=10))
    return model.fit([m.text for m in messages], [m.label for m in messages])


@pytest.fixture
def harden(command, tmp_path, monkeypatch, one_fold):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    write("known.jsonl", KNOWN)
    write("unseen.jsonl", UNSEEN)
    Path("own_filter.py").write_text(FUNCTION)
    Path("filter.sh").write_text("head -n 1 | grep -c -E 'prize|claim|winner'")
    yield lambda *options: command("harden", "--data=known.jsonl", "--out=hard", *options)
    sys.modules.pop("own_filter", None)


@pytest.mark.parametrize("base", ["py:own_filter:score", "cmd:sh filter.sh", "hf:tiny", "trained"])
def test_any_model_gets_a_backstop_with_a_proof(harden, command, base):
    if base == "hf:tiny":
        from tests.oracle_service.bridges.test_hugging_face import save

        save("tiny")
    command("train", "--data=known.jsonl", "--out=trained")
    code, said, err = harden("--base", base, *["--classes=ham,spam"] * (base != "trained"))
    assert code == 0, err
    assert (NOT_JUDGED in said) == (base != "trained") and re.search(r"Proved.*\(\d+\.\d+%\)", said)
    hardened = joblib.load("hard")
    assert is_classifier(hardened) and hardened.classes_.tolist() == ["ham", "spam"]
    assert hardened.proved(SPAM).mean() > 0.9 and not hardened.proved(HAM).any()
    assert (hardened.predict(STUFFED)[hardened.proved(SPAM)] == "spam").all()
    served = load_classifier("hard").probabilities(STUFFED[:5])
    np.testing.assert_array_equal(served, hardened.predict_proba(STUFFED[:5]))


def test_a_model_is_asked_only_about_messages_that_it_has_not_seen(harden):
    assert harden("--base=py:own_filter:score", "--threshold=0.1")[0] == 0
    asked = sys.modules["own_filter"].asked
    assert len(asked) < 5 and joblib.load("hard").logit_bias == 0
    code, said, _ = harden("--base=py:own_filter:score", "--threshold=0.1", "--unseen=unseen.jsonl")
    assert code == 0 and "before" in said and NOT_JUDGED not in said
    assert {m.text for m in KNOWN}.isdisjoint(asked) and set(SPAM) & set(asked)


def test_a_scan_flips_no_proved_message_by_added_lines_or_split_words(harden):
    harden("--base=py:own_filter:score", "--threshold=0.1")
    attacks = ["stuffing", "invisible", "splitting", "combined"]
    with serving_oracle("hard") as url:
        run_scan(url, UNSEEN, "run", 900, attacks=attacks, max_test=20)
    rows = read_results(Path("run"))
    proved = joblib.load("hard").proved([row.original for row in rows])
    assert proved.sum() > 40 and sum(row.queries for row in rows) > 300
    assert not any(row.status == "flipped" for row in np.compress(proved, rows))


def test_the_named_model_is_part_of_the_digest_and_is_missed_by_name(harden):
    def digest():
        with recording_reads() as reads:
            model = load_classifier("hard")
        return digest_of("hard", reads, sources_behind(model))

    harden("--base=cmd:sh filter.sh")
    first = digest()
    assert digest() == first
    Path("filter.sh").write_text("echo 0")
    assert digest() != first
    harden("--base=py:own_filter:score")
    Path("own_filter.py").unlink()
    del sys.modules["own_filter"]
    with pytest.raises(InputError, match=r"needs the model that it was made from.*own_filter"):
        load_classifier("hard")


class Unfittable(LogisticRegression):
    def fit(self, features, labels):
        assert not hasattr(self, "classes_"), "fitted already"
        return super().fit(features, labels)


class Deaf(LogisticRegression):
    def fit(self, features, labels):
        return self if hasattr(self, "classes_") else super().fit(features, labels)


@pytest.mark.parametrize("kind", ["frozen", "unfittable", "deaf", "other data"])
def test_a_pipeline_that_has_no_twin_is_kept_and_not_judged(harden, kind):
    texts, labels = [m.text for m in KNOWN], [m.label for m in KNOWN]
    model = {
        "frozen": lambda: CalibratedClassifierCV(FrozenEstimator(fitted())).fit(texts, labels),
        "unfittable": lambda: make_pipeline(TfidfVectorizer(), Unfittable()).fit(texts, labels),
        "deaf": lambda: make_pipeline(FrozenEstimator(fitted()[0]), Deaf()).fit(texts, labels),
        "other data": lambda: fitted(load_messages("sample")),
    }[kind]()
    joblib.dump(model, "base")
    code, said, _ = harden("--base=base")
    assert code == 0 and NOT_JUDGED in said and "Accuracy" not in said
    kept = joblib.load("hard").estimator
    np.testing.assert_array_equal(kept.predict_proba(SPAM), model.predict_proba(SPAM))


def test_a_pipeline_with_a_closure_is_saved_and_one_that_cannot_be_is_refused(harden):
    Path("base").write_bytes(cloudpickle.dumps(fitted(preprocessor=lambda text: text.lower())))
    assert harden("--base=base")[0] == 0
    assert set(joblib.load("hard").predict(STUFFED)) == {"spam"}
    (model := fitted()).rows = (row for row in ())
    with pytest.raises(InputError, match=r"can't be saved.*py:MODULE:NAME"):
        run_hardening(model, [], None, HardenSettings(), Path("other"), nullcontext(print))


def test_classes_that_are_floats_match_whole_labels(harden):
    numbered = [Message(m.text, float(m.label == "spam")) for m in KNOWN]
    joblib.dump(fitted(numbered), "base")
    write("known.jsonl", [Message(m.text, int(m.label)) for m in numbered])
    assert harden("--base=base", "--label=1")[0] == 0
    assert set(joblib.load("hard").predict(STUFFED).tolist()) == {1.0}


def test_a_threshold_is_built_in_and_outlasts_hardening_again(harden, command):
    joblib.dump(model := fitted(), "base")
    cut = float(np.median(model.predict_proba(SPAM)[:, 1]))
    rest = [f"--without={n}" for n in ("backstop", "readings", "copies", "ngrams", "threshold")]
    assert harden("--base=base", f"--threshold={cut}", *rest)[0] == 0
    assert command("harden", "--data=known.jsonl", "--base=hard", "--out=again", *rest)[0] == 0
    for file in "hard", "again":
        caught = joblib.load(file).predict(SPAM) == "spam"
        assert caught.tolist() == (model.predict_proba(SPAM)[:, 1] >= cut).tolist()


def test_recall_that_a_target_rate_costs_is_remarked(command, tmp_path):
    options = ["--data=sample", "--out", tmp_path / "hard", "--without=backstop"]
    _, said, err = command("harden", *options, "--target-fpr=1%")
    blocked = re.search(r"Honest messages blocked.*\((.*)%\).*\((.*)%\)", said)
    assert float(blocked[1]) > 2 > float(blocked[2]) and "'spam' missed rose from" in err


def test_if_no_defence_helps_nothing_is_written(harden):
    rng = Random(0)
    write(
        "known.jsonl",
        [Message(m.text, rng.choice(["ham", "spam"])) for m in load_messages("sample")],
    )
    code, _, err = harden("--without=copies", "--without=readings", "--without=threshold")
    assert code == 1 and "No defence helps" in err and not Path("hard").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--base=py:own_filter:score", "--target-fpr=0.01"], "Give them with --unseen"),
        (["--base=py:own_filter:none"], "Can't load py:own_filter:none"),
        (["--base=cmd:false"], "printed nothing and exited with 1"),
        (["--base=."], "has no config.json"),
        (["--unseen=unseen.jsonl"], "give it with --base"),
        (["--threshold=0.9", "--target-fpr=0.01"], "give one of them"),
        (["--threshold=7"], "between 0 and 1"),
        (["--target-fpr=5"], "between 0 and 1"),
    ],
)
def test_mistakes_are_named(harden, options, cause):
    code, _, err = harden(*options)
    assert code == 2 and cause in " ".join(err.split()) and not Path("hard").exists(), err


def test_a_hardened_pipeline_loads_without_the_packages_of_the_commands(harden):
    joblib.dump(fitted(), "base")
    harden("--base=base")
    script = """
import joblib, sys
assert joblib.load("hard").predict(["a prіze"])
assert not {"typer", "pydantic", "rapidfuzz", "fastapi", "filelock"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
