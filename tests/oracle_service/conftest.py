import os
import random
import sys
from pathlib import Path

import pytest

from oracle_service.cli import main
from oracle_service.hardening import OPTIONAL_DEFENCES
from oracle_service.hardening.bases import bundled_base
from oracle_service.hardening.selection import Selection, roles_for
from oracle_service.hardening.validation import Plan
from oracle_service.models.storage import save_model
from oracle_service.training import fit, labelled_examples, split_examples
from shared.data import load_messages
from shared.messages import Message


@pytest.fixture(scope="session")
def splits():
    return split_examples(load_messages("sample"), seed=0)


@pytest.fixture(scope="session")
def naive_bayes(splits):
    return fit("nb", splits.training, "default", seed=0)


@pytest.fixture(scope="session")
def model_file(naive_bayes, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "nb.joblib"
    save_model(naive_bayes, path)
    return path


@pytest.fixture(scope="session")
def topics():
    """Three classes, one of them in a script without spaces."""
    words = {
        "food": ["Soup", "bread", "salt", "oven", "rice", "lemon"],
        "sport": ["гол", "Матч", "команда", "тренер", "мяч", "судья"],
        "weather": ["下雨", "晴天", "大风", "温度", "下雪", "多云"],
    }
    chance = random.Random(0)
    return [
        Message(" ".join(chance.choices([*pool, "the", "a"], k=8)), label)
        for label, pool in words.items()
        for _ in range(40)
    ]


@pytest.fixture(autouse=True)
def _short_lstm_training(monkeypatch, request):
    if "lstm" in request.node.name:
        monkeypatch.setattr("oracle_service.models.lstm._MIN_STEPS", 30)


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("DANCIN_DATA_DIR"):
        pytest.skip("needs the corpora in DANCIN_DATA_DIR")
    return Path(os.environ["DANCIN_DATA_DIR"])


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `dancin-oracle` in this process, and returns its exit code, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["dancin-oracle", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


GUARD_ONLY = [f"--without={name}" for name in OPTIONAL_DEFENCES]


@pytest.fixture
def one_fold(monkeypatch):
    monkeypatch.setattr("oracle_service.hardening.validation.ENOUGH_TO_CALIBRATE", 1)


def spam_and_ham(count, seed):
    """Messages that a backstop can tell apart after a few dozen. Half of them are spam."""
    rng = random.Random(seed)
    everyday = "see you at the station after lunch and bring my notes for our meeting".split()  # noqa: SIM905
    offers = "prize claim winner urgent voucher ringtone guaranteed bonus".split()  # noqa: SIM905
    messages = []
    for number in range(count):
        words = rng.choices(everyday, k=rng.randint(9, 14))
        if number % 2:
            words[:6] = [*rng.sample(offers, 6), f"0906{rng.randrange(10**7):07}"]
        messages.append(Message(" ".join(words), "spam" if number % 2 else "ham"))
    return messages


def harden(kind, messages, rows=(), without=()):
    """Harden a bundled classifier as `dancin-oracle harden` does."""
    examples = labelled_examples(messages)
    plan = Plan(roles_for(examples.classes, (), rows), rows=rows, without=without)
    return Selection(
        bundled_base(kind, "default", 0), examples, None, plan, lambda _: None
    ).harden()
