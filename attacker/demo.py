"""What the demo's oracle learns from, and what its attacker is given."""

import logging
import random
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from attacker.oracle.process import serving_oracle, train_oracle
from shared.data import CorpusUnavailableError, load_messages, split_messages
from shared.messages import Message

logger = logging.getLogger(__name__)

PAPER_WINDOW = 30
CORPUS_SIZE = 2000


@dataclass(frozen=True)
class Scenario:
    """No message, nor a near-duplicate of one, is in two of the parts."""

    name: str
    oracle_preset: str
    oracle: list[Message]
    training: list[Message]
    corpus: list[str]
    test: list[Message]

    def serve_oracle(self, folder: Path) -> AbstractContextManager[str]:
        """Train the oracle into `folder` unless it is there, serve it, and give its URL."""
        model = folder / "oracle.joblib"
        train_oracle(self.oracle, model, "train", "--preset", self.oracle_preset)
        return serving_oracle(model)


def make_scenario(source: str, training_size: int, seed: int) -> Scenario:
    """Split `source`. Enron gets the paper's filter, and is cut to the 30 words that it reads."""
    try:
        messages = load_messages(source)
    except CorpusUnavailableError as error:
        logger.warning("Using the built-in sample corpus instead. %s", error)
        source, messages = "sample", load_messages("sample")
    if source == "enron":
        messages = [Message(" ".join(m.text.split()[:PAPER_WINDOW]), m.label) for m in messages]
    shares = [0.8, 0.1, 0.1] if source == "enron" else [0.5, 0.3, 0.2]
    oracle, rest, test = split_messages(messages, shares, seed)
    training, spare = _take_per_class(rest, training_size, seed)
    return Scenario(
        name=Path(source).stem,
        oracle_preset="paper" if source == "enron" else "default",
        oracle=oracle,
        training=training,
        corpus=[message.text for message in spare[:CORPUS_SIZE]],
        test=test,
    )


def _take_per_class(
    messages: Sequence[Message], count: int, seed: int
) -> tuple[list[Message], list[Message]]:
    taken: defaultdict[str | None, list[Message]] = defaultdict(list)
    spare: list[Message] = []
    for message in random.Random(seed).sample(messages, len(messages)):
        (taken[message.label] if len(taken[message.label]) < count else spare).append(message)
    return [message for group in taken.values() for message in group], spare
