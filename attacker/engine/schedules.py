"""Attack a few messages at a time, each to its end. The log keeps the finished rows.

A trained attack works like this. The others share a budget, in `rounds`.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from attacker.core.attack import Attempt
from attacker.core.errors import OracleError
from attacker.core.generator import Progress
from attacker.core.goals import Job
from attacker.core.results import Result
from attacker.core.scoring import Answer
from attacker.core.signals import HeldSignal
from attacker.core.size_limit import SizeLimit
from attacker.engine.runner import Runner
from attacker.store.log import Log
from attacker.store.results_file import write_results
from shared.errors import InputError

BATCH = 32
"""The most messages that one step of one attack works on."""
_UNFINISHED = ("error", "budget_exhausted")


def one_by_one(
    runner: Runner,
    jobs: Sequence[Job],
    progress: Progress = lambda *_: None,
    originals: Sequence[Answer] | None = None,
) -> list[Result]:
    """Attack each message to its end, and return a row for each job in order.

    `originals` holds each job's first scoring, if the runner is `prepaid`. A row in the log stands,
    unless the budget or an error cut it short.
    """
    log, runner, size_limit = runner.log, replace(runner, log=Log()), SizeLimit()
    rows = _logged_rows(log, jobs)
    rows = {i: row for i, row in rows.items() if not _cut_short(row, runner.max_queries)}
    waiting = deque(i for i in range(len(jobs)) if i not in rows)
    active: dict[Attempt, int] = {}
    while waiting or active:
        room = min(_batch_size(runner) - len(active), len(waiting))
        new = {Attempt(jobs[i], size_limit): i for i in (waiting.popleft() for _ in range(room))}
        with HeldSignal():
            given = originals and {attempt: originals[i] for attempt, i in new.items()}
            runner.begin(given or runner.ask_originals([*new]))
        active |= new
        runner.advance([*active])
        ended = {active.pop(a): runner.row(a) for a in [*active] if a.ending}
        log.add_rows([*ended.values()])
        rows |= ended
        progress(f"Attacking: {runner.attack.name}", len(rows), len(jobs))
        if len(tried := [row for row in ended.values() if not row.original_refused]) >= BATCH:
            require_usable([*tried, *(row for row in rows.values() if row.scores_before)])
    require_usable([*rows.values()])
    return [rows[i] for i in range(len(jobs))]


def into_file(
    runner: Runner, jobs: Sequence[Job], path: Path, progress: Progress = lambda *_: None
) -> list[Result]:
    """Run `one_by_one` with the results file as its log, and leave the file's rows in order."""
    log = Log(path)
    if not {*map(_row_key, log.rows)} <= {*map(_job_key, jobs)}:
        raise InputError(f"{path} holds results for other messages. Choose another file.")
    try:
        return one_by_one(replace(runner, log=log), jobs, progress)
    finally:
        write_results(path, _logged_rows(log, jobs).values())


def _logged_rows(log: Log, jobs: Sequence[Job]) -> dict[int, Result]:
    """Return the log's row for each job that has one, by the job's position."""
    found: dict[object, deque[Result]] = defaultdict(deque)
    for row in log.rows:
        if row.status not in _UNFINISHED:
            found[_row_key(row)].append(row)
    for row in reversed(log.rows):  # A message that was tried again has several of these.
        if row.status in _UNFINISHED:
            found[_row_key(row)].append(row)
    return {
        position: rows.popleft().model_copy(update={"id": job.id})
        for position, job in enumerate(jobs)
        if (rows := found[_job_key(job)])
    }


def _row_key(row: Result) -> object:
    return row.original, row.label, row.target_label


def _job_key(job: Job) -> object:
    return job.original, job.goal.label, job.goal.target


def _cut_short(row: Result, max_queries: int) -> bool:
    may_mend = row.status == "error" and row.queries < max_queries and not row.original_refused
    return may_mend or row.status == "budget_exhausted"


def _batch_size(runner: Runner) -> int:
    """Near the budget's end, finishing a few messages beats starting many."""
    remaining = runner.oracle.remaining if runner.oracle and runner.max_queries else None
    return max(1, min(BATCH, remaining // runner.max_queries)) if remaining else BATCH


def require_usable(rows: Sequence[Result]) -> None:
    """Raise if there are errors, and no message that the oracle saw through to its end."""
    errors = [row for row in rows if row.status == "error"]
    if errors and all(row.status == "error" or row.scores_before is None for row in rows):
        raise OracleError(f"The oracle gives no usable answers: {errors[0].detail}")
