"""The demo's two acts against one oracle: a scan, which needs no model, and then an audit."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from attacker import Hooks, Summary, TrainSettings, run_audit, run_scan
from attacker.core.generator import Progress
from attacker.demo.scenario import Scenario

logger = logging.getLogger(__name__)

SCAN_QUERIES, SCAN_QUERIES_A_MESSAGE = 150, 25
"""What lets every attack make its full effort."""


@dataclass(frozen=True)
class Demo:
    scenario: Scenario
    budget: int
    """The audit's."""
    max_test: int
    training: TrainSettings
    folder: Path

    @property
    def home(self) -> Path:
        """The same settings resume, and others get a folder of their own."""
        identity = ascii((self.scenario, self.budget, self.max_test, self.training.used()))
        digest = hashlib.sha256(identity.encode()).hexdigest()
        return self.folder / f"{self.scenario.name}-{digest[:6]}"

    @contextmanager
    def oracle(self) -> Iterator[str]:
        """Train and serve it, and yield its scoring URL."""
        self.home.mkdir(parents=True, exist_ok=True)
        logger.info("Training the oracle on %s messages", f"{len(self.scenario.oracle):,}")
        with self.scenario.serve_oracle(self.home) as url:
            logger.info("The oracle is serving at %s", url)
            yield url

    def scan(self, url: str, progress: Progress) -> tuple[Summary, Path]:
        run, budget = self.home / "scan", SCAN_QUERIES + SCAN_QUERIES_A_MESSAGE * self.max_test
        test, seed = self.scenario.test, self.training.seed
        summary = run_scan(
            url, test, run, budget, max_test=self.max_test, seed=seed, progress=progress
        )
        return summary, run

    def audit(self, url: str, device: str, progress: Progress) -> tuple[Summary, Path]:
        run = self.home / "run"
        summary = run_audit(
            url,
            self.scenario.training,
            run,
            self.budget,
            max_test=self.max_test,
            test_data=self.scenario.test,
            settings=self.training,
            corpus=self.scenario.corpus,
            device=device,
            hooks=Hooks(progress),
        )
        return summary, run
