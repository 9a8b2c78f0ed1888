"""Read JSON and JSON Lines into a table, including the exports of Prodigy and Label Studio."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from shared.data.labels import other_than, usual_class
from shared.data.reading import MAX_MESSAGES, Reading, check_count, take
from shared.data.table import (
    Table,
    as_cell,
    as_grid,
    flat_fields,
    from_grid,
    from_records,
    names_text,
)
from shared.errors import InputError

Record = dict[str, Any]

_NOT_SPACE = re.compile(r"\S")
_STRING_OR_PUNCTUATION = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([][{},])', re.DOTALL)
# Numbers stay as they are written, so that the text 1.50 is not read as 1.5.
_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=lambda _: None, strict=False
)


def is_json(text: str, name: str) -> bool:
    """Return whether the text opens with a JSON object or array that ends its line."""
    first = _NOT_SPACE.search(text)
    if first is None or first[0] not in "{[":
        return False
    _check_array_lengths(text, name)
    try:
        _, end = _DECODER.raw_decode(text, first.start())
    except (ValueError, RecursionError):
        return False
    return not text[end : end + 100].partition("\n")[0].strip()


def read_json(text: str, name: str, reading: Reading) -> Table:
    """Read one document, or one after another as in JSON Lines."""
    _check_array_lengths(text, name)
    try:
        records = take(_documents(text, name), name)
        if len(records) == 1:
            records = take(_unwrap(records[0], name, reading), name)
        if all(isinstance(record, list) for record in records):
            return from_grid(as_grid(records, name), name, reading)
        for number, record in enumerate(records, 1):
            if not isinstance(record, dict | str):
                raise InputError(
                    f"{name}: record {number} is not a text or an object such as "
                    '{"text": "...", "label": "..."}.'
                )
        asked = (reading.label_column or "label").lower()
        if all(map(_is_prodigy, records)) and asked in ("label", "accept"):
            records = [_prodigy(each, n, reading) for n, each in enumerate(records, 1)]
        elif all(map(_is_label_studio, records)):
            records = [_label_studio(each, n, reading) for n, each in enumerate(records, 1)]
        return from_records(records, name)
    except RecursionError as error:
        raise InputError(f"{name}: the JSON is nested too deeply.") from error


def _check_array_lengths(text: str, name: str) -> None:
    """Refuse a first document with too many records, before they are built and fill the memory."""
    if text.count(",") < MAX_MESSAGES:
        return
    lengths = []  # Of the arrays and objects that are open.
    for token in _STRING_OR_PUNCTUATION.finditer(text):
        if token[1] in ("[", "{"):
            lengths.append(1)
        elif token[1] == "," and lengths:
            lengths[-1] += 1
            check_count(lengths[-1], name)
        elif token[1]:
            if len(lengths) <= 1:
                return
            lengths.pop()


def _documents(text: str, name: str) -> Iterator[Any]:
    end = 0
    while first := _NOT_SPACE.search(text, end):
        try:
            document, end = _DECODER.raw_decode(text, first.start())
        except json.JSONDecodeError as error:
            line = text.count("\n", 0, first.start()) + 1
            raise InputError(
                f"{name}: the JSON that starts on line {line} is not valid "
                f"({error.msg}: line {error.lineno}, column {error.colno})."
            ) from error
        yield document


def _unwrap(document: Any, name: str, reading: Reading) -> list[Any]:
    """Return the records in a lone document, whichever layout an export or data frame gave it."""
    if not isinstance(document, dict):
        return _as_list(document)
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    nested = [key for key, items in lists.items() if items and isinstance(items[0], dict | list)]
    of_records = [key for key in nested if _has_text(lists[key][0], reading)]
    # An API's answer may have a "message" of its own beside the records.
    if _has_text(document, reading) and ("text" in document or not of_records):
        return [document]
    if "columns" in lists and "data" in lists:
        header = [as_cell(title) for title in lists["columns"]]
        return [dict(zip(header, _as_list(row), strict=False)) for row in lists["data"]]
    if lists and all(map(usual_class, document)):  # {"spam": [...], "ham": [...]}
        return [
            {"label": label} | (item if isinstance(item, dict) else {"text": item})
            for label, items in lists.items()
            for item in items
        ]
    if len(found := of_records or nested) > 1:
        raise InputError(
            f"{name}: more than one list could hold the messages: "
            f"{', '.join(map(repr, found))}. Save one of them as a file of its own."
        )
    if found:
        return lists[found[0]]
    if lists:  # {"text": [...], "label": [...]}
        return [dict(zip(lists, row, strict=True)) for row in zip_longest(*lists.values())]
    values = list(document.values())
    if not all(isinstance(value, dict) for value in values):
        return [document]
    if names_text(document, reading) and not _has_text(values[0], reading):  # {"text": {"0": ...}}
        indexes = dict.fromkeys(index for column in values for index in column)
        return [{key: column.get(index) for key, column in document.items()} for index in indexes]
    return _unwrap(values[0], name, reading) if len(values) == 1 else values


def _has_text(record: Any, reading: Reading) -> bool:
    fields = flat_fields(record) if isinstance(record, dict) else ()
    return names_text((key for key, value in fields if isinstance(value, str)), reading)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_prodigy(record: Any) -> bool:
    match record:
        case {"answer": "accept" | "reject" | "ignore"}:
            return bool(record.keys() & {"label", "accept", "_task_hash", "_input_hash"})
    return False


def _prodigy(record: Record, number: int, reading: Reading) -> Record | None:
    """Give a record its label. `label` is a yes-or-no question, and `accept` a choice's reply."""
    answer, is_choice = record["answer"], "accept" in record
    if answer == "ignore" or (answer == "reject" and is_choice):
        reading.leave_out("record", number, f"the annotator's answer is {answer!r}")
        return None
    label = record["accept"] if is_choice else record.get("label", answer)
    if answer == "reject" and "label" in record:
        label = other_than(str(label))
        reading.note("read {} that the annotator rejected as not of that label", "record", number)
    kept = {key: value for key, value in record.items() if key not in ("accept", "options")}
    return kept | {"accept" if reading.label_column == "accept" else "label": label}


def _is_label_studio(task: Any) -> bool:
    match task:
        case {"data": dict(), "annotations": given} | {"data": dict(), "completions": given}:
            return isinstance(given, list)
    return False


def _label_studio(task: Record, number: int, reading: Reading) -> Record | None:
    """Make a column of each question, with the ground truth or else the majority's answer."""
    annotations = task["annotations"] if "annotations" in task else task["completions"]
    given = [each for each in annotations if isinstance(each, dict)]
    done = [each for each in given if not each.get("was_cancelled") and not each.get("skipped")]
    if given and not done:
        reading.leave_out("task", number, "the annotators skipped it")
        return None
    trusted = [each for each in done if each.get("ground_truth")] or done
    votes = Counter(tuple(sorted(_answers(each))) for each in trusted).most_common(2)
    if len(votes) > 1 and votes[0][1] == votes[1][1]:
        reading.leave_out("task", number, "the annotators disagree")
        return None
    answers = dict(votes[0][0]) if votes else {}
    if len(answers) == 1 and reading.label_column in (None, "label", "annotations"):
        answers = {reading.label_column or "label": next(iter(answers.values()))}
    asked = f"{reading.text_column},{reading.label_column}".split(",")
    data = {f"data.{k}" if f"data.{k}" in asked else k: v for k, v in task["data"].items()}
    return {"id": task.get("id")} | data | answers


def _answers(annotation: Record) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each question of a Label Studio annotation, with the labels that were chosen."""
    results = annotation.get("result")
    for result in results if isinstance(results, list) else []:
        match result:
            case {"value": {"choices": list(chosen)}}:
                labels = chosen
            case {"value": {"taxonomy": list(paths)}}:
                labels = [path[-1] for path in paths if isinstance(path, list) and path]
            case {"value": {"rating": rating}}:
                labels = [rating]
            case _:
                continue
        yield str(result.get("from_name", "label")), tuple(sorted(map(str, labels)))
