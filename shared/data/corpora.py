"""The corpora that are known by name."""

import logging
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files

from shared.data.delimited import read_delimited
from shared.data.download import CorpusUnavailableError, cache_path, fetch, find_local
from shared.data.files import read_files
from shared.data.labels import USUAL_CLASSES
from shared.data.table import Columns
from shared.decoding import decode, split_lines
from shared.messages import Message

logger = logging.getLogger(__name__)

ENRON_URL = "https://www2.aueb.gr/users/ion/data/enron-spam/preprocessed"
ENRON_SHA256 = {
    "enron1": "3d6a1fcced6c30b1701a3fd04c6b912d7046208f6ef6f4fdcf022f64bdc6c32f",
    "enron2": "9b5bf5c4844eb4ecead52de8c676ff8761c2d7037fdc175851c88ef52c827315",
    "enron3": "9321ca1c195b45b6f0fb795963a8020ff317e7ebac2c102205272f0b91a1ac0b",
    "enron4": "61be71c59d7e9fdf99df63b814ddbeb18e0c9e8a69ce691d8e4e8127ed3588aa",
    "enron5": "d7b839c2a7071b6d52f1d76be8d05e66733d872614475fad7522740d7c60540d",
    "enron6": "283f70c45a7d819e0b988536fbb8e21cc17c17a22998403c2255d2c38cbfc5a0",
}
# The same messages in the same order, as one table.
ENRON_COPY = "enron-spam/enron_spam_data.csv"
ENRON_COPY_URL = (
    "https://huggingface.co/datasets/SetFit/enron_spam/resolve/"
    "1916f66c89d52221ae33eb57d44498b4f3a5df22/enron_spam_data.csv"
)
ENRON_COPY_SHA256 = "009c86359b5bd6ec142a9b9ca85075ec864fd8c7c1c378c9a430e9427d0f7d57"
SMS_URL = "https://archive.ics.uci.edu/static/public/228/sms+spam+collection.zip"
SMS_SHA256 = "1587ea43e58e82b14ff1f5425c88e17f8496bfcdb67a583dbff9eefaf9963ce3"


def enron_set(number: int) -> list[Message]:
    """One of the six sets, each of which has its ham from one mailbox."""
    name = f"enron{number}"
    source = find_local(f"enron-spam/{name}") or fetch(
        f"enron-spam/{name}.tar.gz", f"{ENRON_URL}/{name}.tar.gz", ENRON_SHA256[name]
    )
    found = [
        Message(
            file.data.decode("latin-1").replace("\r\n", "\n"),
            file.path.parent.name,
            f"{name}/{file.path.parent.name}/{file.path.name}",
        )
        for file in read_files(source)
        if file.path.parent.name in USUAL_CLASSES
    ]
    if not found:
        raise CorpusUnavailableError(f"{source} has no messages in a ham or spam folder.")
    return found


def _enron() -> list[Message]:
    """From the publisher's archives, or from the copy if those fail or only the copy is at hand."""
    has_own_sets = find_local("enron-spam/enron1") or find_local("enron-spam/enron1.tar.gz")
    if not has_own_sets and (find_local(ENRON_COPY) or cache_path(ENRON_COPY).exists()):
        with suppress(CorpusUnavailableError):
            return _enron_copy()
    try:
        return [message for n in range(1, len(ENRON_SHA256) + 1) for message in enron_set(n)]
    except CorpusUnavailableError as first:
        try:
            messages = _enron_copy()
        except CorpusUnavailableError as second:
            raise CorpusUnavailableError(
                f"{first} The second source failed too. {second}"
            ) from None
        logger.warning("Took Enron from its second source, which has the same messages. %s", first)
        return messages


def _enron_copy() -> list[Message]:
    source = fetch(ENRON_COPY, ENRON_COPY_URL, ENRON_COPY_SHA256)
    text = "".join(decode(file.data, file.name, "utf-8") for file in read_files(source))
    table = read_delimited(text, str(source), Columns())
    if tuple(table.header or ())[:4] != ("Message ID", "Subject", "Message", "Spam/Ham"):
        raise CorpusUnavailableError(f"{source} is not the table of the Enron-Spam corpus.")
    return [
        Message(f"Subject: {row.cell(1)}\n{row.cell(2)}", row.cell(3), f"enron:{row.cell(0)}")
        for row in table.rows
    ]


def _sms() -> list[Message]:
    source = find_local("sms-spam/SMSSpamCollection") or fetch(
        "sms-spam/sms+spam+collection.zip", SMS_URL, SMS_SHA256
    )
    rows = [
        line.partition("\t")
        for file in read_files(source)
        if file.path.name == "SMSSpamCollection"
        for line in split_lines(decode(file.data, file.name))
        if line
    ]
    if not rows or any(label not in USUAL_CLASSES for label, _, _ in rows):
        raise CorpusUnavailableError(
            f"{source} is not the SMS Spam Collection, whose lines are ham or spam, a tab, a text."
        )
    return [Message(text, label, f"sms:{n}") for n, (label, _, text) in enumerate(rows, 1)]


def _sample() -> list[Message]:
    """Model-written messages: a file for each class, with a blank line between messages."""
    folder = files("shared.data") / "sample"
    return [
        Message(text, label, f"sample/{label}:{number}")
        for label in sorted(USUAL_CLASSES)
        for number, text in enumerate(
            (folder / f"{label}.txt").read_text("utf-8").strip().split("\n\n"), 1
        )
    ]


CORPORA: dict[str, Callable[[], list[Message]]] = {"enron": _enron, "sms": _sms, "sample": _sample}
