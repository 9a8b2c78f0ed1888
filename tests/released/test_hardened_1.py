"""Models that the release 6f1b6fc trained and hardened on the built-in corpus, with their verdicts.

Never make this archive again. `wrapped` is a `GuardedClassifier` that a user saved. `logistic` was
given that release's backstop afterwards, since `harden` keeps none on so few messages.
"""

import json
import zipfile
from pathlib import Path

import joblib
import pytest

from oracle_service.bridges.spec import ModelSpec
from oracle_service.hardening.bases import open_base
from oracle_service.models.storage import HARDENED, TRAINED

PIPELINES = ["logistic", "threshold", "svm", "opinion"]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(Path(__file__).with_name("hardened-1.zip")) as archive:
        archive.extractall()
    return json.loads(Path("verdicts.json").read_text())


@pytest.mark.parametrize("name", [*PIPELINES, "wrapped", "nb"])
def test_it_is_served_with_the_same_verdicts(stored, name):
    model = ModelSpec(f"{name}.joblib").open()
    chosen = model.probabilities(stored["texts"]).argmax(axis=1)
    assert [model.classes[i] for i in chosen] == stored["verdicts"][name]


@pytest.mark.parametrize("name", [*PIPELINES, "wrapped"])
def test_it_predicts_the_same_after_it_is_saved_again(stored, name):
    joblib.dump(joblib.load(f"{name}.joblib"), "again")
    assert joblib.load("again").predict(stored["texts"]).tolist() == stored["verdicts"][name]


@pytest.mark.usefixtures("stored")
def test_each_command_knows_its_own_files():
    def of_kind(kind):
        return {path.stem for path in Path().iterdir() if kind.recognises(path)}

    assert of_kind(TRAINED) == {"trained"}
    assert of_kind(HARDENED) == {*PIPELINES, "nb"}


@pytest.mark.parametrize("name", ["logistic", "nb"])
def test_it_proves_nothing_until_it_is_hardened_again(stored, name):
    assert not joblib.load("logistic.joblib").proved(stored["texts"]).any()
    base = open_base(f"{name}.joblib", (), None, seed=0)
    assert base.fit and base.classes == ModelSpec(f"{name}.joblib").open().classes
