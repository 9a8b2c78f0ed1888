"""Find the mails in .eml and .emlx files, mbox files, Maildirs and the cells of a table."""

import plistlib
import re
from collections.abc import Sequence
from contextlib import suppress
from email.message import Message
from pathlib import PurePosixPath
from xml.parsers.expat import ExpatError

from shared.data.labels import Labels, usual_class
from shared.data.reading import Entry, File, Reading, check_count
from shared.decoding import decode, unify_line_ends
from shared.errors import InputError
from shared.mail.charsets import codec_for, header
from shared.mail.view import Part, ReaderView

_HEADER_BLOCK = re.compile(rb"(?:[!-9;-~]+:.*\n(?:[ \t]+\S.*\n)*+)++(?:\r?\n|\Z)")
_USUAL_HEADER = re.compile(
    rb"^(?:from|to|subject|date|received|message-id|mime-version|content-type|return-path):",
    re.MULTILINE,
)
# An envelope line is told from a sentence that starts with "From" by the header below it.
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
_MAY_HOLD_LABELS = ("X-Bogosity", "X-Class", "X-Label", "X-Spam-Flag", "X-Spam-Status")


def _is_mail(data: bytes) -> bool:
    block = _HEADER_BLOCK.match(data)
    return block is not None and len(set(_USUAL_HEADER.findall(block[0].lower()))) >= 2


def is_mbox(data: bytes) -> bool:
    return bool(_ENVELOPE.match(data) or _FIRST_ENVELOPE.match(data))


def in_maildir(path: PurePosixPath) -> bool:
    return path.parent.name in ("cur", "new", "tmp") and path.suffix not in (".txt", ".csv")


def holds_mail(file: File) -> bool:
    return _is_mail(file.data) or is_mbox(file.data) or _split_emlx(file) is not None


def is_presorted(file: File) -> bool:
    """Return whether the file, or a folder above it, is called `spam` or `ham`."""
    return any(map(usual_class, (file.path.stem, *file.path.parent.parts)))


def mail_entries(file: File, reading: Reading) -> list[Entry] | None:
    """Return the file's mails without the deleted ones, or None if it is another kind of file."""
    mails = _mails(file, reading)
    if mails is None:
        return None
    check_count(len(mails), file.name)
    # The owner's own sorting, as in `spam.mbox`, counts for more than Gmail's labels.
    uses_headers = reading.wants_labels and (reading.label_column or not is_presorted(file))
    entries = []
    for number, data in enumerate(mails, 1):
        mail = Part(data.decode("latin-1"), reading.encoding)
        place = f"{file.path}:{number}" if len(mails) > 1 else str(file.path)
        if _is_deleted(mail.headers):
            reading.leave_out("mail", place, "marked as deleted")
            continue
        own_id = len(mails) > 1 and header(mail.headers, "Message-ID").strip("<>")
        labels = _labels(mail.headers, place, reading) if uses_headers else ()
        entries.append(Entry(_text(mail, reading), labels, own_id or place, from_mail=True))
    return entries


def decode_mail_cells(entries: Sequence[Entry], reading: Reading) -> None:
    """If most of a table's texts are whole mails, read each as its own file would be read."""
    sample = entries[:: len(entries) // 50 + 1]
    if 2 * sum(_cell_mail(entry.text) is not None for entry in sample) <= len(sample):
        return
    for entry in entries:
        if (data := _cell_mail(entry.text)) is not None:
            mail = Part(data.decode("latin-1"), reading.encoding)
            entry.text, entry.from_mail = _text(mail, reading), True
            if not reading.raw_mail:
                took = "took the subject and text of the mail in {}"
                reading.note(took, "row", entry.id, "--mail raw keeps it whole.")


def _text(mail: Part, reading: Reading) -> str:
    if reading.raw_mail:
        return mail.raw
    reading.used.add("--encoding")
    return ReaderView(mail).text


def _mails(file: File, reading: Reading) -> list[bytes] | None:
    if emlx := _split_emlx(file):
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
    if is_mbox(data):
        return _split_mbox(data.lstrip(), is_box=file.suffix == ".mbox")
    if file.suffix == ".mbox":
        if data.strip():
            raise InputError(f"{file.name}: an mbox file must start with a 'From ' line.")
        return []
    if file.suffix in (".eml", ".emlx") or in_maildir(file.path) or _is_mail(data):
        return [data.lstrip(b"\r\n")]
    return None


def _split_emlx(file: File) -> tuple[bytes, bytes] | None:
    """Return the mail and the property list, which follow the mail's length in an Apple file."""
    length = _EMLX_LENGTH.match(file.data)
    if length is None:
        return None
    # The length is stale once line ends are converted, so the property list is looked for.
    end = file.data.rfind(b"<?xml")
    if end >= 0 and b"<plist" in file.data[end : end + 500]:
        return file.data[length.end() : end], file.data[end:]
    return (file.data[length.end() :], b"") if file.suffix == ".emlx" else None


def _split_mbox(data: bytes, is_box: bool) -> list[bytes]:
    """Split at envelope lines. The `mailbox` module splits at any "From ", and only on disk."""
    envelope = _ENVELOPE if _ENVELOPE.match(data) else _LOOSE_ENVELOPE
    mails = [_QUOTED_FROM.sub(rb"\1", mail) for mail in envelope.split(data)[1:]]
    if not is_box and len(mails) == 1:
        return mails  # A lone mail that kept its envelope line has no blank line added after it.
    return [mail[:-3] + re.sub(rb"\n\r?\n\Z", b"\n", mail[-3:]) for mail in mails]


def _is_deleted(headers: Message) -> bool:
    return any(
        re.fullmatch(r"[0-9a-fA-F]{1,8}", status := header(headers, name)) and int(status, 16) & bit
        for name, bit in _DELETED_IN_HEADER.items()
    )


def _labels(headers: Message, place: str, reading: Reading) -> Labels:
    """Return the labels in the header that `--label-column` names, or else Gmail's."""
    name = reading.label_column or _GMAIL
    if name not in headers:
        if known := next(filter(headers.__contains__, _MAY_HOLD_LABELS), None):
            hint = f"the mail has no labels. --label-column {known} takes them from that header."
            reading.label_hints.add(hint)
        return ()
    reading.used.add("--label-column")
    value = header(headers, name)
    if name.lower() not in _LISTS_LABELS:
        # A filter's verdict comes with its figures: "Yes, score=7.1 required=5.0".
        return (re.split("[,; ]", value)[0] if "=" in value else value,)
    labels = tuple(label.strip(' "') for label in value.split(","))
    if name.lower() != _GMAIL.lower() or reading.pick_label:
        return labels
    if not reading.label_column:
        advice = "--pick-label takes another of its labels."
        reading.note(f"labelled {{}} spam or ham by {_GMAIL}", "mail", place, advice)
    return ("spam" if "spam" in map(str.lower, labels) else "ham",)


def _cell_mail(text: str) -> bytes | None:
    """Return the bytes of a mail that a table holds as text, or None for any other text."""
    if ":" not in text[:200]:
        return None
    text = text.lstrip()
    data = text.encode(errors="replace")
    if not _is_mail(data) and not is_mbox(data):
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
