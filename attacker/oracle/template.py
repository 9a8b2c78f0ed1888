"""A format described in a file: a request template, and JMESPath expressions for the answer."""

import json
import re
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import ValidationError

from attacker.frozen import Frozen
from attacker.oracle.formats import Format, Unreadable
from attacker.oracle.secrets import Secrets
from shared.errors import InputError

VERSION = 1
MAX_FILE_BYTES = 1 << 20
ONE, ALL, EACH = "$text", "$texts", "$each"
VARIABLE = re.compile(r"\$\{(\w+)\}")


class _Config(Frozen):
    version: int = VERSION
    request: Any
    scores: str | None = None
    labels: str | None = None


def load_format(path: Path, secrets: Secrets) -> tuple[Format, str]:
    """The format, and its description without secrets, by which the cache tells formats apart."""
    try:
        config = _read(path)
        batched = _is_batched(config.request)
        scores, labels = (e and jmespath.compile(e) for e in (config.scores, config.labels))
    except OSError as error:
        raise InputError(f"Can't read the oracle config {path}: {error.strerror}.") from None
    except ValidationError as error:
        causes = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise InputError(f"The oracle config {path} is not valid: {causes}.") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"The oracle config {path} is not valid: {error}.") from None

    names = VARIABLE.findall(json.dumps(config.request))
    variables = {name: secrets.read(name, f"${{{name}}} in {path}") for name in names}

    def request(texts: Sequence[str]) -> Any:
        return _fill(config.request, texts, lambda match: variables[match[1]])

    def split(reply: Any) -> list[Any]:
        columns = [_search(found, reply, batched) for found in (labels, scores) if found]
        if len(columns) == 1:
            return columns[0]
        if len(columns[0]) != len(columns[1]):
            raise Unreadable("`labels` and `scores` found different counts of results")
        return [_pair(label, score) for label, score in zip(*columns, strict=True)]

    return Format(path.name, request, split, batched), config.model_dump_json()


def _read(path: Path) -> _Config:
    with path.open("rb") as file:
        raw = file.read(MAX_FILE_BYTES + 1)
    if len(raw) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
    text = raw.decode(json.detect_encoding(raw))
    fields = json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
    if fields.get("version", VERSION) != VERSION:
        raise ValueError(f"it has version {fields['version']!r}, and this dancin reads {VERSION}")
    if isinstance(fields.get("request"), str) and fields["request"] not in (ONE, ALL):
        try:
            fields["request"] = json.loads(fields["request"])
        except json.JSONDecodeError as error:
            raise ValueError(f"`request` is not JSON: {error}") from None
    config = _Config.model_validate(fields)
    if not (config.scores or config.labels):
        raise ValueError("it needs `scores` or `labels`, a JMESPath expression for the answer")
    return config


def _is_batched(template: Any) -> bool:
    def marks(node: Any) -> set[str]:
        if isinstance(node, dict) and node.keys() == {EACH}:
            return {ALL} if marks(node[EACH]) == {ONE} else set()
        if isinstance(node, dict | list):
            return set().union(*map(marks, node.values() if isinstance(node, dict) else node))
        return {node} & {ONE, ALL}

    json.dumps(template, allow_nan=False)  # TOML has dates and NaN, and JSON has neither
    found = marks(template)
    if len(found) != 1:
        raise ValueError(f'`request` needs either "{ONE}" or "{ALL}", as a whole JSON value')
    return found == {ALL}


def _fill(node: Any, texts: Sequence[str], variable: Callable[[re.Match[str]], str]) -> Any:
    """Texts enter as JSON values and are never looked at again, so none can alter the request."""
    if isinstance(node, dict):
        if node.keys() == {EACH}:
            return [_fill(node[EACH], [text], variable) for text in texts]
        return {key: _fill(value, texts, variable) for key, value in node.items()}
    if isinstance(node, list):
        return [_fill(value, texts, variable) for value in node]
    if node in (ONE, ALL):
        return texts if node == ALL else texts[0]
    return VARIABLE.sub(variable, node) if isinstance(node, str) else node


def _search(expression: Any, reply: Any, batched: bool) -> list[Any]:
    try:
        found = expression.search(reply)
    except JMESPathError as error:
        raise Unreadable(f"`{expression.expression}` failed on the answer: {error}") from None
    if found is None or (batched and not isinstance(found, list)):
        raise Unreadable(f"`{expression.expression}` found no results in the answer")
    return found if batched else [found]


def _pair(label: Any, score: Any) -> Any:
    if isinstance(label, list) and isinstance(score, list):
        return [{"label": name, "score": value} for name, value in zip(label, score, strict=True)]
    return score if isinstance(score, list | dict) else {"label": label, "score": score}
