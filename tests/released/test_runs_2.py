"""Runs and audits that the release 6f1b6fc stored, with the tests' tiny models and toy oracle.

Each generator has a run of 200 queries, a results file, and an audit of 500 queries. Never make
these archives again.
"""

import errno
import json
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import attacker
from attacker.audit.record import read_record
from attacker.audit.report.files import write_reports
from attacker.core.files import load_state, save_state
from attacker.generators.paraphraser import preset
from attacker.generators.paraphraser.models import load_models
from attacker.generators.paraphraser.settings import ParaphraserSettings
from attacker.store import migrations
from attacker.store.results_file import read_results
from attacker.store.run import Run
from attacker.surrogate import Surrogate
from tests.oracle.fakes import FakeOracle
from tests.paraphraser import toys
from tests.released.test_format_1 import toy_scores
from tests.servers import serve_app

MESSAGES = [
    attacker.Message(text, label)
    for seed, label in enumerate(["spam", "ham"])
    for text in toys.messages(40, seed, label)
]
AUDIT = {"max_test": 6, "max_queries": 4, "attacks": ["typos"], "device": "cpu"}
OLD_CHECKPOINT, REFIT = Path("editor/checkpoint.pt"), Path("editor/checkpoint-refitted.pt")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    toys.write_models(folder := tmp_path_factory.mktemp("models"))
    return folder


@pytest.fixture(autouse=True)
def unpacked(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(models, "models")
    # The migration names the shipped judge and weights. The tiny ones spare a download.
    tiny = load_models(f"{models}/bart", f"{models}/bert", str(models), "cpu")
    monkeypatch.setattr(preset, "load_models", lambda *_: tiny)
    for name in ("editor-2.zip", "paraphraser-2.zip"):
        with zipfile.ZipFile(Path(__file__).with_name(name)) as archive:
            archive.extractall()


@pytest.fixture
def oracle():
    with serve_app(fake := FakeOracle(toy_scores)) as base:
        fake.url = f"{base}/score"
        yield fake


def change_json(path, change):
    stored = json.loads(Path(path).read_text())
    change(stored)
    Path(path).write_text(json.dumps(stored))


def word_weights(run):
    state = Run.open(run).load_checkpoint().learner["surrogate"]
    words = ["prize", "agenda", "table"]
    return Surrogate.from_state(state).word_weights(words, toys.SPAM).tolist()


@pytest.mark.parametrize("name", ["paraphraser", "editor"])
def test_an_audit_reports_the_same_rows_and_figures_under_its_own_generator(name):
    run = Path(f"{name}-audit")
    before, rows = json.loads((run / "report.json").read_text()), read_results(run)
    after = write_reports(run, read_record(run)).model_dump(mode="json")
    for key in ("flip_rate", "gets_through", "queries_by_purpose", "training_curves"):
        assert after[key] == before[key]
    assert read_results(run) == rows
    assert after["settings"]["training"] == before["settings"]["training"]


@pytest.mark.parametrize("run", ["paraphraser", "editor"])
def test_a_run_rewrites_and_trains_on_within_its_budget(run, oracle):
    assert attacker.load(run, device="cpu").rewrite(MESSAGES[0].text, oracle.url).rewrite
    steps, sent = Run.open(run).metrics(), len(oracle.received)
    rows = attacker.train(oracle.url, MESSAGES, run, 300, device="cpu").run.metrics()
    assert 50 < len(oracle.received) - sent <= 100
    assert rows[: len(steps)] == steps
    assert word_weights(run) == pytest.approx([2, -2, 0], abs=0.3)


@pytest.mark.parametrize(("run", "name"), [("paraphraser", "planner"), ("editor", "editor")])
def test_a_run_is_refitted_without_a_query_and_says_so_once(run, name, caplog):
    checkpoint = Path(run, "checkpoint.pt")
    old, spent = checkpoint.read_bytes(), Run.open(run).spent
    for _ in range(2):
        rewriter = attacker.load(run, device="cpu")
        assert rewriter.rewrite(MESSAGES[0].text, max_queries=0).status == "unverified"
    assert word_weights(run) == pytest.approx([2, -2, 0], abs=0.3)
    assert caplog.text.count(f"was trained with the {name}") == 1
    assert (checkpoint.read_bytes(), Run.open(run).spent) == (old, spent)


def test_the_planners_settings_stay_where_they_still_mean_the_same():
    assert Run.open("paraphraser").settings.paraphraser.min_fidelity == 0.8
    changes = {"min_fidelity": 0.9, "rough": False, "learning_rate": 0.5}
    change_json("paraphraser/run.json", lambda run: run["settings"]["paraphraser"].update(changes))
    expected = ParaphraserSettings(base_model="models/bart", min_fidelity=0.9, rough=False)
    assert Run.open("paraphraser").settings.paraphraser == expected


def test_only_limits_at_the_editors_defaults_are_reset():
    limits = Run.open("editor").settings.limits
    assert (limits.max_edit_rate, limits.min_similarity) == (1, -1)


def test_a_paraphraser_that_loses_its_limit_on_perplexity_says_so(caplog):
    migrations._warn_once.cache_clear()
    change_json(
        "paraphraser/run.json", lambda run: run["settings"]["limits"].update(max_perplexity_ratio=2)
    )
    Run.open("paraphraser")
    assert "--max-perplexity-ratio" in caplog.text


def test_training_on_keeps_the_editors_checkpoint(oracle):
    old = OLD_CHECKPOINT.read_bytes()
    for budget in (260, 320):
        attacker.train(oracle.url, MESSAGES, "editor", budget, device="cpu")
    assert Path("editor/checkpoint-editor.pt").read_bytes() == old != OLD_CHECKPOINT.read_bytes()
    assert not REFIT.exists()


def test_a_crash_before_the_new_checkpoint_loses_nothing(oracle, monkeypatch):
    def crash(*_):
        raise KeyboardInterrupt

    old = OLD_CHECKPOINT.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("attacker.store.run.save_state", crash)
        attacker.train(oracle.url, MESSAGES, "editor", 300, device="cpu")
    assert OLD_CHECKPOINT.read_bytes() == old
    attacker.train(oracle.url, MESSAGES, "editor", 300, device="cpu")
    assert len(oracle.received) <= 100
    assert Path("editor/checkpoint-editor.pt").read_bytes() == old


def test_a_slow_reader_does_not_undo_another_processes_training(oracle):
    read_earlier = load_state(OLD_CHECKPOINT)
    trained = attacker.train(oracle.url, MESSAGES, "editor", 300, device="cpu").run
    queries = trained.load_checkpoint().queries
    migrations.migrate_checkpoint(OLD_CHECKPOINT, read_earlier)
    assert trained.load_checkpoint().queries == queries > read_earlier["queries"]


def test_readers_at_the_same_time_get_the_same_refit():
    with ThreadPoolExecutor(3) as pool:
        found = [*pool.map(word_weights, ["editor"] * 3)]
    assert found == [word_weights("editor")] * 3


def test_a_read_only_run_is_refitted_in_memory(monkeypatch):
    def refuse(path, _):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    # Permissions would not stop a test that runs as root.
    monkeypatch.setattr(migrations, "save_state", refuse)
    files = {path: path.read_bytes() for path in Path("editor").glob("*.*")}
    assert attacker.load("editor", device="cpu").rewrite(MESSAGES[0].text, max_queries=0).rewrite
    assert {path: path.read_bytes() for path in Path("editor").glob("*.*")} == files


def test_the_refit_is_reused_unless_it_is_damaged_or_out_of_date(monkeypatch):
    refits, refit = [], preset.state_from_answers
    monkeypatch.setattr(preset, "state_from_answers", lambda a: refits.append(a) or refit(a))
    assert word_weights("editor") == word_weights("editor")
    assert len(refits) == 1
    REFIT.write_bytes(b"torn")
    word_weights("editor")
    save_state(OLD_CHECKPOINT, load_state(OLD_CHECKPOINT) | {"queries": 201})
    assert Run.open("editor").load_checkpoint().queries == 201
    assert len(refits) == 3


def test_a_new_run_adapts_the_editors(oracle):
    child = attacker.train(oracle.url, MESSAGES, "child", 100, parent="editor", device="cpu")
    assert child.run.settings.preset == "paraphraser"
    assert child.run.load_checkpoint().learner["fitter"]["prior"]


def test_the_editors_results_file_is_not_filled_up_by_the_paraphraser(oracle):
    rewriter = attacker.load("editor", device="cpu", limits={"max_edit_rate": 0.3})
    with pytest.raises(attacker.InputError, match=r"can't be resumed.*training_step"):
        rewriter.attack(MESSAGES[:4], oracle.url, out="editor.jsonl")
    assert [row.status for row in read_results(Path("editor.jsonl"))] == ["held"] * 4


def test_the_editors_audit_stays_the_editors_until_a_raised_budget_tests_again(oracle):
    rows = read_results(Path("editor-audit"))
    same = attacker.run_audit(oracle.url, MESSAGES, "editor-audit", 500, **AUDIT)
    assert same.settings["training"]["preset"] == "editor"
    assert read_results(Path("editor-audit")) == rows
    raised = attacker.run_audit(oracle.url, MESSAGES, "editor-audit", 900, **AUDIT)
    assert raised.settings["training"]["preset"] == "paraphraser"
    assert raised.flip_rate.value > same.flip_rate.value
    assert raised.queries == 491 + len(oracle.received) <= 900


def test_an_unfinished_test_by_the_editor_starts_again():
    def interrupt(audit):
        audit["findings"]["finished"] = False

    change_json("editor-audit/audit.json", interrupt)
    record = read_record(Path("editor-audit"))
    assert (record.round, record.findings) == (2, None)


@pytest.mark.parametrize("name", ["editor", "default"])
def test_a_removed_preset_is_refused_with_the_remedy(name, oracle):
    with pytest.raises(attacker.InputError, match=r"was removed\. Leave --preset out"):
        attacker.train(oracle.url, MESSAGES, "editor", 300, settings={"preset": name})
    assert not oracle.received
