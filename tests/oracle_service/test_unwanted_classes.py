"""How `harden` and the guard learn which classes are unwanted, and what the table says of them."""

import json
import logging

import joblib
import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from oracle_service.guards import guarded
from oracle_service.guards.estimators import GuardedClassifier
from oracle_service.models.storage import load_classifier
from oracle_service.training import mistakes
from shared.classes import class_roles
from shared.data import load_messages
from tests.oracle_service.conftest import GUARD_ONLY

MESSAGES = load_messages("sample")[::2]


@pytest.fixture(autouse=True)
def _in_an_empty_folder_with_one_fold(monkeypatch, tmp_path, one_fold):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def named(tmp_path):
    """Writes `data.jsonl` and the pipeline `base`, with these names for ham and spam."""

    def write(ham, spam):
        rows = [{"text": m.text, "label": spam if m.label == "spam" else ham} for m in MESSAGES]
        (tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))
        model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10))
        joblib.dump(model.fit(*zip(*(row.values() for row in rows), strict=True)), "base")
        return model

    return write


@pytest.mark.parametrize("base", [[], ["--base=base"]])
@pytest.mark.parametrize("names", [(0, 1), ("LABEL_0", "LABEL_1"), ("positive", "negative")])
def test_harden_does_not_guess(command, named, tmp_path, names, base):
    named(*names)
    code, said, err = command("harden", "--data=data.jsonl", "--out=hard", *base)
    assert (code, said) == (2, "") and "Nothing tells" in err and "--label" in err
    assert not (tmp_path / "hard").exists()


@pytest.mark.parametrize(
    ("names", "attacked", "unwanted"),
    [((0, 1), "1", "1"), ((0, 1), "01", None), (("ham", "spam"), ["ham"], "spam")],
)
def test_rewrites_settle_it_only_by_one_class(command, named, tmp_path, names, attacked, unwanted):
    named(*names)
    rows = ({"original": "Win", "label": label, "rewrite": "Get"} for label in attacked)
    (tmp_path / "flips").write_text("\n".join(map(json.dumps, rows)))
    code, said, _ = command(
        "harden", "--data=data.jsonl", "--out=hard", "--rewrites=flips", *GUARD_ONLY
    )
    assert code == (0 if unwanted else 2)
    if unwanted:
        assert said.startswith(f"Unwanted: {unwanted!r}")
        assert joblib.load("hard").class_roles_["unwanted"] == (unwanted,)


def test_naming_both_classes_guards_neither(command, named):
    named(0, 1)
    labels = ["--label=0", "--label=1"]
    code, said, _ = command("harden", "--data=data.jsonl", "--base=base", "--out=hard", *labels)
    assert code == 0 and "Messages of '0' misread" in said and "backstop" not in said
    hardened = joblib.load("hard")
    assert hardened.labels == [] and hardened.class_roles_["unwanted"] == ("0", "1")


@pytest.mark.parametrize("base", [[], ["--base=base"]])
def test_the_class_names_change_no_verdict(command, named, base):
    unseen = [message.text for message in load_messages("sample")[1::2]]
    texts = [*unseen, *("\n".join(unseen[at : at + 5]) for at in range(0, len(unseen), 5))]
    caught = []
    for ham, spam, labels in [("ham", "spam", []), ("ok", "abuse", []), (0, 1, ["1"])]:
        named(ham, spam)
        options = ["--max-loss=0.1", *base, *(f"--label={label}" for label in labels)]
        _, said, _ = command("harden", "--data=data.jsonl", "--out=hard", *options)
        model = load_classifier("hard")
        assert said.startswith(f"{class_roles(model.classes, labels)}\n")
        chosen = model.probabilities(texts).argmax(axis=1)
        caught.append([model.classes[i] == str(spam) for i in chosen])
    assert caught[0] == caught[1] == caught[2] and 0.2 < np.mean(caught[0]) < 0.8


def test_a_guard_with_no_label_warns_once_that_it_searches_no_windows(named, caplog):
    def warnings():
        return [r for r in caplog.records if "no windows until" in r.getMessage()]

    model = named(0, 1)
    GuardedClassifier(model, labels=[1]).predict(["a text"])
    assert not warnings()
    wrapped = GuardedClassifier(model)
    wrapped.predict(["a text"]), wrapped.predict(["another"])
    guarded(load_classifier("base"))
    assert [record.levelno for record in warnings()] == [logging.WARNING] * 2


def test_one_unwanted_class_taken_for_another_is_not_missed():
    confusion = np.array([[90, 3, 7], [1, 5, 4], [2, 6, 12]])
    found = mistakes(confusion, class_roles(["ok", "phishing", "spam"]))
    assert [(each.title, each.wrong, each.total) for each in found] == [
        ("Messages of 'phishing' missed", 1, 10),
        ("Honest messages blocked as 'phishing'", 3, 100),
        ("Messages of 'spam' missed", 2, 20),
        ("Honest messages blocked as 'spam'", 7, 100),
    ]
