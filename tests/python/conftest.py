import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from shared.data import load_messages, split_messages

KNOWN, UNSEEN = (
    pd.DataFrame(part)[["text", "label"]]
    for part in split_messages(load_messages("sample"), [0.5, 0.5], seed=0)
)
QUICK = {"budget": 200, "max_test": 6, "attacks": "typos,padding", "progress": False}


def fitted(labels=KNOWN.label, strength=10):
    return make_pipeline(TfidfVectorizer(), LogisticRegression(C=strength)).fit(KNOWN.text, labels)


@pytest.fixture(scope="session")
def model():
    return fitted()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty working folder, which also takes the temporary files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return tmp_path
