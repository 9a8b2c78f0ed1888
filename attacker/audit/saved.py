"""Read results that a user hands in, which may have been filtered or written by a script."""

import json
from pathlib import Path

from pydantic import ValidationError

from attacker.report.files import RESULTS_FILE
from attacker.results import Result
from attacker.run import require_known_version
from attacker.settings import describe_invalid
from shared.errors import InputError


def read_saved_results(source: Path) -> list[Result]:
    """From a results file, or the run of an audit. Unlike a resumed attack, it drops no line."""
    path = source / RESULTS_FILE if source.is_dir() else source
    content, results = path.read_bytes(), []
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not a results file: it is not UTF-8 text.") from None
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            require_known_version(path, row.get("version", 1) if isinstance(row, dict) else 1)
            results.append(Result.model_validate(row))
        except (ValueError, RecursionError) as error:
            cause = describe_invalid(error) if isinstance(error, ValidationError) else "bad JSON"
            raise InputError(f"Line {number} of {path} is not a result ({cause}).") from None
    if not results:
        raise InputError(f"{path} holds no results.")
    return results
