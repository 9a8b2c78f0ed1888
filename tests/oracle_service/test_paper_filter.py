"""The paper publishes its training split only as token ids, and the other two as text.

So its training text is what is left of Enron when those two are taken away.
"""

from collections import Counter

import pytest

from oracle_service.models.base import Examples
from oracle_service.training import evaluate, fit
from shared.data import load_messages
from shared.messages import Message

CLASSES = ["ham", "spam"]


def test_paper_preset_matches_the_paper_on_its_split(data_dir):
    if not (data_dir / "paper-splits").is_dir() or not (data_dir / "enron-spam").is_dir():
        pytest.skip("needs enron-spam and paper-splits in DANCIN_DATA_DIR")

    def lines(name):
        return (data_dir / "paper-splits" / name).read_bytes().decode("latin-1").split("\n")[:-1]

    def split(name):
        return [Message(text, label) for label in CLASSES for text in lines(f"{name}/{label}.txt")]

    def key(message):
        return "".join(message.text.split()), message.label

    unmatched = Counter(map(key, split("val") + split("test")))
    training = []
    for message in load_messages("enron"):
        if unmatched[found := key(message)]:
            unmatched[found] -= 1
        else:
            training.append(message)
    assert Counter(message.label for message in training) == {"ham": 13_236, "spam": 13_736}

    model = fit("nb", Examples.of(training, CLASSES), "paper", seed=0)
    figures = evaluate(model, Examples.of(split("val"), CLASSES))
    shared = set(model.vocabulary) & {word.strip() for word in lines("30_email_train_vocab.txt")}
    print(f"{len(model.vocabulary)} tokens, {len(shared)} words shared with the paper: {figures}")
    assert len(model.vocabulary) == 4_628
    assert len(shared) >= 4_550  # The rest tie for the 3,000th place.
    assert figures.accuracy >= 0.960
    assert figures.auc >= 0.994
