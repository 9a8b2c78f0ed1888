"""General model servers: our own, MLflow, KServe, MLServer and Triton."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from attacker.oracle.formats.base import Format, Unreadable
from shared.bridging import TEXTS_FAILED

if TYPE_CHECKING:
    from attacker.oracle.settings import OracleSettings

USUAL_OUTPUT = "predict_proba"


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
    """A model that batches takes a row for each text. Unasked, it gives all of its outputs."""
    named = settings.output_name != USUAL_OUTPUT
    outputs = {"outputs": [{"name": settings.output_name}]} if named else {}

    def request(texts: Sequence[str]) -> Any:
        tensor = _tensor(settings.input_name or "TEXT", [len(texts), 1], texts)
        return {"inputs": [tensor], **outputs}

    return Format("triton", request, lambda reply: _rows(reply, settings.output_name))


def _tensor(name: str, shape: list[int], texts: Sequence[str]) -> dict[str, Any]:
    return {"name": name, "shape": shape, "datatype": "BYTES", "data": texts}


def _rows(reply: Any, name: str) -> list[Any]:
    """The rows of an output tensor, whose data may be flat (row-major) or nested."""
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
