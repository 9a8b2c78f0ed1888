"""Load time against size, for each kind of file: python -m benchmarks.loading"""

import argparse
import csv
import gc
import io
import json
import logging
import re
import tarfile
import tempfile
import time
from collections.abc import Callable
from email.message import EmailMessage
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet

from shared.data import load_messages
from shared.messages import Message


def write_csv(path: Path, messages: list[Message]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([("text", "label"), *((m.text, m.label) for m in messages)])


def write_jsonl(path: Path, messages: list[Message]) -> None:
    with path.open("w") as stream:
        stream.writelines(json.dumps({"text": m.text, "label": m.label}) + "\n" for m in messages)


def write_fasttext(path: Path, messages: list[Message]) -> None:
    with path.open("w", encoding="utf-8") as stream:
        stream.writelines(f"__label__{m.label} {' '.join(m.text.split())}\n" for m in messages)


def write_parquet(path: Path, messages: list[Message]) -> None:
    columns = {"text": [m.text for m in messages], "label": [m.label for m in messages]}
    pyarrow.parquet.write_table(pyarrow.table(columns), path)


def write_xlsx(path: Path, messages: list[Message]) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(["text", "label"])
    for message in messages:
        sheet.append([re.sub(r"[\x00-\x08\x0b-\x1f]", "", message.text), message.label])
    book.save(path)


@cache
def as_mail(text: str) -> bytes:
    mail = EmailMessage()
    mail["Subject"] = "Benchmark"
    mail.set_content(text, cte="base64")
    return b"From a@example.com Thu Jan  1 00:00:00 2026\n" + mail.as_bytes() + b"\n"


def write_mbox(path: Path, messages: list[Message]) -> None:
    with path.open("wb") as stream:
        stream.writelines(as_mail(message.text) for message in messages)


def write_folders(path: Path, messages: list[Message]) -> None:
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for number, message in enumerate(messages):
            data = message.text.encode()
            member = tarfile.TarInfo(f"{message.label}/{number}.txt")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


WRITERS: dict[str, Callable[[Path, list[Message]], None]] = {
    "csv": write_csv,
    "jsonl": write_jsonl,
    "txt": write_fasttext,
    "parquet": write_parquet,
    "xlsx": write_xlsx,
    "mbox": write_mbox,
    "tar.gz": write_folders,
}


def seconds_to_load(kind: str, messages: list[Message]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"messages.{kind}")
        WRITERS[kind](path, messages)
        gc.collect()
        start = time.process_time()
        loaded = load_messages(path)
        seconds = time.process_time() - start
    assert len(loaded) == len(messages), f"{kind}: {len(loaded)} of {len(messages)} came back"
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="enron", help="the messages to repeat")
    parser.add_argument("--scales", type=float, nargs="+", default=[1, 3, 10])
    parser.add_argument("--kinds", nargs="+", choices=list(WRITERS), default=list(WRITERS))
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    corpus = load_messages(options.data)
    for kind in options.kinds:
        seconds_to_load(kind, corpus[:10])  # A reader's first use includes its imports.
    counts = [round(scale * len(corpus)) for scale in options.scales]
    titles = " | ".join(f"{count:,} messages" for count in counts)
    print(f"| File | {titles} | Time a message, last over first |")
    print("|---" * (len(counts) + 2) + "|")
    for kind in options.kinds:
        times = [seconds_to_load(kind, list(islice(cycle(corpus), count))) for count in counts]
        growth = (times[-1] / counts[-1]) / (times[0] / counts[0])
        cells = " | ".join(f"{seconds:.2f} s" for seconds in times)
        print(f"| {kind} | {cells} | {growth:.2f} |", flush=True)


if __name__ == "__main__":
    main()
