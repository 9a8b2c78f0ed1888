"""Which messages an audit trains on, and which it keeps for the test."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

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


def hold_out(
    messages: Sequence[Message],
    test_messages: Sequence[Message] | None,
    corpus: Sequence[str],
    seed: int,
) -> Holdout:
    """Nothing that training reads duplicates a test message, and no message is tested twice.

    Duplicates in a test would count as independent, and make its interval too narrow.
    """
    if test_messages is None:
        messages, test_messages = split_messages(messages, [1 - TEST_SHARE, TEST_SHARE], seed)
    given = [message for message in test_messages if message.text.strip()]
    everything = [*given, *messages, *map(Message, corpus)]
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
    )
