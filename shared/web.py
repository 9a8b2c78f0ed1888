"""What both HTTP services do alike: problem documents, a body limit, access checks, start-up."""

import hmac
import ipaddress
import json
import logging
import re
import socket
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from http import HTTPStatus
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.supervisors import Multiprocess

from shared.errors import InputError
from shared.signals import LONGEST_EXIT, ending_within
from shared.wire import PROBLEM_MEDIA_TYPE, Problem, ProblemType

logger = logging.getLogger(__name__)

_NAME_AND_PORT = re.compile(r"([\w.*-]+?)\.?(?::\d+)?")
_PROBLEM_IN_OPENAPI: dict[str, Any] = {
    "description": "An RFC 9457 problem document",
    "content": {PROBLEM_MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
}


class ProblemError(HTTPException):
    """Raise it in a route to answer with a problem document."""

    def __init__(
        self,
        status: int,
        detail: str,
        kind: str = "about:blank",
        *,
        limit: int | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(status, detail, headers)
        self.kind = kind
        self.limit = limit

    def response(self) -> Response:
        status = self.status_code
        problem = {"type": self.kind, "title": HTTPStatus(status).phrase, "status": status}
        problem["detail"] = self.detail
        if self.limit is not None:
            problem["limit"] = self.limit
        # json.dumps escapes a lone surrogate quoted from the request; UTF-8 could not carry it.
        return Response(json.dumps(problem), status, self.headers, PROBLEM_MEDIA_TYPE)


def new_api(
    title: str,
    *,
    max_body_bytes: int,
    api_key: str | None = None,
    allowed_hosts: Collection[str] = (),
    open_paths: Collection[str] = ("/health", "/openapi.json"),
    **options: Any,
) -> FastAPI:
    """Make an app whose every error is a problem document. `options` go to `FastAPI`.

    With an `api_key`, all but `open_paths` need `Authorization: Bearer KEY` or `X-API-Key: KEY`.
    Every path answers only to localhost, IP addresses and `allowed_hosts`, from `host_names`.
    """
    app = FastAPI(
        title=title,
        docs_url=None,  # Both viewers load scripts from other hosts.
        redoc_url=None,
        responses={"4XX": _PROBLEM_IN_OPENAPI, "5XX": _PROBLEM_IN_OPENAPI},
        **options,
    )
    for error_type in (HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(error_type, _answer_error)
    app.add_middleware(_Gate, ("localhost", *allowed_hosts), api_key, open_paths, max_body_bytes)
    return app


async def _answer_error(_: Request, error: Exception) -> Response:
    if isinstance(error, ProblemError):
        return error.response()
    if isinstance(error, HTTPException):
        return ProblemError(error.status_code, error.detail, headers=error.headers).response()
    if isinstance(error, RequestValidationError):
        return ProblemError(422, _describe_invalid(error), ProblemType.INVALID_REQUEST).response()
    return ProblemError(500, "The service failed. Its log has the cause.").response()


def _describe_invalid(error: RequestValidationError) -> str:
    if isinstance(error.body, bytes):
        return "Send the body as JSON, with the header Content-Type: application/json."
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))[:100]}: {fault['msg']}" for fault in error.errors()[:3]
    )


@dataclass
class _Gate:
    """Checks a request's host name, key and declared size before any of its body is read."""

    app: ASGIApp
    hosts: Collection[str]
    api_key: str | None = field(repr=False)
    open_paths: Collection[str]
    max_body_bytes: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, received = Headers(scope=scope), 0
        try:
            self._check_host(scope, headers)
            self._check_key(scope, headers)
            declared = headers.get("content-length", "")
            self._check_size(int(declared) if declared.isdecimal() else 0)
        except ProblemError as refusal:
            return await refusal.response()(scope, receive, send)

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(received)
            return message

        return await self.app(scope, receive_within_limit, send)

    def _check_host(self, scope: Scope, headers: Headers) -> None:
        """Stop DNS rebinding, by which a web page reaches a local service under the page's name."""
        host = headers.get("host", "localhost")  # Browsers always send one.
        name = _host_name(host) or ""
        # A socket's own name is an IP address. An in-process client's is the one that it asks for.
        own = scope.get("server") or ()
        if not (_is_address(host) or name in own or any(fnmatchcase(name, n) for n in self.hosts)):
            detail = (
                f"This service does not answer to the host name {(name or host)[:100]!r}. "
                "If the name is yours, start the service with --allow-host NAME."
            )
            raise ProblemError(403, detail, ProblemType.HOST_NOT_ALLOWED)

    def _check_key(self, scope: Scope, headers: Headers) -> None:
        if not self.api_key or scope["path"] in self.open_paths:
            return
        key = self.api_key.encode(errors="surrogateescape")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        offers = (token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
        if not any(hmac.compare_digest(offer.encode("latin-1"), key) for offer in offers):
            detail = "Send the API key as 'Authorization: Bearer KEY' or 'X-API-Key: KEY'."
            challenge = {"WWW-Authenticate": "Bearer"}
            raise ProblemError(401, detail, ProblemType.UNAUTHORIZED, headers=challenge)

    def _check_size(self, size: int) -> None:
        if size > (limit := self.max_body_bytes):
            detail = f"The body is larger than the limit of {limit:,} bytes."
            raise ProblemError(413, detail, ProblemType.BODY_TOO_LARGE, limit=limit)


def host_names(host: str, allowed: Collection[str] | None) -> tuple[str, ...]:
    """Return the names in `--host` and `--allow-host`. In them, `*` stands for any characters."""
    names = []
    for given in " ".join([host, *(allowed or ())]).replace(",", " ").split():
        if name := _host_name(given):
            names.append(name)
        elif not _is_address(given):
            raise InputError(
                f"--host and --allow-host take a name such as filter.example.com, not {given!r}."
            )
    return tuple(names)


def _host_name(host: str) -> str | None:
    """Return the name in lower case, with no port or final dot, or None if `host` is no name."""
    match = _NAME_AND_PORT.fullmatch(host.lower())
    return match[1] if match else None


def _is_address(host: str) -> bool:
    """Whether `host` is an IP address, with or without a port."""
    try:
        ipaddress.ip_address(re.sub(r"^\[(.*)\](?::\d+)?$|^([^:]*):\d+$", r"\1\2", host))
    except ValueError:
        return False
    return True


def listen(host: str, port: int) -> socket.socket:
    """Take a port, or any free one for port 0. Do it early: a taken port is a common mistake."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(
            f"Can't listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from error
    # Connections inherit it. Without it, a small answer can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def check_access(listener: socket.socket, api_key: str | None) -> None:
    """Refuse a blank key, and warn of a service that other machines can use without one.

    An empty environment variable reaches here as None: the command line takes it for unset.
    """
    if api_key is not None and not api_key.strip():
        raise InputError(
            "--api-key is empty, as it is when a shell variable is unset. "
            "Give a key, or leave the option out to serve without one."
        )
    host = listener.getsockname()[0]
    if api_key is None and not ipaddress.ip_address(host).is_loopback:
        logger.warning(
            "Listening on %s with no --api-key: anyone who can reach this port can use it.", host
        )


def base_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        with ending_within():  # uvloop has just disconnected the command's own watchdog.
            await super().serve(sockets)


def serve(make_app: Callable[[], ASGIApp], listener: socket.socket, workers: int = 1) -> None:
    """Answer requests until Ctrl-C or SIGTERM. For several workers, `make_app` must pickle."""
    config = uvicorn.Config(
        make_app,
        factory=True,
        workers=workers,
        log_level="warning",
        ws="none",  # No route is a WebSocket, and the library takes time to import.
        timeout_graceful_shutdown=LONGEST_EXIT - 2,
        timeout_worker_healthcheck=60,  # A worker is silent while it imports its libraries.
    )
    with listener:
        if workers == 1:
            _Server(config).run([listener])
        else:
            Multiprocess(config, sockets=[listener]).run()
