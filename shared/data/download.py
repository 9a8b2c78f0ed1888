"""The cache of downloaded corpora."""

import hashlib
import logging
import os
import time
from pathlib import Path

import httpx
from filelock import FileLock
from platformdirs import user_cache_path

from shared.errors import InputError

logger = logging.getLogger(__name__)

TIMEOUT = httpx.Timeout(5, connect=3)
MAX_DOWNLOAD_BYTES = 2**26
MAX_DOWNLOAD_SECONDS = 900


class CorpusUnavailableError(InputError):
    """A known corpus is not on this machine and can't be downloaded."""


def cache_dir() -> Path:
    """Where things that can be fetched or computed again are kept."""
    return Path(os.environ.get("DANCIN_CACHE_DIR") or user_cache_path("dancin")).expanduser()


def cache_path(place: str) -> Path:
    return cache_dir() / "data" / place


def fetch(place: str, publisher_url: str, sha256: str) -> Path:
    """The file that the data folder or the cache has at `place`, downloaded if neither has it.

    Only downloads are held to the checksum: the data folder is the user's own.
    """
    if local := find_local(place):
        return local
    path = cache_path(place)
    try:
        if not _is_intact(path, sha256):
            url = _address(place, publisher_url)
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{path}.lock"):
                if not _is_intact(path, sha256):
                    partial = path.with_name(f"{path.name}.partial")
                    partial.write_bytes(_download(place, url, sha256))
                    partial.replace(path)
    except OSError as error:
        reason = f"the cache {path.parent} can't be used ({error.strerror})"
        raise _unavailable(place, reason) from error
    return path


def find_local(place: str) -> Path | None:
    folder = os.environ.get("DANCIN_DATA_DIR")
    if folder and (path := Path(folder, place).expanduser()).exists():
        return path
    return None


def _is_intact(path: Path, sha256: str) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256


def _address(place: str, publisher_url: str) -> str:
    if mirror := os.environ.get("DANCIN_DATA_MIRROR"):
        return f"{mirror.rstrip('/')}/{place}"
    if os.environ.get("DANCIN_DATA_OFFLINE", "").lower() not in ("", "0", "false", "no"):
        raise _unavailable(place, "DANCIN_DATA_OFFLINE is set")
    return publisher_url


def _client(place: str) -> httpx.Client:
    try:
        return httpx.Client(
            headers={"User-Agent": "dancin"}, timeout=TIMEOUT, follow_redirects=True
        )
    # httpx's own words could quote a proxy's password.
    except (httpx.InvalidURL, ImportError, ValueError):
        reason = (
            "the proxy variables can't be used. HTTP_PROXY, HTTPS_PROXY and ALL_PROXY have to be "
            "http(s):// URLs, and NO_PROXY may hold no IPv6 range"
        )
    except OSError as error:
        reason = f"the certificates in SSL_CERT_FILE can't be loaded ({error.strerror})"
    raise _unavailable(place, reason)


def _download(place: str, url: str, sha256: str) -> bytes:
    data = bytearray()
    deadline = time.monotonic() + MAX_DOWNLOAD_SECONDS
    try:
        # A mirror's address may hold a password, so only its host is ever shown.
        host = httpx.URL(url).host or "DANCIN_DATA_MIRROR"
        with _client(place) as client, client.stream("GET", url) as response:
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
