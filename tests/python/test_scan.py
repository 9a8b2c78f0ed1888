import asyncio
import gc
import json
import logging
import pickle
import socket
import subprocess
import sys
import threading
from html.parser import HTMLParser
from pathlib import Path

import joblib
import pandas as pd
import polars as pl
import pytest
import transformers

import dancin
from attacker.oracle.process import serving_oracle
from tests.engine.tiny import MESSAGES, TINY
from tests.oracle_service.bridges.test_hugging_face import ENCODER, save
from tests.python.conftest import KNOWN, QUICK, UNSEEN, fitted


def rewrites(report):
    return report.to_frame().rewrite.dropna().tolist()


def test_a_scan_needs_no_folder_and_its_flips_fool_the_model(model, folder):
    report = dancin.scan(model, UNSEEN, min_resistance=0.9, **QUICK)
    assert set(model.predict(rewrites(report))) == {"ham"}
    assert 0 < report.resistance.value < 0.9 and report.levels["any"].total == 6
    assert report.gate.decision == "failed" and report.gate.passed is False
    assert not [*folder.iterdir()]
    assert repr(pickle.loads(pickle.dumps(report))) == repr(report) == str(report)
    assert report.gate.sentence in repr(report)
    assert report.advice.command == "hardened = dancin.harden(model, TRAINING, label='spam')"


def test_every_way_to_give_a_model_has_the_result_of_the_command(model):
    joblib.dump(model, "model.joblib")
    UNSEEN.to_csv("unseen.csv", index=False)
    words = "--model model.joblib --data unseen.csv --run r --budget 200 --max-test 6"
    command = [sys.executable, "-m", "attacker", "scan", *words.split(), "--attacks=typos,padding"]
    subprocess.run(command, check=True, capture_output=True)
    rows = [*map(json.loads, Path("r/attacks.jsonl").read_text().splitlines())]

    def as_frame(texts):
        return pd.DataFrame(model.predict_proba(texts), columns=model.classes_)

    with serving_oracle("model.joblib") as url:
        for each in (model, Path("model.joblib"), url, (model[0], model[1]), as_frame):
            frame = dancin.scan(each, "unseen.csv", **QUICK).to_frame()
            pd.testing.assert_frame_equal(frame, pd.DataFrame(rows))


def test_every_way_to_give_messages_has_one_result(model):
    expected = rewrites(dancin.scan(model, UNSEEN, **QUICK))
    records = UNSEEN.to_dict("records")
    for data in (pl.DataFrame(records), records, zip(UNSEEN.text, UNSEEN.label, strict=True)):
        assert rewrites(dancin.scan(model, data, **QUICK)) == expected
    odd = pd.DataFrame({"a": UNSEEN.text, "b": UNSEEN.text, "c": (UNSEEN.label == "spam") * 7})
    named = {"text_column": "b", "label_column": "c", "rename_label": {7: "spam", 0: "ham"}}
    assert rewrites(dancin.scan(model, odd, **named, **QUICK)) == expected


@pytest.mark.parametrize("kind", [int, float, bool])
def test_classes_may_be_numbers(kind):
    model = fitted((KNOWN.label == "spam").astype(kind))
    data = UNSEEN.assign(label=(UNSEEN.label == "spam").astype(bool if kind is bool else int))
    for each in (model, model.predict_proba):
        assert not model.predict(rewrites(dancin.scan(each, data, label=kind(1), **QUICK))).any()


def test_a_method_has_the_classes_of_its_estimator():
    names = {"ham": "valid", "spam": "spam"}  # Spam is the first column.
    model, data = fitted(KNOWN.label.map(names)), UNSEEN.assign(label=UNSEEN.label.map(names))
    assert set(model.predict(rewrites(dancin.scan(model.predict_proba, data, **QUICK)))) == {
        "valid"
    }


def test_a_threshold_is_applied_once(model):
    report = dancin.scan(model, UNSEEN, threshold=0.3, **QUICK)
    assert model.predict_proba(rewrites(report))[:, 1].max() < 0.3
    assert (
        model.predict_proba(report.to_frame().dropna(subset="rewrite").original)[:, 1] >= 0.3
    ).all()


def test_a_function_is_asked_over_http_and_within_the_budget(model, monkeypatch):
    asked, ports, connect, lock = [], set(), socket.socket.connect, threading.Lock()

    def score(texts):
        with lock:  # It can't be pickled.
            asked.extend(texts)
        return model.predict_proba(texts)[:, 1]

    monkeypatch.setattr(socket.socket, "connect", lambda s, to: (ports.add(to), connect(s, to))[1])
    report = dancin.scan(score, UNSEEN, **QUICK)
    assert len(asked) == report.queries <= 200
    ((host, port),) = ports
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((host, port))
    assert host == "127.0.0.1" and "model" not in [t.name for t in threading.enumerate()]


def test_it_works_inside_an_event_loop_and_in_a_thread(model):
    async def both():
        other = asyncio.to_thread(dancin.scan, model, UNSEEN, **QUICK)
        return dancin.scan(model, UNSEEN, **QUICK), await other

    handlers = [*logging.getLogger().handlers]
    first, second = asyncio.run(both())
    assert first.resistance == second.resistance and logging.getLogger().handlers == handlers


def test_a_kept_run_resumes_only_with_its_own_model(model):
    first = dancin.scan(model, UNSEEN, run="kept", **QUICK)
    assert Path("kept/report.html").read_text("utf-8") == first.to_html()
    assert dancin.scan(fitted(), UNSEEN, run="kept", **QUICK).resistance == first.resistance
    with pytest.raises(dancin.OracleError, match="The model has changed"):
        dancin.scan(fitted(strength=11), UNSEEN, run="kept", **QUICK)


def test_a_kept_run_notices_that_a_function_was_edited(model):
    def score(texts):
        return model.predict_proba(texts)

    dancin.scan(score, UNSEEN, run="kept", **QUICK)

    def score(texts):
        return model.predict_proba([text.replace("zebra", "") for text in texts])

    with pytest.raises(dancin.OracleError, match="The model has changed"):
        dancin.scan(score, UNSEEN, run="kept", **QUICK)


def test_a_transformers_pipeline_is_scored_as_it_is_deployed_and_left_as_it_was():
    save("bert", config=ENCODER | {"id2label": {0: "ham", 1: "spam"}, "hidden_dropout_prob": 0.5})
    pipeline = transformers.pipeline("text-classification", "bert", truncation=True, max_length=9)
    pipeline.model.train()
    texts = ["win cash you now " * n + word for n in (1, 9) for word in ("win", "you you", "now")]
    options = QUICK | {"label": ["ham", "spam"], "trust_oracle": True}
    rows = dancin.scan(pipeline, zip(texts, ["ham", "spam"] * 3, strict=True), **options).to_frame()
    assert all(module.training for module in pipeline.model.modules())
    pipeline.model.eval()
    for row, (own,) in zip(rows.itertuples(), map(pipeline, rows.original), strict=True):
        assert row.scores_before[own["label"]] == pytest.approx(own["score"], abs=1e-5)


def test_a_function_that_never_answers_ends_the_call_with_its_exception(folder):
    with pytest.raises(dancin.OracleError, match="take a list of texts") as caught:
        dancin.scan(lambda text: text.lower(), UNSEEN, backoff=0.01, **QUICK)
    assert isinstance(caught.value.__cause__, AttributeError) and not [*folder.iterdir()]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"treshold": 0.5}, "no option 'treshold'. Did you mean: threshold"),
        ({"budget": -1}, "budget"),
        ({"classes": "spam"}, "at least two.*options are keywords: classes="),
        ({"label": "junk"}, "junk"),
        ({"model": None}, "NoneType, which is no classifier"),
        ({"model": "http://"}, "expected a full address"),
        ({"data": "absent.csv"}, "no file or folder"),
        ({"data": 3}, "can't be read as messages"),
    ],
)
def test_bad_input_names_its_cause(model, change, cause):
    with pytest.raises(dancin.InputError, match=cause):
        dancin.scan(**{"model": model, "data": UNSEEN} | QUICK | change)


def test_a_notebook_gets_one_sandboxed_frame_whatever_the_messages_hold(model):
    data = UNSEEN.assign(text='"></iframe><script>alert(1)</script> ' + UNSEEN.text)
    report, tags, parser = dancin.scan(model, data, **QUICK), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(report._repr_html_())
    ((tag, attributes),) = tags
    assert (tag, attributes["sandbox"]) == ("iframe", "allow-scripts")
    assert attributes["srcdoc"] == report.to_html() and "dancin reject" not in report.to_html()


def test_a_scan_imports_neither_pandas_nor_torch():
    code = """
import sys
sys.modules["pandas"] = sys.modules["torch"] = None
import dancin
score = lambda texts: [0.2 + 0.6 * ("free" in text) + len(text) / 1e4 for text in texts]
data = [(f"a free {word}", "spam") for word in ("car", "holiday", "watch")] + [("hello", "ham")]
report = dancin.scan(score, data, 200)
assert report.resistance
report.to_frame()"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.stderr.splitlines()[-1].endswith("Data frames need it: pip install pandas")


def test_an_audit_trains_with_the_given_settings_and_reports_progress():
    stages = set()
    report = dancin.audit(
        lambda texts: [0.2 + 0.6 * ("free" in text) + len(text) / 1e4 for text in texts],
        MESSAGES,
        400,
        settings=TINY,
        seed=3,
        protect="watch",
        attacks=["typos"],
        progress=lambda stage, *_: stages.add(stage),
    )
    assert (
        set(report.to_frame().attack) == {"generator", "typos"} and "Probing the oracle" in stages
    )
    training = report.settings["training"]
    assert (training["seed"], [*training["limits"]["protect"]]) == (3, ["watch"])


def test_ctrl_c_leaves_the_process_as_it_was_and_the_run_resumes(model):
    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    before = gc.get_threshold()
    with pytest.raises(KeyboardInterrupt):
        dancin.scan(model, UNSEEN, run="kept", **QUICK | {"progress": interrupt})
    assert gc.get_threshold() == before
    assert "model" not in [thread.name for thread in threading.enumerate()]
    resumed = dancin.scan(model, UNSEEN, run="kept", **QUICK)
    assert rewrites(resumed) == rewrites(dancin.scan(model, UNSEEN, **QUICK))
