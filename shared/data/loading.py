"""The way in: a file, a folder or a corpus name becomes messages."""

import json
from pathlib import Path

from shared.data.corpora import CORPORA
from shared.data.files import read_files
from shared.data.labels import tidy_label
from shared.data.text import decode, split_lines
from shared.messages import Message


def load_messages(
    source: str | Path, *, text_column: str | None = None, label_column: str | None = None
) -> list[Message]:
    """Read every message in `source`, in its order. Labels come in lower case."""
    if str(source) in CORPORA:
        return CORPORA[str(source)]()
    rows = [
        json.loads(line)
        for file in read_files(Path(source))
        for line in split_lines(decode(file))
        if line.strip()
    ]
    return [
        Message(row[text_column or "text"], tidy_label(row.get(label_column or "label") or ""))
        for row in rows
    ]
