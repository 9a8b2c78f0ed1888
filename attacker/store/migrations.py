"""Bring what an earlier release stored up to today's formats."""

import shlex
from typing import Any

from attacker.oracle.secrets import Secrets, public_name


def oracle_without_secrets(oracle: dict[str, Any]) -> dict[str, Any]:
    """Until version 3, runs and audits kept a URL's whole path and a command's arguments."""
    return oracle | {key: public_name(oracle[key]) for key in ("url", "model") if oracle.get(key)}


def audit_without_secrets(record: dict[str, Any]) -> dict[str, Any]:
    """Also take those secrets out of the audit's command, and out of the errors that it quotes."""
    oracle = record["oracle"]
    source, model = oracle["url"], oracle.get("model")
    secrets, public = Secrets("" if model else source, model), public_name(source)

    def cleaned(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: cleaned(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [*map(cleaned, value)]
        if isinstance(value, str) and key == "command":
            return shlex.join(public if word == source else word for word in shlex.split(value))
        if isinstance(value, str) and key in ("reason", "unconfirmed", "detail") and " " in value:
            return secrets.hide(value.replace(source, public))
        return value

    if public == source:
        return record
    return {**cleaned(record), "oracle": oracle_without_secrets(oracle)}
