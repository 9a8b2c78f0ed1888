"""Which messages an audit trains on, and which it or a scan tests."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from attacker.engine.mailing import Read
from shared.data import split_messages
from shared.data.splits import duplicate_groups
from shared.errors import InputError
from shared.messages import Message

logger = logging.getLogger(__name__)

TEST_SHARE = 0.4


@dataclass(frozen=True)
class Holdout:
    training: list[Message]
    corpus: list[str]
    test: list[Message]
    """Shuffled by the texts alone, so that audits with any seed test the same first messages."""
    read: Read = str
    """Whole mails are duplicates, or empty, by what a reader sees of them."""


def hold_out(
    messages: Sequence[Message],
    test_messages: Sequence[Message] | None,
    corpus: Sequence[str],
    seed: int,
    read: Read = str,
) -> Holdout:
    """Nothing that training reads duplicates a test message, and no message is tested twice.

    Duplicates in a test would count as independent, and make its interval too narrow.
    """
    if test_messages is None:
        shares = [1 - TEST_SHARE, TEST_SHARE]
        messages, test_messages = _split(_with_ids(messages), shares, seed, read)
    given = [message for message in _with_ids(test_messages) if read(message.text).strip()]
    everything = [*(Message(read(m.text)) for m in (*given, *messages)), *map(Message, corpus)]
    tested = [group for group in duplicate_groups(everything, 0) if group[0] < len(given)]
    leaking = {index for group in tested for index in group}
    training = [m for i, m in enumerate(messages, len(given)) if i not in leaking]
    if not tested or not training:
        raise InputError(
            f"Without duplicates, {len(training)} messages are left to train on and {len(tested)} "
            "to test. An audit takes about 50 different messages."
        )
    if dropped := len(messages) - len(training):
        logger.info("Left out of training: %d messages that duplicate a held-out one.", dropped)
    if dropped := len(test_messages) - len(tested):
        logger.info("Left out of the test: %d empty or duplicate messages.", dropped)
    return Holdout(
        training,
        [text for i, text in enumerate(corpus, len(given) + len(messages)) if i not in leaking],
        [given[group[0]] for group in tested],
        read,
    )


def hold_nothing_back(messages: Sequence[Message], read: Read = str) -> Holdout:
    """For a scan, which tests one of each group of duplicates."""
    given = [message for message in _with_ids(messages) if read(message.text).strip()]
    if not given:
        raise InputError("There is no message to test: every one is empty.")
    groups = duplicate_groups([Message(read(message.text)) for message in given], 0)
    tested = [given[group[0]] for group in groups]
    if dropped := len(messages) - len(tested):
        logger.info("Left out of the test: %d empty or duplicate messages.", dropped)
    return Holdout(tested, [], tested, read)


def _split(
    messages: Sequence[Message], shares: Sequence[float], seed: int, read: Read
) -> list[list[Message]]:
    seen = [Message(read(m.text), m.label, str(n)) for n, m in enumerate(messages)]
    return [[messages[int(str(m.id))] for m in part] for part in split_messages(seen, shares, seed)]


def _with_ids(messages: Sequence[Message]) -> list[Message]:
    """A message that came without an id is known by its place, from 1."""
    return [m if m.id else replace(m, id=str(n)) for n, m in enumerate(messages, 1)]
