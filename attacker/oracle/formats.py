"""Wire formats: the body that asks about some texts, and the part of the reply for each."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import httpx

from attacker.oracle.settings import FormatName, OracleSettings

EVERY_CLASS = 1000
"""A `top_k` that both the published task schema and a bare pipeline accept."""
LOGITS_ADVICE = "try --scores logits"
PATHS: dict[FormatName, str] = {
    "kserve-v1": r":predict$",
    "kserve-v2": r"/v2/models/.+/infer$",
    "mlflow": r"/invocations$",
}


class Unreadable(Exception):
    """An answer that is not what the settings describe. Its message is the cause."""


@dataclass(frozen=True)
class Format:
    name: str
    request: Callable[[Sequence[str]], Any]
    split: Callable[[Any], Any]
    """From the reply's JSON to a list with one result for each text."""
    batched: bool = True

    def results(self, reply: Any, count: int) -> list[Any]:
        try:
            results = self.split(reply)
        except (LookupError, TypeError, ValueError, ArithmeticError):
            results = None
        if not isinstance(results, list):
            raise Unreadable(f"the answer is not in the {self.name} format; try `dancin probe`")
        if len(results) != count:
            raise Unreadable(f"wrong count of results: {len(results)} for {count} texts")
        return results


def format_name(settings: OracleSettings) -> FormatName:
    path = httpx.URL(settings.url).path
    suggested = (name for name, pattern in PATHS.items() if re.search(pattern, path))
    return settings.format or next(suggested, "native")


def built_in_format(settings: OracleSettings) -> Format:
    name, column = format_name(settings), settings.input_name

    def hugging_face(texts: Sequence[str]) -> Any:
        parameters: dict[str, Any] = {"top_k": EVERY_CLASS, "truncation": True}
        if settings.scores == "logits":
            parameters["function_to_apply"] = "none"
        return {"inputs": texts, "parameters": parameters}

    def tei(texts: Sequence[str]) -> Any:
        # Each text has a list of its own, because two bare strings would be one sentence pair.
        inputs = [[text] for text in texts]
        return {"inputs": inputs, "truncate": True, "raw_scores": settings.scores == "logits"}

    def tensor(texts: Sequence[str]) -> Any:
        header = {"name": column or "text", "shape": [len(texts)], "datatype": "BYTES"}
        return {
            "inputs": [{**header, "parameters": {"content_type": "str"}, "data": texts}],
            "outputs": [{"name": settings.output_name}],
        }

    def mlflow(texts: Sequence[str]) -> Any:
        if column is None:
            return {"inputs": texts}
        return {"dataframe_split": {"columns": [column], "data": [[text] for text in texts]}}

    formats = (
        Format("native", lambda texts: {"texts": texts}, lambda reply: reply["scores"]),
        Format("hf", hugging_face, _refuse_sentence_pair),
        Format("tei", tei, lambda reply: reply),
        Format("kserve-v1", lambda texts: {"instances": texts}, lambda reply: reply["predictions"]),
        Format("kserve-v2", tensor, lambda reply: _tensor_rows(reply, settings.output_name)),
        Format("mlflow", mlflow, lambda reply: reply["predictions"]),
    )
    return next(known for known in formats if known.name == name)


def _refuse_sentence_pair(reply: Any) -> Any:
    """TEI reads two texts as a pair, and its two classes would pass for the winner of each."""
    if isinstance(reply, list) and len(reply) == 2 and all(isinstance(r, dict) for r in reply):
        first, second = reply
        scores = [first.get("score", 1.0), second.get("score", 1.0)]
        if first["label"] != second["label"] and math.isclose(sum(scores), 1, abs_tol=1e-4):
            raise Unreadable("the server gave one result for two texts; try --oracle-format tei")
    return reply


def _tensor_rows(reply: Any, name: str) -> list[Any]:
    """The rows of an output tensor, whose data may be flat (row-major) or nested."""
    outputs = reply["outputs"]
    (output,) = outputs if len(outputs) == 1 else [o for o in outputs if o["name"] == name]
    data, (rows, *rest) = output["data"], output["shape"]
    if not isinstance(data, list):
        raise TypeError
    if any(isinstance(row, list) for row in data):
        return data
    width = math.prod(rest)
    if len(data) != rows * width:
        raise Unreadable(f"the output tensor has {len(data)} values for {rows} rows of {width}")
    return [data[start : start + width] for start in range(0, len(data), width)]
