"""The run folder, which stores what was trained, on which data, and how far training got."""

import hashlib
import json
import math
import platform
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from attacker.core.files import (
    append_lines,
    exclusively,
    load_state,
    save_state,
    whole_lines,
    write_lines,
)
from attacker.core.generator import Metrics, State
from attacker.core.goals import Classes
from attacker.core.settings import Frozen, describe_invalid, differences
from attacker.generators.paraphraser.settings import WriterSettings
from attacker.generators.settings import TrainSettings
from attacker.oracle.ledger import Ledger
from attacker.store import migrations
from shared.data.splits import without_duplicates
from shared.errors import InputError
from shared.messages import Message
from shared.outputs import write_atomically

FORMAT_VERSION = 1
"""The format of checkpoints, results, and the notes on results files."""
RUN_VERSION = 3
"""The format of `run.json`."""
RECORD_FILE, _LEDGER = "run.json", "ledger.sqlite"
_NAMING_SETTINGS = ("url", "classes", "label_map", "scores")
"""The oracle's settings that decide what its classes are called."""
_PACKAGES = ("dancin", "torch", "transformers", "numpy", "scikit-learn")

DuplicateRule = Callable[[Sequence[str], Sequence[str]], list[str]]
"""A function that returns its first list without the texts that repeat one in its second."""


class RunRecord(Frozen):
    """The content of `run.json`."""

    version: int = RUN_VERSION
    first_version: int = RUN_VERSION
    """The format that the run was made in."""
    settings: TrainSettings
    data: str
    """The fingerprint of the messages and the corpus."""
    oracle: dict[str, Any]
    """The oracle's public settings, which hold no secret."""
    packages: dict[str, str]
    parent: str | None = None
    """The run whose generator this one started from."""
    classes: Classes | None = None
    """The classes that the probe found, or None until the probe has passed."""
    probe_queries: int | None = None
    """The queries that were spent before the first training step."""
    has_ledger: bool = False
    """Whether queries were sent under earlier settings, so that the ledger can't be empty."""


@dataclass(frozen=True)
class Checkpoint:
    step: int
    queries: int
    """The queries that the probe and the steps so far have spent."""
    learner: State


@dataclass
class Run:
    path: Path
    record: RunRecord
    _has_saved: bool = field(default=False, init=False, compare=False, repr=False)

    @classmethod
    def open(cls, path: str | Path) -> "Run":
        """Read an existing run. Training may go on in it meanwhile."""
        run = cls.find(path)
        if run is None:
            raise InputError(f"There is no run in {path}. Make one with `dancin train`.")
        return run

    @classmethod
    def find(cls, path: str | Path) -> "Run | None":
        """Return the run in `path`, or None if the folder is absent or empty."""
        path = Path(path)
        if (path / RECORD_FILE).exists():
            return cls(path, _read_record(path / RECORD_FILE))
        if path.is_file():
            raise InputError(f"{path} is a file, and a run is a folder. Choose another --run.")
        if any(not f.name.startswith((".", "lost+found")) for f in path.glob("*")):
            raise InputError(
                f"{path} is not a run: it holds other files and no {RECORD_FILE}. "
                "Name a run, or a new or empty folder."
            )
        return None

    @classmethod
    def find_trained(cls, path: str | Path) -> "Run | None":
        run = cls.find(path)
        return run if run and run.trained else None

    @classmethod
    @contextmanager
    def claim(
        cls,
        path: str | Path,
        settings: TrainSettings,
        *,
        data: str,
        oracle: Mapping[str, Any],
        parent: "Run | None" = None,
    ) -> Iterator["Run"]:
        """Create or resume a run, and keep other trainers out of it.

        Until a run has a checkpoint, its settings and data may change. Its ledger always stays.
        """
        path = Path(path)
        cls.find(path)  # Refuses a foreign folder before a lock is left in it.
        path.mkdir(parents=True, exist_ok=True)
        record = RunRecord(
            settings=settings.resolved(),
            data=data,
            oracle=dict(oracle),
            packages=_package_versions(),
            parent=str(parent.path.resolve()) if parent else None,
        )
        with exclusively(path / ".lock", f"Another process is already working in {path}."):
            if run := cls.find(path):
                run.require_ledger()
            if run is not None and run.trained:
                run._require_same(record)
            elif run is None or _inputs(run.record) != _inputs(record):
                run = cls(path, record.model_copy(update={"has_ledger": bool(run and run.spent)}))
                run.autoencoder_path.unlink(missing_ok=True)
                run.update()
            run.use_writer(settings.writer)
            yield run

    def use_writer(self, writer: WriterSettings | None) -> None:
        """Give this object a chat model as its writer. The writer is never stored in the run."""
        settings = self.settings.model_copy(update={"writer": writer}).resolved()
        self.record = self.record.model_copy(update={"settings": settings})

    def _require_same(self, wanted: RunRecord) -> None:
        changes = differences(self.settings.model_dump(), wanted.settings.model_dump())
        if wanted.data != self.record.data:
            changes.append("the messages or the corpus differ")
        if wanted.parent not in (None, self.record.parent):
            changes.append(f"it did not start from {wanted.parent}")
        if changes:
            raise InputError(
                f"The run in {self.path} was trained differently: {'; '.join(changes)}. "
                "Repeat its command to resume it, or choose a new --run."
            )

    def classes_of(self, oracle: Mapping[str, Any]) -> Classes | None:
        """Return the classes that the probe found, if it probed this oracle with these labels."""
        same = all(oracle.get(key) == self.record.oracle.get(key) for key in _NAMING_SETTINGS)
        return self.record.classes if same else None

    def update(self, **changes: Any) -> None:
        self.record = self.record.model_copy(update=changes)
        content = json.dumps(self.record.model_dump(mode="json"), indent=2)
        write_atomically(self.path / RECORD_FILE, f"{content}\n".encode())

    @property
    def settings(self) -> TrainSettings:
        return self.record.settings

    @property
    def duplicate_rule(self) -> DuplicateRule:
        if self.record.first_version == 1:
            return migrations.without_version_1_duplicates
        return without_duplicates

    @property
    def ledger_path(self) -> Path:
        """The ledger to book queries in. Raises if the ledger has lost count of earlier ones."""
        self.require_ledger()
        return self.path / _LEDGER

    @property
    def spent(self) -> int:
        """The queries that the ledger counts, over all accounts."""
        if not (self.path / _LEDGER).exists():
            return 0
        with Ledger(self.path / _LEDGER) as ledger:
            return sum(ledger.accounts().values())

    def require_ledger(self, at_least: int = 0) -> None:
        """Refuse a ledger that counts fewer queries than the rest of the run shows."""
        has_sent = self.record.has_ledger or self.record.classes is not None
        least = max(at_least, self.record.probe_queries or 0, int(has_sent))
        if least and self.spent < least:
            state = "an older copy" if self.spent else "missing or empty"
            raise InputError(
                f"The run in {self.path} has sent queries, but its ledger, {_LEDGER}, is {state}, "
                "so no budget could be kept. Restore that file, or start a new --run with a new "
                f"budget{f' and --from {self.path}' if self.trained else ''}."
            )

    @property
    def autoencoder_path(self) -> Path:
        return self.path / "autoencoder.pt"

    @property
    def checkpoint_path(self) -> Path:
        return self.path / "checkpoint.pt"

    @property
    def metrics_path(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def trained(self) -> bool:
        return self.checkpoint_path.exists()

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        if not self._has_saved:
            migrations.keep_retired_checkpoint(self.checkpoint_path)
        save_state(self.checkpoint_path, {"version": FORMAT_VERSION, **vars(checkpoint)})
        self._has_saved = True

    def require_trained(self) -> None:
        if not self.trained:
            raise InputError(
                f"The run in {self.path} has no checkpoint yet. Finish `dancin train` first."
            )

    def load_checkpoint(self) -> Checkpoint:
        """Return the latest checkpoint. One of a retired generator comes back refitted."""
        self.require_trained()
        path = self.checkpoint_path
        stored = load_state(path)
        require_known_version(path, stored.get("version"))
        try:
            stored = migrations.migrate_checkpoint(path, stored)
            return Checkpoint(stored["step"], stored["queries"], stored["learner"])
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{path} is not a dancin checkpoint.") from None

    def metrics(self) -> list[Metrics]:
        """Return a row for each training step, with its `step` and the `queries` spent by then."""
        try:
            return [json.loads(line) for line in whole_lines(self.metrics_path)]
        except ValueError as error:
            raise InputError(
                f"{self.metrics_path} is damaged: {error}. Delete it to go on without its rows."
            ) from None

    def log_metrics(self, row: Metrics) -> None:
        """Append a step's row. JSON has no NaN, so an undefined measure is left out."""
        kept = {k: v for k, v in row.items() if not isinstance(v, float) or math.isfinite(v)}
        append_lines(self.metrics_path, [json.dumps(kept)])

    def rewind_metrics(self, step: int) -> None:
        """Drop the rows of steps that a crash undid."""
        rows: list[dict[str, Any]] = self.metrics()
        write_lines(self.metrics_path, (json.dumps(row) for row in rows if row["step"] <= step))


def fingerprint(messages: Iterable[Message], corpus: Iterable[str] = ()) -> str:
    """Hash the texts, their labels and their order, whichever file they came in."""
    digest = hashlib.sha256()
    for entry in [*((message.text, message.label) for message in messages), *corpus]:
        digest.update(json.dumps(entry).encode())
    return digest.hexdigest()


def require_known_version(path: Path, found: object, newest: int = FORMAT_VERSION) -> None:
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{path} was not written by dancin: it has no format version.")
    if found > newest:
        raise InputError(
            f"{path} has format version {found}, from a newer dancin; this one reads up to "
            f"{newest}. Upgrade dancin."
        )


def _inputs(record: RunRecord) -> dict[str, Any]:
    """Return the part of a record that the user's command decides."""
    return record.model_dump(include={"settings", "data", "oracle", "parent"})


def _read_record(path: Path) -> RunRecord:
    try:
        stored = json.loads(path.read_bytes())
        found = stored.get("version") if isinstance(stored, dict) else None
        require_known_version(path, found, RUN_VERSION)
        return RunRecord.model_validate(migrations.migrate_run(stored))
    except KeyError as error:
        cause = f"{error.args[0]} is missing"
    except ValidationError as error:
        cause = describe_invalid(error)
    except (ValueError, TypeError, AttributeError) as error:
        cause = str(error)
    raise InputError(f"{path} is damaged: {cause}. Restore it from a copy.")


def _package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        try:
            versions[name] = version(name)
        except PackageNotFoundError:
            versions[name] = "not installed"
    return versions
