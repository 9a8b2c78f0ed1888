"""Fetching and checking models, against a hub on loopback."""

import hashlib
import json
import logging
import shutil

import pytest
import torch
from fastapi import FastAPI, Response
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from attacker.models.devices import resolve_device
from attacker.models.download import RELEASES, Release, _Progress
from attacker.models.pretrained import load_model
from attacker.quality.judge import SentenceJudge
from shared.errors import InputError
from tests.models.toys import write_encoder
from tests.servers import serve_app

NAME, REVISION = "toys/encoder", "a" * 40


@pytest.fixture(scope="module")
def _original(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("models"))


@pytest.fixture
def folder(_original, tmp_path):
    return shutil.copytree(_original, tmp_path / "model")


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """Serves `folder` at one revision. `refused` names the files that it fails to send."""
    app = FastAPI()
    app.state.asked, app.state.refused = [], set()

    @app.get(f"/api/models/{NAME}/tree/{REVISION}")
    def tree():
        app.state.asked.append("tree")
        return [
            {"type": "file", "path": f.name, "size": f.stat().st_size, "oid": "0" * 40}
            for f in folder.iterdir()
        ]

    @app.api_route(f"/{NAME}/resolve/{REVISION}/{{file}}", methods=["GET", "HEAD"])
    def resolve(file: str):
        app.state.asked.append(file)
        if file in app.state.refused:
            return Response(status_code=403)
        content = (folder / file).read_bytes()
        tag = hashlib.sha1(content).hexdigest()
        return Response(content, headers={"ETag": f'"{tag}"', "X-Repo-Commit": REVISION})

    monkeypatch.setitem(RELEASES, NAME, Release(REVISION, 7, "MIT"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    with serve_app(app) as base:
        monkeypatch.setattr(constants, "ENDPOINT", base)
        template = base + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        yield app.state


def test_a_model_is_announced_fetched_whole_and_then_needs_no_network(hub, caplog):
    with caplog.at_level(logging.INFO):
        _, tokenizer = load_model(NAME, "AutoModel")
    assert f"{NAME} (7 MB, MIT)" in caplog.text
    assert tokenizer.tokenize("prize agenda") == ["prize", "agenda"]
    hub.asked.clear()
    load_model(NAME, "AutoModel")
    assert not hub.asked


@pytest.mark.parametrize("file", ["tokenizer.json", "model.safetensors", "config.json"])
def test_repeating_the_command_repairs_a_broken_download(hub, file):
    hub.refused.add(file)
    with pytest.raises(InputError, match="could not be downloaded"):
        load_model(NAME, "AutoModel")
    hub.refused.clear()
    assert load_model(NAME, "AutoModel")[1].tokenize("prize") == ["prize"]


def test_progress_takes_the_arguments_of_an_older_client(caplog):
    options = {"desc": "Downloading (incomplete total...)", "name": "huggingface_hub", "unit": "B"}
    with caplog.at_level(logging.INFO):
        _Progress(**options, total=10**8, mininterval=0).update(10**8)
    assert "100 of 100 MB" in caplog.text


def test_a_cache_with_weights_alone_is_completed(hub, folder, tmp_path):
    snapshot = tmp_path / "cache" / "models--toys--encoder" / "snapshots" / REVISION
    shutil.copytree(folder, snapshot, ignore=shutil.ignore_patterns("tokenizer*"))
    assert load_model(NAME, "AutoModel")[1].tokenize("prize") == ["prize"]


def test_no_network_is_named(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="Check the name, the network"):
        load_model(NAME, "AutoModel")


def test_a_damaged_cache_says_what_to_delete(hub, tmp_path):
    load_model(NAME, "AutoModel")
    weights = next((tmp_path / "cache").rglob("model.safetensors"))
    weights.write_bytes(weights.read_bytes()[:1000])
    with pytest.raises(InputError, match=r"Delete \S+models--toys--encoder to fetch it again"):
        load_model(NAME, "AutoModel")


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(InputError, match="can't load the model"):
        load_model(str(tmp_path), "AutoModel")


def change_weights(folder, change):
    path = folder / "model.safetensors"
    save_file(change(load_file(path)), path, {"format": "pt"})


def test_missing_weights_are_not_made_up(folder):
    change_weights(folder, lambda old: {k: v for k, v in old.items() if "query" not in k})
    with pytest.raises(InputError, match="lacks 2 of its weights"):
        load_model(str(folder), "AutoModel")


def test_a_missing_vocabulary_is_named(folder):
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").write_text(json.dumps({}))
    with pytest.raises(InputError, match="no vocabulary"):
        load_model(str(folder), "AutoModel")


def test_a_judge_that_finds_everything_alike_is_refused(folder):
    def flatten(old):
        return {k: torch.ones_like(v) if "LayerNorm.bias" in k else 0 * v for k, v in old.items()}

    change_weights(folder, flatten)
    with pytest.raises(InputError, match=r"cosine of 1\.000"):
        SentenceJudge(str(folder), "cpu")


def test_a_card_that_torch_cannot_use_is_passed_over(monkeypatch, caplog):
    def no_kernel(*_, **__):
        raise RuntimeError("no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert resolve_device("auto") == "cpu"
    assert "no kernel image" in caplog.text
