"""What `GET /metrics` tells Prometheus. No label holds a user's text."""

import math
from collections.abc import Callable, Iterable
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from attacker.core.results import Result, Status


class ServiceMetrics:
    def __init__(
        self, spent: Callable[[], int], queued: Callable[[], int], budget: int | None
    ) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        gauges: dict[str, tuple[str, Callable[[], float]]] = {
            "queries_spent": ("Queries that the run has served, restarts included", spent),
            "query_budget": ("The cap on them", lambda: math.inf if budget is None else budget),
            "queued_messages": ("Messages that wait or are being attacked", queued),
        }
        for name, (meaning, read) in gauges.items():
            Gauge(f"dancin_{name}", meaning, registry=registry).set_function(read)
        self.refusals = Counter(
            "dancin_queue_refusals", "Requests that found the queue full", registry=registry
        )
        self._results = Counter(
            "dancin_results", "Messages answered", ["status"], registry=registry
        )
        for status in get_args(Status):
            self._results.labels(status)
        self._seconds = Histogram(
            "dancin_request_seconds",
            "Time to answer an attack request, waiting included",
            buckets=(0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120),
            registry=registry,
        )

    def record(self, results: Iterable[Result], seconds: float) -> None:
        self._seconds.observe(seconds)
        for result in results:
            self._results.labels(result.status).inc()
