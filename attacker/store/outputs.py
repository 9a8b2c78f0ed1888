"""Record how each results file was made, to tell a resumed attack from a different one."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from attacker.core.files import exclusively
from attacker.core.settings import differences
from attacker.oracle.secrets import public_name
from attacker.store.run import FORMAT_VERSION, Run, require_known_version
from shared.errors import InputError
from shared.outputs import OutputKind, claim_output, write_atomically


@contextmanager
def claim_results(run: Run, out: Path, recipe: Mapping[str, Any], overwrite: bool) -> Iterator[str]:
    """Lock `out`, and yield the ledger account that holds its budget.

    `recipe` holds what decides the rows. A new or overwritten file starts a new account.
    """
    place = os.path.realpath(out)
    with suppress(ValueError):  # On Windows, no relative path leads to another drive.
        place = os.path.relpath(place, run.path.resolve())  # The two may be moved together.
    name = hashlib.sha256(os.fsencode(place)).hexdigest()[:16]
    note_path = run.path / "attacks" / f"{name}.json"
    note_path.parent.mkdir(exist_ok=True)
    recipe = json.loads(json.dumps(recipe))
    with exclusively(note_path.with_suffix(".lock"), f"Another process is writing {out}."):
        note = _read_note(note_path) if out.exists() and not overwrite else None
        kind = OutputKind("this run's results", lambda _: note is not None)
        claim_output(out, kind, [], overwrite)
        changes = differences(recipe | note["recipe"], recipe) if note else []
        if changes and out.stat().st_size:
            raise InputError(
                f"{out} exists and can't be resumed: {'; '.join(changes)}. "
                "Choose another --out, or pass --overwrite."
            )
        if note is None or changes:
            account = f"attack:{uuid.uuid4().hex[:12]}"
            note = {"version": FORMAT_VERSION, "out": place, "account": account, "recipe": recipe}
            write_atomically(out, b"")
            write_atomically(note_path, json.dumps(note, indent=2).encode())
        yield note["account"]


def _read_note(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    try:
        note = json.loads(path.read_bytes())
        require_known_version(path, note["version"])
        recipe = note["recipe"]
        recipe["oracle"] = recipe["oracle"] and public_name(recipe["oracle"])
        return {"account": note["account"], "recipe": recipe}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Pass --overwrite to start again.") from None
