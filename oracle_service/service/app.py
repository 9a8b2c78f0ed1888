"""The routes `/score`, `/usage` and `/health`, and running them in one process or several."""

import asyncio
import json
import re
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Response
from pydantic import BaseModel

from oracle_service.bridges.base import NoScore, Unavailable, failing_as
from oracle_service.bridges.digest import digest_of, recording_reads
from oracle_service.bridges.origin import origin_of, sources_behind
from oracle_service.bridges.spec import ModelSpec
from oracle_service.models.base import Classifier
from oracle_service.service.budget import Budget
from oracle_service.service.settings import ServiceSettings
from shared.bridging import DIGEST_IS, ORIGIN_IS, SCORING_AT, TEXTS_FAILED
from shared.terminal import printable
from shared.web import ProblemError, base_url, check_access, listen, new_api, serve
from shared.wire import PROBLEM_MEDIA_TYPE, ProblemType, ScoreRequest, ScoreResponse, Usage

# JSON can spell half of a surrogate pair, which is no character and breaks many tokenizers.
_SURROGATE = re.compile("[\ud800-\udfff]")
_BEYOND_A_BYTE = re.compile("[^\x00-\xff]")

Scores = dict[str, float]


class Health(BaseModel):
    """The service is up, and takes requests within these limits."""

    status: str = "ok"
    max_batch: int
    max_text_chars: int
    max_body_bytes: int


def create_app(classifier: Classifier, settings: ServiceSettings) -> FastAPI:
    budget = Budget(settings.budget, settings.usage_file)
    # Off the event loop, so that /health answers; in turn, since a model may not be thread-safe.
    turns = CapacityLimiter(settings.concurrency or 1)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with closing(budget):
            yield

    app = new_api(
        "dancin oracle",
        max_body_bytes=settings.max_body_bytes,
        api_key=settings.api_key,
        allowed_hosts=settings.allow_host,
        lifespan=lifespan,
    )

    def answer(texts: Sequence[str]) -> ScoreResponse:
        _spend(budget, len(texts))
        try:
            return ScoreResponse(scores=_scores(classifier, texts, settings))
        except NoScore as failure:
            raise ProblemError(500, f"No score: {failure}.") from failure

    def answer_one(text: str) -> Scores | NoScore | Unavailable:
        try:
            return _scores(classifier, [text], settings)[0]
        except (NoScore, Unavailable) as failure:
            return failure

    async def answer_each(texts: Sequence[str]) -> ScoreResponse | Response:
        await to_thread.run_sync(_spend, budget, len(texts))
        each = (to_thread.run_sync(answer_one, text, limiter=turns) for text in texts)
        return _gathered(await asyncio.gather(*each))

    @app.post("/score", response_model=ScoreResponse)
    async def score(request: ScoreRequest) -> ScoreResponse | Response:
        """The confidence in each class, for each text."""
        _check_limits(request.texts, settings)
        if not request.texts:
            return ScoreResponse(scores=[])
        if settings.concurrency:
            return await answer_each(request.texts)
        return await to_thread.run_sync(answer, request.texts, limiter=turns)

    @app.get("/usage")
    def usage() -> Usage:
        """The queries counted so far, and the budget."""
        return budget.usage()

    @app.get("/health")
    async def health() -> Health:
        """Needs no API key."""
        return Health.model_validate(settings, from_attributes=True)

    return app


def _check_limits(texts: Sequence[str], settings: ServiceSettings) -> None:
    if len(texts) > (limit := settings.max_batch):
        detail = f"The batch has {len(texts):,} texts, and the limit is {limit:,}."
        raise ProblemError(413, detail, ProblemType.BATCH_TOO_LARGE, limit=limit)
    for index, text in enumerate(texts):
        if len(text) > (limit := settings.max_text_chars):
            detail = f"texts[{index}] has {len(text):,} characters, and the limit is {limit:,}."
            raise ProblemError(413, detail, ProblemType.TEXT_TOO_LONG, limit=limit)
        if settings.mail == "raw" and _BEYOND_A_BYTE.search(text):
            detail = f"texts[{index}] is no raw mail: send each byte as one Latin-1 character."
            raise ProblemError(422, detail, ProblemType.INVALID_REQUEST)


def _spend(budget: Budget, queries: int) -> None:
    if not budget.spend(queries):
        usage = budget.usage()
        detail = (
            f"{usage.queries:,} of the budget's {usage.budget:,} queries are spent, "
            f"so this batch of {queries:,} was refused and not counted."
        )
        raise ProblemError(429, detail, ProblemType.BUDGET_EXHAUSTED, limit=usage.budget)


def _gathered(outcomes: Sequence[Scores | NoScore | Unavailable]) -> ScoreResponse | Response:
    """Make the response. If some texts failed, the problem still holds the others' scores."""
    failures = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
    if not failures:
        return ScoreResponse.model_validate({"scores": outcomes})
    if all(isinstance(outcome, Unavailable) for outcome in outcomes):
        raise ProblemError(503, f"No score: {failures[0]}.")
    problem = {
        "type": TEXTS_FAILED,
        "title": "Internal Server Error",
        "status": 500,
        "detail": f"No score for {len(failures):,} of {len(outcomes):,} texts: {failures[0]}.",
        "scores": [outcome if isinstance(outcome, dict) else None for outcome in outcomes],
        "errors": [None if isinstance(outcome, dict) else str(outcome) for outcome in outcomes],
    }
    return Response(json.dumps(problem), 500, media_type=PROBLEM_MEDIA_TYPE)


def _scores(
    classifier: Classifier, texts: Sequence[str], settings: ServiceSettings
) -> list[Scores]:
    whole = [text if text.isascii() else _SURROGATE.sub("\ufffd", text) for text in texts]
    with failing_as("the model"):
        scores = classifier.probabilities(whole)
    if not np.isfinite(scores).all():
        raise ProblemError(500, "The model gave a score that is not a number.")
    if settings.label_only:
        scores = np.eye(len(classifier.classes))[scores.argmax(axis=1)]
    elif settings.decimals is not None:
        scores = scores.round(settings.decimals)
    return [dict(zip(classifier.classes, row, strict=True)) for row in scores.tolist()]


def run_server(model: ModelSpec, settings: ServiceSettings) -> None:
    stderr = sys.stderr  # `dancin` waits for the start-up lines, and a model may silence the log.
    with ExitStack() as stack:
        listener = stack.enter_context(listen(settings.host, settings.port))
        check_access(listener, settings.api_key)
        # Loaded here even when each worker loads its own, so that a bad file is one clear error.
        with recording_reads() as reads:
            classifier = model.open()
        digest = digest_of(model.source, reads, sources_behind(classifier))
        if settings.workers > 1 and settings.usage_file is None:
            folder = stack.enter_context(TemporaryDirectory(prefix="dancin-oracle-"))
            settings = settings.model_copy(update={"usage_file": Path(folder) / "usage.sqlite"})
        Budget(settings.budget, settings.usage_file).close()  # Made before workers can race to.
        classes = ", ".join(classifier.classes) or "texts"
        lines = SCORING_AT.format(printable(classes), base_url(listener))
        lines += f"\n{ORIGIN_IS.format(json.dumps(asdict(origin_of(classifier))))}"
        print(f"{lines}\n{DIGEST_IS.format(digest or 'unknown')}", file=stderr, flush=True)
        if settings.workers == 1:
            serve(partial(create_app, classifier, settings), listener)
        else:
            del classifier
            serve(partial(_worker_app, model, settings), listener, settings.workers)


def _worker_app(model: ModelSpec, settings: ServiceSettings) -> FastAPI:
    return create_app(model.open(), settings)
