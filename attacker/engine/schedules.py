"""The two orders in which the runner takes its work: message by message, or in rounds.

A trained attack is slow, so it finishes a few messages at a time, and the log keeps their rows.
The other attacks share a budget and learn from each other, so they advance in rounds, and the log
keeps every answer. To resume, the rounds start again from the beginning and take their answers
from the log, which makes the result that of an uninterrupted run.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from attacker.attacks import ATTACKS
from attacker.attacks.state import SharedState
from attacker.core.attack import Attempt
from attacker.core.errors import OracleError
from attacker.core.generator import Progress
from attacker.core.goals import Job
from attacker.core.results import Result
from attacker.core.scoring import Answer
from attacker.core.signals import HeldSignal
from attacker.core.size_limit import SizeLimit
from attacker.engine.mailing import in_mails
from attacker.engine.runner import Runner
from attacker.store.log import Log, SurveyAnswer
from attacker.store.results_file import write_results
from shared.errors import InputError

BATCH = 32
"""The most messages that one step of one attack works on."""
TYPICAL_TRIES = 3
"""The queries that an attack spends on a message on average, if it gets all that it can use."""
FEWEST_SURVEYED = 60
"""The first survey asks one text for each message, and no fewer than this."""
STANDING_SURVEY = 4
"""The second survey asks this many texts for each message that no attack has flipped."""
SURVEY_SHARE = 0.15
"""The largest share of the budget that one survey takes."""
COMPARING_SHARE = 0.7
"""The share of the budget that compares the attacks. The rest goes to hard messages."""
LEAST_COMPARING_SHARE = 0.3
"""The same share, if the budget is too small to try every attack on every message."""
COMBINED_TRIES = 1.25
"""The queries that are then kept for `combined`, for each message."""
_UNFINISHED = ("error", "budget_exhausted")


def fewest_queries(names: Sequence[str], messages: int) -> int:
    """Count the queries that give each attack one try at each message, after its first scoring."""
    return messages * len(names)


def queries_wanted(names: Sequence[str], messages: int, max_queries: int) -> int:
    """Count the queries that the rounds put to good use, after the messages' first scoring."""
    tries = min(max(0, max_queries - 1), TYPICAL_TRIES)
    survey = max(messages, FEWEST_SURVEYED) if names and messages and tries else 0
    return tries * fewest_queries(names, messages) + survey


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


class Rounds:
    """Shares one budget among several attacks, whose runners have the same oracle and log.

    In each round, every attack has one more try at every message that it has not flipped. So
    wherever the budget ends, the attacks have had the same chances.
    """

    def __init__(
        self,
        runners: Sequence[Runner],
        jobs: Sequence[Job],
        shared: SharedState,
        progress: Progress = lambda *_: None,
    ) -> None:
        first, size_limit = runners[0], SizeLimit()
        assert first.oracle is not None
        self.oracle, self.log, self.max_queries = first.oracle, first.log, first.max_queries
        self.jobs, self.shared, self.progress = jobs, shared, progress
        self.runners = {runner.attack.name: runner for runner in runners}
        self.attempts = {name: [Attempt(job, size_limit) for job in jobs] for name in self.runners}
        self.plain = [name for name in self.runners if not ATTACKS[name].combines]
        self.combining = [name for name in self.runners if ATTACKS[name].combines]
        self.surveyed: list[SurveyAnswer] = []
        self._sent, self._total = 0, 0

    def run(self, originals: Sequence[Answer]) -> dict[str, list[Result]]:
        """Return each attack's row for each job. `originals` holds each job's first scoring."""
        self._begin(originals)
        budget, everyone = self._left, self._standing()
        most = len(everyone) * len(self.runners) * (self.max_queries - 1)
        self._total = int(min(budget, most))
        spare = min(
            SURVEY_SHARE * budget, COMPARING_SHARE * budget - len(everyone) * len(self.plain)
        )
        self._survey("first", min(max(len(everyone), FEWEST_SURVEYED), spare), seed=0)

        sample = everyone[: self._sample_size(len(everyone), budget)]
        self._rounds(self.plain, lambda: sample, most=1)
        keep = (1 - COMPARING_SHARE) * budget if budget < math.inf else 0
        keep = max(keep, COMBINED_TRIES * (len(everyone) - len(sample)))
        self._rounds(self.plain, lambda: sample, keep=keep)

        standing = len(self._standing())
        spare = min(SURVEY_SHARE * budget, self._left - standing * self.max_queries)
        self._survey("second", min(STANDING_SURVEY * standing, spare), seed=1)
        self._rounds(self.combining, self._standing)
        self._rounds(self.plain, self._standing)

        self._shrink()
        self._rounds(self.plain, lambda: sample, keep=0)
        self._shrink()
        self.progress("Attacking", self._sent, self._sent)
        return {name: [*self._rows(name)] for name in self.runners}

    @property
    def _left(self) -> float:
        """The queries that are left, as an uninterrupted run would count them at this point."""
        remaining = self.oracle.remaining
        return math.inf if remaining is None else remaining + self.log.unclaimed

    def _begin(self, originals: Sequence[Answer]) -> None:
        for name, runner in self.runners.items():
            runner.begin(dict(zip(self.attempts[name], originals, strict=True)))
        if not any(attempt.before for attempt in self.attempts[name]):
            require_usable([runner.row(attempt) for attempt in self.attempts[name]])
        pairs = zip(self.jobs, originals, strict=True)
        self.shared.learn((job.text, answer.verdict) for job, answer in pairs if answer.verdict)
        self.shared.refit(now=True)

    def _standing(self) -> list[int]:
        """Return the positions of the messages that are classified rightly and not yet flipped."""
        return [
            job
            for job, attempts in enumerate(zip(*self.attempts.values(), strict=True))
            if (before := attempts[0].before)
            and attempts[0].goal.holds(before)
            and not any(attempt.flip for attempt in attempts)
        ]

    def _sample_size(self, messages: int, budget: float) -> int:
        """Too small a budget shortens the sample, and leaves the other messages to `combined`."""
        attacks = max(1, len(self.plain))
        if self.combining and budget < messages * (attacks + 1):
            budget = max(LEAST_COMPARING_SHARE * budget, budget - COMBINED_TRIES * messages)
        return int(min(messages, budget / attacks))

    def _survey(self, name: str, count: float, seed: int) -> None:
        """Ask about variants of the standing messages, to learn which words matter."""
        found, jobs = self.log.take_survey(name), [self.jobs[job] for job in self._standing()]
        if not found and jobs and count >= 1 and self.max_queries >= 2:
            rng = np.random.default_rng([self.shared.seed, seed])
            messages = [(job.text, job.goal) for job in jobs]
            sources = self.shared.draft_survey(messages, int(count), rng)
            oracle, remaining = in_mails(self.oracle, (j.mail for j in jobs)), self.oracle.remaining
            with HeldSignal():
                answers = oracle.score([*sources]) if sources else []
                found = [
                    SurveyAnswer(name, text, source, answer.verdict)
                    for (text, source), answer in zip(sources.items(), answers, strict=True)
                    if answer.verdict
                ]
                self.log.add_steps(found, (remaining or 0) - (self.oracle.remaining or 0))
        if found:
            self.surveyed += found
            for each in found:
                self.shared.learn([(each.text, each.verdict)], each.source)
            self.shared.refit(now=True)
            self._count(len(found))

    def _rounds(
        self,
        names: Sequence[str],
        jobs: Callable[[], Sequence[int]],
        *,
        most: int | None = None,
        keep: float | None = None,
    ) -> None:
        """Run up to `most` rounds. With `keep`, begin only those that leave that many queries."""
        for turn in range(1, min(self.max_queries - 1, most or self.max_queries) + 1):
            due = [
                (name, attempt)
                for job in jobs()
                for name in names
                if not (attempt := self.attempts[name][job]).ending
                and attempt.flip is None
                and self.max_queries - attempt.queries_left <= turn
            ]
            if keep is not None and len(due) > self._left - keep:
                return
            self._advance(due)

    def _shrink(self) -> None:
        """Spend what is left on making the flips smaller."""
        while self._left and (
            due := [
                (name, attempts[job])
                for job in range(len(self.jobs))
                for name, attempts in self.attempts.items()
                if attempts[job].flip and not attempts[job].ending
            ]
        ):
            self._advance(due)

    def _advance(self, due: Sequence[tuple[str, Attempt]]) -> None:
        """Send one more rewrite for each of these attempts, as far as the budget goes."""
        while due and self._left:
            size = int(min(self._left, BATCH * len(self.runners)))
            batches: dict[str, list[Attempt]] = defaultdict(list)
            for name, attempt in due[:size]:
                batches[name].append(attempt)
            # The strongest goes first, so that a first flip comes soon.
            for name in sorted(batches, key=self._flips, reverse=True):
                # Retries and confirmations may have spent what was left when the batch began.
                waiting = batch = batches[name][: int(min(self._left, size))]
                before = sum(attempt.queries_left for attempt in batch)
                while waiting:
                    waiting = self.runners[name].advance(waiting)
                self._count(before - sum(attempt.queries_left for attempt in batch))
            self.shared.refit()
            due = due[size:]

    def _count(self, sent: int) -> None:
        if sent:
            self._sent += sent
            self.progress("Attacking", self._sent, max(self._sent, self._total))

    def _flips(self, name: str) -> int:
        return sum(attempt.flip is not None for attempt in self.attempts[name])

    def _rows(self, name: str) -> Iterator[Result]:
        runner, standing = self.runners[name], set(self._standing())
        for job, attempt in enumerate(self.attempts[name]):
            # After a change of budget or release, the rounds may have passed over paid answers.
            while attempt.before and runner.replay(attempt):
                pass
            row = runner.row(attempt)
            if name in self.combining and row.untried and job not in standing:
                row = row.model_copy(update={"detail": "another attack flipped it"})
            yield row
