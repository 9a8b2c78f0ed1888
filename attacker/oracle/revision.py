"""Keep the cache in step with what is known of the oracle's answers."""

import logging

from attacker.core.scoring import Verdict
from attacker.oracle.ledger import Ledger, Source
from attacker.oracle.verdicts import VerdictReader

SET_ASIDE = "an earlier release may have misread this answer, so it is not used again"

logger = logging.getLogger(__name__)


def revise(ledger: Ledger, source: Source, reader: VerdictReader) -> None:
    """Show `reader` the stored answers, and correct those that it now reads otherwise."""
    stored = ledger.revisable(source)
    adopted = [reader.adopt(verdict) if old else verdict for _, verdict, old in stored]
    for verdict in adopted:
        if verdict and verdict.said is not None:
            reader.lone.observe(verdict.said, *verdict.scores.values())
    changes: dict[int, Verdict | str] = {}
    doubted = 0
    for (query, before, old), verdict in zip(stored, adopted, strict=True):
        after = verdict and reader.reread(verdict)
        if after is None or (after.label, after.scores) != (before.label, before.scores):
            changes[query] = after or SET_ASIDE
            doubted += old and (after is None or after.label != before.label)
        elif old and verdict:
            changes[query] = verdict
    if changes:
        ledger.amend(changes)
    if doubted:
        ledger.store_diagnosis(source, "{}")
        logger.warning(
            "An earlier release may have misread %d stored answers. They are corrected, or will be "
            "asked again. What was already made of them stays: a new --run starts clean.",
            doubted,
        )
