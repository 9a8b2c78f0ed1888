"""Share one budget among the attacks that need no training, which learn from each other.

They advance in rounds, and the log keeps every answer. To resume, the rounds start again from the
beginning and take their answers from the log, which makes the result that of an uninterrupted run.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

import numpy as np

from attacker.attacks import entry_of
from attacker.attacks.state import SharedState
from attacker.core.attack import Attempt, Proposal
from attacker.core.generator import Progress
from attacker.core.goals import Job
from attacker.core.results import BLIND, Result
from attacker.core.scoring import Answer
from attacker.core.signals import HeldSignal
from attacker.core.size_limit import SizeLimit
from attacker.engine.mailing import in_mails
from attacker.engine.runner import Runner
from attacker.engine.schedules import BATCH, require_usable
from attacker.store.log import SurveyAnswer

TYPICAL_TRIES = 3
"""The queries that an attack spends on a message on average, if it gets all that it can use."""
FEWEST_SURVEYED = 60
"""The first survey asks one text for each message, and no fewer than this."""
AMPLE_SURVEY = 8
"""It asks up to this many for each message, from what is over twice the usual budget."""
STANDING_SURVEY = 4
"""The second survey asks this many texts for each message that no attack has flipped."""
SURVEY_SHARE = 0.15
"""The largest share of the budget that one survey takes."""
COMPARING_SHARE = 0.55
"""The share of the budget that compares the attacks. The rest goes to the least changes."""
LEAST_COMPARING_SHARE = 0.3
"""The same share, if the budget is too small to try every attack on every message."""
COMBINED_TRIES = 1.25
"""The queries that are then kept for `combined`, for each message."""
LAST_SHARE = 0.1
"""The share of the budget that the hardest messages leave for minimising every attack's flips."""
FIRST_HEAT = 12
"""All blind recipes are tried on this many messages. The better half goes on to as many again."""
FEWEST_FOR_BLIND = 3
"""With a lower `max_queries`, a blind try would leave its attack no informed one."""
SETTLING_TRIES = 5
"""A search counts as settled after this many tries, or when it sees nothing more to try."""
_BEATEN = {
    "status": "skipped",
    "reason": "nothing_tried",
    "detail": "another attack flipped it",
    "closest": None,
}


def fewest_queries(names: Sequence[str], messages: int) -> int:
    """Count the queries that give each attack one try at each message, after its first scoring."""
    return messages * len(names)


def queries_wanted(names: Sequence[str], messages: int, max_queries: int) -> int:
    """Count the queries that the rounds put to good use, after the messages' first scoring."""
    tries = min(max(0, max_queries - 1), TYPICAL_TRIES)
    survey = max(messages, FEWEST_SURVEYED) if names and messages and tries else 0
    return tries * fewest_queries(names, messages) + survey


def _heats(recipes: int, messages: int) -> Iterator[tuple[int, int, int]]:
    """Yield how many recipes are tried on the messages from each start to each end."""
    start = 0
    while recipes and start < messages:
        end = min(messages, max(FIRST_HEAT, 2 * start)) if recipes > 1 else messages
        yield recipes, start, end
        recipes, start = math.ceil(recipes / 2), end


def _race_cost(recipes: int, messages: int) -> int:
    return sum(count * (end - start) for count, start, end in _heats(recipes, messages))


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
        self.plain = [name for name in self.runners if not entry_of(name).combines]
        self.combining = [name for name in self.runners if entry_of(name).combines]
        self.surveyed: list[SurveyAnswer] = []
        self.tried_blindly = False
        self._sent, self._total = 0, 0

    def run(self, originals: Sequence[Answer]) -> dict[str, list[Result]]:
        """Return each attack's row for each job. `originals` holds each job's first scoring."""
        self._begin(originals)
        budget, everyone = self._left, self._standing()
        most = len(everyone) * len(self.runners) * (self.max_queries - 1)
        self._total = int(min(budget, most))
        self._race(everyone)
        spare = min(SURVEY_SHARE * budget, self._left - len(everyone) * len(self.runners))
        ample = budget - 2 * queries_wanted([*self.runners], len(everyone), self.max_queries)
        wanted = max(len(everyone), FEWEST_SURVEYED, min(ample, AMPLE_SURVEY * len(everyone)))
        self._survey("first", everyone, min(wanted, spare), seed=0)

        sample = everyone[: self._sample_size(len(everyone), budget)]
        self._rounds(self.plain, lambda: sample, most=1)
        keep = (1 - COMPARING_SHARE) * budget if budget < math.inf else 0
        keep = max(keep, COMBINED_TRIES * (len(everyone) - len(sample)))
        self._rounds(self.plain, lambda: sample, keep=keep)

        standing = self._standing()
        spare = min(SURVEY_SHARE * budget, self._left - len(standing) * self.max_queries)
        self._survey("second", standing, min(STANDING_SURVEY * len(standing), spare), seed=1)
        self._rounds(self.combining, self._standing)
        if not self.combining:  # A first flip lowers a least change more than a smaller one does.
            self._rounds(self.plain, self._standing, keep=LAST_SHARE * budget if keep else None)
        # What the single attacks learn here makes the most of `combined`'s few tries.
        self._minimise(self._flipped, keep=2 * self.max_queries * len(everyone))
        self.shared.refit(now=True)
        self._minimise_least()
        self._rounds(self.plain, self._standing, keep=LAST_SHARE * budget if keep else None)
        self._minimise_least()

        self._minimise(self._flipped)
        self._rounds(self.plain, self._standing)
        self._rounds(self.plain, lambda: sample, keep=0)
        self._minimise_least()
        self._minimise(self._flipped)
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

    def _race(self, jobs: Sequence[int]) -> None:
        """Find the best blind recipe by successive halving, and try it on every message."""
        names = [name for name in self.runners if entry_of(name).has_recipe]
        needed = _race_cost(len(names), len(jobs)) + fewest_queries(self.plain, len(jobs))
        if not names or self.max_queries < FEWEST_FOR_BLIND or self._left < needed:
            return
        for count, start, end in _heats(len(names), len(jobs)):
            names = sorted(names, key=self._blind_score)[:count]
            due = [(name, self.attempts[name][job]) for job in jobs[start:end] for name in names]
            self._advance([each for each in due if not each[1].ending], blindly=True)
        self.tried_blindly = bool(self._left)

    def _blind_score(self, name: str) -> tuple[int, float]:
        """Rank a recipe by its flips. Next come few edits if all flipped, or else low margins."""
        tries = [(a, each) for a in self.attempts[name] for each in a.candidates]
        if all(attempt.flip for attempt, _ in tries):
            return -self._flips(name), sum(len(each.edits) for _, each in tries)
        return -self._flips(name), sum(
            attempt.goal.margin(each.verdict) - attempt.goal.margin(attempt.before)
            for attempt, each in tries
            if each.verdict and attempt.before
        )

    def _sample_size(self, messages: int, budget: float) -> int:
        """Too small a budget shortens the sample, and leaves the other messages to `combined`."""
        attacks = max(1, len(self.plain))
        if self.combining and budget < messages * (attacks + 1):
            budget = max(LEAST_COMPARING_SHARE * budget, budget - COMBINED_TRIES * messages)
        return int(min(messages, budget / attacks))

    def _survey(self, name: str, about: Sequence[int], count: float, seed: int) -> None:
        """Ask about variants of these messages, to learn which words matter."""
        found, jobs = self.log.take_survey(name), [self.jobs[job] for job in about]
        if not found and jobs and count >= 1 and self.max_queries >= 2:
            rng = np.random.default_rng([self.shared.seed, seed])
            messages = [(job.text, job.goal) for job in jobs]
            sources = self.shared.draft_survey(messages, int(count), rng)
            sources = {text: s for text, s in sources.items() if len(text) <= jobs[0].max_length}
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
                and self._informed_tries(attempt) < turn
            ]
            if keep is not None and len(due) > self._left - keep:
                return
            self._advance(due)

    def _informed_tries(self, attempt: Attempt) -> int:
        blind = any(each.tactic == BLIND for each in attempt.candidates[:1])
        return self.max_queries - 1 - attempt.queries_left - blind

    def _minimise_least(self) -> None:
        """Make each message's least change smaller: by mixing all attacks, then by its best one."""
        for name in self.combining:
            for job, attempt in enumerate(self.attempts[name]):
                attempt.to_beat = self._least(job)
            self._minimise(lambda job: self.combining)
        self._minimise(lambda job: self._flipped(job)[:1])

    def _least(self, job: int) -> float:
        return min(attempts[job].to_beat for attempts in self.attempts.values())

    def _flipped(self, job: int) -> list[str]:
        """Return the single attacks that have flipped the message, the smallest flip's first."""
        names = [name for name in self.plain if self.attempts[name][job].flip]
        return sorted(names, key=lambda name: self.attempts[name][job].to_beat)

    def _minimise(self, names: Callable[[int], Sequence[str]], keep: int = 0) -> None:
        """Let each message's attacks look for smaller flips. The largest flips go first."""
        while self._left > keep and (
            due := [
                (name, attempt)
                for job in range(len(self.jobs))
                for name in names(job)
                if (attempt := self.attempts[name][job]).to_beat < math.inf and not attempt.ending
            ]
        ):
            due.sort(key=lambda each: -each[1].to_beat)
            self._advance(due[: int(min(len(due), self._left - keep))] if keep else due)

    def unsettled(self) -> float:
        """Return the part of the mean least change that is from searches which were cut short."""

        def is_settled(attempt: Attempt) -> bool:
            gave_up = attempt.ending is not None and attempt.queries_left > 0
            return gave_up or self._informed_tries(attempt) >= SETTLING_TRIES

        return fmean(
            min(1, self._least(job))
            * (not all(is_settled(self.attempts[name][job]) for name in names))
            for job in range(len(self.jobs))
            for names in [self.combining or self._flipped(job)[:1] or self.plain]
        )

    def _advance(self, due: Sequence[tuple[str, Attempt]], blindly: bool = False) -> None:
        """Send one more rewrite for each of these attempts, as far as the budget goes."""
        while due and self._left:
            size = int(min(self._left, BATCH * len({name for name, _ in due[:BATCH]})))
            batches: dict[str, list[Attempt]] = defaultdict(list)
            for name, attempt in due[:size]:
                batches[name].append(attempt)
            # The strongest goes first, so that a first flip comes soon.
            for name in sorted(batches, key=self._flips, reverse=True):
                # Retries and confirmations may have spent what was left when the batch began.
                waiting = batch = batches[name][: int(min(self._left, size))]
                before = sum(attempt.queries_left for attempt in batch)
                runner = self.runners[name]
                if blindly:
                    recipes = {a: a.fitting(runner.attack.blind(a)) for a in batch}
                    runner.send({a: Proposal(e, BLIND) for a, e in recipes.items() if e})
                while waiting and not blindly:
                    waiting = runner.advance(waiting)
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
        runner = self.runners[name]
        for job, attempt in enumerate(self.attempts[name]):
            # After a change of budget or release, the rounds may have passed over paid answers.
            while attempt.before and runner.replay(attempt):
                pass
            row = runner.row(attempt)
            if (
                name in self.combining
                and self._flipped(job)
                and (row.untried or row.status == "held")
            ):
                row = row.model_copy(update=_BEATEN)
            yield row
