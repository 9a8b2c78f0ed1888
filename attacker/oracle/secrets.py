"""Secrets come from the environment or the URL, go to the oracle, and are shown nowhere."""

import base64
import html
import json
import os
import re
from urllib.parse import quote, quote_plus

import httpx

from shared.errors import InputError

HIDDEN = "***"
SHORTEST_SECRET = 4
"""Shorter values, such as the 2 of `?version=2`, would blot out ordinary messages."""


def public_url(url: str) -> str:
    """`url` without its user, password, query and fragment."""
    return str(httpx.URL(url).copy_with(userinfo=b"", query=None, fragment=None))


class Secrets:
    """Remembers each secret that it hands out, so that it can take it out of any message."""

    def __init__(self, url: str) -> None:
        self._spellings: set[str] = set()
        parsed = httpx.URL(url)
        self.basic_auth: str | None = None
        if parsed.userinfo:
            pair = f"{parsed.username}:{parsed.password}"
            self.basic_auth = "Basic " + base64.b64encode(pair.encode()).decode()
            self._remember(self.basic_auth, parsed.username, parsed.password)
        for name, value in parsed.params.multi_items():
            self._remember(value or name)
        self._remember(*(part.split("=", 1)[-1] for part in parsed.query.decode().split("&")))

    def read(self, variable: str, purpose: str) -> str:
        """The error leaves out `variable`, in case the secret itself was given in its place."""
        value = os.environ.get(variable, "").strip()
        if not value:
            raise InputError(f"The environment variable for {purpose} is not set, or is empty.")
        self._remember(value)
        return value

    def hide(self, text: str) -> str:
        spellings = sorted(self._spellings, key=len, reverse=True)
        return re.sub("|".join(map(re.escape, spellings)), HIDDEN, text) if spellings else text

    def _remember(self, *values: str) -> None:
        for value in values:
            # A server may echo "Bearer abc" without its scheme, and in any kind of quoting.
            for part in (value, value.split(" ", 1)[-1]):
                if len(part) >= SHORTEST_SECRET:
                    escaped, raw = json.dumps(part)[1:-1], part.encode(errors="replace")
                    self._spellings |= {part, escaped, escaped.replace("/", r"\/")}
                    self._spellings |= {quote(raw), quote_plus(raw), html.escape(part)}
