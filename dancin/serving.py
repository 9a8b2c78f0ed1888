"""Serve a model in memory on loopback, from a thread of the caller's process."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import uvicorn
from fastapi import FastAPI

from attacker.core.errors import OracleError
from attacker.oracle.settings import OracleSettings, ServedModel
from oracle_service.bridges import base
from oracle_service.bridges.digest import digest_in_memory
from oracle_service.bridges.origin import origin_of
from oracle_service.bridges.spec import ModelSpec
from oracle_service.models.base import Classifier, Floats
from oracle_service.service.app import create_app
from oracle_service.service.settings import ServiceSettings
from shared.web import base_url, listen

LONGEST_WAIT = 1
"""The seconds that a model gets to finish its batch when the call ends, as after Ctrl-C."""
FIRST_TRIES = 4
"""A model that fails this often before its first answer is not waited for."""
_CONTRACT = "It has to take a list of texts, and return a list with an answer for each."


@contextmanager
def serving(model: Any, settings: OracleSettings) -> Iterator[OracleSettings]:
    """Yield `settings` with the address at which `model` answers."""
    classifier = ModelSpec(
        model,
        classes=tuple(settings.model_classes),
        threshold=settings.model_threshold,
        independent=settings.independent,
    ).open()
    digest, origin = digest_in_memory(model, classifier), origin_of(classifier)
    with listen("127.0.0.1", 0) as listener:
        served = ServedModel(f"{base_url(listener)}/score", digest, origin=origin)
        watched: Any = _Watched(classifier, served)
        base.log.addFilter(watched)
        try:
            with _running(create_app(watched, ServiceSettings(mail=settings.mail)), listener):
                yield settings.served_as(served)
        except OracleError as error:
            raise error from watched.cause or error.__cause__
        finally:
            base.log.removeFilter(watched)


@contextmanager
def _running(app: FastAPI, listener: socket.socket) -> Iterator[None]:
    """Answer on an event loop of its own, since the caller's thread may be running one."""
    # Without a log_config, uvicorn leaves the caller's logging as it is.
    config = uvicorn.Config(
        app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=LONGEST_WAIT
    )
    server = uvicorn.Server(config)

    def run() -> None:
        with closing(asyncio.new_event_loop()) as loop:
            loop.run_until_complete(server.serve([listener]))

    thread = threading.Thread(target=run, name="model", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2 * LONGEST_WAIT)


class _Watched:
    """A model whose exceptions are logged once, and which is given up if it never answers."""

    def __init__(self, model: Classifier, served: ServedModel) -> None:
        self._model, self._served = model, served
        self._has_answered, self._failures = False, 0
        self.cause: BaseException | None = None

    @property
    def classes(self) -> list[str]:
        return self._model.classes

    def probabilities(self, texts: Sequence[str]) -> Floats:
        try:
            with base.failing_as("the model"):
                scores = self._model.probabilities(texts)
        except base.NoScore as failure:
            self.cause, self._failures = failure.__cause__, self._failures + 1
            if self._failures >= FIRST_TRIES and not self._has_answered:
                self._served.death = f"The model gave no answer: {failure}. {_CONTRACT}"
            raise
        self._has_answered = True
        return scores

    def filter(self, _: logging.LogRecord) -> bool:
        """Log one traceback at most. A model that never answers has it in the error instead."""
        return self._has_answered and self.cause is None
