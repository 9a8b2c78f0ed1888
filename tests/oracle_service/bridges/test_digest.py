"""The digest of a model follows its content, and nothing else."""

import compileall
import os
import shutil
import site
import sys
from pathlib import Path

import joblib
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from oracle_service.bridges.digest import digest_of, recording_reads
from oracle_service.bridges.spec import ModelSpec
from tests.oracle_service.bridges.test_hugging_face import save

FILES = {
    "own_words.py": "def split(text): return text.split()\n",
    "own_filter.py": """
import pathlib, own_words
here = pathlib.Path(__file__).parent
words = (here / "words.txt").read_text()
with open("starts.txt", "a") as log: log.write("started")
starts = open("starts.txt").read()
def score(texts): return [len(open("later.onnx").read()) for text in texts]
""",
    "words.txt": "prize",
    "later.onnx": "weights",
    "filter.sh": "cat later.onnx",
    "calls.log": "",
}


def digest(source):
    """As a new process would find it."""
    for name in ("own_words", "own_filter"):
        sys.modules.pop(name, None)
    with pytest.MonkeyPatch.context() as patch, recording_reads() as reads:
        patch.setattr(sys, "path", [*sys.path])
        ModelSpec(source).open()
    return digest_of(source, reads)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "first").mkdir()
    monkeypatch.chdir(folder)
    for name, content in FILES.items():
        Path(name).write_text(content)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        sys.modules.pop("own_words", None)
        vectorizer = CountVectorizer(analyzer=__import__("own_words").split)
        pipeline = make_pipeline(vectorizer, MultinomialNB()).fit(["win", "hi"], ["spam", "ham"])
        joblib.dump(pipeline, "model.joblib")
    return folder


@pytest.mark.parametrize(
    ("source", "counted"),
    [
        ("model.joblib", {"model.joblib", "own_words.py"}),
        ("py:own_filter:score", {"own_filter.py", "own_words.py", "words.txt", "later.onnx"}),
        ("cmd:sh filter.sh --list=words.txt calls.log", {"filter.sh", "words.txt", "later.onnx"}),
    ],
)
def test_it_follows_the_models_own_files(source, counted, folder, monkeypatch):
    first = digest(source)
    monkeypatch.chdir(shutil.copytree(folder, folder.with_name("second")))
    for path in Path().iterdir():
        os.utime(path, (1e9, 1e9))
    compileall.compile_dir(".", quiet=1)
    assert digest(source) == first
    changed = set()
    for name in [*FILES, "model.joblib"]:
        before = digest(source)
        with Path(name).open("a") as file:
            file.write("\n")
        changed |= {name} if digest(source) != before else set()
    assert changed == counted


def test_a_renamed_file_is_the_same_model():
    assert digest("model.joblib") == digest(shutil.copy("model.joblib", "renamed"))


def test_of_installed_modules_only_the_named_one_counts(folder, monkeypatch):
    monkeypatch.setattr(site, "getusersitepackages", lambda: str(folder))
    first = digest("py:own_filter:score")
    Path("own_words.py").write_text("")
    assert digest("py:own_filter:score") == first
    Path("own_filter.py").write_text("score = print")
    assert digest("py:own_filter:score") != first


@pytest.mark.parametrize("source", ["hf:tiny", "py:own_filter:score"])
def test_it_follows_hugging_face_weights(source):
    Path("own_filter.py").write_text(
        "import transformers\nscore = transformers.pipeline('text-classification', 'tiny')"
    )
    model = save("tiny")
    first = digest(source)
    Path("tiny/trainer_state.json").write_text("{}")
    assert digest(source) == first
    model.classifier.bias.data += 1
    model.save_pretrained("tiny")
    assert digest(source) != first


def test_a_hub_model_is_known_by_its_commit(folder, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(folder))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (cache := folder / "models--own--tiny" / "refs").mkdir(parents=True)
    digests = []
    for commit in ("a" * 40, "b" * 40, "a" * 40):
        save(cache.with_name("snapshots") / commit)
        (cache / "main").write_text(commit)
        digests.append(digest("hf:own/tiny"))
    assert digests[0] == digests[2] != digests[1]


def test_spamd_has_none():
    assert digest("spamd://127.0.0.1:1") is None
