"""One oracle and its ledger: read each reply, and store what it says."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from attacker.core.scoring import Verdict
from attacker.oracle.faults import Fault, Kind, excerpt
from attacker.oracle.formats import open_format
from attacker.oracle.ledger import Ledger
from attacker.oracle.migrations import cache_key, repair_verdicts
from attacker.oracle.secrets import Secrets
from attacker.oracle.settings import OracleSettings
from attacker.oracle.transport import Reply, Transport, oracle_headers
from attacker.oracle.verdicts import VerdictReader
from shared.answers import Unreadable

LONGEST_SHARED_NAME = 12
"""A class name up to this long may also be in the URL, as in `?model=spam`."""
SHOWN_CHARS = 1000


@dataclass(frozen=True)
class Exchange:
    """One text, the server's own words for it, and the verdict that was read from them."""

    text: str
    answer: str
    verdict: Verdict | None


class Connection:
    def __init__(self, settings: OracleSettings, ledger: Ledger, account: str) -> None:
        self.settings, self.ledger = settings, ledger
        self._secrets = Secrets(settings.url, settings.model)
        self.format = open_format(settings, self._secrets)
        key = cache_key(settings, self.format.details or self.format.name)
        self.source = ledger.source(account, key, settings.name)
        self.server_budget_ended: str | None = None
        """The server's own words, once it has refused a batch for its budget."""
        applied = {"threshold": None} if settings.model_decides else {}
        self._reader = VerdictReader(
            settings.model_copy(update=applied),
            ledger.floor(self.source),
            labels_apart=self.format.labels_apart,
        )
        self._reader_lock = threading.Lock()
        repair_verdicts(ledger, self.source, self._reader)
        self._latest: tuple[Sequence[str], bytes, Verdict | str] | None = None
        headers = oracle_headers(settings, self._secrets, self.format.headers)
        self.transport = Transport(settings.for_sending(), self._secrets, headers)

    @property
    def example(self) -> Exchange | None:
        """The latest exchange among those with the fewest texts, for the probe to show."""
        if self._latest is None:
            return None
        texts, body, outcome = self._latest
        answer = excerpt(body.decode(errors="replace"), self._secrets, SHOWN_CHARS)
        verdict = self.reread(outcome) if isinstance(outcome, Verdict) else None
        return Exchange(texts[0], answer, verdict)

    def reread(self, verdict: Verdict) -> Verdict:
        with self._reader_lock:
            return self._reader.reread(verdict)

    def settle(
        self, queries: Sequence[int], texts: Sequence[str], reply: Reply
    ) -> list[Verdict | str] | Fault:
        """Store a reply. Return a verdict or an error for each query, or one fault for all."""
        if reply.fault and reply.fault.kind is Kind.UNSENT:
            self.ledger.refund(self.source, queries)
            return reply.fault
        with self._reader_lock:
            scored_class = self._reader.scored_class
            fault = reply.fault and self.format.explain(reply.fault)
            outcome = fault or self._read(reply.body, len(texts))
            each = [str(outcome)] * len(texts) if isinstance(outcome, Fault) else outcome
            stored = dict(zip(queries, each, strict=True))
            self.ledger.settle(self.source, stored, reply.seconds, self._reader.floor)
            if self._reader.scored_class != scored_class:
                repair_verdicts(self.ledger, self.source, self._reader)
        if not reply.fault and (self._latest is None or len(texts) <= len(self._latest[0])):
            self._latest = texts, reply.body, each[0]
        return outcome

    def _read(self, body: bytes, count: int) -> list[Verdict | str] | Fault:
        try:
            return [self._outcome(result) for result in self.format.results(body, count)]
        except Unreadable as error:
            return Fault(Kind.GARBLED, excerpt(str(error), self._secrets))

    def _outcome(self, result: Any) -> Verdict | str:
        try:
            verdict = self.format.verdict(result, self._reader)
            for name in verdict.evidence:
                if len(name) > LONGEST_SHARED_NAME and self._secrets.credential_in(name):
                    raise Unreadable(f"the class {name!r} repeats a secret")
        except Unreadable as error:
            return excerpt(str(error), self._secrets)
        return verdict
