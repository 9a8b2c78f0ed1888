"""The service's routes. They only queue work, so they answer however busy the service is."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from attacker.attacks import ATTACKS, GENERATOR
from attacker.service import page
from attacker.service.metrics import ServiceMetrics
from attacker.service.page import choose_examples
from attacker.service.page.cards import card_line
from attacker.service.queue import BusyError, Task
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
CAUSE_NEEDS_KEY = "The generator failed. The log has the cause, and so has GET /options."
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

    def accept(requests: Sequence[AttackRequest]) -> list[list[Task]]:
        try:
            return service.submit(requests)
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

    async def as_finished(messages: list[list[Task]], http: Request) -> AsyncIterator[Task]:
        """Yield each task once it has its result. If the client hangs up, cancel the rest."""
        start, loop = time.monotonic(), asyncio.get_running_loop()
        waiting = {asyncio.wrap_future(task.result): task for each in messages for task in each}
        # A worker may be in a long step, or wait for the oracle, when a deadline comes.
        timers = {t: loop.call_later(t.deadline - start, queue.expire, t) for t in waiting.values()}
        leaving = asyncio.ensure_future(http.receive())
        try:
            while waiting:
                awaited: list[asyncio.Future[Any]] = [*waiting, leaving]
                await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
                if leaving.done():
                    return
                for done in [future for future in waiting if future.done()]:
                    done.result()
                    yield waiting.pop(done)
        finally:
            leaving.cancel()
            for task, timer in timers.items():
                task.result.cancel()
                timer.cancel()
        metrics.record(map(_response, messages), time.monotonic() - start)

    async def attack_all(requests: Sequence[AttackRequest], http: Request) -> list[AttackResponse]:
        messages = accept(requests)
        if len([task async for task in as_finished(messages, http)]) < sum(map(len, messages)):
            raise ProblemError(CLIENT_LEFT, "The client hung up.")
        return [*map(_response, messages)]

    @app.post("/attack", response_model=AttackResponse)
    async def attack(request: AttackRequest, http: Request) -> Response:
        """Rewrite one message. How it ended is in `status`, even if the budget or oracle failed."""
        return _json((await attack_all([request], http))[0])

    @app.post("/attack/batch", response_model=BatchResponse)
    async def attack_batch(request: BatchRequest, http: Request) -> Response:
        """One result for each message, in order."""
        return _json(BatchResponse(results=await attack_all(request.messages, http)))

    @app.post("/page/attack", include_in_schema=False)
    async def attack_for_page(request: AttackRequest, http: Request) -> Response:
        """A line for each attack as it ends, since a browser opens only six connections."""
        tasks = as_finished(accept([request]), http)
        lines = (await asyncio.to_thread(card_line, task, oracle) async for task in tasks)
        return StreamingResponse(lines, media_type="application/x-ndjson")

    @app.get("/options", response_model=Options)
    def options() -> Response:
        """The attacks and classes that a request may name, and messages to try."""
        attacks = [
            AttackOption(
                name=name,
                title=entry.title,
                sees=entry.sees,
                ready=name in service.attacks,
                obstacle=service.obstacle(name),
            )
            for name, entry in ATTACKS.items()
            if name in service.offered or (name == GENERATOR and service.generator_failure)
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

    @app.get("/health", response_model=Health)
    async def health() -> Response:
        if service.awaits_generator:
            return _json(Health(status="training", progress=progress(), queued=queue.queued))
        if cause := service.generator_failure:
            # This route needs no key, and an oracle's error may echo one of the user's messages.
            detail = CAUSE_NEEDS_KEY if api_key else cause
            return _json(Health(status="degraded", detail=detail, queued=queue.queued))
        return _json(Health(status="ready", queued=queue.queued))

    @app.get("/usage")
    def usage() -> Usage:
        """All that this run has served, restarts included. Training is not part of it."""
        return Usage(queries=oracle.spent, budget=oracle.budget)

    @app.get("/metrics", response_class=PlainTextResponse)
    def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


def _response(tasks: Sequence[Task]) -> AttackResponse:
    return AttackResponse.of([task.result.result() for task in tasks])


def _json(body: BaseModel) -> Response:
    """Answer in ASCII, since UTF-8 can't carry the lone surrogate that a cut-off emoji leaves."""
    return Response(json.dumps(body.model_dump()), media_type="application/json")
