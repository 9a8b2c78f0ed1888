import re
import threading
from pathlib import Path

import joblib
import numpy as np
import pytest

import dancin
from tests.python.conftest import KNOWN, QUICK, UNSEEN, fitted

FEW = {"without": ["copies", "ngrams", "threshold"], "progress": False}


def test_a_pipeline_is_hardened_scanned_again_and_compared(model):
    before = model.predict_proba(UNSEEN.text)
    hardened = dancin.harden(model, KNOWN, out="hard.joblib", **FEW)
    np.testing.assert_array_equal(model.predict_proba(UNSEEN.text), before)
    assert (joblib.load("hard.joblib").predict(UNSEEN.text) == hardened.predict(UNSEEN.text)).all()
    options = QUICK | {"attacks": "invisible", "max_test": 40, "budget": 600}
    weak = dancin.scan(model, UNSEEN, run="weak", **options)
    strong = dancin.scan(hardened, UNSEEN, **options)
    comparison = dancin.compare(weak, strong)
    assert weak.advice.command.startswith("hardened = dancin.harden(model, TRAINING")
    assert "dancin reject --run" in weak.to_html()
    assert [run.name for run in comparison.ranking] == [
        "GuardedClassifier in memory (2)",
        "weak (1)",
    ]
    assert "is harder to fool" in repr(comparison) and "<iframe" in comparison._repr_html_()
    assert dancin.compare(strong, Path("weak"), no_worse=True).gate.decision == "failed"


def test_a_function_is_hardened_at_its_threshold_and_with_the_flips_of_a_report(model, caplog):
    def score(texts):
        return model.decision_function(texts)

    caplog.set_level("INFO", "oracle_service")
    report = dancin.scan(score, KNOWN, threshold=0, **QUICK)
    hardened = dancin.harden(score, KNOWN, threshold=0, unseen=UNSEEN, rewrites=report, **FEW)
    flips = report.to_frame().rewrite.dropna().nunique()
    assert f"Adding {flips} rewrites" in caplog.text
    spam = UNSEEN.text[UNSEEN.label == "spam"].tolist()
    assert (hardened.predict(spam) == "spam").sum() >= (model.predict(spam) == "spam").sum()


def test_what_cannot_be_done_is_refused_before_the_work(model, capsys):
    lock = threading.Lock()
    Path("mine.txt").write_text("mine")
    for source, options, cause in [
        ("http://127.0.0.1:1/score", {}, "the model itself"),
        (None, {}, "the model itself"),
        (model, {"out": "mine.txt"}, "exists"),
        (model, {"target_fpr": 2}, "between 0 and 1"),
        (lambda texts: [float(lock.locked())] * len(texts), {"out": "new"}, "can't be saved"),
    ]:
        with pytest.raises(dancin.InputError, match=cause):
            dancin.harden(source, KNOWN, **options)
    assert Path("mine.txt").read_text() == "mine" and not capsys.readouterr().out


def test_compare_takes_only_reports_and_runs(model):
    with pytest.raises(
        dancin.InputError, match="reports or the folders of runs, and got a Pipeline"
    ):
        dancin.compare(model, model)


@pytest.mark.parametrize("attack", ["padding", "phrases"])
def test_the_advice_is_python_that_works(attack):
    model = fitted((KNOWN.label == "spam").astype(int))
    data = KNOWN.assign(label=(KNOWN.label == "spam").astype(int))
    report = dancin.scan(model, data, label=1, threshold=0.4, **QUICK | {"attacks": attack})
    names = {"dancin": dancin, "model": model, "TRAINING": data, "report": report}
    assert ("rewrites=report" in report.advice.command) == (attack == "phrases")
    exec(report.advice.command, names)
    assert (names["hardened"].threshold, names["hardened"].labels) == (0.4, [1])


def test_the_first_lines_of_the_readme_and_the_manual_run(model):
    readme, manual = (
        re.search(r"(?s)```python\n(.*?)```", (Path(__file__).parents[2] / page).read_text("utf-8"))
        for page in ("README.md", "docs/api.md")
    )
    assert manual[1].startswith(readme[1])
    names = {
        "model": model,
        "messages": UNSEEN.groupby("label").head(4),
        "training_messages": KNOWN,
    }
    exec(manual[1], names)
    assert names["report"].levels["any"].value == 1
    assert names["hardened"].score(UNSEEN.text, UNSEEN.label) > 0.8
