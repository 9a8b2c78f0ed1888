"""The service's routes. They only queue work, so they answer however busy the service is."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from attacker.attacks import ATTACKS
from attacker.core.attack import Ending
from attacker.service import page
from attacker.service.metrics import ServiceMetrics
from attacker.service.page import choose_examples
from attacker.service.queue import OUT_OF_TIME, BusyError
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
from attacker.service.state import AttackService, NotReadyError
from shared.errors import InputError
from shared.web import ProblemError, new_api
from shared.wire import ProblemType, Usage

QUEUE_FULL = "urn:dancin:problem:queue-full"
NOT_READY = "urn:dancin:problem:not-ready"
CLIENT_LEFT = 408
"""The status of the answer to a client that has hung up."""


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
    oracle, queue = service.oracle, service.queue
    metrics = ServiceMetrics(lambda: oracle.spent, lambda: queue.queued, oracle.budget)

    async def attack_all(requests: Sequence[AttackRequest], http: Request) -> list[AttackResponse]:
        start = time.monotonic()
        try:
            tasks = service.submit(requests)
        except InputError as error:
            raise ProblemError(422, str(error), ProblemType.INVALID_REQUEST) from None
        except NotReadyError:
            detail = (
                "The generator is still being trained, and GET /health shows how far it is. "
                'The others work already: name them in "attacks".'
            )
            raise ProblemError(503, detail, NOT_READY, headers={"Retry-After": "10"}) from None
        except BusyError as error:
            metrics.refusals.inc()
            headers = {"Retry-After": str(error.retry_after)}
            raise ProblemError(
                429, str(error), QUEUE_FULL, limit=queue.capacity, headers=headers
            ) from None
        every, loop = [task for each in tasks for task in each], asyncio.get_running_loop()
        # A worker may be in a long step, or wait for the oracle, when a deadline comes.
        timers = [
            loop.call_later(task.deadline - start, task.finish, Ending("held", OUT_OF_TIME))
            for task in every
        ]
        try:
            work = asyncio.gather(*(asyncio.wrap_future(task.result) for task in every))
            await _unless_client_leaves(work, http)
        finally:
            for task, timer in zip(every, timers, strict=True):
                task.result.cancel()
                timer.cancel()
        results = [AttackResponse.of([task.result.result() for task in each]) for each in tasks]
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
                name=name, title=entry.title, sees=entry.sees, ready=name in service.attacks
            )
            for name, entry in ATTACKS.items()
            if name in service.offered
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
    """Wait for `work`, and raise if the client hangs up first."""
    done, leaving = asyncio.ensure_future(work), asyncio.ensure_future(http.receive())
    try:
        await asyncio.wait([done, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not done.done():
            raise ProblemError(CLIENT_LEFT, "The client hung up.")
    finally:
        leaving.cancel()
        done.add_done_callback(lambda ended: ended.cancelled() or ended.exception())


def _json(body: BaseModel) -> Response:
    """Answer in ASCII, since UTF-8 can't carry the lone surrogate that a cut-off emoji leaves."""
    return Response(json.dumps(body.model_dump()), media_type="application/json")
