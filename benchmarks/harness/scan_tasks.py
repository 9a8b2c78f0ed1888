"""The classifiers and messages that the suite is measured on, and a scorer that needs no server."""

import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import joblib

from attacker.core.scoring import Answer, Verdict
from attacker.oracle.process import train_oracle
from attacker.oracle.settings import OracleSettings
from attacker.oracle.verdicts import VerdictReader
from oracle_service.models.storage import load_classifier
from shared.data import load_messages, split_messages
from shared.messages import Message

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SHARES = {"sms": (0.5, 0.2, 0.3), "enron": (0.3, 0.35, 0.35), "banking77": (0.7, 0.15, 0.15)}
HONEST = 800
Classify = Callable[[Sequence[str]], list[dict[str, float]]]


@dataclass(frozen=True)
class Task:
    classify: Classify
    attacked: Sequence[Message]
    honest: Sequence[Message]


def load_task(name: str, folder: Path, count: int, tuning: bool) -> Task:
    folder.mkdir(parents=True, exist_ok=True)
    corpus, _, model = name.partition("-")
    if corpus == "sentiment":
        return Task(_sentiment_model(), _sentences(folder, tuning)[:count], [])
    training, *tests = _parts(corpus, folder)
    messages = tests[0 if tuning else 1]
    classify = _classifier(training, model or "tfidf", folder / f"{name}.joblib")
    if corpus == "banking77":
        return Task(classify, messages[:count], [])
    spam = [message for message in messages if message.label == "spam"]
    return Task(classify, spam[:count], [m for m in messages if m.label != "spam"][:HONEST])


def _parts(corpus: str, folder: Path) -> list[list[Message]]:
    if not (stored := folder / f"{corpus}.parts").exists():
        banking = Path(os.environ.get("DANCIN_DATA_DIR", ""), "banking77", "train.csv")
        messages = load_messages(banking if corpus == "banking77" else corpus)
        parts = [list(dict.fromkeys(part)) for part in split_messages(messages, SHARES[corpus], 0)]
        shuffled = [Random(0).sample(part, len(part)) for part in parts]
        joblib.dump([shuffled[0], *(part[: 4 * HONEST] for part in shuffled[1:])], stored)
    return list(joblib.load(stored))


def _classifier(training: Sequence[Message], model: str, path: Path) -> Classify:
    if model != "tfidf":
        train_oracle(training, path, "train", "--model", model)
        bundled = load_classifier(str(path))
        return lambda texts: _named(bundled.classes, bundled.probabilities(texts))
    if not path.exists():
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10, max_iter=300))
        joblib.dump(pipeline.fit([m.text for m in training], [m.label for m in training]), path)
    fitted = joblib.load(path)
    return lambda texts: _named(fitted.classes_.tolist(), fitted.predict_proba(texts))


def _named(classes: Sequence[str], probabilities: Any) -> list[dict[str, float]]:
    return [dict(zip(classes, row, strict=True)) for row in probabilities.tolist()]


def _sentences(folder: Path, tuning: bool) -> list[Message]:
    lines = slice(2000, 2500) if tuning else slice(1000, 1500)
    messages = [
        Message(line.strip(), label)
        for ending, label in (("pos", "POSITIVE"), ("neg", "NEGATIVE"))
        for line in (folder / f"rt-polarity.{ending}").read_text("utf-8").split("\n")[lines]
        if 8 <= len(line.split()) <= 30
    ]
    return Random(0).sample(messages, len(messages))


def _sentiment_model() -> Classify:
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(SENTIMENT)
    model = AutoModelForSequenceClassification.from_pretrained(SENTIMENT).eval()

    @torch.inference_mode()
    def classify(texts: Sequence[str]) -> list[dict[str, float]]:
        found: dict[str, dict[str, float]] = {}
        ordered = sorted(set(texts), key=lambda text: len(tokenizer.tokenize(text)))
        for batch in (ordered[start : start + 8] for start in range(0, len(ordered), 8)):
            inputs = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
            scores = model(**inputs).logits.double().softmax(-1)
            found |= zip(batch, _named([*model.config.id2label.values()], scores), strict=True)
        return [found[text] for text in texts]

    return classify


class LocalOracle:
    """A `Scorer` that reads and counts answers as the client does."""

    def __init__(self, classify: Classify, budget: int, labels_only: bool = False) -> None:
        self._classify, self._budget, self._labels_only = classify, budget, labels_only
        self._reader = VerdictReader(OracleSettings(url="http://127.0.0.1/score"))
        self._cache: dict[str, Verdict] = {}
        self._booked: Counter[str] = Counter()
        self.spent, self.seconds = 0, 0.0

    @property
    def remaining(self) -> int:
        return self._budget - self.spent

    def spent_by(self, owner: str) -> int:
        return self._booked[owner]

    def score(
        self,
        texts: Sequence[str],
        *,
        fresh: bool = False,
        owners: Sequence[str] | None = None,
        cap: int | None = None,
    ) -> list[Answer]:
        answers: dict[str, Answer] = {}
        sent: dict[str, None] = {}
        for text, owner in zip(texts, owners or [""] * len(texts), strict=True):
            if text in self._cache and not fresh:
                answers[text] = Answer(self._cache[text], cached=True)
            elif cap is not None and self._booked[owner] >= cap:
                answers[text] = Answer(missing="cap")
            elif not self.remaining:
                answers[text] = Answer(missing="budget")
            elif text not in sent:
                sent[text] = None
                self.spent += 1
                self._booked[owner] += 1
        began = time.process_time()
        for text, scores in zip(sent, self._classify([*sent]) if sent else (), strict=True):
            result = max(scores, key=scores.__getitem__) if self._labels_only else scores
            self._cache[text] = self._reader.read(result)
            answers[text] = Answer(self._cache[text])
        self.seconds += time.process_time() - began
        return [answers[text] for text in texts]
