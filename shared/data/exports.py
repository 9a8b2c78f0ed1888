"""The exports of Prodigy and Label Studio, in which the label has to be worked out."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from shared.data.labels import NO_COLUMN, other_than
from shared.data.reading import Reading

Record = dict[str, Any]


def plain_records(records: Sequence[Any], reading: Reading) -> list[Record | None] | None:
    """Each record with a plain `label`, or None in its place if it is left out.

    None if the records are not a labelling tool's.
    """
    if not records or not all(isinstance(record, dict) for record in records):
        return None
    asked = (reading.columns.label or "label").lower()
    if all(map(_is_prodigy, records)) and asked in ("label", "accept", NO_COLUMN):
        return [_prodigy(record, n, reading) for n, record in enumerate(records, 1)]
    if all(map(_is_label_studio, records)):
        return [_label_studio(record, n, reading) for n, record in enumerate(records, 1)]
    return None


def _is_prodigy(record: Record) -> bool:
    return record.get("answer") in ("accept", "reject", "ignore") and bool(
        record.keys() & {"label", "accept", "_task_hash", "_input_hash"}
    )


def _prodigy(record: Record, number: int, reading: Reading) -> Record | None:
    """In a yes-or-no task `label` is the question. In a choice task `accept` is the reply."""
    is_choice = "accept" in record
    if record["answer"] == "ignore" or (record["answer"] == "reject" and is_choice):
        reading.leave_out("record", number, f"the annotator's answer is {record['answer']!r}")
        return None
    label = record["accept"] if is_choice else record.get("label", record["answer"])
    if record["answer"] == "reject" and "label" in record:
        label = other_than(str(label))
        reading.note("read {} that the annotator rejected as not of that label", "record", number)
    kept = {key: value for key, value in record.items() if key not in ("accept", "options")}
    return kept | {"accept" if reading.columns.label == "accept" else "label": label}


def _is_label_studio(record: Record) -> bool:
    return isinstance(record.get("data"), dict) and isinstance(_annotations(record), list)


def _annotations(record: Record) -> Any:
    return record.get("annotations", record.get("completions"))


def _label_studio(record: Record, number: int, reading: Reading) -> Record | None:
    """The ground truth, else what most annotators chose. Each question is a column."""
    given = [each for each in _annotations(record) if isinstance(each, dict)]
    done = [each for each in given if not each.get("was_cancelled") and not each.get("skipped")]
    if given and not done:
        reading.leave_out("task", number, "the annotators skipped it")
        return None
    trusted = [each for each in done if each.get("ground_truth")] or done
    votes = Counter(map(_choices, trusted)).most_common(2)
    if len(votes) > 1 and votes[0][1] == votes[1][1]:
        reading.leave_out("task", number, "the annotators disagree")
        return None
    answers = {question: list(chosen) for question, chosen in (votes[0][0] if votes else ())}
    asked = reading.columns
    if len(answers) == 1 and asked.label in (None, "label", "annotations"):
        answers = {asked.label or "label": next(iter(answers.values()))}
    fields = {
        f"data.{key}" if f"data.{key}" in f"{asked.text},{asked.label}".split(",") else key: value
        for key, value in record["data"].items()
    }
    return {"id": record.get("id")} | fields | answers


def _choices(annotation: Record) -> tuple[tuple[str, tuple[str, ...]], ...]:
    found = []
    results = annotation.get("result")
    for result in results if isinstance(results, list) else []:
        match result:
            case {"value": {"choices": list(chosen)}}:
                names = map(str, chosen)
            case {"value": {"taxonomy": list(paths)}}:
                names = map(str, (path[-1] for path in paths if isinstance(path, list) and path))
            case {"value": {"rating": rating}}:
                names = map(str, [rating])
            case _:
                continue
        found.append((str(result.get("from_name", "label")), tuple(sorted(names))))
    return tuple(sorted(found))
