"""The test: the generator's attack, the clean messages, and the attacks that need no training."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from attacker.audit.record import CleanVerdict, Trial
from attacker.audit.recorder import Recorder
from attacker.audit.settings import GENERATOR
from attacker.audit.validity import require_flip_rate, require_scores, require_variety
from attacker.audit.words import strongest_swaps, telling_words
from attacker.core.errors import BudgetError, OracleError
from attacker.core.generator import Checker, Generator, Progress
from attacker.core.goals import Job
from attacker.core.scoring import Answer, Verdict
from attacker.engine.attacking import Attack
from attacker.engine.confirming import Confirmer
from attacker.engine.mailing import Read
from attacker.engine.suite import AttackResult, queries_wanted, run_suite
from attacker.engine.suite_log import SuiteLog, SurveyAnswer
from attacker.engine.training import ACCOUNT
from attacker.oracle.client import Oracle
from attacker.store.run import fingerprint
from attacker.surrogate import Observation
from shared.messages import Message

_SUITE, _CLEAN = "attack: suite", "clean accuracy"
_CLEAN_AT_ONCE = 512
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

    def run_generator(self, generator: Generator, checker: Checker) -> None:
        recorder, settings = self.recorder, self.recorder.record.settings
        recorder.save(purpose=f"attack: {GENERATOR}")
        self._folder.mkdir(parents=True, exist_ok=True)
        attack = Attack(
            generator, checker, self.oracle, settings.max_queries, confirmer=self.confirmer
        )
        results = attack.into_file(
            [replace(job, owner=f"{GENERATOR} {job.owner}") for job in self.jobs],
            self._folder / f"{GENERATOR}.jsonl",
            lambda _, done, total: self.progress(f"Attacking: {GENERATOR}", done, total),
        )
        rows = [
            AttackResult(**dict(row) | {"id": job.id})
            for row, job in zip(results, self.jobs, strict=True)
        ]
        recorder.found(trials={GENERATOR: Trial(max_queries=settings.max_queries, results=rows)})
        self.confirmer.flipped.update(row.original for row in rows if row.status == "flipped")
        require_flip_rate(rows, settings.fail_above)
        recorder.found(swaps=strongest_swaps(rows, dict(recorder.answers())))

    def run_suite(self, names: Sequence[str], keep: int) -> None:
        """Score the planned clean messages, and give the attacks all but `keep` of the rest."""
        recorder, record = self.recorder, self.recorder.record
        # The generator's queries on these very messages are not handed on.
        earlier = [*recorder.ledger.answers(ACCOUNT), *self._score_clean()]
        answers = [(self.read(text), verdict) for text, verdict in earlier]
        recorder.save(purpose=_SUITE)
        oracle = replace(self.oracle, budget=recorder.cap(recorder.account, keep))
        rows = run_suite(
            names,
            self.jobs,
            oracle,
            honest=[replace(each, text=self.read(each.text)) for each in self.material],
            answers=answers,
            max_queries=record.settings.max_queries,
            protect=record.training.limits.protect,
            folder=self._folder,
            progress=self.progress,
            seed=record.training.seed,
            dilute=record.settings.dilute,
            confirmer=self.confirmer,
        )
        if oracle.connection.server_budget_ended:
            raise BudgetError(
                "The oracle's own budget ended during the attacks. Raise it and repeat the command."
            )
        trials = {
            name: Trial(max_queries=record.settings.max_queries, results=[*map(_settled, found)])
            for name, found in rows.items()
        }
        recorder.found(trials=recorder.findings.trials | trials)
        wanted = queries_wanted(names, len(self.jobs), record.settings.max_queries)
        spent = recorder.record.spent.get(_SUITE, 0)
        short = spent < wanted and (oracle.remaining or 0) < len(self.jobs)
        recorder.found(
            leanings=telling_words(self._observations(answers), self.jobs),
            suite_share=spent / wanted if short else None,
        )

    def score_more_others(self, keep: int) -> None:
        """Spend what the attacks left, but for `keep`, on measuring the false positives better."""
        recorder, messages = self.recorder, self.others[self.planned_others :]
        recorder.save(purpose=_CLEAN)
        oracle = replace(self.oracle, budget=recorder.cap(recorder.account, keep))
        answers: list[Answer] = []
        for start in range(0, len(messages), _CLEAN_AT_ONCE):
            self.progress("Scoring honest messages", start, len(messages))
            answers += oracle.score([m.text for m in messages[start : start + _CLEAN_AT_ONCE]])
            if any(answer.missing == "budget" for answer in answers[start:]):
                break
        require_scores([answer for answer in answers if answer.missing != "budget"])
        recorder.found(
            clean=[*recorder.findings.clean, *self._verdicts(messages, answers)],
            refused_others=recorder.findings.refused_others + sum(a.refused for a in answers),
        )

    def _observations(self, answers: Sequence[tuple[str, Verdict]]) -> list[Observation]:
        surveyed = (e for e in SuiteLog(self._folder).read() if isinstance(e, SurveyAnswer))
        return [
            *(Observation(text, text, verdict) for text, verdict in answers),
            *(Observation(each.text, each.source, each.verdict) for each in surveyed),
        ]

    def _score_clean(self) -> list[tuple[str, Verdict]]:
        self.recorder.save(purpose=_CLEAN)
        self.progress("Scoring the clean messages", 0, 0)
        messages = [Message(job.original, job.goal.label) for job in self.jobs]
        messages += self.others[: self.planned_others]
        answers = self.oracle.score([message.text for message in messages])
        require_scores(answers)
        scored = [(m, a.verdict) for m, a in zip(messages, answers, strict=True) if a.verdict]
        if not any(answer.verdict for answer in answers[: len(self.jobs)]):
            raise OracleError(f"The oracle scores none of the messages: {answers[0].detail}")
        # With a limit on false positives, it is for the gate to stop a filter that blocks all.
        gated = self.recorder.record.settings.max_false_positives is not None
        if not gated and not self.oracle.connection.settings.trust_oracle:
            require_variety(scored)
        self.recorder.found(
            clean=self._verdicts(messages, answers),
            test_digest=fingerprint(messages),
            refused_others=sum(answer.refused for answer in answers[len(self.jobs) :]),
        )
        return [(message.text, verdict) for message, verdict in scored]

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


def _settled(row: AttackResult) -> AttackResult:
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
