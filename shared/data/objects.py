"""Data frames, data sets and other Python collections, as tables.

No library is imported here: whoever has one of its objects has imported it already.
"""

import io
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from shared.data import limits
from shared.data.binary import with_class_names
from shared.data.labels import usual_class
from shared.data.records import from_records, from_rows
from shared.data.table import Columns, Table
from shared.errors import InputError
from shared.messages import Message

NAME = "The data"
_ACCEPTED = (
    "Pass a path, texts, (text, label) pairs, records, a dict of columns, a pandas or polars "
    "DataFrame, a pyarrow Table or one split of a data set."
)


def as_items(data: Any) -> list[Any] | None:
    """The items of a collection, or None for a table, whose iteration would give something else."""
    if isinstance(data, Mapping) or _is_frame(data) or _is_dataset(data):
        return None
    if isinstance(data, bytes | bytearray | memoryview | io.IOBase):
        raise _refused(data, "Pass the file's path, or a list of texts.")
    if hasattr(type(data), "columns"):
        raise _refused(data, "Make a DataFrame of it first, as with .collect() or .to_pandas().")
    if fields := getattr(getattr(data, "dtype", None), "names", None):
        return [dict(zip(fields, row, strict=True)) for row in data.tolist()]
    if isinstance(items := _unboxed(data), list) and items is not data:
        # As in a file, a gap in a column of texts is an empty text.
        return ["" if _is_missing(item) else item for item in items]
    if not isinstance(data, Iterable) or isinstance(items, str):
        raise _refused(data, _ACCEPTED)
    return limits.take(data, NAME)


def read_object(data: Any, columns: Columns) -> Table:
    """A table with the cells that the same data would have in a file."""
    if (items := as_items(data)) is None:
        records = _columns(data) if isinstance(data, Mapping) else _records(data)
        return _from_records(limits.take(records, NAME))
    if len(items) == 2 and all(map(_is_column, items)) and isinstance(data, tuple):
        return _from_records(_columns(dict(zip(("text", "label"), items, strict=True))))
    items = [item._asdict() if hasattr(item, "_asdict") else item for item in items]
    if all(isinstance(item, Mapping | str) for item in items):
        return _from_records([{"text": item} if isinstance(item, str) else item for item in items])
    for position, item in enumerate(items):
        is_text = isinstance(item, str | Message) and isinstance(items[0], str | Message)
        if not is_text and not (_is_row(item) and _is_row(items[0]) and len(item) == len(items[0])):
            raise InputError(
                f"Item {position} is neither a text nor a Message, nor a record or a row like the "
                f"others: its type is {type(item).__name__}. {_ACCEPTED}"
            )
    if not _is_row(items[0]):
        raise _refused(data, "It holds messages already, and can be used as it is.")
    if len(items) == 2 < len(items[0]) and not isinstance(items[0], tuple):
        raise _refused(data, "If these are texts and their labels, pass zip(texts, labels).")
    table = from_rows(_plain(items), NAME, columns)
    if table.header is None and len(items[0]) == 2 and _starts_with_text(table):
        return Table(NAME, ("text", "label"), table.rows)
    return table


def _records(data: Any) -> Iterable[Mapping[Any, Any]]:
    if _is_dataset(data):
        metadata = data.features and data.features.arrow_schema.metadata
        return with_class_names(data.with_format(None), metadata, NAME)
    if _is(data, "pyarrow", "Table", "RecordBatch"):
        _check_names(data.schema.names)
        return with_class_names(data.to_pylist(), data.schema.metadata, NAME)
    if _is(data, "polars", "DataFrame"):
        return list(data.iter_rows(named=True))
    data = data.reset_index([name for name in data.index.names if name and name not in data])
    _check_names(list(data.columns))
    return list(data.to_dict("records"))


def _columns(data: Mapping[Any, Any]) -> list[dict[Any, Any]]:
    """The records in a dict of columns, or in a dict of the texts of `spam` and `ham`."""
    if tables := [key for key, each in data.items() if _is_frame(each) or _is_dataset(each)]:
        raise _refused(data, f"Pass one of its tables, such as data[{tables[0]!r}].")
    if not all(isinstance(each, tuple) or _is_column(each) for each in data.values()):
        raise _refused(
            data,
            'Pass columns, as in {"text": texts, "label": labels}, or data.items() if it maps '
            "each text to its label.",
        )
    lists = {str(key): [*_unboxed(each)] for key, each in data.items()}
    if all(map(usual_class, lists)):
        return [{"text": text, "label": key} for key, texts in lists.items() for text in texts]
    if len(set(map(len, lists.values()))) > 1:
        sizes = ", ".join(f"{len(each):,} in {key!r}" for key, each in [*lists.items()][:10])
        raise InputError(
            f"{NAME} has columns of different lengths: {sizes}. Pass columns of one length, or "
            "(text, label) pairs."
        )
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _from_records(records: Sequence[Mapping[Any, Any]]) -> Table:
    return from_records(map(_plain, records), NAME)


def _starts_with_text(table: Table) -> bool:
    """Whether pairs are (text, label): texts are more varied than labels, or else longer."""
    first, second = ({row.cell(column) for row in table.rows} for column in (0, 1))
    return (len(first), len("".join(first))) >= (len(second), len("".join(second)))


def _check_names(names: Sequence[object]) -> None:
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{NAME} has several columns called {repeated[0]!r}. Keep one of them.")


def _plain(value: Any) -> Any:
    """The value in the types that JSON has, with None for what is missing."""
    value = _unboxed(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [*map(_plain, value)]
    return None if _is_missing(value) else value


def _unboxed(value: Any) -> Any:
    """An array as a list, and a numpy scalar as Python's own."""
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(type(value), method):
            return getattr(value, method)()
    return value


def _is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float) and value != value
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


def _is_column(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | tuple | Mapping)


def _is_row(item: Any) -> bool:
    """Whether it is a row of cells, and not a group or a named column that a frame yields."""
    return isinstance(item, list | tuple) and not any(
        isinstance(cell, Mapping | Message) or hasattr(cell, "to_list") or _is_frame(cell)
        for cell in item
    )


def _is_frame(data: Any) -> bool:
    is_frame = _is(data, "pandas", "DataFrame") or _is(data, "polars", "DataFrame")
    return is_frame or _is(data, "pyarrow", "Table", "RecordBatch")


def _is_dataset(data: Any) -> bool:
    return _is(data, "datasets", "Dataset", "IterableDataset")


def _is(data: Any, module: str, *classes: str) -> bool:
    found = (getattr(sys.modules.get(module), name, None) for name in classes)
    return any(isinstance(kind, type) and isinstance(data, kind) for kind in found)


def _refused(data: Any, remedy: str) -> InputError:
    return InputError(f"This {type(data).__name__} can't be read as messages. {remedy}")
