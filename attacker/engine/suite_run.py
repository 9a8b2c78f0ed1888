"""How the suite shares one budget among its attacks and messages.

The attacks advance in rounds, in each of which every one has one more try at every message of
the sample that it has not flipped. So wherever the budget ends, they have had the same chances.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from attacker.attacks import ATTACKS, Knowledge, build_attack
from attacker.attacks.common.surveying import draft_questions
from attacker.attacks.common.tactics import reward
from attacker.core.generator import Attempt, Candidate, Progress
from attacker.core.goals import Job, Respelled
from attacker.core.scoring import Answer, Scorer
from attacker.core.signals import HeldSignal
from attacker.core.size_limit import SizeLimit
from attacker.engine.attacking import BATCH, require_usable
from attacker.engine.confirming import Confirmer
from attacker.engine.mailing import in_mails
from attacker.engine.search import Search
from attacker.engine.suite_log import Step, SuiteLog, SurveyAnswer, job_key
from attacker.engine.suite_rows import AttackResult, attack_rows

FEWEST_SURVEYED = 60
"""The first survey asks one text for each message, and no fewer than this."""
SURVEY_SHARE = 0.15
"""The most of the budget that one survey takes."""
COMPARING_SHARE = 0.7
"""Of the budget, what may be spent before the standing messages and shrinking have their turn."""
LEAST_COMPARING_SHARE = 0.3
"""What the sample keeps of a budget that is too small to try every attack on every message."""
COMBINED_TRIES = 1.25
"""The queries that are then kept for `combined`, for each message."""
STANDING_SURVEY = 4
"""Texts in the second survey, for each message that is still standing."""

Pair = tuple[str, int]
"""An attack's name, and the position of a job."""


class SuiteRun:
    def __init__(
        self,
        names: Sequence[str],
        jobs: Sequence[Job],
        oracle: Scorer,
        knowledge: Knowledge,
        max_queries: int,
        log: SuiteLog,
        progress: Progress,
        confirmer: Confirmer | None,
    ) -> None:
        self._size_limit, self._confirmer = SizeLimit(), confirmer
        self.jobs, self.oracle, self.knowledge = jobs, oracle, knowledge
        self.max_queries, self.log, self.progress = max_queries, log, progress
        self.attacks = {name: build_attack(name, knowledge, names) for name in names}
        self.plain = [name for name in names if not ATTACKS[name].combines]
        self.combining = [name for name in names if ATTACKS[name].combines]
        self.searches = {name: self._search(name) for name in names}
        self._keys = [job_key(job) for job in jobs]
        self._surveyed: set[str] = set()
        self._answered = 0

    def run(self) -> dict[str, list[AttackResult]]:
        self._score_originals()
        self._restore()
        budget = self._left + self._answered
        standing = self._standing()
        everyone = [job for job in range(len(self.jobs)) if self._is_live(job)]
        first_round = len(everyone) * len(self.plain)
        spare = min(SURVEY_SHARE * budget, COMPARING_SHARE * budget - first_round)
        self._survey("first", standing, min(max(len(everyone), FEWEST_SURVEYED), spare))

        sample = everyone[: self._sample_size(len(everyone), budget)]
        self._rounds("Attacking", self.plain, lambda: sample, most=1)
        keep = (1 - COMPARING_SHARE) * budget if budget < math.inf else 0
        keep = max(keep, COMBINED_TRIES * (len(everyone) - len(sample)))
        self._rounds("Attacking", self.plain, lambda: sample, keep=keep)

        standing = self._standing()
        spare = min(SURVEY_SHARE * budget, self._left - len(standing) * self.max_queries)
        self._survey("second", standing, min(STANDING_SURVEY * len(standing), spare))
        self._rounds("Combining attacks", self.combining, self._standing)
        self._rounds("Attacking what still stands", self.plain, self._standing)
        self._shrink()
        self._rounds("Attacking", self.plain, lambda: sample, keep=0)
        self._shrink()
        return self._rows()

    @property
    def _left(self) -> float:
        return math.inf if (remaining := self.oracle.remaining) is None else remaining

    def _sample_size(self, messages: int, budget: float) -> int:
        """Too small a budget shortens the sample, and leaves the other messages to `combined`."""
        attacks = max(1, len(self.plain))
        if self.combining and budget < messages * (attacks + 1):
            budget = max(LEAST_COMPARING_SHARE * budget, budget - COMBINED_TRIES * messages)
        return int(min(messages, budget / attacks))

    def _search(self, name: str) -> Search:
        jobs = [replace(job, owner=f"{name}/{job.owner}") for job in self.jobs]
        scorer = Respelled(self.oracle, {job.owner: job.goal for job in jobs})
        attack = self.attacks[name]
        return Search(
            jobs,
            attack,
            attack,
            scorer,
            self.max_queries,
            shrink=True,
            size_limit=self._size_limit,
            confirmer=self._confirmer,
        )

    def _attempt(self, name: str, job: int) -> Attempt:
        return self.searches[name].attempts[job]

    def _is_live(self, job: int) -> bool:
        """Whether the oracle is right about the untouched message."""
        attempt = self._attempt(next(iter(self.searches)), job)
        return attempt.before is not None and attempt.goal.holds(attempt.before)

    def _standing(self) -> list[int]:
        return [
            job
            for job in range(len(self.jobs))
            if self._is_live(job) and not any(self._attempt(n, job).flip for n in self.searches)
        ]

    def _score_originals(self) -> None:
        self.progress("Scoring the messages", 0, 0)
        asked = {f"suite/{job.owner}": job for job in self.jobs if job.text.strip()}
        scorer = Respelled(self.oracle, {owner: job.goal for owner, job in asked.items()})
        texts = [job.text for job in asked.values()]
        originals = [job.original for job in asked.values()]
        found = scorer.score(originals, owners=[*asked], cap=self.max_queries)
        answers = dict(zip(asked, found, strict=True))
        for search in self.searches.values():
            search.begin([answers.get(f"suite/{job.owner}", Answer()) for job in self.jobs])
        require_usable(next(iter(self.searches.values())).results())
        self.knowledge.learn((t, a.verdict) for t, a in zip(texts, found, strict=True) if a.verdict)

    def _restore(self) -> None:
        self.log.prepare()
        positions = {key: position for position, key in enumerate(self._keys)}
        for entry in self.log.read():
            self._answered += entry.verdict is not None
            if isinstance(entry, SurveyAnswer):
                self._surveyed.add(entry.survey)
                self.knowledge.learn([(entry.text, entry.verdict)], entry.source)
            elif entry.attack in self.searches and entry.job in positions:
                self._replay(entry, self._attempt(entry.attack, positions[entry.job]))
        self.knowledge.refit(now=True)

    def _replay(self, step: Step, attempt: Attempt) -> None:
        search, attack = self.searches[step.attack], self.attacks[step.attack]
        if not search.is_open(attempt):
            return
        if step.verdict is None and not step.refused:
            search.give_up(attempt)
            return
        edits = step.edits_of(attempt.text)
        (quality,) = attack.check([(attempt.text, edits)])
        if not quality.breach:  # The user may have protected more since.
            answer = Answer(step.verdict, refused=step.refused)
            self._size_limit.observe(attempt.written(edits), answer)
            candidate = Candidate(edits, quality, step.verdict, step.tactic, step.refused)
            search.record(attempt, candidate, step.queries)
            attack.review(attempt)

    def _survey(self, name: str, standing: Sequence[int], count: float) -> None:
        if name in self._surveyed or not standing or count < 1 or self.max_queries < 2:
            return
        self.progress("Surveying the classifier", 0, 0)
        messages = [(self.jobs[job].text, self.jobs[job].goal) for job in standing]
        rng = np.random.default_rng([self.knowledge.seed, len(self._surveyed)])
        sources = draft_questions(self.knowledge, messages, int(count), rng)
        oracle = in_mails(self.oracle, (self.jobs[job].mail for job in standing))
        with HeldSignal():
            answers = oracle.score([*sources]) if sources else []
            found = [
                SurveyAnswer(name, text, source, answer.verdict)
                for (text, source), answer in zip(sources.items(), answers, strict=True)
                if answer.verdict
            ]
            self.log.append(found)
        for each in found:
            self.knowledge.learn([(each.text, each.verdict)], each.source)
        self._surveyed.add(name)
        self._answered += len(found)
        self.knowledge.refit(now=True)

    def _rounds(
        self,
        stage: str,
        names: Sequence[str],
        jobs: Callable[[], Sequence[int]],
        *,
        most: int | None = None,
        keep: float | None = None,
    ) -> None:
        """With `keep`, only whole rounds are begun that leave that many queries."""
        for turn in range(1, min(self.max_queries - 1, most or self.max_queries) + 1):
            due = [
                (name, job)
                for job in jobs()
                for name in names
                if self.searches[name].is_open(attempt := self._attempt(name, job))
                and attempt.flip is None
                and self.max_queries - attempt.queries_left <= turn
            ]
            if keep is not None and len(due) > self._left - keep:
                return
            self._advance(f"{stage}: round {turn}", due)

    def _shrink(self) -> None:
        while self._left:
            due = [
                (name, job)
                for job in range(len(self.jobs))
                for name, search in self.searches.items()
                if search.is_open(attempt := search.attempts[job]) and attempt.flip
            ]
            if not due:
                return
            self._advance("Shrinking the changes", due)

    def _advance(self, stage: str, due: Sequence[Pair]) -> None:
        """One more query for each, as far as the budget goes."""
        done = 0
        while done < len(due) and self._left:
            self.progress(stage, done, len(due))
            batch = due[done : done + int(min(self._left, BATCH * len(self.searches)))]
            by_attack: dict[str, list[int]] = defaultdict(list)
            for name, job in batch:
                by_attack[name].append(job)
            # The strongest goes first, so that a first flip comes soon.
            for name in sorted(by_attack, key=self._flips, reverse=True):
                # Retries and confirmations may have spent what was left when the batch began.
                affordable = by_attack[name][: int(min(self._left, len(batch)))]
                with HeldSignal():
                    self.log.append(self._step(name, affordable))
            self.knowledge.refit()
            done += len(batch)

    def _flips(self, name: str) -> int:
        return len(self.searches[name].queries_to_flip)

    def _step(self, name: str, jobs: Sequence[int]) -> list[Step]:
        search, steps = self.searches[name], []
        attempts = {search.attempts[job]: self._keys[job] for job in jobs}
        scored = search.advance([*attempts])
        for attempt, key in attempts.items():
            if candidate := scored.get(attempt):
                self.attacks[name].review(attempt)
                earned = reward(self.knowledge.about(attempt), candidate)
                queries = search.queries_to_flip.get(attempt, 0)
                steps.append(Step.of(name, key, candidate, earned, queries))
            elif search.was_given_up(attempt):
                steps.append(Step(name, key, []))
        self._answered += len(scored)
        return steps

    def _rows(self) -> dict[str, list[AttackResult]]:
        rows = {name: attack_rows(self.attacks[name], s) for name, s in self.searches.items()}
        standing = set(self._standing())
        for name in self.combining:
            for job, row in enumerate(rows[name]):
                if row.untried and job not in standing:
                    rows[name][job] = row.model_copy(update={"detail": "another attack flipped it"})
        return rows
