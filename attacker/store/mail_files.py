"""Flipped mails as files that a filter can be fed."""

import re
from collections.abc import Sequence
from pathlib import Path

from attacker.core.results import Result
from shared.errors import InputError
from shared.outputs import OutputKind, claim_output, write_atomically

LONGEST_ID = 60
"""Characters of a message's id in a file's name. Its end tells most."""
_UNSAFE = re.compile(r"[^A-Za-z0-9]+")


def write_mail_files(rows: Sequence[Result], folder: Path, overwrite: bool = False) -> int:
    """One `.eml` for each flipped row, with the very bytes that were scored. Returns how many."""
    if any(row.reader is None for row in rows if row.status == "flipped"):
        raise InputError("These results are texts. --eml takes those of a command with --mail raw.")
    flips = [(n, row) for n, row in enumerate(rows, 1) if row.status == "flipped"]
    width = len(str(len(rows)))
    files = {folder / _name(f"{n:0{width}}", row): _bytes(n, row) for n, row in flips}
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--eml takes a folder, and {folder} is a file.")
    if other := next((path for path in folder.glob("*.eml") if path not in files), None):
        raise InputError(f"{folder} holds other mail, such as {other.name}. Choose a new folder.")
    same = OutputKind("this very mail", lambda path: path.read_bytes() == files[path])
    for path in files:
        claim_output(path, same, [], overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        write_atomically(path, content)
    return len(files)


def _name(number: str, row: Result) -> str:
    """The row's number makes it unique, whatever the id holds."""
    words = f"{number} {(row.attack or '')[:LONGEST_ID]} {(row.id or '')[-LONGEST_ID:]}"
    return _UNSAFE.sub("-", words).strip("-") + ".eml"


def _bytes(number: int, row: Result) -> bytes:
    try:
        return (row.rewrite or "").encode("latin-1")
    except UnicodeError:
        raise InputError(f"Result {number} is no raw mail: it holds more than bytes.") from None
