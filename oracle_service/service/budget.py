"""The count of queries, which every worker shares."""

import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path

from shared.errors import InputError
from shared.outputs import OutputKind, claim_output
from shared.wire import Usage

_VERSION = 1


def claim_usage_file(path: Path, model: str, overwrite: bool) -> None:
    """Refuse a file that holds anything but a count of queries, or with `overwrite` empty it."""
    claim_output(path, OutputKind("a usage file", _is_usage_file), [model], overwrite)
    if overwrite and path.exists() and not _is_usage_file(path):
        path.write_bytes(b"")


def _is_usage_file(path: Path) -> bool:
    """Check a file's tables. It is opened as immutable, or SQLite would apply its journal to it."""
    address = f"{path.resolve().as_uri()}?immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        columns = database.execute(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
        )
        return columns.fetchall() == [("usage", "queries")]
    return False


class Budget:
    """One row in SQLite. Checking and spending are one statement, so no two requests race."""

    def __init__(self, limit: int | None, path: Path | None = None) -> None:
        """Without a `path`, the count lives in this process alone."""
        self._limit = limit
        self._lock = threading.Lock()
        try:
            self._database = sqlite3.connect(
                path or ":memory:", timeout=30, isolation_level=None, check_same_thread=False
            )
            self._prepare()
        except sqlite3.Error as error:
            raise InputError(f"Can't keep the count of queries in {path}: {error}.") from error

    def _prepare(self) -> None:
        (version,) = self._database.execute("PRAGMA user_version").fetchone()
        if version > _VERSION:
            raise sqlite3.DataError(f"its format version, {version}, is newer than this release")
        if version == 0:
            if self._database.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise sqlite3.DataError("it is some other database")
            self._database.executescript(
                f"""PRAGMA journal_mode = WAL;
                BEGIN;
                CREATE TABLE usage AS SELECT 0 AS queries;
                PRAGMA user_version = {_VERSION};
                COMMIT;"""
            )
        self._database.execute("PRAGMA synchronous = NORMAL")
        self.usage()

    def spend(self, queries: int) -> bool:
        """Count all of these queries, or none if they would pass the limit."""
        with self._lock:
            update = self._database.execute(
                "UPDATE usage SET queries = queries + :queries "
                "WHERE :limit IS NULL OR queries + :queries <= :limit",
                {"queries": queries, "limit": self._limit},
            )
            return update.rowcount == 1

    def usage(self) -> Usage:
        with self._lock:
            [(queries,)] = self._database.execute("SELECT queries FROM usage").fetchall()
        return Usage(queries=queries, budget=self._limit)

    def close(self) -> None:
        self._database.close()
