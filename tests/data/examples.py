"""Messages that trip readers up, and ways to write them."""

import csv
import io
import json
import tarfile
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet

ROWS = [
    ("Win £500 now, call today!", "spam"),
    ("Lunch at the café; or not?", "ham"),
    ('She said "hello" to me twice', "ham"),
    ("Cheap pills\nfor you – don’t wait", "spam"),
    ("", "spam"),
    ("NA", "ham"),
    ("007", "ham"),
    ("=1+1 is the offer", "spam"),
    ("  spaces around the text  ", "ham"),
    ("message", "ham"),
]
HEADER = ("text", "label")
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def delimited(rows, **options):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n"} | options).writerows(rows)
    return out.getvalue()


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


def parquet(records):
    out = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), out)
    return out.getvalue()


def tarred(files, links=()):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
        for name, target in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
    return out.getvalue()


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


# Model-written. The even ones are of one class, and the odd ones of another.
SENTENCES = [
    "the soup was hot, and the bread fresh.",
    "nobody came to take our order.",
    "we will be back for the lemon tart!",
    "2 forks were missing; so was the waiter.",
    "a quiet room with a view of the quay.",
    "the bill had three mistakes in it.",
]


def labelled(even, odd):
    return [(text, (even, odd)[n % 2]) for n, text in enumerate(SENTENCES)]


def lines(pattern, rows):
    return "".join(pattern.format(text=text, label=label) + "\n" for text, label in rows)


def plain_mail(subject, body="Hello", headers=""):
    return f"From: a@example.test\n{headers}Subject: {subject}\n\n{body}\n"


def mbox(*mails):
    return "".join(f"From - Tue Apr  1 08:00:00 2025\n{mail}\n" for mail in mails)
