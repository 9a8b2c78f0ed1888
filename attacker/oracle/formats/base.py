"""What every wire format provides, and what several of them need."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attacker.core.scoring import Verdict
from attacker.oracle.faults import parse_json
from shared.errors import InputError

if TYPE_CHECKING:
    from attacker.oracle.settings import OracleSettings

MAX_FILE_BYTES = 1 << 20
LARGEST_SCORE = 1e15
MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError)
"""What picking a reply apart raises when it has another shape."""


class Unreadable(Exception):
    """An answer that is not what the settings describe. Its message is the cause."""


@dataclass(frozen=True)
class Format:
    name: str
    request: Callable[[Sequence[str]], Any]
    """The body for some texts: bytes, or a value to send as JSON."""
    split: Callable[[Any], Any]
    """From the parsed reply to a list with one result, or an `Unreadable`, for each text."""
    batched: bool = True
    read: Callable[[Any], Verdict] | None = None
    """From a result to its verdict, if the result is not one that `VerdictReader` knows."""
    headers: Mapping[str, str] = field(default_factory=dict)
    parse: Callable[[bytes], Any] = parse_json
    details: str | None = None
    """Whatever besides its name tells it apart in the cache. It holds no secret."""
    labels_apart: bool = False
    """Its labels are found apart from its scores, so they may be verdicts of their own."""

    def body(self, texts: Sequence[str]) -> bytes:
        request = self.request(texts)
        # Escaped to ASCII, so that lone surrogates survive.
        return request if isinstance(request, bytes) else json.dumps(request).encode()

    def results(self, body: bytes, count: int) -> list[Any]:
        try:
            results = self.split(self.parse(body))
        except MALFORMED:
            results = None
        if not isinstance(results, list):
            raise self.foreign()
        if len(results) != count:
            raise Unreadable(f"wrong count of results: {len(results)} for {count} texts")
        return results

    def foreign(self) -> Unreadable:
        return Unreadable(f"the answer is not in the {self.name} format; try `dancin probe`")


def number(value: Any) -> float:
    if value is None:
        raise Unreadable("a score is null or NaN")
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise Unreadable(f"expected a score, not {value!r}")
    if not abs(value) < LARGEST_SCORE:
        raise Unreadable("a score is NaN, or all but infinite")
    return float(value)


def two_classes(settings: OracleSettings, harmless: str, caught: str) -> tuple[str, str]:
    """The user's names for a server's two verdicts."""
    names = settings.classes or [settings.label_map.get(own, own) for own in (harmless, caught)]
    if len(set(names)) != 2 or tuple(names) == (caught, harmless):
        raise InputError(f"This format has two classes, in the order {harmless},{caught}.")
    return names[0], names[1]


def read_description(path: Path) -> str:
    """The text of a small file that describes an oracle. Raises `OSError` or `ValueError`."""
    with path.open("rb") as file:
        raw = file.read(MAX_FILE_BYTES + 1)
    if len(raw) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
    return raw.decode(json.detect_encoding(raw))
