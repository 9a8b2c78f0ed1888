"""The routes. They only hand messages to the worker, so they answer while it is busy."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from attacker.results import Result
from attacker.service import page
from attacker.service.metrics import ServiceMetrics
from attacker.service.schemas import (
    MAX_BODY_BYTES,
    AttackRequest,
    BatchRequest,
    BatchResponse,
    Health,
    TrainingProgress,
)
from attacker.service.worker import AttackFailedError, QueueFullError, Worker
from shared.errors import InputError
from shared.web import ProblemError, new_api
from shared.wire import ProblemType, Usage

QUEUE_FULL = "urn:dancin:problem:queue-full"
NOT_READY = "urn:dancin:problem:not-ready"


@dataclass
class Service:
    """What the routes see. `worker` is None until training has ended."""

    budget: int | None
    worker: Worker | None = None
    spent: Callable[[], int] = lambda: 0
    progress: TrainingProgress | None = None

    def report(self, stage: str, done: int, total: int) -> None:
        self.progress = TrainingProgress(stage=stage, done=done, total=total)

    @property
    def queued(self) -> int:
        return self.worker.queued if self.worker else 0

    def require_worker(self) -> Worker:
        if self.worker is None:
            detail = "The generator is still being trained. GET /health shows how far it is."
            raise ProblemError(503, detail, NOT_READY, headers={"Retry-After": "10"})
        return self.worker


def create_app(service: Service, api_key: str | None = None) -> FastAPI:
    app = new_api(
        "dancin",
        max_body_bytes=MAX_BODY_BYTES,
        api_key=api_key,
        open_paths=("/", "/health", "/openapi.json"),
    )
    app.include_router(page.router)
    metrics = ServiceMetrics(lambda: service.spent(), lambda: service.queued, service.budget)

    async def attack_all(requests: Sequence[AttackRequest]) -> list[Result]:
        worker, start = service.require_worker(), time.monotonic()
        try:
            results = await asyncio.gather(*map(asyncio.wrap_future, worker.submit(requests)))
        except AttackFailedError:
            raise ProblemError(500, "The attack failed. The service's log has the cause.") from None
        except InputError as error:
            raise ProblemError(422, str(error), ProblemType.INVALID_REQUEST) from None
        except QueueFullError:
            metrics.refusals.inc()
            detail = f"The queue holds {worker.capacity} messages and has no room for these."
            raise ProblemError(
                429, detail, QUEUE_FULL, limit=worker.capacity, headers={"Retry-After": "1"}
            ) from None
        metrics.record(results, time.monotonic() - start)
        return results

    @app.post("/attack")
    async def attack(request: AttackRequest) -> Result:
        """Rewrite one message. How it ended is in `status`, even if the budget or oracle failed."""
        return (await attack_all([request]))[0]

    @app.post("/attack/batch")
    async def attack_batch(request: BatchRequest) -> BatchResponse:
        """One result for each message, in order."""
        return BatchResponse(results=await attack_all(request.messages))

    @app.get("/health")
    async def health() -> Health:
        if service.worker is None:
            return Health(status="training", progress=service.progress)
        return Health(status="ready", queued=service.queued)

    @app.get("/usage")
    def usage() -> Usage:
        """All that this run has served, restarts included. Training is not part of it."""
        service.require_worker()
        return Usage(queries=service.spent(), budget=service.budget)

    @app.get("/metrics", response_class=PlainTextResponse)
    def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app
