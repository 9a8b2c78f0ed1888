"""The record of every query: the count that enforces a budget, the cache, and the log."""

import hashlib
import json
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from attacker.core.scoring import Verdict
from shared.errors import InputError

VERSION = 2
"""A ledger of version 1 is upgraded when an oracle is opened on it: see `migrations`."""
APPLICATION_ID = int.from_bytes(b"dncn")
BUSY_SECONDS = 60
PAGE_ROWS = 1000
SCHEMA = (
    "CREATE TABLE accounts (name TEXT PRIMARY KEY, spent INTEGER NOT NULL)",
    """CREATE TABLE sources (id INTEGER PRIMARY KEY, account TEXT NOT NULL, key TEXT NOT NULL,
        url TEXT NOT NULL, floor REAL, findings TEXT, UNIQUE (account, key))""",
    """CREATE TABLE queries (id INTEGER PRIMARY KEY, source INTEGER NOT NULL, owner BLOB,
        digest BLOB NOT NULL, sent REAL NOT NULL, seconds REAL, verdict TEXT, error TEXT,
        text BLOB NOT NULL)""",
    "CREATE INDEX by_text ON queries (source, digest) WHERE verdict IS NOT NULL",
    "CREATE INDEX by_owner ON queries (owner, source) WHERE owner IS NOT NULL",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)
JOINED = "queries JOIN sources ON sources.id = source"


class LedgerError(InputError):
    """The ledger can't be read or written."""


@dataclass(frozen=True)
class Source:
    """One oracle, read one way, on one account. Cached answers never cross from one to another."""

    id: int
    account: str


@dataclass(frozen=True)
class Entry:
    """One query. With neither verdict nor error, it is in flight or its process was killed."""

    id: int
    account: str
    url: str
    owner: str | None
    sent: float
    seconds: float | None
    text: str
    verdict: Verdict | None
    error: str | None


class Ledger:
    """A SQLite file that any number of threads and processes may share."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        with ExitStack() as on_error:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                self._db = sqlite3.connect(
                    path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
                )
                on_error.callback(self._db.close)
                self._prepare()
            except (sqlite3.DatabaseError, OSError) as error:
                raise self._failure(error) from None
            on_error.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def spent(self, account: str) -> int:
        return int(self._value("SELECT spent FROM accounts WHERE name = ?", account) or 0)

    def accounts(self) -> dict[str, int]:
        """Return what each account has spent."""
        return dict(self.rows("SELECT name, spent FROM accounts ORDER BY name"))

    def spent_by(self, account: str, owner: str) -> int:
        sql = """SELECT count(*) FROM queries WHERE owner = ?
            AND +source IN (SELECT id FROM sources WHERE account = ?)"""
        return int(self._value(sql, _encode(owner), account))

    def answers(self, account: str) -> Iterator[tuple[str, Verdict]]:
        """Yield each answered text in the order of asking, from the oracle that was asked last."""
        sql = f"SELECT source FROM {JOINED} WHERE account = ? AND verdict IS NOT NULL"
        source = self._value(f"{sql} ORDER BY queries.id DESC LIMIT 1", account)
        for entry in self._entries("+source = ?", source):
            if entry.verdict and not entry.error:
                yield entry.text, entry.verdict

    def answered_text(self, source: Source) -> str | None:
        """Return a text that this oracle has scored, on any account."""
        sql = """SELECT text FROM queries WHERE verdict IS NOT NULL AND source IN
            (SELECT id FROM sources WHERE key = (SELECT key FROM sources WHERE id = ?)) LIMIT 1"""
        return None if (text := self._value(sql, source.id)) is None else _decode(text)

    def entries(self, account: str | None = None) -> Iterator[Entry]:
        """Yield every query, oldest first."""
        return self._entries("+account = coalesce(?, account)", account)

    def source(self, account: str, key: str, url: str) -> Source:
        with self.transaction():
            if self._value("PRAGMA user_version") < VERSION:
                self._db.execute(f"PRAGMA user_version = {VERSION}")
            self._db.execute("INSERT OR IGNORE INTO accounts VALUES (?, 0)", (account,))
            sql = "INSERT OR IGNORE INTO sources (account, key, url) VALUES (?, ?, ?)"
            self._db.execute(sql, (account, key, url))
            sql = "SELECT id FROM sources WHERE account = ? AND key = ?"
            return Source(self._value(sql, account, key), account)

    def cached(self, source: Source, text: str) -> Verdict | None:
        """Return the latest answer for `text`."""
        sql = """SELECT verdict FROM queries WHERE source = ? AND digest = ?
            AND verdict IS NOT NULL AND error IS NULL ORDER BY id DESC LIMIT 1"""
        return _verdict(self._value(sql, source.id, _digest(text)))

    def book(
        self,
        source: Source,
        wanted: Sequence[tuple[str, Sequence[str]]],
        budget: int | None,
        cap: int | None,
    ) -> list[int | Literal["budget", "cap"]]:
        """Record queries before they are sent. Return each one's id, or the limit that stopped it.

        A text comes with its owners, if any, and is booked to the first who is under `cap`.
        """
        sql = "INSERT INTO queries (source, owner, digest, sent, text) VALUES (?, ?, ?, ?, ?)"
        outcomes: list[int | Literal["budget", "cap"]] = []
        with self.transaction():
            spent, now = self.spent(source.account), time.time()
            capped = set() if cap is None else {owner for _, owners in wanted for owner in owners}
            used = Counter({owner: self.spent_by(source.account, owner) for owner in capped})
            for text, owners in wanted:
                free = [owner for owner in owners if cap is None or used[owner] < cap]
                if owners and not free:
                    outcomes.append("cap")
                elif budget is not None and spent >= budget:
                    outcomes.append("budget")
                else:
                    payer = _encode(free[0]) if free else None
                    row = (source.id, payer, _digest(text), now, _encode(text))
                    outcomes.append(self._db.execute(sql, row).lastrowid or 0)
                    used.update(free[:1])
                    spent += 1
            sql = "UPDATE accounts SET spent = ? WHERE name = ?"
            self._db.execute(sql, (spent, source.account))
        return outcomes

    def settle(
        self, source: Source, outcomes: dict[int, Verdict | str], seconds: float, floor: float
    ) -> None:
        """Store each booked query's verdict, or the cause of its failure."""
        rows = [
            (seconds, None, outcome, query)
            if isinstance(outcome, str)
            else (seconds, json.dumps(vars(outcome)), None, query)
            for query, outcome in outcomes.items()
        ]
        with self.transaction():
            sql = "UPDATE queries SET seconds = ?, verdict = ?, error = ? WHERE id = ?"
            self._db.executemany(sql, rows)
            self._db.execute("UPDATE sources SET floor = ? WHERE id = ?", (floor, source.id))

    def refund(self, source: Source, queries: Sequence[int]) -> None:
        """Take back queries of which no byte left this machine."""
        with self.transaction():
            self._db.executemany("DELETE FROM queries WHERE id = ?", [(q,) for q in queries])
            sql = "UPDATE accounts SET spent = spent - ? WHERE name = ?"
            self._db.execute(sql, (len(queries), source.account))

    def floor(self, source: Source) -> float | None:
        """Return the `VerdictReader.floor` that the stored answers have shown."""
        floor: float | None = self._value("SELECT floor FROM sources WHERE id = ?", source.id)
        return floor

    def diagnosis(self, source: Source) -> str | None:
        diagnosis: str | None = self._value("SELECT findings FROM sources WHERE id = ?", source.id)
        return diagnosis

    def store_diagnosis(self, source: Source, diagnosis: str) -> None:
        self.rows("UPDATE sources SET findings = ? WHERE id = ?", diagnosis, source.id)

    def rows(self, sql: str, *values: object) -> list[Any]:
        """Run one statement."""
        try:
            with self._lock:
                return self._db.execute(sql, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._failure(error) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep other threads and processes from writing, and commit all changes or none."""
        try:
            with self._lock, self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield
        except sqlite3.DatabaseError as error:
            raise self._failure(error) from None

    def _prepare(self) -> None:
        if not self._value("SELECT count(*) FROM sqlite_master"):
            with self.transaction():
                if not self._value("SELECT count(*) FROM sqlite_master"):
                    for statement in SCHEMA:
                        self._db.execute(statement)
        if self._value("PRAGMA application_id") != APPLICATION_ID:
            raise LedgerError(f"{self.path} is not a dancin ledger.")
        if (found := self._value("PRAGMA user_version")) > VERSION:
            raise LedgerError(
                f"The ledger {self.path} has version {found}, and this dancin reads {VERSION}. "
                "Upgrade dancin."
            )
        self._db.execute("PRAGMA synchronous = FULL")
        try:
            self._db.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            # WAL only adds speed, and a process that holds the lock is switching it on too.
            if error.sqlite_errorcode not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY):
                raise

    def _entries(self, condition: str, value: object) -> Iterator[Entry]:
        """Read in pages, so that a slow reader holds no lock."""
        sql = f"""SELECT queries.id, account, url, owner, sent, seconds, text, verdict, error
            FROM {JOINED} WHERE queries.id > ? AND {condition} ORDER BY queries.id LIMIT ?"""
        last = 0
        while rows := self.rows(sql, last, value, PAGE_ROWS):
            for last, account, url, owner, sent, seconds, text, verdict, error in rows:
                owner, text = None if owner is None else _decode(owner), _decode(text)
                yield Entry(
                    last, account, url, owner, sent, seconds, text, _verdict(verdict), error
                )

    def _value(self, sql: str, *values: object) -> Any:
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def _failure(self, error: Exception) -> LedgerError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        full = code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
        advice = " Is the disk full? What was stored is safe: make room and repeat the command."
        return LedgerError(f"Can't use the ledger {self.path}: {error}.{advice if full else ''}")


def _encode(text: str) -> bytes:
    """SQLite's own text type can't hold lone surrogates, and its tools stop at a NUL."""
    return text.encode(errors="surrogatepass")


def _decode(blob: bytes) -> str:
    return blob.decode(errors="surrogatepass")


def _digest(text: str) -> bytes:
    return hashlib.blake2b(_encode(text), digest_size=16).digest()


def _verdict(stored: str | None) -> Verdict | None:
    return None if stored is None else Verdict(**json.loads(stored))
