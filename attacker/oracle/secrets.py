"""Secrets come from the environment or the URL, go to the oracle, and are shown nowhere."""

import base64
import html
import json
import os
import re
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import quote, quote_plus, unquote

from shared.errors import InputError

if TYPE_CHECKING:
    import httpx

HIDDEN = "***"
SHORTEST_SECRET = 4
"""Shorter values, such as the 2 of `?version=2`, would blot out ordinary messages."""
_USUAL_SEGMENT = re.compile(
    r"|v\d{1,2}|api|batch|chat|check|checkv2|classify|completions|deployments|endpoints|infer"
    r"|inference|invocations|models?|moderations?|openai|predict|predictions?|scores?|versions"
)
"""The segments of a URL's path that are shown. Any other may be a token, as in a webhook's URL."""
_COMMAND = "cmd:"
_SPAMD_USER = re.compile(r"spamd://[^:]*@[^@]*")
"""spamd's user is no secret, and a repeated command needs it to reach the same filter."""


def parse_url(url: str) -> "httpx.URL":
    import httpx  # It takes 0.1 s, which `dancin --help` should not pay.

    return httpx.URL(url)


def public_url(url: str) -> str:
    """Return `url` without its user, password, query, fragment and unusual path segments."""
    parsed = parse_url(url)
    path = "/".join(part if _USUAL_SEGMENT.fullmatch(part) else HIDDEN for part in _path(parsed))
    return without_credentials(str(parsed.copy_with(path=path) if path != "/" else parsed))


def without_credentials(url: str) -> str:
    """Return `url` without its user, password, query and fragment. Its path may hold a secret."""
    return str(parse_url(url).copy_with(userinfo=b"", query=None, fragment=None))


def public_name(oracle: str) -> str:
    """Return an oracle's URL or `--model` without anything that may be a secret."""
    if oracle.startswith(_COMMAND):
        program, *arguments = _command_words(oracle) or [""]
        return _COMMAND + (HIDDEN if "=" in program else program) + f" {HIDDEN}" * bool(arguments)
    if re.match(r"(?i)https?://", oracle):
        return public_url(oracle)
    return oracle if _SPAMD_USER.fullmatch(oracle) else re.sub(r"(?<=://).*@", "", oracle)


def _path(url: "httpx.URL") -> list[str]:
    return url.raw_path.decode().partition("?")[0].split("/")


def _command_words(model: str) -> list[str]:
    try:
        return shlex.split(model.removeprefix(_COMMAND))
    except ValueError:  # A quote is left open, which the model's server will report.
        return model.removeprefix(_COMMAND).split()


class Secrets:
    """Remembers each secret that it hands out, so that it can take it out of any message."""

    def __init__(self, url: str, model: str | None = None) -> None:
        self._spellings: set[str] = set()
        parsed = parse_url(url)
        self.basic_auth: str | None = None
        if parsed.userinfo:
            pair = f"{parsed.username}:{parsed.password}"
            self.basic_auth = "Basic " + base64.b64encode(pair.encode()).decode()
            self._remember(self.basic_auth, parsed.username, parsed.password)
        for name, value in parsed.params.multi_items():
            self._remember(value or name)
        self._remember(*(part.split("=", 1)[-1] for part in parsed.query.decode().split("&")))
        # These may be secret, or as plain as a model's name.
        suspects = [part for part in _path(parsed) if not _USUAL_SEGMENT.fullmatch(part)]
        suspects += map(unquote, [*suspects])
        if model and model.startswith(_COMMAND):
            words = _command_words(model)
            suspects += [word for word in words[1:] if not re.fullmatch("--[a-z-]+", word)]
            suspects += [value for word in words for value in re.split(r"[=:\s]+", word)[1:]]
            suspects += [word[2:] for word in words if re.match(r"-\w", word)]  # As in -kKEY.
        elif model and not _SPAMD_USER.fullmatch(model):
            suspects += re.findall(r"://(?:[^:@]*:)?(.*)@", model)
        self._suspects = {spelling for value in suspects for spelling in _spellings(value)}

    def read(self, variable: str, purpose: str) -> str:
        """Read a secret. The error omits `variable`, in case the user gave the secret itself."""
        value = os.environ.get(variable, "").strip()
        if not value:
            raise InputError(f"The environment variable for {purpose} is not set, or is empty.")
        self._remember(value)
        return value

    def hide(self, text: str) -> str:
        spellings = sorted(self._spellings | self._suspects, key=len, reverse=True)
        return re.sub("|".join(map(re.escape, spellings)), HIDDEN, text) if spellings else text

    def credential_in(self, text: str) -> bool:
        """Whether `text` holds a token, a password or a value of the URL's query."""
        return any(spelling in text for spelling in self._spellings)

    def _remember(self, *values: str) -> None:
        self._spellings.update(spelling for value in values for spelling in _spellings(value))


def _spellings(value: str) -> Iterator[str]:
    """Yield the ways in which a server may echo a secret: quoted, or without its "Bearer"."""
    for part in (value, value.split(" ", 1)[-1]):
        if len(part) >= SHORTEST_SECRET:
            escaped, raw = json.dumps(part)[1:-1], part.encode(errors="replace")
            yield from (part, escaped, escaped.replace("/", r"\/"))
            yield from (quote(raw), quote_plus(raw), html.escape(part))
