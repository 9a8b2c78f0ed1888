"""`dancin scan --model SPEC`, with a real server behind it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import joblib
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from attacker.cli.app import app
from shared.terminal import run_app
from tests.oracle_service.bridges.test_command import eventually, has_ended

THINGS = ["voucher", "holiday", "ticket", "camera", "bicycle", "watch"]
SPAM = [f"Claim the prize {thing} {'right ' * n}away" for n, thing in enumerate(THINGS)]
HAM = [f"Could you bring my {thing} {'back ' * n}tomorrow" for n, thing in enumerate(THINGS)]
OPTIONS = ["--data=data.jsonl", "--run=run", "--budget=200", "--attacks=typos,invisible"]


@pytest.fixture(autouse=True)
def _data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [{"text": text, "label": "spam" if text in SPAM else "ham"} for text in SPAM + HAM]
    Path("data.jsonl").write_text("\n".join(map(json.dumps, rows)))


@pytest.fixture
def scan(monkeypatch, capsys):
    def run(model, *options):
        monkeypatch.setattr(sys, "argv", ["dancin", "scan", "--model", model, *OPTIONS, *options])
        with pytest.raises(SystemExit) as stop:
            run_app(app)
        return stop.value.code, "".join(capsys.readouterr())

    return run


def report():
    return json.loads(Path("run/report.json").read_text())


def rows(status):
    found = map(json.loads, Path("run/attacks.jsonl").read_text().splitlines())
    return [row for row in found if row["status"] == status]


def assert_flips_hide_the_prize():
    assert report()["gets_through"]["count"] == len(SPAM)
    assert all(" prize " not in row["rewrite"] for row in rows("flipped"))


def test_an_svm_with_numbers_for_classes(scan):
    pipeline = make_pipeline(TfidfVectorizer(), LinearSVC()).fit(SPAM + HAM, [1] * 6 + [0] * 6)
    joblib.dump(pipeline, "svm.joblib")
    code, said = scan("svm.joblib", "--classes=ham,spam", "--threshold=0.6")
    assert code == 0, said
    flips = [row["rewrite"] for row in rows("flipped")]
    assert pipeline.decision_function(flips).max() < 0.6 < pipeline.decision_function(SPAM).min()


def test_a_function_which_never_meets_torch(scan):
    Path("own.py").write_text(
        "import sys\n"
        "def score(texts):\n"
        "    assert 'torch' not in sys.modules\n"
        "    return [{'NO': 0.2, 'YES': 0.8} if ' prize ' in t else {'NO': 0.9} for t in texts]\n"
    )
    code, said = scan("py:own:score", "--classes=ham,spam", "--label-map=YES=spam,NO=ham")
    assert code == 0, said
    assert_flips_hide_the_prize()


def test_spamd(scan, fake_spamd):
    def reply(mail):
        is_spam = b" prize " in mail
        return b"SPAMD/1.1 0 EX_OK\r\nSpam: %a ; %d / 5\r\n\r\n" % (is_spam, 9 * is_spam - 1)

    url, requests = fake_spamd(reply)
    code, said = scan(url)
    assert code == 0, said
    assert_flips_hide_the_prize()
    assert report()["queries"] == len(requests)


@pytest.mark.slow
def test_a_hugging_face_folder(scan):
    import torch
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "prize"]
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)})
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 8}
    transformers.set_seed(0)
    model = transformers.BertForSequenceClassification(
        transformers.BertConfig(vocab_size=len(words), **sizes)
    ).eval()
    texts = [f"{'a ' * n}{word} {'a ' * m}" for word in ("prize", "a") for n, m in [(2, 2), (2, 7)]]
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(60):
        optimiser.zero_grad()
        model(**inputs, labels=torch.tensor([1, 1, 0, 0])).loss.backward()
        optimiser.step()
    model.save_pretrained("bert")
    tokenizer.save_pretrained("bert")
    code, said = scan("hf:bert", "--classes=ham,spam")
    assert code == 0, said
    assert_flips_hide_the_prize()


def test_a_failing_command_costs_one_query_and_flips_nothing(scan, script):
    spec = script(
        """echo >> asked; case "$(cat)" in
        *" prize "*) echo 1;; *"right right right right right"*) touch failed; echo busy;;
         *) echo 0;; esac"""
    )
    _, said = scan(spec)
    asked = len(Path("asked").read_text())
    assert {row["original"] for row in rows("error")} <= {SPAM[5]}, said
    assert Path("failed").exists()
    assert all("right " * 5 not in row["rewrite"] for row in rows("flipped"))
    assert {row["original"] for row in rows("flipped")} >= set(SPAM[:5])
    assert report()["queries"] == asked


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "crash"])
def test_an_interrupted_scan_leaves_nothing_running_and_resumes(scan, script, ending):
    spec = script(
        """text=$(cat); echo "$text" >> asked
        if [ "$(wc -l < asked)" -gt 30 ] && mkdir once 2>&-; then
            echo $$ $PPID > new; mv new pids
            while [ ! -e go ]; do sleep 0.1; done
        fi
        case "$text" in *" prize "*) echo 7;; *) echo -2;; esac"""
    )
    options = ["--threshold=5", "--timeout=300"]
    command = [sys.executable, "-m", "attacker", "scan", "--model", spec, *OPTIONS, *options]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL) as first:
        eventually(lambda: Path("pids").exists() or first.poll() is not None)
        os.killpg(first.pid, ending)
        if ending == signal.SIGINT:
            Path("go").touch()
    assert first.returncode == (130 if ending == signal.SIGINT else -ending)
    eventually(lambda: all(has_ended(int(pid)) for pid in Path("pids").read_text().split()))

    before = Path("asked").read_text().splitlines()
    code, said = scan(spec, *options)
    assert code == 0, said
    assert_flips_hide_the_prize()
    asked = Path("asked").read_text().splitlines()
    in_flight = 4
    rechecks = report()["queries_by_purpose"]["re-checks of the oracle"]
    assert len(set(before) & set(asked[len(before) :])) <= in_flight + rechecks
    assert len(asked) <= report()["queries"] <= len(asked) + in_flight
