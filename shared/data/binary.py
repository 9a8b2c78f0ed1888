"""Excel workbooks and Parquet files. Their libraries load only when such a file is read."""

import io
import json
import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from shared.data import limits
from shared.data.files import File
from shared.data.records import from_records
from shared.data.table import Columns, Row, Table, as_cell, from_grid, names_text
from shared.errors import InputError

logger = logging.getLogger(__name__)


def read_workbook(file: File, columns: Columns) -> dict[str, Table]:
    """The sheets that have a text column by name, or all of them if none has."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tables = dict(_sheets(file, columns))
    except InputError:
        raise
    # openpyxl lets through whatever its zip and XML parsers raise.
    except Exception as error:
        raise InputError(f"{file.name}: the workbook can't be read ({error}).") from error
    filled = {title: table for title, table in tables.items() if table.rows}
    chosen = {
        title: table for title, table in filled.items() if names_text(table.header or [], columns)
    } or filled
    for title in filled:
        if title not in chosen:
            logger.warning("%s: left out sheet %r, which has no text column.", file.name, title)
    if len(chosen) > 1:
        logger.warning("%s: read the sheets %s.", file.name, ", ".join(map(repr, chosen)))
    return chosen


def _sheets(file: File, columns: Columns) -> Iterator[tuple[str, Table]]:
    from openpyxl import load_workbook

    values = load_workbook(io.BytesIO(file.data), read_only=True, data_only=True)
    formulas = load_workbook(io.BytesIO(file.data), read_only=True)
    for sheet in values.worksheets:
        name = f"{file.name}, sheet {sheet.title!r}"
        if sheet.sheet_state != "visible":
            logger.warning("%s: left out, because it is hidden.", name)
            continue
        yield sheet.title, from_grid(_rows(sheet, formulas[sheet.title]), name, columns)


def _rows(values: Any, formulas: Any) -> Iterator[Row]:
    """A text that starts with "=" is often stored as a formula, which then has no value."""
    from openpyxl.utils.escape import unescape

    # Some programs record the wrong size for a sheet, which would cut it short.
    values.reset_dimensions()
    formulas.reset_dimensions()
    for number, (row, written) in enumerate(zip(values.values, formulas.values, strict=True), 1):
        cells = [
            source if value in (None, "#NAME?") and isinstance(source, str) else value
            for value, source in zip(row, written, strict=True)
        ]
        if any(cell is not None for cell in cells):
            yield Row(number, [unescape(as_cell(cell)) for cell in cells])


def read_parquet(file: File) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        parquet = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(file.data))
        limits.check_count(parquet.metadata.num_rows, file.name)
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        limits.check_size(sum(group.total_byte_size for group in groups), file.name)
        records, metadata = _records(parquet, file.name), parquet.schema_arrow.metadata
        return from_records(with_class_names(records, metadata, file.name), file.name)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{file.name}: the Parquet file can't be read ({error}).") from error


def _records(parquet: Any, name: str) -> Iterator[dict[str, Any]]:
    # A repeated text is stored once, so the declared size can be far below the real one.
    size = 0
    for batch in parquet.iter_batches(batch_size=256):
        size += batch.nbytes
        limits.check_size(size, name)
        yield from batch.to_pylist()


def with_class_names(
    records: Iterable[dict[str, Any]], metadata: dict[bytes, bytes] | None, name: str
) -> Iterator[dict[str, Any]]:
    """The records, with the names that an Arrow schema's metadata has for numbered classes."""
    classes = _class_names(metadata or {})
    for column, names in classes.items():
        logger.warning(
            "%s: took the class names of %r from its schema: %s. --rename-label changes them.",
            *(name, column, ", ".join(f"{n} is {each!r}" for n, each in enumerate(names[:5]))),
        )
    for record in records:
        yield record | {key: _named(record.get(key), names) for key, names in classes.items()}


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[Any]]:
    """Hugging Face's `datasets` stores a class as a number, and its name in the schema."""
    found = {}
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        for column, feature in json.loads(metadata[b"huggingface"])["info"]["features"].items():
            item = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(item.get("names"), list):
                found[column] = item["names"]
    return found


def _named(value: Any, names: list[Any]) -> Any:
    if isinstance(value, list):
        return [_named(item, names) for item in value]
    if isinstance(value, int) and value < len(names):
        return names[value] if value >= 0 else None  # -1 marks a row without a label.
    return value
