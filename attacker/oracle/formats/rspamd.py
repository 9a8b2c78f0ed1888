"""Rspamd's `/checkv2`: the body is one mail, and the verdict is the action."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from attacker.core.scoring import Verdict
from attacker.oracle.evidence import on_side, yes_or_no
from attacker.oracle.formats.base import Format, Unreadable, number, two_classes
from attacker.oracle.mail import as_bytes, as_mail

if TYPE_CHECKING:
    from attacker.oracle.settings import OracleSettings

DELIVERING = ("no action", "greylist")
CATCHING = ("add header", "rewrite subject", "quarantine", "discard", "reject")
STOCK_THRESHOLD = 6.0
"""Where the stock configuration adds its header. Servers before 3.5 don't send their own."""
HEADERS = {"Content-Type": "message/rfc822", "Pass": "all"}
"""Without `Pass`, the rules may stop once the score is past the limit."""


def rspamd(settings: OracleSettings) -> Format:
    ham, spam = classes = two_classes(settings, "ham", "spam")
    actions = dict.fromkeys(DELIVERING, ham) | dict.fromkeys(CATCHING, spam) | settings.label_map
    today = datetime.now(UTC)  # A rule scores an old date.

    def request(texts: Sequence[str]) -> bytes:
        return as_bytes(texts[0] if settings.mail == "raw" else as_mail(texts[0], today), "raw")

    def read(reply: Any) -> Verdict:
        action, score = reply["action"], number(reply["score"])
        label = actions.get(action)
        if reply.get("is_skipped") and label != spam:
            raise Unreadable("Rspamd's settings exempt this message, so it was not checked")
        if label not in classes:
            raise Unreadable(f"the action {action!r} is no verdict; --label-map can make it one")
        if (threshold := settings.threshold) is not None:
            return yes_or_no(classes, score, on_side(score - threshold, score >= threshold))
        sent = (reply.get("thresholds") or {}).items()
        limits = [number(at) for name, at in sent if at is not None and actions.get(name) == spam]
        lead = score - min(limits, default=STOCK_THRESHOLD)
        return yes_or_no(classes, score, on_side(lead, label == spam))

    return Format("rspamd", request, lambda reply: [reply], False, read, HEADERS)
