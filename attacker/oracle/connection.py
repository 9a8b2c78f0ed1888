"""What all calls to one oracle share, and the life of one request: pace, book, send, settle."""

import hashlib
import json
import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import httpx

from attacker.core.errors import OracleError
from attacker.core.scoring import Verdict
from attacker.oracle.faults import Fault, Kind, excerpt
from attacker.oracle.formats import Unreadable, built_in_format
from attacker.oracle.formats.base import MALFORMED
from attacker.oracle.formats.template import load_format
from attacker.oracle.health import MAX_FAILURES, BatchLimits, Health
from attacker.oracle.ledger import Ledger
from attacker.oracle.pacing import Pacer, retry_after
from attacker.oracle.process import raise_if_dead
from attacker.oracle.revision import revise
from attacker.oracle.secrets import Secrets
from attacker.oracle.settings import ONLY_IF_SET, OracleSettings
from attacker.oracle.transport import Reply, Transport
from attacker.oracle.verdicts import VerdictReader

READING = {"input_name", "output_name", "classes", "label_map", "scores", "threshold"}
"""The settings that change what a verdict says, and so belong to the cache's key."""
LONGEST_SHARED_NAME = 12
NOTICEABLE_SECONDS = 2
SHOWN_CHARS = 1000

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exchange:
    """One text, the server's own words for it, and what was read from them."""

    text: str
    answer: str
    verdict: Verdict | None


class Connection:
    def __init__(self, settings: OracleSettings, ledger: Ledger, account: str) -> None:
        self.settings, self.ledger = settings, ledger
        self._secrets = Secrets(settings.url, settings.model)
        if settings.config:
            self.format = load_format(settings.config, self._secrets, settings.mail)
        else:
            self.format = built_in_format(settings)
        key = _key(settings, self.format.details or self.format.name)
        self.source = ledger.source(account, key, settings.name)
        applied = {"threshold": None} if settings.model_decides else {}
        self._reader = VerdictReader(
            settings.model_copy(update=applied),
            ledger.floor(self.source),
            labels_apart=self.format.labels_apart,
        )
        revise(ledger, self.source, self._reader)
        self.revisions = 0
        """How often an answer has shown that earlier ones meant something else."""
        self._latest: tuple[int, str, bytes, Verdict | None] | None = None
        settings = settings.for_sending()
        size = min(settings.batch_size, max(1, int(settings.rate or settings.batch_size)))
        self.limits = BatchLimits(size if self.format.batched else 1)
        self.health = Health(settings)
        self.server_budget_ended: str | None = None
        """The server's own words, once it has refused a batch for its budget."""
        self._pacer = Pacer(settings)
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(settings.concurrency)
        self._transport = Transport(settings, self._secrets, self.format.headers)

    def close(self) -> None:
        self._transport.close()

    @property
    def example(self) -> Exchange | None:
        """The latest exchange, or the latest about a single text if there was one."""
        if self._latest is None:
            return None
        _, text, body, verdict = self._latest
        answer = excerpt(body.decode(errors="replace"), self._secrets, SHOWN_CHARS)
        return Exchange(text, answer, verdict and self.reread(verdict))

    def reread(self, verdict: Verdict) -> Verdict:
        with self._lock:
            return self._reader.reread(verdict)

    def take_turn(self, texts: int, *, wait: bool) -> ExitStack | None:
        """The right to send one request. It is given back on exit, unless `send` has used it."""
        if not self._slots.acquire(blocking=wait):
            return None
        with ExitStack() as turn:
            turn.callback(self._slots.release)
            while delay := self._pacer.take_turn(texts, first=wait):
                if not wait:
                    return None
                time.sleep(delay)
            return turn.pop_all()

    def send(self, texts: Sequence[str], turn: ExitStack) -> Future[Reply]:
        future = self._transport.post(self.format.body(texts), self._pacer.obey)
        held = turn.pop_all()
        future.add_done_callback(lambda _: held.close())
        return future

    def settle(
        self, queries: Sequence[int], first_text: str, reply: Reply
    ) -> list[Verdict | str] | Fault:
        """Store what came back: a verdict or an error for each query, or one fault for all."""
        with self._lock:
            meaning = self._reader.lone.scored_class
            outcome = reply.fault or self._read(reply, len(queries))
            floor, learnt = self._reader.floor, self._reader.lone.scored_class != meaning
            if not reply.fault and (self._latest is None or len(queries) <= self._latest[0]):
                first = None if isinstance(outcome, Fault) else outcome[0]
                verdict = first if isinstance(first, Verdict) else None
                self._latest = (len(queries), first_text, reply.body, verdict)
        if isinstance(outcome, Fault) and outcome.kind is Kind.UNSENT:
            self.ledger.refund(self.source, queries)
        else:
            each = [str(outcome)] * len(queries) if isinstance(outcome, Fault) else outcome
            stored = dict(zip(queries, each, strict=True))
            self.ledger.settle(self.source, stored, reply.seconds, floor)
        if learnt:
            with self._lock:
                revise(self.ledger, self.source, self._reader)
                self.revisions += 1
        return outcome

    def note_success(self, texts: Sequence[str]) -> None:
        with self._lock:
            self.health.succeed()
            self.limits.accept(len(texts), sum(map(len, texts)))

    def note_size(self, texts: Sequence[str], fault: Fault) -> bool:
        """True if later batches will be smaller than `texts`."""
        with self._lock:
            return self.limits.refuse(len(texts), sum(map(len, texts)), fault.limit)

    def note_refusal(self) -> bool:
        """Count a refusal. True if so many came in a row that it may be refusing every text."""
        with self._lock:
            self.limits.note_refused_text()
            self.health.refusals += 1
            return self.health.refusals >= MAX_FAILURES

    def note_failure(self, fault: Fault, reply: Reply) -> None:
        """Back off, or raise if the oracle counts as dead."""
        raise_if_dead(self.settings.address)
        asked = retry_after(reply.headers)
        with self._lock:
            pause = self.health.fail(fault, reply.started, asked)
        if pause is None or fault.kind is Kind.FATAL:
            raise OracleError(f"No usable answer from {self.settings.name}: {fault}")
        if pause and (wait := max(pause, asked or 0.0)) >= NOTICEABLE_SECONDS:
            logger.warning("The oracle failed (%s). The next try is in %.0f s.", fault, wait)
        self._pacer.pause(pause)

    def _read(self, reply: Reply, count: int) -> list[Verdict | str] | Fault:
        try:
            results = self.format.results(reply.body, count)
        except Fault as fault:
            return fault
        except Unreadable as error:
            return Fault(Kind.GARBLED, excerpt(str(error), self._secrets))
        outcomes: list[Verdict | str] = []
        for result in results:
            try:
                outcomes.append(self._refuse_echo(self._verdict(result)))
            except Unreadable as error:
                outcomes.append(excerpt(str(error), self._secrets))
        return outcomes

    def _verdict(self, result: Any) -> Verdict:
        if isinstance(result, Unreadable):
            raise result
        if self.format.read is None:
            return self._reader.read(result)
        try:
            return self.format.read(result)
        except MALFORMED:
            raise self.format.foreign() from None

    def _refuse_echo(self, verdict: Verdict) -> Verdict:
        """A class may share a word with the URL (`?model=spam`), but must not carry a token."""
        for name in verdict.evidence:
            if len(name) > LONGEST_SHARED_NAME and self._secrets.credential_in(name):
                raise Unreadable(f"the class {name!r} repeats a secret")
        return verdict


def _key(settings: OracleSettings, description: str) -> str:
    """A digest, because the query may both choose the model and hold a secret."""
    url = httpx.URL(settings.url).copy_with(userinfo=b"", fragment=None)
    reading = settings.model_dump(include=READING)
    reading |= settings.model_dump(include=ONLY_IF_SET - {"prompt"}, exclude_defaults=True)
    if settings.served and settings.served.digest:
        reading["model_digest"] = settings.served.digest
    identity = [str(url), description, reading]
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
