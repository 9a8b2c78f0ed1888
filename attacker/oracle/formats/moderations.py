"""OpenAI-compatible moderations: a flag, and an independent score for each category."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from attacker.core.scoring import Verdict
from attacker.oracle.evidence import independent_verdict, log_odds, on_side, yes_or_no
from attacker.oracle.formats.base import Format, Unreadable, number, two_classes

if TYPE_CHECKING:
    from attacker.oracle.settings import OracleSettings


def moderations(settings: OracleSettings) -> Format:
    """The server's thresholds are not sent, so its flags decide unless the user sets one."""
    model = {"model": settings.api_model} if settings.api_model else {}
    classes = None if settings.independent else two_classes(settings, "ok", "flagged")

    def lead(score: float, threshold: float | None, flag: Any) -> float:
        if threshold is not None:
            return on_side(log_odds(score) - log_odds(threshold), score >= threshold)
        if not isinstance(flag, bool):
            raise Unreadable(f"expected a flag, not {flag!r}")
        return on_side(log_odds(score), flag)

    def read(result: Any) -> Verdict:
        given = result["category_scores"].items()
        scores = {name: number(score) for name, score in given if score is not None}
        if not all(0 <= score <= 1 for score in scores.values()):
            raise Unreadable("a category's score is no probability")
        if classes:
            top = max(scores.values())
            return yes_or_no(classes, top, lead(top, settings.threshold, result["flagged"]))
        flags, shown, leads = result["categories"], dict[str, float](), dict[str, float]()
        for category, score in scores.items():
            name = settings.label_map.get(category, category)
            threshold = settings.class_thresholds.get(name, settings.threshold)
            if threshold is not None or flags[category] is not None:
                own = lead(score, threshold, flags[category])
                shown[name] = max(score, shown.get(name, score))
                leads[name] = max(own, leads.get(name, own))
        return independent_verdict(shown, leads, settings.label_map, complete=True)

    return Format(
        "moderations", lambda texts: {**model, "input": texts}, lambda it: it["results"], read=read
    )
