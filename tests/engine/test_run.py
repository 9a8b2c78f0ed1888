import errno
import json
import os

import pytest
import torch

from attacker.core.settings import override
from attacker.generators.settings import TrainSettings
from attacker.models.devices import resolve_device
from attacker.store.run import Checkpoint, Run, fingerprint
from shared.errors import InputError
from shared.messages import Message


def claim(path, data="data", **settings):
    return Run.claim(path, TrainSettings(**settings), data=data, oracle={"url": "http://a/score"})


@pytest.fixture
def run(tmp_path):
    with claim(tmp_path / "run") as run:
        run.save_checkpoint(Checkpoint(3, 30, {"weights": torch.ones(2)}))
    return run


def test_a_run_reads_back_what_it_stored(run):
    opened = Run.open(run.path)
    assert opened.record == run.record
    assert opened.record.packages["torch"].startswith(torch.__version__.partition("+")[0])
    assert opened.load_checkpoint().learner["weights"].tolist() == [1, 1]


def test_a_second_trainer_is_refused(run):
    with claim(run.path), pytest.raises(InputError, match="already working"), claim(run.path):
        pass


def test_changed_settings_or_data_are_named(run):
    cause = "seed was 0 and is now 1; the messages or the corpus differ"
    with pytest.raises(InputError, match=cause), claim(run.path, data="other", seed=1):
        pass


def test_settings_may_be_corrected_until_something_is_learned(tmp_path):
    with claim(tmp_path, label="typo") as run:
        run.autoencoder_path.write_text("of the earlier settings")
    with claim(tmp_path, label="spam"):
        assert Run.open(tmp_path).settings.label == "spam"
        assert not run.autoencoder_path.exists()


def test_a_foreign_folder_is_refused_untouched(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a run"), claim(tmp_path):
        pass
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"version": 99, "novelty": 1}', "version 99, from a newer dancin"),
        (b'{"version": 1}', "damaged: settings"),
        (b'{"version": 1, "sett', "damaged"),
        (b"\xff\x00\xfe", "damaged"),
        (b"[]", "not written by dancin"),
    ],
)
def test_an_unreadable_record_says_why(run, content, cause):
    (run.path / "run.json").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        Run.open(run.path)


def test_a_cut_checkpoint_is_reported(run):
    run.checkpoint_path.write_bytes(run.checkpoint_path.read_bytes()[:200])
    with pytest.raises(InputError, match=r"checkpoint\.pt is damaged"):
        run.load_checkpoint()


def test_a_checkpoint_runs_no_code(run, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    torch.save({"version": 1, "learner": Trap()}, run.checkpoint_path)
    with pytest.raises(InputError, match="more than tensors"):
        run.load_checkpoint()
    assert not (tmp_path / "sprung").exists()


def test_a_full_disk_keeps_the_last_checkpoint(run, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    files = sorted(run.path.iterdir())
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left on device: .*/checkpoint\.pt"):
        run.save_checkpoint(Checkpoint(4, 40, {}))
    assert (run.load_checkpoint().step, sorted(run.path.iterdir())) == (3, files)


def test_metrics_are_strict_json_and_rewind_past_a_torn_line(run):
    for step in (1, 2, 3):
        run.log_metrics({"step": step, "kl": float("nan")})
    with run.metrics_path.open("a") as file:
        file.write('{"ste')
    run.rewind_metrics(2)
    assert [*map(json.loads, run.metrics_path.read_text().splitlines())] == [
        {"step": 1},
        {"step": 2},
    ]


def test_the_fingerprint_sees_labels_boundaries_and_the_corpus():
    variants = [
        ([Message("ab")], []),
        ([Message("a"), Message("b")], []),
        ([Message("ab", "spam")], []),
        ([Message("ab")], ["c"]),
    ]
    assert len({fingerprint(*variant) for variant in variants}) == len(variants)


def test_settings_change_by_nested_or_dotted_name():
    changed = override(TrainSettings(), {"paper.epochs": "3", "limits": {"protect": ["acme"]}})
    assert (changed.paper.epochs, changed.limits.protect) == (3, ("acme",))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"paper.hidden": 1}, "Did you mean: paper.hidden_size"),
        ({"limits.max_edit_rate": "30"}, "limits.max_edit_rate: .* less than or equal to 1"),
        ({"limits.protect": ["("]}, "not a regular expression"),
    ],
)
def test_a_bad_setting_is_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        override(TrainSettings(), changes)


def test_mps_has_to_be_asked_for_and_an_absent_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert (resolve_device("auto"), resolve_device("mps")) == ("cpu", "mps")
    with pytest.raises(InputError, match="cuda is not available"):
        resolve_device("cuda")
