"""Attack any number of messages in batches, with any generator and any scorer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from attacker.core.errors import OracleError
from attacker.core.generator import Checker, Generator, Progress
from attacker.core.goals import Job, Respelled
from attacker.core.results import Result
from attacker.core.scoring import Answer, Scorer
from attacker.core.signals import HeldSignal
from attacker.core.size_limit import SizeLimit
from attacker.engine.confirming import Confirmer
from attacker.engine.search import Search
from attacker.store.results_file import ResultsFile

BATCH = 32


@dataclass(frozen=True)
class Attack:
    generator: Generator
    checker: Checker
    oracle: Scorer | None
    """May be None only if `max_queries` is 0."""
    max_queries: int
    fresh: bool = False
    confirmer: Confirmer | None = None

    def batches(
        self, jobs: Sequence[Job], scored: Mapping[str, Answer] | None = None
    ) -> Iterator[list[Result]]:
        """The results in order, a batch at a time. `scored` has originals' answers by owner."""
        done, size_limit = 0, SizeLimit()
        while done < len(jobs):
            batch = jobs[done : done + self._batch_size()]
            goals = {job.owner: job.goal for job in batch}
            oracle = self.oracle and Respelled(self.oracle, goals, dict(scored or {}))
            search = Search(
                batch,
                self.generator,
                self.checker,
                oracle,
                self.max_queries,
                fresh=self.fresh,
                size_limit=size_limit,
                confirmer=self.confirmer,
            )
            search.run()
            yield search.results()
            done += len(batch)

    def _batch_size(self) -> int:
        """Near the budget's end, finishing a few messages beats starting many."""
        remaining = self.oracle.remaining if self.oracle and self.max_queries else None
        return max(1, min(BATCH, remaining // self.max_queries)) if remaining else BATCH

    def into_file(
        self, jobs: Sequence[Job], path: Path, progress: Progress = lambda *_: None
    ) -> list[Result]:
        """Write one row for each job, keeping those that `path` already holds.

        Rows that the budget or an error cut short are tried again. Raises `OracleError` if the
        oracle gives nothing but errors.
        """
        file = ResultsFile(path, jobs)
        todo = [i for i, row in enumerate(file.rows) if self._unfinished(row)]
        todo += range(len(file.rows), len(jobs))
        positions, done, errors = iter(todo), len(jobs) - len(todo), 0
        progress("Attacking", done, len(jobs))
        with HeldSignal() as signal:
            for results in self.batches([jobs[i] for i in todo]):
                retried = done < len(file.rows)
                file.store({next(positions): result for result in results})
                done += len(results)
                progress("Attacking", done, len(jobs))
                failed = [row for row in results if not row.original_refused]
                errors = errors + len(failed) if _only_errors(failed) and not retried else 0
                if errors >= BATCH:
                    raise _unusable(results)
                if signal.arrived:
                    break
        require_usable(file.rows)
        return file.rows

    def _unfinished(self, row: Result) -> bool:
        return row.status == "budget_exhausted" or (
            row.status == "error" and row.queries < self.max_queries and not row.original_refused
        )


def require_usable(rows: Sequence[Result]) -> None:
    if _only_errors(rows):
        raise _unusable(rows)


def _only_errors(rows: Sequence[Result]) -> bool:
    """Whether there are errors, and no message that the oracle saw through to its end."""
    return any(row.status == "error" for row in rows) and all(
        row.status == "error" or row.scores_before is None for row in rows
    )


def _unusable(rows: Sequence[Result]) -> OracleError:
    cause = next(row.detail for row in rows if row.status == "error")
    return OracleError(f"The oracle gives no usable answers: {cause}")
