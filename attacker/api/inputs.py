"""What the API accepts as messages, as an oracle and as settings."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from attacker.core.settings import describe_invalid
from attacker.engine.mailing import TEXT_ALONE
from attacker.oracle.settings import OracleSettings
from shared.data.loading import Source, load_messages
from shared.data.objects import as_items
from shared.errors import InputError
from shared.messages import Message, came_from_mail

logger = logging.getLogger(__name__)

Data = Source
"""What `load_messages` reads; or messages, among which a plain text has no label."""
OracleLike = str | OracleSettings
"""The scoring URL of a native oracle, or the settings of any other."""
Changes = Mapping[str, Any]
"""Settings by name, nested or dotted: `{"preset": "paper", "limits.max_edit_rate": 0.2}`."""
_PASSING_OPTIONS = (
    "From Python, such options are arguments of shared.data.load_messages: pass "
    "load_messages(data, text_column=..., label_column=...) as the data."
)


def as_messages(data: Data, oracle: OracleSettings | None = None) -> list[Message]:
    """From files and tables, whole mails are read if that is what `oracle` gets."""
    if isinstance(data, str | os.PathLike):
        return load_messages(data, raw_mail=gets_mail(oracle))
    if (items := as_items(data)) is not None:
        if all(isinstance(item, str | Message) for item in items):
            return [Message(item) if isinstance(item, str) else item for item in items]
        data = data if isinstance(data, tuple) else items
    try:
        return load_messages(data, raw_mail=gets_mail(oracle))
    except InputError as error:
        if " --" in str(error):
            raise InputError(f"{error} {_PASSING_OPTIONS}") from None
        raise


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
