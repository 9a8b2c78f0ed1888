"""The test: the generator's attack, the clean messages, and the attacks that need no training."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from attacker.attacks import GENERATOR, Knowledge, build_attack
from attacker.audit.record import CleanVerdict, Trial
from attacker.audit.recorder import Recorder
from attacker.audit.validity import require_flip_rate, require_scores, require_variety
from attacker.audit.words import strongest_swaps, telling_words
from attacker.core.attack import Attack
from attacker.core.errors import BudgetError, OracleError
from attacker.core.generator import Progress
from attacker.core.goals import Job
from attacker.core.results import Result
from attacker.core.scoring import Answer, Verdict
from attacker.core.signals import HeldSignal
from attacker.engine.confirming import Confirmer
from attacker.engine.mailing import Read
from attacker.engine.runner import Runner
from attacker.engine.schedules import Rounds, one_by_one, queries_wanted
from attacker.engine.training import ACCOUNT
from attacker.oracle.client import Oracle
from attacker.store.log import LOG_FILE, Log
from attacker.store.run import fingerprint
from attacker.surrogate import Observation
from shared.messages import Message

_SUITE, _CLEAN = "attack: suite", "clean accuracy"
_CLEAN_AT_ONCE = 512
EARLIER_ANSWERS = 2000
"""The attacks start from this many of the newest answers of training and the clean messages."""
_UNPAID = {"status": "skipped", "reason": "nothing_tried", "detail": "the budget ended first"}


@dataclass(frozen=True)
class Evaluation:
    """Each stage stores what it finds, and costs nothing when it is repeated."""

    recorder: Recorder
    oracle: Oracle
    jobs: Sequence[Job]
    others: Sequence[Message]
    """Of other classes, each to be scored once for false positives, as far as the budget goes."""
    planned_others: int
    """How many of them are scored before the attacks, whatever those will spend."""
    material: Sequence[Message]
    """For the attacks to borrow from. Both are labelled in the oracle's spelling."""
    progress: Progress
    read: Read
    confirmer: Confirmer

    @property
    def _folder(self) -> Path:
        return self.recorder.run.path / "rounds" / str(self.recorder.record.round)

    def run(self, generator: Attack | None, names: Sequence[str], keep: int) -> None:
        """Score the clean messages, and run the attacks. Those in `names` leave `keep` queries."""
        recorder, settings = self.recorder, self.recorder.record.settings
        originals, clean = self._score_clean()
        self._folder.mkdir(parents=True, exist_ok=True)
        log = Log(self._folder / LOG_FILE)
        runner = partial(
            Runner,
            max_queries=settings.max_queries,
            prepaid=True,
            confirmer=self.confirmer,
            log=log,
        )
        if generator:
            recorder.save(purpose=f"attack: {GENERATOR}")
            rows = one_by_one(runner(generator, self.oracle), self.jobs, self.progress, originals)
            self._store({GENERATOR: rows})
            self.confirmer.flipped.update(row.original for row in rows if row.status == "flipped")
            require_flip_rate(rows, settings.fail_above)
            recorder.found(swaps=strongest_swaps(rows, dict(recorder.answers())))
        # With a limit on false positives, it is for the gate to stop a filter that blocks all.
        if (
            settings.max_false_positives is None
            and not self.oracle.connection.settings.trust_oracle
        ):
            require_variety(clean)
        if names and names[-1] in recorder.findings.trials:
            return  # These attacks had finished before an interruption.
        # The generator's queries on these very messages are not handed on.
        earlier = [*recorder.ledger.answers(ACCOUNT), *((m.text, verdict) for m, verdict in clean)]
        answers = [(self.read(text), verdict) for text, verdict in earlier]
        recorder.save(purpose=_SUITE)
        oracle = replace(self.oracle, budget=recorder.cap(recorder.account, keep))
        knowledge = Knowledge.about_jobs(
            self.jobs,
            [replace(each, text=self.read(each.text)) for each in self.material],
            protect=recorder.record.training.limits.protect,
            seed=recorder.record.training.seed,
            dilute=settings.dilute,
        )
        knowledge.learn(answers[-EARLIER_ANSWERS:])
        runners = [runner(build_attack(name, knowledge, names), oracle) for name in names]
        found = Rounds(runners, self.jobs, knowledge, self.progress).run(originals) if names else {}
        if oracle.connection.server_budget_ended:
            raise BudgetError(
                "The oracle's own budget ended during the attacks. Raise it and repeat the command."
            )
        recorder.save()
        wanted = queries_wanted(names, len(self.jobs), settings.max_queries)
        spent = recorder.record.spent.get(_SUITE, 0)
        short = spent < wanted and (oracle.remaining or 0) < len(self.jobs)
        self._store(
            {name: [*map(_settled, rows)] for name, rows in found.items()},
            leanings=telling_words(self._observations(answers), self.jobs),
            suite_share=spent / wanted if short else None,
        )

    def _store(self, rows: dict[str, list[Result]], **more: Any) -> None:
        cap = self.recorder.record.settings.max_queries
        trials = {name: Trial(max_queries=cap, results=found) for name, found in rows.items()}
        self.recorder.found(trials=self.recorder.findings.trials | trials, **more)

    def score_more_others(self, keep: int) -> None:
        """Spend what the attacks left, but for `keep`, on measuring the false positives better."""
        recorder, messages = self.recorder, self.others[self.planned_others :]
        recorder.save(purpose=_CLEAN)
        oracle = replace(self.oracle, budget=recorder.cap(recorder.account, keep))
        answers: list[Answer] = []
        for start in range(0, len(messages), _CLEAN_AT_ONCE):
            self.progress("Scoring honest messages", start, len(messages) if start else 0)
            with HeldSignal():
                answers += oracle.score([m.text for m in messages[start : start + _CLEAN_AT_ONCE]])
            if any(answer.missing == "budget" for answer in answers[start:]):
                break
        require_scores([answer for answer in answers if answer.missing != "budget"])
        recorder.found(
            clean=[*recorder.findings.clean, *self._verdicts(messages, answers)],
            refused_others=recorder.findings.refused_others + sum(a.refused for a in answers),
        )

    def _observations(self, answers: Sequence[tuple[str, Verdict]]) -> list[Observation]:
        surveyed = chain.from_iterable(Log(self._folder / LOG_FILE).surveys.values())
        return [
            *(Observation(text, text, verdict) for text, verdict in answers),
            *(Observation(each.text, each.source, each.verdict) for each in surveyed),
        ]

    def _score_clean(self) -> tuple[list[Answer], list[tuple[Message, Verdict]]]:
        """Return the answer on each job's message, and every clean message with its verdict."""
        self.recorder.save(purpose=_CLEAN)
        self.progress("Scoring the clean messages", 0, 0)
        messages = [Message(job.original, job.goal.label) for job in self.jobs]
        messages += self.others[: self.planned_others]
        with HeldSignal():
            answers = self.oracle.score([message.text for message in messages])
        require_scores(answers)
        scored = [(m, a.verdict) for m, a in zip(messages, answers, strict=True) if a.verdict]
        if not any(answer.verdict for answer in answers[: len(self.jobs)]):
            raise OracleError(f"The oracle scores none of the messages: {answers[0].detail}")
        self.recorder.found(
            clean=self._verdicts(messages, answers),
            test_digest=fingerprint(messages),
            refused_others=sum(answer.refused for answer in answers[len(self.jobs) :]),
        )
        return answers[: len(self.jobs)], scored

    def _verdicts(
        self, messages: Sequence[Message], answers: Sequence[Answer]
    ) -> list[CleanVerdict]:
        attacked = dict.fromkeys(self.recorder.record.roles.unwanted)
        attacked |= dict.fromkeys(job.goal.label for job in self.jobs)
        return [
            _clean_verdict(message, answer.verdict, attacked)
            for message, answer in zip(messages, answers, strict=False)
            if answer.verdict
        ]


def _settled(row: Result) -> Result:
    """The suite's share is meant to run out, which a retry may make it do within a batch."""
    return row.model_copy(update=_UNPAID) if row.status == "budget_exhausted" else row


def _clean_verdict(message: Message, verdict: Verdict, attacked: Collection[str]) -> CleanVerdict:
    """With independent scores a text may be of several classes. An attacked one counts first."""
    label = str(message.label)
    suspects = [label] if label in attacked else [*attacked, label]
    return CleanVerdict(
        label=label,
        verdict=next(filter(verdict.says, suspects), verdict.label),
        digest=fingerprint([], [message.text])[:12],
    )
