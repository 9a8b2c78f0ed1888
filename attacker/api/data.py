"""What the readers make of a source, for a look before it costs a query."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from shared.messages import Message


@dataclass(frozen=True)
class DataSummary:
    messages: list[Message]
    notices: list[str]
    """What was guessed or left out, and why."""

    def counts(self) -> list[tuple[str | None, int]]:
        """Messages by label, the largest class first."""
        return Counter(message.label for message in self.messages).most_common()


def summarise_data(read: Callable[[], list[Message]]) -> DataSummary:
    """Read, and keep the readers' warnings. Those before an error are logged as usual."""
    logger, kept = logging.getLogger("shared.data"), _Kept()
    propagates, logger.propagate = logger.propagate, False
    logger.addHandler(kept)
    try:
        summary = DataSummary(read(), [record.getMessage() for record in kept.records])
        kept.records.clear()
        return summary
    finally:
        logger.removeHandler(kept)
        logger.propagate = propagates
        for record in kept.records:
            logger.handle(record)


class _Kept(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.records: list[logging.LogRecord] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.records.append(record)
