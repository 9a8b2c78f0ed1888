"""Oracles in processes of their own, for benchmarks that measure the attacker around them."""

import multiprocessing
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import expit

from attacker.demo import Scenario, make_scenario
from benchmarks.harness.task import paper_filter
from oracle_service.models.base import Floats
from oracle_service.service.app import create_app
from oracle_service.service.settings import ServiceSettings
from shared.web import base_url, listen, serve


@contextmanager
def demo_oracle(data: str, messages: int) -> Iterator[tuple[str, Scenario, Path]]:
    """The demo's oracle: its scoring URL, the messages that it never saw, and a scratch folder."""
    scenario = make_scenario(data, messages, seed=0)
    with TemporaryDirectory() as folder, scenario.serve_oracle(Path(folder)) as url:
        yield url, scenario, Path(folder)


class _Filter:
    def __init__(self) -> None:
        self.classes, self.model = ["ham", "spam"], paper_filter()

    def probabilities(self, texts: Sequence[str]) -> Floats:
        return np.asarray(expit(np.outer(self.model.spam_log_odds(texts), [-1, 1])))


def _serve_filter(listener: socket.socket) -> None:
    serve(lambda: create_app(_Filter(), ServiceSettings()), listener)


@contextmanager
def served_filter(port: int) -> Iterator[str]:
    """The paper's filter: its scoring URL."""
    with listen("127.0.0.1", port) as listener:
        server = multiprocessing.get_context("spawn").Process(target=_serve_filter, args=[listener])
        server.start()
        try:
            yield f"{base_url(listener)}/score"
        finally:
            server.terminate()
            server.join()
