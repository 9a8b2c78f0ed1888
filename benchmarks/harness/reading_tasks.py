"""The classifiers and messages on which generators are read."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from attacker.oracle.process import serving_oracle, train_oracle
from benchmarks.harness.services import served_filter
from benchmarks.harness.task import held_out_messages, training_messages
from shared.data import load_messages, split_messages
from shared.data.splits import duplicate_groups, without_duplicates
from shared.messages import Message

SENTIMENT = "hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english"
CORPUS_SIZE = 6000


@dataclass(frozen=True)
class ReadingTask:
    """No message of `tuning` or `test`, nor a near-duplicate, is in another part."""

    url: str
    training: list[Message]
    tuning: list[Message]
    test: list[Message]
    corpus: Sequence[str] = ()
    budget: int = 10_000
    max_queries: int = 10


def _distinct(messages: Sequence[Message], label: str | None = None) -> list[Message]:
    """Shuffled, so that the first few are a fair sample."""
    wanted = [message for message in messages if label in (None, message.label)]
    return [wanted[group[0]] for group in duplicate_groups(wanted, 0)]


@contextmanager
def _enron(_: Path) -> Iterator[ReadingTask]:
    given, test = training_messages(), held_out_messages()
    training, tuning = split_messages([Message(text, "spam") for text in given], (0.9, 0.1), 0)
    corpus = without_duplicates([m.text[:400] for m in load_messages("enron")], [*given, *test])
    with served_filter(0) as url:
        yield ReadingTask(
            url,
            training,
            [message for message in _distinct(tuning) if len(message.text.split()) >= 10],
            [Message(text, "spam") for text in test],
            corpus[:: len(corpus) // CORPUS_SIZE],
        )


@contextmanager
def _bundled(source: str, kind: str, label: str | None, folder: Path) -> Iterator[ReadingTask]:
    seen, rest, test = split_messages(load_messages(source), (0.5, 0.3, 0.2), 0)
    training, tuning = split_messages(rest, (0.75, 0.25), 0)
    model = folder / f"{Path(source).stem}-{kind}.joblib"
    train_oracle(seen, model, "train", "--model", kind)
    with serving_oracle(model) as url:
        parts = training, _distinct(tuning, label), _distinct(test, label)
        yield ReadingTask(url, *parts, max_queries=10 if label else 30)


@contextmanager
def _sentiment(_: Path) -> Iterator[ReadingTask]:
    """SENTENCES_DIR holds Pang and Lee's `rt-polarity.pos` and `rt-polarity.neg`."""
    folder = Path(os.environ["SENTENCES_DIR"])
    sentences = [
        Message(line.strip(), label)
        for ending, label in (("pos", "POSITIVE"), ("neg", "NEGATIVE"))
        for line in (folder / f"rt-polarity.{ending}").read_text("utf-8").split("\n")[1000:1500]
        if 8 <= len(line.split()) <= 30
    ]
    training, tuning, test = split_messages(sentences, (0.8, 0.1, 0.1), 0)
    with serving_oracle(SENTIMENT) as url:
        yield ReadingTask(url, training, _distinct(tuning), _distinct(test), (), 2000, 30)


_BANKING = str(Path(os.environ.get("DANCIN_DATA_DIR", ""), "banking77", "train.csv"))
TASKS: dict[str, Callable[[Path], AbstractContextManager[ReadingTask]]] = {
    "sms": partial(_bundled, "sms", "nb", "spam"),
    "enron": _enron,
    "sample": partial(_bundled, "sample", "nb", "spam"),
    "banking77": partial(_bundled, _BANKING, "logistic", None),
    "sentiment": _sentiment,
}
"""Each takes a folder for its oracle's model file."""
