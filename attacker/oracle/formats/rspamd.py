"""Rspamd's `/checkv2`, which takes one mail as the body. Its action is the verdict."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import format_datetime, parsedate_to_datetime
from typing import Any

from attacker.core.scoring import Verdict
from attacker.oracle.formats.base import Format, as_bytes, two_classes
from attacker.oracle.settings import OracleSettings
from attacker.oracle.verdicts import on_side, yes_or_no
from shared.answers import Unreadable, number
from shared.envelope import as_mail

DELIVERS = ("no action", "greylist")
CATCHES = ("add header", "rewrite subject", "quarantine", "discard", "reject")
STOCK_THRESHOLD = 6.0
"""Where the stock configuration adds its header. Servers before 3.5 don't send their own."""
HEADERS = {"Content-Type": "message/rfc822", "Pass": "all"}
"""Without `Pass`, the rules may stop once the score is past the limit."""
STOCK_TIMEOUT = 8.0
"""After this many seconds a stock server drops its pending rules, and answers as if it had not."""
_DATE = re.compile(
    r"(?:[^\r\n].*\n)*?(?i:date):[ \t]*"
    r"((?:\w{3}, +)?\d\d? \w{3} \d{4} \d\d:\d\d(?::\d\d)? (?:[+-]\d{4}|[A-Z]{2,3}))(?=\s)"
)
"""A well-formed date among the headers. Rules score a malformed one, so that has to stay."""


def rspamd(settings: OracleSettings) -> Format:
    ham, spam = classes = two_classes(settings, "ham", "spam")
    actions = dict.fromkeys(DELIVERS, ham) | dict.fromkeys(CATCHES, spam)
    actions |= settings.label_map

    def request(texts: Sequence[str]) -> bytes:
        with_date = _dated if settings.mail == "raw" else as_mail
        return as_bytes(with_date(texts[0], datetime.now(UTC)), "raw")

    def read(reply: Any) -> Verdict:
        action, score = reply["action"], number(reply["score"])
        label = actions.get(action)
        if reply.get("is_skipped") and label != spam:
            raise Unreadable("Rspamd's settings exempt this message, so it was not checked")
        if (seconds := number(reply.get("time_real", 0))) >= STOCK_TIMEOUT:
            raise Unreadable(f"Rspamd took {seconds:.0f} s, so task_timeout may have cut the check")
        if label not in classes:
            raise Unreadable(f"the action {action!r} is no verdict; --label-map can make it one")
        if (threshold := settings.threshold) is not None:
            return yes_or_no(classes, score, on_side(score - threshold, score >= threshold))
        sent = (reply.get("thresholds") or {}).items()
        limits = [number(at) for name, at in sent if at is not None and actions.get(name) == spam]
        lead = score - min(limits, default=STOCK_THRESHOLD)
        return yes_or_no(classes, score, on_side(lead, label == spam))

    # A ledger may hold scores of mails that were sent with their own dates.
    details = "rspamd, dated now" if settings.mail == "raw" else None
    return Format("rspamd", request, lambda reply: [reply], False, read, HEADERS, details=details)


def _dated(mail: str, now: datetime) -> str:
    """Bring a past date up to `now`. Rspamd adds a point for age, which fresh spam doesn't have."""
    if date := _DATE.match(mail):
        with suppress(ValueError):
            if parsedate_to_datetime(date[1]).date() < now.date():
                return mail[: date.start(1)] + format_datetime(now) + mail[date.end(1) :]
    return mail
