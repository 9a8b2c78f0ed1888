"""Keep the answers in stored ledgers usable, so that none is paid for twice."""

import hashlib
import json
import logging
from dataclasses import replace

from pydantic import BaseModel

from attacker.core.scoring import Verdict
from attacker.oracle.ledger import Ledger, Source
from attacker.oracle.secrets import parse_url
from attacker.oracle.settings import ONLY_IF_SET, OracleSettings
from attacker.oracle.verdicts import VerdictReader, first_line

# A stored answer is found by a key, which must never change. So these lists are closed: a setting
# or a config key that was added later enters the key only when it is set.
KEYED_SETTINGS = {"input_name", "output_name", "classes", "label_map", "scores", "threshold"}
KEYED_CONFIG = {"version", "request", "scores", "labels"}
SET_ASIDE = "an earlier release may have misread this answer, so it is not used again"

logger = logging.getLogger(__name__)


def cache_key(settings: OracleSettings, format_description: str) -> str:
    """Identify an oracle and the way it is read. The key is a hash, as a URL may hold a secret."""
    url = parse_url(settings.url).copy_with(userinfo=b"", fragment=None)
    reading = settings.model_dump(include=KEYED_SETTINGS)
    # The content of a prompt is in `format_description`, and its path doesn't matter.
    reading |= settings.model_dump(include=ONLY_IF_SET - {"prompt"}, exclude_defaults=True)
    if settings.served and settings.served.digest:
        reading["model_digest"] = settings.served.digest
    identity = [str(url), format_description, reading]
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()


def describe_config(config: BaseModel) -> str:
    """Return the part of an `--oracle-config` file that enters the cache's key."""
    changed = config.model_dump(exclude_defaults=True).keys()
    return config.model_dump_json(include=KEYED_CONFIG | changed)


def repair_verdicts(ledger: Ledger, source: Source, reader: VerdictReader) -> None:
    """Teach `reader` the stored answers, and correct those that it now reads differently.

    Only two kinds can change: a label beside a lone score, and any verdict of ledger version 1,
    which has no field `said`.
    """
    sql = """SELECT id, verdict FROM queries WHERE source = ? AND verdict IS NOT NULL
        AND error IS NULL AND instr(verdict, '"said": null') = 0 ORDER BY id"""
    rows = []
    for query, text in ledger.rows(sql, source.id):
        fields = json.loads(text)
        stored, is_old = Verdict(**fields), "said" not in fields
        upgraded = _from_version_1(stored, reader) if is_old else stored
        if upgraded and upgraded.said is not None:
            reader.observe(upgraded.said, *upgraded.scores.values())
        rows.append((query, stored, is_old, upgraded))
    if not rows:
        return
    misread = 0
    with ledger.transaction():
        for query, stored, is_old, upgraded in rows:
            verdict = upgraded and reader.reread(upgraded)
            if verdict is None:  # An error takes the answer out of the cache, but not the log.
                ledger.rows("UPDATE queries SET error = ? WHERE id = ?", SET_ASIDE, query)
            elif is_old or verdict != stored:
                text = json.dumps(vars(verdict))
                ledger.rows("UPDATE queries SET verdict = ? WHERE id = ?", text, query)
            misread += is_old and (verdict is None or verdict.label != stored.label)
    if misread:
        ledger.store_diagnosis(source, "{}")
        logger.warning(
            "An earlier release may have misread %d stored answers. They are corrected, or will be "
            "asked again. What was already made of them stays: a new --run starts clean.",
            misread,
        )


def _from_version_1(verdict: Verdict, reader: VerdictReader) -> Verdict | None:
    """Return the verdict in today's form, or None if only the oracle can set it right."""
    if any(name != first_line(name) for name in verdict.evidence):
        return None
    if len(verdict.scores) == 1:
        (name,), classes = verdict.scores, reader.settings.named_classes
        paired = len(verdict.evidence) == len(classes) == 2 and name in classes
        return replace(verdict, said=name) if paired else verdict
    if reader.settings.threshold is not None:
        return verdict
    # Version 1 did not keep a label that the server stated beside its scores.
    doubtful = reader.labels_apart or verdict.label != reader.top_class(verdict.scores)
    return None if doubtful else verdict
