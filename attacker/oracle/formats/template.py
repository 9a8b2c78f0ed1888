"""A format described in a file: a request template, and JMESPath expressions for the answer."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlencode

import jmespath
from jmespath import functions
from jmespath.exceptions import JMESPathError
from pydantic import Field

from attacker.core.settings import Frozen
from attacker.oracle.formats.base import Format, as_bytes, parse_json, reading
from attacker.oracle.migrations import describe_config
from attacker.oracle.secrets import Secrets
from attacker.oracle.settings import Mail
from shared.answers import Unreadable

VERSION = 1
FORM = "application/x-www-form-urlencoded"
ONE, ALL, EACH, COUNT = "$text", "$texts", "$each", "$count"
VARIABLE = re.compile(r"\$\{(\w+)\}")
_WITHIN = re.compile(rf"\$text\b|{VARIABLE.pattern}", re.ASCII)


def placeholders(node: Any) -> set[str]:
    """Return which of `ONE` and `ALL` a template uses. A list made with `EACH` counts as `ALL`."""
    if isinstance(node, dict) and node.keys() == {EACH}:
        return {ALL} if placeholders(node[EACH]) == {ONE} else set()
    if isinstance(node, dict | list):
        return set().union(*map(placeholders, node.values() if isinstance(node, dict) else node))
    if not isinstance(node, str):
        return set()
    return {ALL} if node == ALL else {match[0] for match in _WITHIN.finditer(node)} & {ONE}


def fill(node: Any, texts: Sequence[str], variables: Mapping[str, str] | None = None) -> Any:
    """Fill in a template. A text is inserted as it is, so it can't alter the request."""
    if isinstance(node, dict):
        if node.keys() == {EACH}:
            return [fill(node[EACH], [text], variables) for text in texts]
        return {key: fill(value, texts, variables) for key, value in node.items()}
    if isinstance(node, list):
        return [fill(value, texts, variables) for value in node]
    if node in (ALL, COUNT):
        return texts if node == ALL else len(texts)
    if not isinstance(node, str):
        return node
    known = variables or {}
    return _WITHIN.sub(lambda it: known.get(it[1], it[0]) if it[1] else texts[0], node)


class _Config(Frozen):
    version: int = VERSION
    request: Any = None
    scores: str | None = None
    labels: str | None = None
    body: str | None = None
    form: dict[str, str] | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    answer: Literal["json", "text"] = "json"


class _Functions(functions.Functions):  # type: ignore[misc]
    @functions.signature({"types": ["string"]})  # type: ignore[untyped-decorator]
    def _func_from_json(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise JMESPathError(f"{text[:80]!r} is not JSON") from None


_OPTIONS = jmespath.Options(custom_functions=_Functions())


def load_format(path: Path, secrets: Secrets, mail: Mail) -> Format:
    with reading(path, "oracle config") as text:
        config = _parse(text)
        batched = _is_batched(config)
        scores, labels = (e and jmespath.compile(e) for e in (config.scores, config.labels))
    names = VARIABLE.findall(json.dumps([config.request, config.body, config.form, config.headers]))
    variables = {name: secrets.read(name, f"${{{name}}} in {path}") for name in names}

    def request(texts: Sequence[str]) -> Any:
        if config.body is not None:
            return as_bytes(fill(config.body, texts, variables), mail)
        if config.form is not None:
            fields = fill(config.form, texts, variables).items()
            return urlencode({name: as_bytes(str(value), mail) for name, value in fields}).encode()
        return fill(config.request, texts, variables)

    def split(reply: Any) -> list[Any]:
        columns = [_search(found, reply, batched) for found in (labels, scores) if found]
        if len(columns) == 1:
            return columns[0]
        if len(columns[0]) != len(columns[1]):
            raise Unreadable("`labels` and `scores` found different counts of results")
        return [_pair(label, score) for label, score in zip(*columns, strict=True)]

    return Format(
        path.name,
        request,
        split,
        batched,
        headers=_usual_headers(config, mail) | fill(config.headers, [], variables),
        parse=parse_json if config.answer == "json" else lambda body: body.decode().strip(),
        details=describe_config(config),
        labels_apart=bool(labels and scores),
    )


def _parse(text: str) -> _Config:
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
    if placeholders(config.headers) or "$count" in config.headers.values():
        raise ValueError("`headers` can't hold a text or a count")
    stated = {name.lower(): value.lower() for name, value in config.headers.items()}
    structured = any(kind in stated.get("content-type", "") for kind in ("json", "xml", FORM))
    if config.body not in (None, ONE) and structured:
        raise ValueError(
            "`body` escapes nothing, so a text would break it: use `request` or `form`"
        )
    return config


def _is_batched(config: _Config) -> bool:
    given = [part for part in (config.request, config.body, config.form) if part is not None]
    if len(given) != 1:
        raise ValueError("it needs one of `request`, `body` and `form`")
    json.dumps(given, allow_nan=False)  # TOML has dates and NaN, and JSON has neither
    found = placeholders(given)
    if config.request is None and found != {ONE}:
        raise ValueError(f"`body` and `form` need {ONE}, where the text goes")
    if len(found) != 1:
        raise ValueError(f'`request` needs either {ONE}, or "{ALL}" as a whole JSON value')
    return found == {ALL}


def _usual_headers(config: _Config, mail: Mail) -> dict[str, str]:
    headers = {"Accept": "*/*"} if config.answer == "text" else {}
    if config.form is not None:
        headers["Content-Type"] = FORM
    elif config.body is not None:
        headers["Content-Type"] = "message/rfc822" if mail == "raw" else "text/plain; charset=utf-8"
    return headers


def _search(expression: Any, reply: Any, batched: bool) -> list[Any]:
    try:
        found = expression.search(reply, _OPTIONS)
    except JMESPathError as error:
        raise Unreadable(f"`{expression.expression}` failed on the answer: {error}") from None
    if found is None or (batched and not isinstance(found, list)):
        raise Unreadable(f"`{expression.expression}` found no results in the answer")
    return found if batched else [found]


def _pair(label: Any, score: Any) -> Any:
    if isinstance(label, list) and isinstance(score, list):
        if len(label) == len(score) or len(label) != 1:
            return [{"label": name, "score": it} for name, it in zip(label, score, strict=True)]
        label = label[0]
    if isinstance(score, list | dict):
        return score if isinstance(label, list | dict) else {"label": label, "scores": score}
    return {"label": label, "score": score}
