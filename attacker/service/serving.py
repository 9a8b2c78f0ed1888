"""Run the service. HTTP gets a thread, and training keeps the main one, which handles signals."""

import logging
import socket
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

import uvicorn

from attacker.api import Rewriter
from attacker.engine.training import Hooks
from attacker.service.app import create_app
from attacker.service.schemas import TrainingProgress
from attacker.service.state import AttackService
from shared.errors import DancinError
from shared.signals import LONGEST_EXIT, call_later, ending_within
from shared.web import base_url

logger = logging.getLogger(__name__)

FINISHING_SECONDS, CLOSING_SECONDS = 6, 7
"""After a signal: when messages get what was found so far, and when connections are closed."""


def run_service(
    listener: socket.socket,
    service: AttackService,
    api_key: str | None,
    load: Callable[[], Rewriter] | None,
    train: Callable[..., object] | None = None,
    allowed_hosts: Collection[str] = (),
) -> None:
    """Answer until Ctrl-C or SIGTERM, and then finish the requests that were accepted.

    While `train` runs, the other attacks already answer. Without it, serving starts after `load`.
    If either fails, the other attacks go on answering.
    """
    progress: TrainingProgress | None = None

    def report(stage: str, done: int, total: int) -> None:
        nonlocal progress
        progress = TrainingProgress(stage=stage, done=done, total=total)

    app, address = create_app(service, api_key, lambda: progress, allowed_hosts), base_url(listener)
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=CLOSING_SECONDS)
    server, ended = uvicorn.Server(config), threading.Event()

    def answer_requests() -> None:
        try:
            server.run([listener])
        finally:
            ended.set()

    def stop() -> None:
        server.should_exit = True
        call_later(FINISHING_SECONDS, service.queue.stop)

    http = threading.Thread(target=answer_requests, daemon=True)
    with ending_within(LONGEST_EXIT, stop):
        try:
            with _generator_may_fail(service):
                if train is not None:
                    service.awaits_generator = True
                    http.start()
                    logger.info("Training. The other attacks already answer on %s", address)
                    train(hooks=Hooks(report))
                if load is not None:
                    report("Loading the generator", 0, 0)
                    service.use(load())
                else:
                    logger.info("There is no trained generator. The attacks that need none work.")
            if train is None:
                http.start()
            logger.info("Serving on %s", address)
            while not ended.wait(1):
                pass
        finally:
            stop()
            if http.is_alive():
                ended.wait(LONGEST_EXIT)


@contextmanager
def _generator_may_fail(service: AttackService) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        is_bug = not isinstance(error, DancinError | OSError | ModuleNotFoundError)
        cause = f"{type(error).__name__}; the service's log has more" if is_bug else str(error)
        if isinstance(error, ModuleNotFoundError):
            cause += ". Install dancin with the extra `generator`."
        logger.error(
            "The generator failed, and the other attacks work without it: %s",
            cause,
            exc_info=is_bug,
        )
        service.give_up_generator(cause)
