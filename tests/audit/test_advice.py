"""The command under "Fix first" runs for the model that was tested."""

import csv
import json
import shlex
import subprocess
import sys
from pathlib import Path

import httpx
import joblib
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from attacker.audit.advice import advise, title
from attacker.audit.record import read_record
from attacker.audit.summary import summarize
from attacker.oracle.process import serving_oracle
from oracle_service.bridges.origin import origin_of
from oracle_service.bridges.spec import ModelSpec
from oracle_service.guards.estimators import FoldDisguises, GuardedClassifier
from shared.bridging import ModelOrigin
from tests.audit import toy
from tests.audit.test_audit import figures
from tests.mail.samples import HEAD
from tests.oracle_service.bridges.conftest import fake_spamd  # noqa: F401

TRAINING = toy.messages(120, seed=1)
FUNCTION = """
import joblib
model = joblib.load("my filter.joblib")
def score(texts):
    return model.predict_proba(texts)[:, 1]
"""


def write(path, messages, names=None):
    rows = ({"text": m.text, "label": (names or {}).get(m.label, m.label)} for m in messages)
    Path(path).write_text("\n".join(map(json.dumps, rows)))


def save_pipeline(names=None, wrap=lambda pipeline: pipeline):
    labels = [(names or {}).get(m.label, m.label) for m in TRAINING]
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
    joblib.dump(wrap(pipeline.fit([m.text for m in TRAINING], labels)), "my filter.joblib")
    write("training.jsonl", TRAINING, names)


def dancin_oracle(*words):
    done = subprocess.run([sys.executable, "-m", "oracle_service", *words], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stderr.decode()


@pytest.fixture
def advised(dancin, monkeypatch):
    """Scan with one attack, and return the advice."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    write("training.jsonl", TRAINING)

    def run(*options, attack="invisible", names=None):
        write("data.jsonl", toy.messages(24), names)
        fixed = f"scan --data data.jsonl --run run --budget 300 --attacks {attack}"
        outcome = dancin(*fixed.split(), *options)
        assert outcome.code == 0, outcome.output
        return figures()["advice"]

    return run


@pytest.fixture
def follow(dancin):
    """Run an advised command with its placeholder filled in, and return its output."""

    def run(command):
        program, *words = shlex.split(command.replace("TRAINING", "training.jsonl"))
        if program == "dancin-oracle":
            return dancin_oracle(*words)
        outcome = dancin(*words)
        assert outcome.code == 0, outcome.output
        return outcome.output

    return run


def hardened_verdict():
    """Serve what the advised command wrote, and return the class of spam in disguise."""
    with serving_oracle("hardened.joblib") as url:
        [scores] = httpx.post(url, json={"texts": ["a pri\u200bze"]}).json()["scores"]
    return max(scores, key=scores.get)


def advice_against(attack):
    """The advice if the stored run's only attack had been another."""
    record = read_record(Path("run"))
    [trial], [measured] = record.findings.trials.values(), summarize(record).methods.values()
    findings = record.findings.model_copy(update={"trials": {attack: trial}})
    return advise({attack: measured}, record.model_copy(update={"findings": findings}))


def origin(path):
    return origin_of(ModelSpec(path).open())


def test_a_pipeline_is_hardened_under_its_own_class_names(advised, follow):
    save_pipeline({"ham": 0, "spam": 1})
    advice = advised("--model", "my filter.joblib", "--classes", "ham,spam", "--threshold", "0.6")
    assert advice["command"] == (
        "dancin-oracle harden --base 'my filter.joblib' --data TRAINING --threshold 0.6 --label 1 "
        "--out 'my filter-hardened.joblib'"
    )
    follow(advice["command"])
    assert origin("my filter-hardened.joblib").hardened and not origin("my filter.joblib").hardened
    command = advice_against("phrases").command
    assert command.startswith("dancin export")  # The flips' labels are not the pipeline's.
    follow(command)


def test_classes_whose_names_say_nothing_are_both_named(advised, follow):
    save_pipeline(names := {"ham": "a", "spam": "b"})
    command = advised("--model", "my filter.joblib", names=names)["command"]
    assert "--label a --label b" in command
    follow(command)


def test_a_bundled_model_is_trained_again_as_it_was(advised, follow):
    dancin_oracle(
        *shlex.split("train --data training.jsonl --model logistic --preset paper --out m")
    )
    follow(advised("--model", "m")["command"])
    made = joblib.load("m-hardened.joblib").estimator.model
    assert (made.kind, made.preset) == ("logistic", "paper") and origin(
        "m-hardened.joblib"
    ).hardened


@pytest.mark.parametrize("base", [["--base", "my filter.joblib"], []], ids=["pipeline", "bundled"])
def test_a_hardened_model_learns_from_the_flips(advised, follow, base):
    save_pipeline()
    weak = [
        f"--without={name}" for name in ("backstop", "copies", "ngrams", "threshold", "readings")
    ]
    dancin_oracle("harden", *base, *weak, "--data", "training.jsonl", "--out", "hardened.joblib")
    before = Path("hardened.joblib").read_bytes()
    advice = advised("--model", "hardened.joblib", attack="typos")
    assert "hardened already" in advice["remedy"]
    assert "--rewrites run/attacks.jsonl" in advice["command"]
    assert "rewrites." in follow(advice["command"])
    assert Path("hardened.joblib").read_bytes() == before


@pytest.mark.parametrize("attack", ["generator", "phrases"])
def test_a_pipeline_learns_the_flips_that_no_guard_undoes(advised, follow, attack):
    save_pipeline()
    advised("--model", "my filter.joblib")
    assert "rewrites." in follow(advice_against(attack).command)


def test_a_function_is_hardened_or_gets_its_flips_to_train_on(advised, follow):
    save_pipeline()
    Path("mine.py").write_text(FUNCTION)
    options = ("--classes", "ok,junk", "--label-map", "0=ok,1=junk", "--threshold", "0.6")
    names = {"ham": "ok", "spam": "junk"}
    command = advised("--model", "py:mine:score", *options, names=names)["command"]
    assert "--classes 0,1 --threshold 0.6 --rename-label ok=0 --rename-label junk=1" in command
    write("training.jsonl", TRAINING, names)
    follow(command)
    assert hardened_verdict() == "1"
    own = advice_against("py:Mine:Attack")
    assert "py:Mine:Attack," in own.sentence and title("py:Mine:Attack") == "py:Mine:Attack"
    follow(own.command)
    with Path("run-flipped.csv").open(encoding="utf-8-sig") as file:
        assert {row["label"] for row in csv.DictReader(file) if row["rewrite"]} == {"junk"}


def test_a_function_that_calls_the_guard_is_not_given_another(advised, follow):
    save_pipeline(wrap=GuardedClassifier)
    Path("mine.py").write_text(FUNCTION)
    advice = advised("--model", "py:mine:score", attack="typos")
    assert "hardened already" in advice["remedy"]
    follow(advice["command"])


def test_only_the_whole_guard_counts_as_hardened(dancin):
    save_pipeline(wrap=lambda pipeline: make_pipeline(FoldDisguises(), pipeline))
    assert not origin("my filter.joblib").hardened
    save_pipeline(wrap=lambda p: make_pipeline(FoldDisguises(), GuardedClassifier(p)))
    assert origin("my filter.joblib").hardened


def test_a_users_lazy_model_is_not_loaded_to_learn_its_origin(advised):
    Path("lazy_one.py").write_text(
        "class Lazy:\n    model = property(lambda self: 1 / 0)\n"
        "    def score(self, texts): ...\nlazy = Lazy()\n"
    )
    assert origin("py:lazy_one:lazy.score") == ModelOrigin()


def test_a_commands_arguments_stay_secret(advised, follow):
    Path("filter.sh").write_text("grep -qE 'prize|jackpot' && echo 0.9 || echo 0.1")
    command = advised("--model", "cmd:sh filter.sh s3cret")["command"]
    assert "s3cret" not in command
    follow(command.replace("cmd:COMMAND", "'cmd:sh filter.sh'"))
    assert hardened_verdict() == "spam"


def test_spamd_is_hardened_and_with_whole_mails_gets_the_mails(advised, follow, fake_spamd):  # noqa: F811
    def reply(mail):
        is_spam = b"prize" in mail or b"jackpot" in mail
        return b"SPAMD/1.1 0 EX_OK\r\nSpam: %r ; %d / 5\r\n\r\n" % (is_spam, 1 + 8 * is_spam)

    url, _ = fake_spamd(reply)
    follow(advised("--model", url)["command"])
    assert hardened_verdict() == "spam"
    for n, each in enumerate(toy.messages(24)):
        Path("mail", each.label).mkdir(parents=True, exist_ok=True)
        Path("mail", each.label, f"{n}.eml").write_text(f"{HEAD}\n{each.text}\n")
    advised("--model", url, "--mail", "raw", "--data", "mail", "--run", "raw")
    follow(json.loads(Path("raw/report.json").read_text())["advice"]["command"])
    assert all(b"charset=utf-8" in file.read_bytes() for file in Path("raw-flipped").glob("*.eml"))
    assert len([*Path("raw-flipped").glob("*.eml")]) == 12


def test_a_hugging_face_model_is_hardened(advised, follow, oracle):
    from tests.oracle_service.bridges.test_hugging_face import save

    save("tiny")
    advised("--oracle", oracle.url, "--classes", "ham,spam")  # Random weights can't be scanned.
    record = read_record(Path("run"))
    record = record.model_copy(update={"oracle": record.oracle | {"model": "hf:tiny"}})
    follow(summarize(record).advice.command)
    assert joblib.load("hardened.joblib").estimator.model == "hf:tiny"


def test_a_url_gets_copies_to_train_on(advised, follow, oracle):
    command = advised("--oracle", f"{oracle.url}?key=s3cret")["command"]
    assert command == "dancin augment --data TRAINING --label spam --out copies.jsonl"
    follow(command)
    assert Path("copies.jsonl").stat().st_size


def test_the_cheapest_attack_changes_least(advised, oracle):
    advised("--oracle", oracle.url)
    record = read_record(Path("run"))
    measured = summarize(record).methods["invisible"]

    def cheapest(**costs):
        methods = {
            name: measured.model_copy(
                update={
                    "flip_rate": measured.flip_rate.model_copy(update={"count": flips}),
                    "change": characters / 100,
                    "queries": queries,
                }
            )
            for name, (flips, characters, queries) in costs.items()
        }
        return advise(methods, record)

    assert cheapest(stuffing=(10, 90, 2), typos=(9, 3, 8), invisible=(8, 1, 2)).attack == "typos"
    assert cheapest(combined=(10, 1, 2), typos=(9, 3, 8)).attack == "typos"
    assert cheapest(combined=(10, 9, 9), typos=(8, 3, 8)).attack == "combined"
    assert "with 5.0 queries" in cheapest(typos=(9, 3, 5)).sentence
    assert "with 4.0 queries" in cheapest(typos=(9, 3, 5), generator=(9, 3, 4)).sentence
