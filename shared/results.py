"""The one reader of results files, for the attacker and for hardening."""

import json
import re
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from shared.errors import InputError

VERSION = 1

Row = TypeVar("Row", bound=BaseModel)


def read_rows(path: Path, model: type[Row]) -> dict[int, Row]:
    """Return the rows by line number. A user may have filtered the file or saved it again."""
    content = path.read_bytes()
    try:
        text = content.decode(json.detect_encoding(content), "surrogatepass")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not a results file: it is not UTF-8 text.") from None
    rows = {}
    for number, line in enumerate(re.split("\r\n?|\n", text), start=1):
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
            stated = fields if isinstance(fields, dict) else {}
            _require_version(path, stated.get("version", VERSION))
            rows[number] = model.model_validate(fields)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"Line {number} of {path} is not a result ({_cause(error)})."
            ) from None
    if not rows:
        raise InputError(f"{path} holds no results.")
    return rows


def _require_version(path: Path, found: object) -> None:
    if not isinstance(found, int) or found < 1:
        cause = "it has no format version" if found is None else f"its version is {found!r:.20}"
        raise InputError(f"{path} was not written by dancin: {cause}.")
    if found > VERSION:
        raise InputError(f"{path} has format version {found}, from a newer dancin. Upgrade dancin.")


def _cause(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return "bad JSON"
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")
