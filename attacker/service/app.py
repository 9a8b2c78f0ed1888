"""The routes. They only hand messages on, so they answer however busy the service is."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from attacker.api.serving import GENERATOR, AttackService, NotReadyError, QueueFullError
from attacker.service import page
from attacker.service.examples import choose_examples
from attacker.service.metrics import ServiceMetrics
from attacker.service.schemas import (
    MAX_BODY_BYTES,
    AttackOption,
    AttackRequest,
    AttackResponse,
    BatchRequest,
    BatchResponse,
    Health,
    Options,
    TrainingProgress,
)
from shared.errors import InputError
from shared.web import ProblemError, new_api
from shared.wire import ProblemType, Usage

QUEUE_FULL = "urn:dancin:problem:queue-full"
NOT_READY = "urn:dancin:problem:not-ready"
CLIENT_LEFT = 408
"""The status of an answer that nobody will read."""


def create_app(
    service: AttackService,
    api_key: str | None = None,
    progress: Callable[[], TrainingProgress | None] = lambda: None,
    allowed_hosts: Collection[str] = (),
) -> FastAPI:
    app = new_api(
        "dancin",
        max_body_bytes=MAX_BODY_BYTES,
        api_key=api_key,
        allowed_hosts=allowed_hosts,
        open_paths=("/", "/health", "/openapi.json"),
    )
    app.include_router(page.router)
    oracle, queue = service.oracle, service.dispatcher
    metrics = ServiceMetrics(lambda: oracle.spent, lambda: queue.queued, oracle.budget)

    async def attack_all(requests: Sequence[AttackRequest], http: Request) -> list[AttackResponse]:
        start = time.monotonic()
        try:
            futures = service.submit(requests)
        except InputError as error:
            raise ProblemError(422, str(error), ProblemType.INVALID_REQUEST) from None
        except NotReadyError:
            detail = (
                "The generator is still being trained, and GET /health shows how far it is. "
                'The others work already: name them in "attacks".'
            )
            raise ProblemError(503, detail, NOT_READY, headers={"Retry-After": "10"}) from None
        except QueueFullError:
            metrics.refusals.inc()
            detail = f"The queue holds {queue.capacity} messages and has no room for these."
            raise ProblemError(
                429, detail, QUEUE_FULL, limit=queue.capacity, headers={"Retry-After": "1"}
            ) from None
        every = [future for each in futures for future in each]
        try:
            await _unless_client_leaves(asyncio.gather(*map(asyncio.wrap_future, every)), http)
        finally:
            for future in every:
                future.cancel()
        results = [AttackResponse.of([future.result() for future in each]) for each in futures]
        metrics.record(results, time.monotonic() - start)
        return results

    @app.post("/attack", response_model=AttackResponse)
    async def attack(request: AttackRequest, http: Request) -> Response:
        """Rewrite one message. How it ended is in `status`, even if the budget or oracle failed."""
        return _json((await attack_all([request], http))[0])

    @app.post("/attack/batch", response_model=BatchResponse)
    async def attack_batch(request: BatchRequest, http: Request) -> Response:
        """One result for each message, in order."""
        return _json(BatchResponse(results=await attack_all(request.messages, http)))

    @app.get("/options", response_model=Options)
    def options() -> Response:
        """The attacks and classes that a request may name, and messages to try."""
        attacks = [
            AttackOption(
                name=name, title=title, sees=sees, ready=name != GENERATOR or service.has_generator
            )
            for name, (title, sees) in service.attacks.items()
        ]
        goal = service.usual_goal
        label, target = (goal.label, goal.target) if goal else (None, None)
        offered = Options(
            attacks=attacks,
            classes=service.class_names,
            label=label,
            target_label=target,
            max_seconds=service.settings.max_seconds,
            examples=choose_examples(service.messages, label),
        )
        return _json(offered)

    @app.get("/health")
    async def health() -> Health:
        if service.awaits_generator:
            return Health(status="training", progress=progress(), queued=queue.queued)
        return Health(status="ready", queued=queue.queued)

    @app.get("/usage")
    def usage() -> Usage:
        """All that this run has served, restarts included. Training is not part of it."""
        return Usage(queries=oracle.spent, budget=oracle.budget)

    @app.get("/metrics", response_class=PlainTextResponse)
    def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


async def _unless_client_leaves(work: Awaitable[Any], http: Request) -> None:
    """Once the body is read, the only thing left to receive is the hang-up."""
    done, leaving = asyncio.ensure_future(work), asyncio.ensure_future(http.receive())
    try:
        await asyncio.wait([done, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not done.done():
            raise ProblemError(CLIENT_LEFT, "The client hung up.")
    finally:
        leaving.cancel()
        done.add_done_callback(lambda ended: ended.cancelled() or ended.exception())


def _json(body: BaseModel) -> Response:
    """Escaped to ASCII, since UTF-8 can't carry the half of an emoji that a cut-off text has."""
    return Response(json.dumps(body.model_dump()), media_type="application/json")
