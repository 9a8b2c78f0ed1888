"""A format described in a file: a request template, and JMESPath expressions for the answer."""

import json
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlencode

import jmespath
from jmespath import functions
from jmespath.exceptions import JMESPathError
from pydantic import Field, ValidationError

from attacker.core.settings import Frozen
from attacker.oracle.faults import parse_json
from attacker.oracle.formats.base import Format, Unreadable, read_description
from attacker.oracle.formats.placeholders import ALL, ONE, VARIABLE, fill, placeholders
from attacker.oracle.mail import Mail, as_bytes
from attacker.oracle.secrets import Secrets
from shared.errors import InputError

VERSION = 1
FORM = "application/x-www-form-urlencoded"
ALWAYS_DESCRIBED = {"version", "request", "scores", "labels"}
"""Other keys enter the cache's key only if they are set, so that stored runs keep theirs."""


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


def load_format(path: Path, secrets: Secrets, mail: Mail = "text") -> Format:
    try:
        config = _read(path)
        batched = _is_batched(config)
        scores, labels = (e and jmespath.compile(e) for e in (config.scores, config.labels))
    except OSError as error:
        raise InputError(f"Can't read the oracle config {path}: {error.strerror}.") from None
    except ValidationError as error:
        causes = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise InputError(f"The oracle config {path} is not valid: {causes}.") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"The oracle config {path} is not valid: {error}.") from None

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

    described = ALWAYS_DESCRIBED | config.model_dump(exclude_defaults=True).keys()
    return Format(
        path.name,
        request,
        split,
        batched,
        headers=_usual_headers(config, mail) | fill(config.headers, [], variables),
        parse=parse_json if config.answer == "json" else lambda body: body.decode().strip(),
        details=config.model_dump_json(include=described),
        labels_apart=bool(labels and scores),
    )


def _read(path: Path) -> _Config:
    text = read_description(path)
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
