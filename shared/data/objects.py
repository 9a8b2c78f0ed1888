"""Read data frames, data sets, other Python collections and Parquet files into tables.

A frame's library is never imported here: whoever has one of its objects has imported it already.
"""

import io
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from shared.data.labels import usual_class
from shared.data.reading import File, Reading, check_count, check_size, take, warn
from shared.data.table import (
    Table,
    as_grid,
    as_python,
    from_grid,
    from_records,
    is_missing,
    names_text,
)
from shared.errors import InputError
from shared.messages import Message

Records = Iterable[dict[Any, Any]]

_ARROW = ("pyarrow.Table", "pyarrow.RecordBatch")
_DATA_SETS = ("datasets.Dataset", "datasets.IterableDataset")
_TABLES = ("pandas.DataFrame", "polars.DataFrame", *_ARROW, *_DATA_SETS)
_ACCEPTED = (
    "Pass a path, texts, (text, label) pairs, records, a dict of columns, a pandas or polars "
    "DataFrame, a pyarrow Table or one split of a data set."
)


def as_items(data: Any) -> list[Any] | None:
    """Return the items of a collection, or None for a table, which doesn't iterate by rows."""
    if isinstance(data, Mapping) or _is(data, *_TABLES):
        return None
    if isinstance(data, bytes | bytearray | memoryview | io.IOBase):
        raise _refused(data, "Pass the file's path, or a list of texts.")
    if hasattr(type(data), "columns"):
        raise _refused(data, "Make a DataFrame of it first, as with .collect() or .to_pandas().")
    if fields := getattr(getattr(data, "dtype", None), "names", None):
        return [dict(zip(fields, row, strict=True)) for row in data.tolist()]
    if isinstance(items := as_python(data), list) and items is not data:
        # As in a file, a gap in a column of texts is an empty text.
        return ["" if is_missing(item) else item for item in items]
    if not isinstance(data, Iterable) or isinstance(items, str):
        raise _refused(data, _ACCEPTED)
    return take(data, "The data")


def read_object(data: Any, reading: Reading) -> Table:
    """Return a table with the cells that the same data would have in a file."""
    name, items = reading.name, as_items(data)
    if items is None:
        records = _column_records(data) if isinstance(data, Mapping) else _frame_records(data, name)
        return from_records(take(records, name), name)
    if isinstance(data, tuple) and len(items) == 2 and all(map(_is_column, items)):
        return read_object({"text": items[0], "label": items[1]}, reading)
    items = [item._asdict() if hasattr(item, "_asdict") else item for item in items]
    if all(isinstance(item, str | Mapping) for item in items):
        return from_records(items, name)
    _check_rows(items, data)
    grid = as_grid(items, name)
    # Rows from a program have no title, and a header only if the first row names the text.
    has_header = names_text(grid[0].cells, reading)
    table = from_grid(grid, name, reading) if has_header else Table(name, [], grid)
    if not table.header and len(items[0]) == 2:
        # Texts are more varied than labels, or else longer.
        first, second = ({row.cell(column) for row in table.rows} for column in (0, 1))
        if (len(first), len("".join(first))) >= (len(second), len("".join(second))):
            table.header = ["text", "label"]
    return table


def _check_rows(items: Sequence[Any], data: Any) -> None:
    first = items[0]
    for position, item in enumerate(items):
        is_text = isinstance(item, str | Message) and isinstance(first, str | Message)
        if not is_text and not (_is_row(item) and _is_row(first) and len(item) == len(first)):
            raise InputError(
                f"Item {position} is neither a text nor a Message, nor a record or a row like the "
                f"others: its type is {type(item).__name__}. {_ACCEPTED}"
            )
    if not _is_row(first):
        raise _refused(data, "It holds messages already, and can be used as it is.")
    if len(items) == 2 < len(first) and not isinstance(first, tuple):
        raise _refused(data, "If these are texts and their labels, pass zip(texts, labels).")


def _frame_records(data: Any, name: str) -> Records:
    if _is(data, *_DATA_SETS):
        metadata = data.features and data.features.arrow_schema.metadata
        return _with_class_names(data.with_format(None), metadata, name)
    if _is(data, "polars.DataFrame"):
        return data.iter_rows(named=True)  # type: ignore[no-any-return]
    if is_arrow := _is(data, *_ARROW):
        columns = data.schema.names
    else:
        data = data.reset_index([key for key in data.index.names if key and key not in data])
        columns = list(data.columns)
    if repeated := [column for column in columns if columns.count(column) > 1]:
        raise InputError(f"{name} has several columns called {repeated[0]!r}. Keep one of them.")
    if is_arrow:
        return _with_class_names(data.to_pylist(), data.schema.metadata, name)
    return list(data.to_dict("records"))


def _column_records(data: Mapping[Any, Any]) -> Records:
    """Return the records in a dict of columns, or in a dict of the texts of `spam` and `ham`."""
    if tables := [key for key, each in data.items() if _is(each, *_TABLES)]:
        raise _refused(data, f"Pass one of its tables, such as data[{tables[0]!r}].")
    if not all(isinstance(each, tuple) or _is_column(each) for each in data.values()):
        raise _refused(
            data,
            'Pass columns, as in {"text": texts, "label": labels}, or data.items() if it maps '
            "each text to its label.",
        )
    lists = {str(key): [*as_python(each)] for key, each in data.items()}
    if all(map(usual_class, lists)):
        return [{"text": text, "label": key} for key, texts in lists.items() for text in texts]
    if len(set(map(len, lists.values()))) > 1:
        sizes = ", ".join(f"{len(each):,} in {key!r}" for key, each in [*lists.items()][:10])
        raise InputError(
            f"The data has columns of different lengths: {sizes}. Pass columns of one length, or "
            "(text, label) pairs."
        )
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _is_column(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | tuple | Mapping)


def _is_row(item: Any) -> bool:
    """Return whether `item` is a row of cells, and not a group or column that a frame yields."""
    return isinstance(item, list | tuple) and not any(
        isinstance(cell, Mapping | Message) or hasattr(cell, "to_list") or _is(cell, *_TABLES)
        for cell in item
        if not isinstance(cell, str)
    )


def _is(data: Any, *classes: str) -> bool:
    """Do `isinstance` for classes given as "module.Name", without importing their modules."""
    names = (each.split(".") for each in classes)
    found = (getattr(sys.modules.get(module), name, None) for module, name in names)
    return any(isinstance(kind, type) and isinstance(data, kind) for kind in found)


def _refused(data: Any, remedy: str) -> InputError:
    return InputError(f"This {type(data).__name__} can't be read as messages. {remedy}")


def read_parquet(file: File) -> Table:
    import pyarrow
    import pyarrow.parquet

    def records() -> Iterator[dict[str, Any]]:
        # A repeated text is stored once, so the declared size can be far below the real one.
        size = 0
        for batch in parquet.iter_batches(batch_size=256):
            size += batch.nbytes
            check_size(size, file.name)
            yield from batch.to_pylist()

    try:
        parquet = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(file.data))
        check_count(parquet.metadata.num_rows, file.name)
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups), file.name)
        metadata = parquet.schema_arrow.metadata
        return from_records(_with_class_names(records(), metadata, file.name), file.name)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{file.name}: the Parquet file can't be read ({error}).") from error


def _with_class_names(records: Records, metadata: Any, name: str) -> Records:
    """Name numbered classes from an Arrow schema, where Hugging Face `datasets` lists them."""
    classes = {}
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        for column, feature in json.loads(metadata[b"huggingface"])["info"]["features"].items():
            item = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(item.get("names"), list):
                classes[column] = item["names"]
    for column, names in classes.items():
        shown = ", ".join(f"{n} is {each!r}" for n, each in enumerate(names[:5]))
        took = f"took the class names of {column!r} from its schema"
        warn(name, f"{took}: {shown}. --rename-label changes them.")
    for record in records:
        yield record | {key: _named(record.get(key), names) for key, names in classes.items()}


def _named(value: Any, names: list[Any]) -> Any:
    if isinstance(value, list):
        return [_named(item, names) for item in value]
    if isinstance(value, int) and value < len(names):
        return names[value] if value >= 0 else None  # -1 marks a row without a label.
    return value
