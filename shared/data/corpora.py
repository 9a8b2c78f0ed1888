"""Find, download and read the corpora that are known by name.

Libraries and readers are imported where they are needed, so that a command starts without them.
"""

import hashlib
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from shared.data.files import read_files
from shared.data.labels import USUAL_CLASSES
from shared.data.reading import Entry, Reading
from shared.decoding import decode, split_lines
from shared.errors import InputError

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

CONNECT_SECONDS, SILENCE_SECONDS, MAX_DOWNLOAD_SECONDS = 3, 5, 900
MAX_DOWNLOAD_BYTES = 2**26


class CorpusUnavailableError(InputError):
    """A known corpus is not on this machine and can't be downloaded."""


def cache_dir() -> Path:
    """Return the folder for things that can be fetched or computed again."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("DANCIN_CACHE_DIR") or user_cache_path("dancin")).expanduser()


def _enron() -> list[Entry]:
    """Read the publisher's archives, or the copy if those fail or only the copy is at hand."""
    has_own_sets = _local("enron-spam/enron1") or _local("enron-spam/enron1.tar.gz")
    if not has_own_sets and (_local(ENRON_COPY) or (cache_dir() / "data" / ENRON_COPY).exists()):
        with suppress(CorpusUnavailableError):
            return _enron_copy()
    try:
        return [entry for name in ENRON_SHA256 for entry in _enron_set(name)]
    except CorpusUnavailableError as first:
        try:
            entries = _enron_copy()
        except CorpusUnavailableError as error:
            raise CorpusUnavailableError(f"{first} The second source failed too. {error}") from None
        logger.warning("Took Enron from its second source, which has the same messages. %s", first)
        return entries


def _enron_set(name: str) -> list[Entry]:
    place, url = f"enron-spam/{name}", f"{ENRON_URL}/{name}.tar.gz"
    source = _local(place) or _fetch(f"{place}.tar.gz", url, ENRON_SHA256[name])
    entries = []
    for file in read_files(source):
        if (label := file.path.parent.name) in USUAL_CLASSES:
            text = file.data.decode("latin-1").replace("\r\n", "\n")
            entries.append(Entry(text, (label,), f"{name}/{label}/{file.path.name}"))
    if not entries:
        raise CorpusUnavailableError(f"{source} has no messages in a ham or spam folder.")
    return entries


def _enron_copy() -> list[Entry]:
    from shared.data.spreadsheets import read_delimited

    source = _fetch(ENRON_COPY, ENRON_COPY_URL, ENRON_COPY_SHA256)
    text = "".join(decode(file.data, file.name, "utf-8") for file in read_files(source))
    table = read_delimited(text, str(source), Reading("enron"))
    if table.header[:4] != ["Message ID", "Subject", "Message", "Spam/Ham"]:
        raise CorpusUnavailableError(f"{source} is not the table of the Enron-Spam corpus.")
    return [
        Entry(f"Subject: {row.cell(1)}\n{row.cell(2)}", (row.cell(3),), f"enron:{row.cell(0)}")
        for row in table.rows
    ]


def _sms() -> list[Entry]:
    archive = "sms-spam/sms+spam+collection.zip"
    source = _local("sms-spam/SMSSpamCollection") or _fetch(archive, SMS_URL, SMS_SHA256)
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
    return [Entry(text, (label,), f"sms:{n}") for n, (label, _, text) in enumerate(rows, 1)]


def _sample() -> list[Entry]:
    """Read the model-written sample: a file for each class, with a blank line between messages."""
    entries = []
    for label in sorted(USUAL_CLASSES):
        path = Path(__file__).parent / "sample" / f"{label}.txt"
        for number, text in enumerate(path.read_text("utf-8").strip().split("\n\n"), 1):
            entries.append(Entry(text, (label,), f"sample/{label}:{number}"))
    return entries


CORPORA: dict[str, Callable[[], list[Entry]]] = {"enron": _enron, "sms": _sms, "sample": _sample}


def _local(place: str) -> Path | None:
    """Return `place` in the data folder if it exists. The user's own files need no checksum."""
    folder = os.environ.get("DANCIN_DATA_DIR")
    return path if folder and (path := Path(folder, place).expanduser()).exists() else None


def _fetch(place: str, url: str, sha256: str) -> Path:
    """Return the file at `place` in the data folder or the cache, downloading it if need be."""
    if local := _local(place):
        return local
    from filelock import FileLock

    path = cache_dir() / "data" / place

    def is_cached() -> bool:
        return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256

    try:
        if is_cached():
            return path
        if mirror := os.environ.get("DANCIN_DATA_MIRROR"):
            url = f"{mirror.rstrip('/')}/{place}"
        elif os.environ.get("DANCIN_DATA_OFFLINE", "").lower() not in ("", "0", "false", "no"):
            raise _unavailable(place, "DANCIN_DATA_OFFLINE is set")
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not is_cached():  # Another process may have downloaded it meanwhile.
                partial = path.with_name(f"{path.name}.partial")
                partial.write_bytes(_download(place, url, sha256))
                partial.replace(path)
    except OSError as error:
        reason = f"the cache {path.parent} can't be used ({error.strerror})"
        raise _unavailable(place, reason) from error
    return path


def _download(place: str, url: str, sha256: str) -> bytes:
    import httpx

    timeout = httpx.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS)
    try:
        client = httpx.Client(
            headers={"User-Agent": "dancin"}, timeout=timeout, follow_redirects=True
        )
    # httpx's own words could quote a proxy's password.
    except (httpx.InvalidURL, ImportError, ValueError):
        reason = (
            "the proxy variables can't be used. HTTP_PROXY, HTTPS_PROXY and ALL_PROXY have to be "
            "http(s):// URLs, and NO_PROXY may hold no IPv6 range"
        )
        raise _unavailable(place, reason) from None
    except OSError as error:
        reason = f"the certificates in SSL_CERT_FILE can't be loaded ({error.strerror})"
        raise _unavailable(place, reason) from None
    data, deadline = bytearray(), time.monotonic() + MAX_DOWNLOAD_SECONDS
    try:
        # A mirror's address may hold a password, so only its host is ever shown.
        host = httpx.URL(url).host or "DANCIN_DATA_MIRROR"
        with client, client.stream("GET", url) as response:
            if not response.is_success:
                raise _unavailable(place, f"{host} answered with status {response.status_code}")
            logger.info("Downloading %s from %s.", place, host)
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > MAX_DOWNLOAD_BYTES or time.monotonic() > deadline:
                    raise _unavailable(place, f"the download from {host} doesn't end")
    except httpx.InvalidURL as error:
        raise _unavailable(place, "DANCIN_DATA_MIRROR is not a URL") from error
    except httpx.HTTPError as error:
        raise _unavailable(place, f"the download from {host} failed ({error})") from error
    if hashlib.sha256(data).hexdigest() != sha256:
        raise _unavailable(place, f"the file from {host} has the wrong checksum")
    return bytes(data)


def _unavailable(place: str, reason: str) -> CorpusUnavailableError:
    return CorpusUnavailableError(
        f"Can't get {place}: {reason}. Put a copy under the folder that DANCIN_DATA_DIR names."
    )
