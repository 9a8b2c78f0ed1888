"""The client's only I/O: a POST with a deadline and a size limit, which follows no redirect."""

import asyncio
import functools
import ipaddress
import os
import re
import ssl
import threading
import time
import urllib.request
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import httpx

from attacker.oracle.faults import Fault, Kind, excerpt, http_fault, problem_in
from attacker.oracle.secrets import Secrets
from attacker.oracle.settings import OracleSettings
from shared.bridging import TEXTS_FAILED
from shared.errors import InputError

DEFAULT_TOKEN_ENV = "DANCIN_ORACLE_API_KEY"
MAX_REPLY_BYTES = 16 << 20
KEEP_ALIVE_SECONDS = 1.5
"""Servers keep a connection for longer. A request lost to a closing one would cost its queries."""
RESERVED_HEADERS = ("user-agent", "content-length", "transfer-encoding")
HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")

T = TypeVar("T")


@dataclass
class Reply:
    """A body, or the fault that came in its place."""

    started: float = field(default_factory=time.monotonic)
    seconds: float = 0.0
    headers: httpx.Headers = field(default_factory=httpx.Headers)
    body: bytes = b""
    fault: Fault | None = None


class Transport:
    """Runs requests on a private event loop, where a dripping reply can be cut off.

    It uses httpx's transport and not its client, which would write each URL to the log. It sends
    no credentials but those in `headers`.
    """

    def __init__(
        self, settings: OracleSettings, secrets: Secrets, headers: Mapping[str, str]
    ) -> None:
        self._secrets, self._timeout = secrets, settings.timeout
        self._url = httpx.URL(settings.address).copy_with(userinfo=b"", fragment=None)
        self._headers = _with_usual_headers(headers)
        limits = httpx.Limits(
            max_connections=None,
            max_keepalive_connections=settings.concurrency,
            keepalive_expiry=KEEP_ALIVE_SECONDS,
        )
        # Loading the usual authorities takes 30 ms, so for plain HTTP nobody is trusted.
        needs_tls = self._url.scheme == "https" or settings.ca_file
        trusted = (
            _trusted(settings.ca_file) if needs_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )
        try:
            self._http = httpx.AsyncHTTPTransport(
                trusted, limits=limits, proxy=proxy_for(self._url)
            )
        except (ValueError, ImportError, httpx.InvalidURL):
            raise InputError("The proxy in the environment must be an http(s):// URL.") from None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="oracle", daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the event loop, from any other thread, and wait for its result."""
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, nothing more may be sent.

    def close(self) -> None:
        self.run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _close(self) -> None:
        requests = asyncio.all_tasks() - {asyncio.current_task()}
        for request in requests:
            request.cancel()
        await asyncio.gather(*requests, return_exceptions=True)
        await self._http.aclose()
        await self._loop.shutdown_asyncgens()

    async def post(self, body: bytes) -> Reply:
        reply, sent = Reply(), False

        async def trace(event: str, info: dict[str, Any]) -> None:
            nonlocal sent
            # A proxy's CONNECT carries no text.
            if event.endswith("send_request_headers.started"):
                sent = sent or info["request"].method == b"POST"

        request = httpx.Request(
            "POST", self._url, headers=self._headers, content=body, extensions={"trace": trace}
        )
        try:
            async with asyncio.timeout(self._timeout):
                await self._exchange(request, reply)
        except Fault as fault:
            reply.fault = fault
        except TimeoutError:
            cause = f"timed out: no {'full answer' if sent else 'connection'}"
            reply.fault = Fault(
                Kind.SLOW if sent else Kind.UNSENT, f"{cause} within {self._timeout:g} s"
            )
        except (httpx.HTTPError, OSError) as error:
            reply.fault = self._network_fault(error, sent)
        reply.seconds = time.monotonic() - reply.started
        return reply

    async def _exchange(self, request: httpx.Request, reply: Reply) -> None:
        response = await self._http.handle_async_request(request)
        reply.headers, body = response.headers, bytearray()
        try:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    break
        finally:
            await response.aclose()
        status = response.status_code
        # This error of `dancin-oracle` still holds a score or a cause for each text.
        has_results = status == 500 and problem_in(bytes(body)).get("type") == TEXTS_FAILED
        if not response.is_success and not has_results:
            raise http_fault(status, reply.headers, bytes(body), self._secrets)
        if len(body) > MAX_REPLY_BYTES:
            raise Fault(Kind.GARBLED, f"the answer is endless, or over {MAX_REPLY_BYTES >> 20} MiB")
        reply.body = bytes(body)

    def _network_fault(self, error: BaseException, sent: bool) -> Fault:
        root = error
        while not isinstance(root, ssl.SSLError) and (deeper := root.__cause__ or root.__context__):
            root = deeper
        said = excerpt(str(root) or str(error) or type(error).__name__, self._secrets)
        if isinstance(root, ConnectionRefusedError):
            said = "connection refused"
        if sent:
            return Fault(Kind.BUSY, f"the connection broke: {said}")
        untrusted = isinstance(root, ssl.SSLCertVerificationError)
        advice = "name a private certificate authority with --ca-file" if untrusted else ""
        return Fault(Kind.UNSENT, f"can't connect: {said}", advice=advice)


def oracle_headers(
    settings: OracleSettings, secrets: Secrets, own: Mapping[str, str]
) -> dict[str, str]:
    """Return a format's `own` headers, with the oracle's credentials."""
    extra = dict(own)
    for name in own:
        if not HEADER_NAME.fullmatch(name) or name.lower() in RESERVED_HEADERS:
            raise InputError(f"The oracle config can't set the header {name!r}.")
    if secrets.basic_auth and not settings.token_env:
        extra["Authorization"] = secrets.basic_auth
    elif settings.token_env or os.environ.get(DEFAULT_TOKEN_ENV, "").strip():
        token = secrets.read(settings.token_env or DEFAULT_TOKEN_ENV, "--token-env")
        extra["Authorization"] = f"Bearer {token}"
    for name, variable in settings.header_env.items():
        if not HEADER_NAME.fullmatch(name):
            raise InputError("--header-env takes NAME=VARIABLE, such as X-Api-Key=MY_KEY.")
        if name.lower() in RESERVED_HEADERS:
            raise InputError(f"--header-env can't set {name}: dancin sets it.")
        extra[name] = secrets.read(variable, f"the header {name}")
    return extra


def _with_usual_headers(extra: Mapping[str, str]) -> httpx.Headers:
    headers = httpx.Headers(
        {
            # Some servers compare these two as whole strings, so they carry no charset.
            "Content-Type": "application/json",
            "Accept": "application/json",
            "Accept-Encoding": "identity",
            "User-Agent": f"dancin/{version('dancin')} (classifier robustness test)",
        }
    )
    for name, value in extra.items():
        if not (value.isascii() and value.isprintable()):
            raise InputError(f"The value of the header {name} must be one line of ASCII.")
        headers[name] = value
    return headers


@functools.cache
def _trusted(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file) if ca_file else httpx.create_ssl_context()
    except OSError as error:
        source = ca_file or "SSL_CERT_FILE"
        raise InputError(f"Can't read certificates from {source}: {error.strerror}.") from None


def proxy_for(url: httpx.URL) -> str | None:
    """Return the proxy for a URL. `NO_PROXY` may also hold networks and `*.domain` patterns."""
    proxies = urllib.request.getproxies()
    exempt = [entry.strip() for entry in proxies.get("no", "").split(",")]
    try:
        address = ipaddress.ip_address(url.host)
    except ValueError:
        direct = url.host == "localhost"
    else:
        direct = address.is_loopback
        for entry in exempt:
            with suppress(ValueError):
                direct |= address in ipaddress.ip_network(entry, strict=False)
    direct |= any(fnmatchcase(url.host, entry.lower()) for entry in exempt if "*" in entry)
    if direct or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return proxies.get(url.scheme) or proxies.get("all")
