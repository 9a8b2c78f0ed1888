"""Which files `train` and `harden` replace, and pickles from another scikit-learn."""

import json
import pickle
import warnings
from pathlib import Path

import joblib
import pytest
import sklearn
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from oracle_service.guards.estimators import GuardedClassifier
from oracle_service.models.storage import load_classifier
from shared.bridging import VERSION_MISMATCH
from shared.data import load_messages
from shared.errors import InputError
from tests.oracle_service.conftest import GUARD_ONLY

MESSAGES = load_messages("sample")[::4]
COMMANDS = {
    "train": ["train", "--data=data.jsonl"],
    "harden": ["harden", "--data=data.jsonl", "--base=base", *GUARD_ONLY],
    "harden own": ["harden", "--data=data.jsonl", "--rewrites=flips", *GUARD_ONLY],
}


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


class Noisy(LogisticRegression):
    def __setstate__(self, state):
        warnings.warn("The user's own warning.", stacklevel=1)
        super().__setstate__(state)


class Unloadable:
    def __reduce__(self):
        return int, ("no number",)


@pytest.fixture(autouse=True)
def pipeline(tmp_path, monkeypatch, one_fold):
    monkeypatch.chdir(tmp_path)
    lines = (json.dumps({"text": m.text, "label": m.label}) for m in MESSAGES)
    Path("data.jsonl").write_text("\n".join(lines))
    Path("flips").write_text(json.dumps({"original": "Win", "label": "spam", "rewrite": "Get"}))
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    joblib.dump(model.fit([m.text for m in MESSAGES], [m.label for m in MESSAGES]), "base")
    return model


def is_refused(command, name, out):
    before = Path(out).read_bytes()
    code, said, err = command(*COMMANDS[name], "--out", out)
    assert code in (0, 2), err
    return (code, said, Path(out).read_bytes()) == (2, "", before) and "--overwrite" in err


@pytest.mark.parametrize("second", COMMANDS)
@pytest.mark.parametrize("first", COMMANDS)
def test_a_command_replaces_only_its_own_output(command, first, second):
    assert command(*COMMANDS[first], "--out=model")[0] == 0
    assert is_refused(command, second, "model") == (COMMANDS[first][0] != COMMANDS[second][0])


@pytest.mark.parametrize("name", COMMANDS)
def test_a_users_files_are_kept_and_never_unpickled(command, pipeline, name):
    command(*COMMANDS["harden"], "--out=hard")
    wrapped = GuardedClassifier(pipeline, ["spam"], margin=1.0)
    for contents in (pipeline, wrapped, joblib.load("hard"), Trap()):
        for compress in (0, ("gzip", 1)):
            joblib.dump(contents, "mine", compress)
            assert is_refused(command, name, "mine")
    assert all(is_refused(command, name, out) for out in ("data.jsonl", "flips", "base"))
    assert not Path("unpickled").exists()
    assert command(*COMMANDS[name], "--out=mine", "--overwrite")[0] == 0
    assert load_classifier("mine").classes == ["ham", "spam"]


def test_an_earlier_output_is_kept_while_it_is_an_input(command):
    command(*COMMANDS["harden"], "--out=hard")
    code, _, err = command(*COMMANDS["harden"], "--base=hard", "--out=./hard")
    assert code == 2 and "is an input" in err


def save_as_of_1_4(contents, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "1.4.2")
        Path("base").write_bytes(pickle.dumps(contents))


def names_both_versions(text):
    return f"{VERSION_MISMATCH} 1.4.2" in text and f"again with {sklearn.__version__}" in text


@pytest.mark.parametrize("action", ["error", "ignore", "default"])
def test_another_version_loads_with_one_line_of_warning(pipeline, monkeypatch, caplog, action):
    save_as_of_1_4(pipeline, monkeypatch)
    with warnings.catch_warnings(record=True, action=action) as shown:
        for _ in range(2):
            caplog.clear()
            assert load_classifier("base").classes == ["ham", "spam"]
            [line] = [each for each in caplog.messages if VERSION_MISMATCH in each]
            assert names_both_versions(line) and "\n" not in line and not shown


def test_harden_refuses_another_version(command, pipeline, monkeypatch):
    save_as_of_1_4(pipeline, monkeypatch)
    code, said, err = command(*COMMANDS["harden"], "--out=hard")
    assert (code, said) == (2, "") and names_both_versions(err) and not Path("hard").exists()


@pytest.mark.parametrize("failure", ["damaged", "can't classify"])
def test_a_failure_of_another_version_names_both(pipeline, monkeypatch, failure):
    pipeline[-1].coef_ = Unloadable() if failure == "damaged" else None
    save_as_of_1_4(pipeline, monkeypatch)
    with pytest.raises(InputError, match=failure) as error:
        load_classifier("base")
    assert names_both_versions(str(error.value))


def test_other_warnings_still_reach_the_user(caplog):
    joblib.dump(make_pipeline(TfidfVectorizer(), Noisy()).fit(["win", "see"], [1, 0]), "base")
    with pytest.warns(UserWarning, match="own warning"):
        load_classifier("base")
    assert VERSION_MISMATCH not in caplog.text
