"""The formats of model servers and of moderation endpoints."""

import math
from collections.abc import Sequence
from typing import Any

from attacker.core.scoring import Verdict
from attacker.oracle.formats.base import Format, two_classes
from attacker.oracle.settings import USUAL_OUTPUT, OracleSettings
from attacker.oracle.verdicts import independent_verdict, log_odds, on_side, yes_or_no
from shared.answers import Unreadable, number
from shared.bridging import TEXTS_FAILED

EVERY_CLASS = 1000
"""A `top_k` that both Hugging Face's task schema and a bare pipeline accept."""


def native(settings: OracleSettings) -> Format:
    def split(reply: Any) -> Any:
        if reply.get("type") != TEXTS_FAILED:
            return reply["scores"]
        outcomes = zip(reply["scores"], reply["errors"], strict=True)
        return [Unreadable(str(error)) if scores is None else scores for scores, error in outcomes]

    return Format("native", lambda texts: {"texts": texts}, split)


def mlflow(settings: OracleSettings) -> Format:
    def request(texts: Sequence[str]) -> Any:
        if settings.input_name is None:
            return {"inputs": texts}
        rows = [[text] for text in texts]
        return {"dataframe_split": {"columns": [settings.input_name], "data": rows}}

    return Format("mlflow", request, lambda reply: reply["predictions"])


def kserve_v1(settings: OracleSettings) -> Format:
    return Format("kserve-v1", lambda texts: {"instances": texts}, lambda it: it["predictions"])


def kserve_v2(settings: OracleSettings) -> Format:
    def request(texts: Sequence[str]) -> Any:
        tensor = _tensor(settings.input_name or "text", [len(texts)], texts)
        return {
            "inputs": [tensor | {"parameters": {"content_type": "str"}}],
            "outputs": [{"name": settings.output_name}],
        }

    return Format("kserve-v2", request, lambda reply: _rows(reply, settings.output_name))


def triton(settings: OracleSettings) -> Format:
    """Triton takes a row for each text. If no output is named, it gives all of them."""
    named = settings.output_name != USUAL_OUTPUT
    outputs = {"outputs": [{"name": settings.output_name}]} if named else {}

    def request(texts: Sequence[str]) -> Any:
        tensor = _tensor(settings.input_name or "TEXT", [len(texts), 1], texts)
        return {"inputs": [tensor], **outputs}

    return Format("triton", request, lambda reply: _rows(reply, settings.output_name))


def _tensor(name: str, shape: list[int], texts: Sequence[str]) -> dict[str, Any]:
    return {"name": name, "shape": shape, "datatype": "BYTES", "data": texts}


def _rows(reply: Any, name: str) -> list[Any]:
    """Return the rows of an output tensor, whose data may be flat (row-major) or nested."""
    outputs = reply["outputs"]
    chosen = outputs if len(outputs) == 1 else [o for o in outputs if o["name"] == name]
    if outputs and not chosen:
        names = ", ".join(output["name"] for output in outputs)
        raise Unreadable(f"choose one of the outputs with --output-name: {names}")
    (output,) = chosen
    data, (rows, *rest) = output["data"], output["shape"]
    if not isinstance(data, list):
        raise TypeError
    if any(isinstance(row, list) for row in data):
        return data
    width = math.prod(rest)
    if len(data) != rows * width:
        raise Unreadable(f"the output tensor has {len(data)} values for {rows} rows of {width}")
    return [data[start : start + width] for start in range(0, len(data), width)]


def hugging_face(settings: OracleSettings) -> Format:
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
    """Notice a TEI server, which reads two texts as one pair and lists that pair's classes."""
    if isinstance(reply, list) and len(reply) == 2 and all(isinstance(r, dict) for r in reply):
        first, second = reply
        scores = [first.get("score", 1.0), second.get("score", 1.0)]
        if first["label"] != second["label"] and math.isclose(sum(scores), 1, abs_tol=1e-4):
            raise Unreadable("the server gave one result for two texts; try --oracle-format tei")
    return reply


def moderations(settings: OracleSettings) -> Format:
    """An OpenAI-compatible endpoint. Its flags decide, unless the user sets a threshold."""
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
            return yes_or_no(classes, top, lead(top, settings.threshold, _flagged(result)))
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


def _flagged(result: Any) -> Any:
    """Return a moderation's flag. Mistral's results have none, and flag only their categories."""
    flags = [flag for flag in (result.get("categories") or {}).values() if isinstance(flag, bool)]
    return result.get("flagged", any(flags) if flags else None)
