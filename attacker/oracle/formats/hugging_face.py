"""Hugging Face's Inference Endpoints, and text-embeddings-inference."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from attacker.oracle.formats.base import Format, Unreadable

if TYPE_CHECKING:
    from attacker.oracle.settings import OracleSettings

EVERY_CLASS = 1000
"""A `top_k` that both the published task schema and a bare pipeline accept."""


def endpoint(settings: OracleSettings) -> Format:
    parameters: dict[str, Any] = {"top_k": EVERY_CLASS, "truncation": True}
    if settings.unbounded:
        parameters["function_to_apply"] = "none"
    return Format(
        "hf", lambda texts: {"inputs": texts, "parameters": parameters}, _refuse_sentence_pair
    )


def tei(settings: OracleSettings) -> Format:
    def request(texts: Sequence[str]) -> Any:
        # Each text has a list of its own, because two bare strings would be one sentence pair.
        inputs = [[text] for text in texts]
        return {"inputs": inputs, "truncate": True, "raw_scores": settings.unbounded}

    return Format("tei", request, lambda reply: reply)


def _refuse_sentence_pair(reply: Any) -> Any:
    """TEI reads two texts as a pair, and its two classes would pass for the winner of each."""
    if isinstance(reply, list) and len(reply) == 2 and all(isinstance(r, dict) for r in reply):
        first, second = reply
        scores = [first.get("score", 1.0), second.get("score", 1.0)]
        if first["label"] != second["label"] and math.isclose(sum(scores), 1, abs_tol=1e-4):
            raise Unreadable("the server gave one result for two texts; try --oracle-format tei")
    return reply
