"""Where mail is kept: .eml and .emlx files, mbox, Maildir, and the cells of a table."""

import email.message
import plistlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from xml.parsers.expat import ExpatError

from shared.data import limits
from shared.data.files import File
from shared.data.labels import NO_COLUMN, usual_class
from shared.data.reading import Entry, Reading
from shared.decoding import decode, unify_line_ends
from shared.errors import InputError
from shared.mail.charsets import codec_for
from shared.mail.headers import header, read_headers
from shared.mail.view import ReaderView

_HEADER_BLOCK = re.compile(rb"(?:[!-9;-~]+:.*\n(?:[ \t]+\S.*\n)*+)++(?:\r?\n|\Z)")
_USUAL_HEADER = re.compile(
    rb"^(?:from|to|subject|date|received|message-id|mime-version|content-type|return-path):",
    re.IGNORECASE | re.MULTILINE,
)
# An envelope line, told from a sentence that starts with "From" by the header below it.
# Thunderbird may write the word alone.
_ENVELOPE = re.compile(
    rb"^From (?:\S++ (?=.*?\d\d:\d\d).*+\n(?=[!-9;-~]+:|\r?\n)|\r?\n(?=[!-9;-~]+:))", re.MULTILINE
)
_FIRST_ENVELOPE = re.compile(rb"\s*From \S.*\n(?=[!-9;-~]+:)")
_LOOSE_ENVELOPE = re.compile(rb"(?:\A|(?<=\n\n)|(?<=\n\r\n))From \S.*\n(?=[!-9;-~]+:)")
_QUOTED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)
_EMLX_LENGTH = re.compile(rb"(\d{1,12}) *\r?\n(?=[!-9;-~]+:)")
# The bits by which Thunderbird and Apple Mail mark a mail that is deleted but still on disk.
_DELETED_IN_HEADER = {"X-Mozilla-Status": 0x8, "X-Mozilla-Status2": 0x200000}
_DELETED_IN_EMLX = 0x2
_GMAIL = "X-Gmail-Labels"
_LISTS_LABELS = (_GMAIL.lower(), "keywords", "x-keywords")
_MAY_HOLD_LABELS = (_GMAIL, "X-Spam-Flag", "X-Spam-Status", "X-Bogosity", "X-Label", "X-Class")
_CELLS_SAMPLED = 50


def is_mail(data: bytes) -> bool:
    block = _HEADER_BLOCK.match(data)
    return block is not None and len(set(_USUAL_HEADER.findall(block[0].lower()))) >= 2


def in_maildir(path: PurePosixPath) -> bool:
    return path.parent.name in ("cur", "new", "tmp") and path.suffix not in (".txt", ".csv")


def is_mbox(data: bytes) -> bool:
    return bool(_ENVELOPE.match(data) or _FIRST_ENVELOPE.match(data))


def holds_mail(file: File) -> bool:
    return is_mail(file.data) or is_mbox(file.data) or _emlx(file) is not None


def mail_entries(file: File, reading: Reading) -> list[Entry] | None:
    """The file's mails, less the deleted ones, or None if it is another kind of file."""
    mails = _mails(file, reading)
    if mails is None:
        return None
    limits.check_count(len(mails), file.name)
    # The owner's own sorting, as in `spam.mbox`, counts for more than Gmail's.
    is_sorted = any(map(usual_class, (file.path.stem, *file.path.parent.parts)))
    entries = []
    for number, data in enumerate(mails, 1):
        headers = read_headers(data)
        place = f"{file.path}:{number}" if len(mails) > 1 else str(file.path)
        if _is_deleted(headers):
            reading.leave_out("mail", place, "marked as deleted")
            continue
        own_id = len(mails) > 1 and header(headers, "Message-ID").strip("<>")
        labels = () if is_sorted and not reading.columns.label else _labels(headers, place, reading)
        entries.append(Entry(_text(data, reading), labels, own_id or place, True))
    return entries


def decode_mail_cells(entries: Sequence[Entry], reading: Reading) -> None:
    """Where a table's texts are whole mails, read each as its own file would be read."""
    sample = entries[:: len(entries) // _CELLS_SAMPLED + 1]
    if 2 * sum(_cell_mail(entry.text) is not None for entry in sample) <= len(sample):
        return
    for entry in entries:
        if (data := _cell_mail(entry.text)) is not None:
            entry.text, entry.from_mail = _text(data, reading), True
            if not reading.raw_mail:
                note = "took the subject and text of the mail in {}. --mail raw keeps it whole"
                reading.note(note, "row", entry.id)


def _text(data: bytes, reading: Reading) -> str:
    if reading.raw_mail:
        return data.decode("latin-1")
    reading.used.add("--encoding")
    return ReaderView(data.decode("latin-1"), reading.encoding).text


def _mails(file: File, reading: Reading) -> list[bytes] | None:
    if emlx := _emlx(file):
        mail, properties = emlx
        with suppress(ValueError, TypeError, LookupError, ExpatError):
            if plistlib.loads(properties.strip())["flags"] & _DELETED_IN_EMLX:
                reading.leave_out("mail", file.path, "marked as deleted")
                return []
        return [mail]
    data = file.data
    # An editor may have saved the mail with a byte-order mark or old Mac line ends.
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        data = unify_line_ends(decode(data, file.name)).encode()
    data = data.removeprefix(b"\xef\xbb\xbf")
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    suffix = file.path.suffix.lower()
    if is_mbox(data):
        return _split_mbox(data, is_box=suffix == ".mbox")
    if suffix == ".mbox":
        if data.strip():
            raise InputError(f"{file.name}: an mbox file must start with a 'From ' line.")
        return []
    if suffix in (".eml", ".emlx") or in_maildir(file.path) or is_mail(data):
        return [data.lstrip(b"\r\n")]
    return None


def _emlx(file: File) -> tuple[bytes, bytes] | None:
    """Apple Mail writes the mail's length, the mail, and a property list."""
    length = _EMLX_LENGTH.match(file.data)
    if length is None:
        return None
    # The length is stale once line ends are converted, so the property list is looked for.
    end = file.data.rfind(b"<?xml")
    if end < 0 or b"<plist" not in file.data[end : end + 500]:
        if file.path.suffix.lower() != ".emlx":
            return None
        end = len(file.data)
    return file.data[length.end() : end], file.data[end:]


def _split_mbox(data: bytes, is_box: bool) -> list[bytes]:
    """The standard `mailbox` module reads only from disk, and splits at any "From "."""
    data = data.lstrip()
    envelope = _ENVELOPE if _ENVELOPE.match(data) else _LOOSE_ENVELOPE
    mails = [_QUOTED_FROM.sub(rb"\1", mail) for mail in envelope.split(data)[1:]]
    # A lone mail that kept its envelope line has no blank line added after it.
    return list(_without_separators(mails)) if is_box or len(mails) > 1 else mails


def _without_separators(mails: Iterable[bytes]) -> Iterator[bytes]:
    for mail in mails:
        yield mail[:-2] if mail.endswith(b"\n\r\n") else mail[:-1] if mail[-2:] == b"\n\n" else mail


def _is_deleted(headers: email.message.Message) -> bool:
    return any(
        re.fullmatch(r"[0-9a-fA-F]{1,8}", status := header(headers, name)) and int(status, 16) & bit
        for name, bit in _DELETED_IN_HEADER.items()
    )


def _labels(headers: email.message.Message, place: str, reading: Reading) -> tuple[str, ...]:
    """From the header that `--label-column` names. Gmail's labels need no flag."""
    name = reading.columns.label
    if name is None and _GMAIL in headers:
        name = _GMAIL
        note = f"labelled {{}} spam or ham by {_GMAIL}. --pick-label takes another of its labels"
        if not reading.picks_labels:
            reading.note(note, "mail", place)
    if name is None:
        reading.label_headers.update(known for known in _MAY_HOLD_LABELS if known in headers)
    if name is None or name.lower() == NO_COLUMN or name not in headers:
        return ()
    reading.used.add("--label-column")
    value = header(headers, name)
    if name.lower() not in _LISTS_LABELS:
        # A filter's verdict comes with its figures: "Yes, score=7.1 required=5.0".
        return (re.split("[,; ]", value)[0] if "=" in value else value,)
    labels = tuple(label.strip(' "') for label in value.split(","))
    if name.lower() == _GMAIL.lower() and not reading.picks_labels:
        return ("spam" if "spam" in map(str.lower, labels) else "ham",)
    return labels


def _cell_mail(text: str) -> bytes | None:
    """The bytes of a mail that a table holds as text, or None for any other text."""
    if ":" not in text[:200]:
        return None
    text = text.lstrip()
    data = text.encode(errors="replace")
    if not is_mail(data) and not is_mbox(data):
        return None
    declared = re.search(r"charset=\"?([\w-]+)", text, re.IGNORECASE)
    codec = codec_for(declared and declared[1]) or "utf-8"
    with suppress(UnicodeError):
        data = data if codec.startswith("utf") else text.encode(codec)
    # A results file of whole mail has a code point for each byte.
    with suppress(UnicodeError):
        (as_bytes := text.encode("latin-1")).decode(codec)
        data = as_bytes
    return data.partition(b"\n")[2] if is_mbox(data) else data
