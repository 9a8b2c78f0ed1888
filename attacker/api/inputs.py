"""What the API accepts as messages, as an oracle and as settings."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from attacker.core.settings import describe_invalid
from attacker.engine.mailing import TEXT_ALONE
from attacker.oracle.settings import OracleSettings
from shared.data import load_messages
from shared.errors import InputError
from shared.messages import Message, came_from_mail

logger = logging.getLogger(__name__)

Data = str | Path | Sequence[Message | str]
"""A file, a folder or a corpus name; or messages, among which a plain text has no label."""
OracleLike = str | OracleSettings
"""The scoring URL of a native oracle, or the settings of any other."""
Changes = Mapping[str, Any]
"""Settings by name, nested or dotted: `{"preset": "paper", "limits.max_edit_rate": 0.2}`."""


def as_messages(data: Data, oracle: OracleSettings | None = None) -> list[Message]:
    """From files, whole mails are read if that is what `oracle` gets."""
    if isinstance(data, str | Path):
        return load_messages(data, raw_mail=gets_mail(oracle))
    messages = [Message(item) if isinstance(item, str) else item for item in data]
    for position, message in enumerate(messages):
        if not isinstance(message, Message):
            raise InputError(f"Item {position} is neither a text nor a Message: {message!r:.60}")
    return messages


def gets_mail(oracle: OracleSettings | None) -> bool:
    return oracle is not None and oracle.mail == "raw"


def note_text_alone(messages: Sequence[Message], oracle: OracleSettings | None) -> None:
    if oracle is not None and not gets_mail(oracle) and came_from_mail(messages):
        logger.warning("%s", TEXT_ALONE)


def oracle_settings(oracle: OracleLike) -> OracleSettings:
    try:
        return OracleSettings(url=oracle) if isinstance(oracle, str) else oracle
    except ValidationError as error:
        raise InputError(f"Bad oracle {describe_invalid(error)}") from None


def require_count(name: str, value: int) -> None:
    if value < 0:
        raise InputError(f"{name} has to be at least 0, and is {value}.")
