"""Run the service. HTTP gets a thread, and the models keep the main one and with it the signals."""

import logging
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass

import uvicorn

from attacker.api import Rewriter
from attacker.engine.attacking import Attack
from attacker.engine.signals import HeldSignal
from attacker.engine.training import Progress
from attacker.oracle.client import open_oracle
from attacker.oracle.settings import OracleSettings
from attacker.service.app import Service, create_app
from attacker.service.worker import Worker
from shared.web import base_url

logger = logging.getLogger(__name__)

ACCOUNT = "serve"
"""The ledger account that covers all that a run has served."""


@dataclass(frozen=True)
class ServeSettings:
    oracle: OracleSettings
    budget: int | None
    api_key: str | None
    queue_size: int
    label: str | None = None
    target_label: str | None = None


def run_service(
    listener: socket.socket,
    settings: ServeSettings,
    load: Callable[[], Rewriter],
    train: Callable[[Progress], object] | None = None,
) -> None:
    """Answer until Ctrl-C or SIGTERM, and then finish the requests that were accepted.

    `/health` answers while `train` runs. Without it, nothing answers until all is loaded.
    """
    service = Service(settings.budget)
    app = create_app(service, settings.api_key)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=10))
    http = threading.Thread(target=server.run, args=([listener],), daemon=True)
    try:
        if train is not None:
            http.start()
            logger.info("Training first. %s/health shows how far it is.", base_url(listener))
            train(service.report)
        rewriter = load()
        run, classes = rewriter.run, rewriter.classes(settings.oracle)
        with open_oracle(settings.oracle, run.ledger_path, ACCOUNT, settings.budget) as oracle:
            usual = rewriter.labels(settings.label, settings.target_label)
            worker = Worker(
                Attack(*rewriter.models, oracle, 0), classes, usual, settings.queue_size
            )
            service.spent, service.worker = lambda: oracle.spent, worker
            with HeldSignal() as signal:
                if train is None:
                    http.start()
                logger.info("Serving on %s", base_url(listener))
                while http.is_alive():
                    server.should_exit = signal.arrived
                    worker.work(wait=0.1)
    finally:
        server.should_exit = True
        if http.is_alive():
            http.join(timeout=2)
