"""The kinds of model file from the release 6f1b6fc that other archives lack, with their scores.

Never make this archive again. The release trained them on a part of the built-in corpus.
`rewrites-only` and `no-pairs` were hardened with flags that no longer exist. `folding` is a
pipeline that starts with `FoldDisguises`, and `refitted` a `GuardedClassifier` after its `fit`.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from oracle_service.models.storage import load_classifier, save_model

BUNDLED = ["trained-logistic", "trained-paper", "hardened-logistic", "rewrites-only", "no-pairs"]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(Path(__file__).with_name("oracles-2.zip")) as archive:
        archive.extractall()
    return json.loads(Path("scores.json").read_text())


@pytest.mark.parametrize("name", [*BUNDLED, "folding", "refitted"])
def test_it_gives_the_same_scores(stored, name):
    scores = load_classifier(f"{name}.joblib").probabilities(stored["texts"])
    np.testing.assert_allclose(scores, stored["scores"][name], rtol=1e-6)


@pytest.mark.parametrize("name", BUNDLED)
def test_it_gives_the_same_scores_after_it_is_saved_again(stored, name):
    save_model(load_classifier(f"{name}.joblib"), Path("again"))
    scores = load_classifier("again").probabilities(stored["texts"])
    np.testing.assert_allclose(scores, stored["scores"][name], rtol=1e-6)
