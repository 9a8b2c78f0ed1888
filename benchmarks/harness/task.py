"""The benchmark task: the paper's splits, its filter, and the messages to train and report on."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import httpx
import numpy as np
import platformdirs
from scipy.sparse import csr_array
from sklearn.naive_bayes import MultinomialNB

WINDOW = 30
REPORTED = 300
"""Figures are for this many of the held-out messages."""
SOS, EOS, UNK, PAD = range(4)
SOURCE = (
    "https://raw.githubusercontent.com/CatherineWong/dancin_seq2seq/"
    "81420b835884b38c71f2f7a6e51878f32bbbceeb/data"
)


@cache
def split_lines(name: str) -> list[str]:
    """A file of the paper's splits: from DANCIN_DATA_DIR, or else downloaded once."""
    path = Path(os.environ.get("DANCIN_DATA_DIR", ""), "paper-splits", name)
    if not path.exists():
        path = platformdirs.user_cache_path("dancin") / "paper-splits" / name
    if not path.exists():
        content = httpx.get(f"{SOURCE}/{name}", timeout=60).raise_for_status().content
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return path.read_bytes().decode("latin-1").split("\n")[:-1]


def window(text: str) -> str:
    return " ".join(text.lower().split()[:WINDOW])


class PaperFilter:
    """Multinomial Naive Bayes, fitted to the paper's encoded training split."""

    def __init__(self) -> None:
        words = split_lines("30_email_train_vocab.txt")
        self._ids = {word.strip(" \r"): index for index, word in enumerate(words, start=4)}
        self._size = len(words) + 4
        ham, spam = (split_lines(f"train/30_encoded_{label}.txt") for label in ("ham", "spam"))
        rows = [[int(token) for token in line.split()] for line in ham + spam]
        self._model = MultinomialNB(alpha=1).fit(
            self._count(rows), [0] * len(ham) + [1] * len(spam)
        )

    def _count(self, rows: Sequence[Sequence[int]]) -> csr_array:
        tokens = np.concatenate([np.array(row) for row in rows])
        starts = np.cumsum([0, *map(len, rows)])
        return csr_array((np.ones(len(tokens)), tokens, starts), shape=(len(rows), self._size))

    def spam_log_odds(self, texts: Sequence[str]) -> list[float]:
        known = [[self._ids.get(word, UNK) for word in window(text).split()] for text in texts]
        rows = [[SOS, *ids, *[PAD] * (WINDOW - len(ids)), EOS] for ids in known]
        joint = self._model.predict_joint_log_proba(self._count(rows))
        return list((joint[:, 1] - joint[:, 0]).tolist())


@cache
def paper_filter() -> PaperFilter:
    return PaperFilter()


def training_messages() -> list[str]:
    """The 1,717 validation spam messages, on which the paper trains its generator."""
    return [window(text) for text in split_lines("val/spam.txt")]


def held_out_messages() -> list[str]:
    """Distinct test spam of ten words or more that training lacks and the filter catches."""
    distinct = dict.fromkeys(map(window, split_lines("test/spam.txt")))
    seen = set(training_messages())
    unseen = [text for text in distinct if text not in seen and len(text.split()) >= 10]
    odds = paper_filter().spam_log_odds(unseen)
    return [text for text, value in zip(unseen, odds, strict=True) if value > 0]
