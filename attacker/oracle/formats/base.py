"""What every wire format provides, and what several of them need."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from attacker.core.scoring import Verdict
from attacker.core.settings import describe_invalid
from attacker.oracle.faults import Fault
from attacker.oracle.settings import Mail, OracleSettings
from attacker.oracle.verdicts import VerdictReader
from shared.answers import Unreadable
from shared.errors import InputError

MAX_FILE_BYTES = 1 << 20
MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError)
"""The errors that picking a reply apart raises when the reply has another shape."""


def parse_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        what = "HTML" if body.lstrip().startswith(b"<") else "malformed" if body else "empty"
        raise Unreadable(f"expected JSON, but the answer is {what}") from None


@dataclass(frozen=True)
class Format:
    """How to ask one kind of server about some texts, and where its reply has each result."""

    name: str
    request: Callable[[Sequence[str]], Any]
    """Makes the body for some texts: bytes, or a value to send as JSON."""
    split: Callable[[Any], Any]
    """Turns the parsed reply into a list with a result, or an `Unreadable`, for each text."""
    batched: bool = True
    read: Callable[[Any], Verdict] | None = None
    """Turns a result into a verdict, if the result has a shape that `VerdictReader` lacks."""
    headers: Mapping[str, str] = field(default_factory=dict)
    parse: Callable[[bytes], Any] = parse_json
    details: str | None = None
    """Identifies the format in the cache, if its name is not enough. It holds no secret."""
    labels_apart: bool = False
    """Whether labels come from another field than scores, and so may be verdicts."""
    explain: Callable[[Fault], Fault] = lambda fault: fault
    """Adds the format's own advice to a failed request."""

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
            raise self._foreign()
        if len(results) != count:
            raise Unreadable(f"wrong count of results: {len(results)} for {count} texts")
        return results

    def verdict(self, result: Any, reader: VerdictReader) -> Verdict:
        if isinstance(result, Unreadable):
            raise result
        try:
            return (self.read or reader.read)(result)
        except MALFORMED:
            raise self._foreign() from None

    def _foreign(self) -> Unreadable:
        return Unreadable(f"the answer is not in the {self.name} format; try `dancin probe`")


def two_classes(settings: OracleSettings, harmless: str, caught: str) -> tuple[str, str]:
    """Return the user's names for a server's two verdicts."""
    names = settings.classes or [settings.label_map.get(own, own) for own in (harmless, caught)]
    if len(set(names)) != 2 or tuple(names) == (caught, harmless):
        raise InputError(f"This format has two classes, in the order {harmless},{caught}.")
    return names[0], names[1]


def as_bytes(text: str, mail: Mail) -> bytes:
    return text.encode("latin-1") if mail == "raw" else text.encode(errors="surrogatepass")


@contextmanager
def reading(path: Path, what: str) -> Iterator[str]:
    """Yield the text of a small file. An error in parsing it becomes an `InputError`."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
        if len(raw) > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
        yield raw.decode(json.detect_encoding(raw))
    except OSError as error:
        raise InputError(f"Can't read the {what} {path}: {error.strerror}.") from None
    except (ValueError, TypeError, RecursionError) as error:
        cause = describe_invalid(error) if isinstance(error, ValidationError) else error
        raise InputError(f"The {what} {path} is not valid: {cause}.") from None
