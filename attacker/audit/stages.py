"""The stages that audits and scans share: probe, divide the budget, train, test, re-check."""

import logging
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from attacker.audit.curves import training_curves
from attacker.audit.evaluation import Evaluation
from attacker.audit.holdout import Holdout
from attacker.audit.plan import Plan, divide_budget, kept_back, plan_scan, require_some_budget
from attacker.audit.recheck import AT_THE_END, LATER, a_few_of_each_class, recheck
from attacker.audit.record import UNFINISHED, Findings, Stop
from attacker.audit.recorder import Recorder
from attacker.audit.report.files import write_reports
from attacker.audit.validity import UnsoundAnswers, oracle_signs
from attacker.core.errors import BudgetError
from attacker.core.goals import Classes, Job, choose_goals
from attacker.core.scoring import Verdict
from attacker.engine import presets
from attacker.engine.training import ACCOUNT, Hooks, check_oracle, train_run
from attacker.oracle.client import Oracle, open_oracle
from attacker.oracle.settings import OracleSettings
from shared.messages import Message

logger = logging.getLogger(__name__)

_RECHECKS = "re-checks of the oracle"


def publish_stop(recorder: Recorder, stop: Stop) -> None:
    """Write reports that give no pass. A finished test keeps its result."""
    if recorder.record.finished:
        recorder.save(stop=None, unconfirmed=stop.reason)
    else:
        recorder.save(stop=stop, unconfirmed=None, curves=training_curves(recorder.run))
    write_reports(recorder.run.path, recorder.record)


@dataclass(frozen=True)
class Stages:
    recorder: Recorder
    oracle: OracleSettings
    parts: Holdout
    device: str
    hooks: Hooks

    @property
    def _trains(self) -> bool:
        return self.recorder.record.kind == "audit"

    def run(self) -> None:
        recorder, training, test = self.recorder, self.recorder.record.training, self.parts.test
        classes = self._check_oracle()
        goals = choose_goals(test, classes, training.label, training.target_label)
        others = _spelt((message for i, message in enumerate(test) if i not in goals), classes)
        plan = self._plan(len(goals), len(others), len(classes.names))
        if recorder.record.findings is None:
            if self._trains:
                self._train(keep=plan.reserve)
            recorder.save(findings=Findings(), curves=training_curves(recorder.run))
        with self._open(recorder.account) as scorer:
            if recorder.findings.finished:
                self._recheck(scorer, LATER)
                logger.info("This %s was finished. Raise --budget to go on.", recorder.record.kind)
                return
            chosen, raw_mail = [*goals.items()][: plan.attacked], self.oracle.mail == "raw"
            jobs = [
                Job.of(test[i].text, goal, str(n), test[i].id, raw_mail)
                for n, (i, goal) in enumerate(chosen)
            ]
            others, material = others[: plan.others], _spelt(self.parts.training, classes)
            evaluation = Evaluation(
                recorder, scorer, jobs, others, material, self.hooks.progress, self.parts.read
            )
            self._test(evaluation, kept_back(plan.reserve, len(classes.names)))

    def _open(self, account: str, keep: int = 0) -> AbstractContextManager[Oracle]:
        recorder = self.recorder
        cap = recorder.cap(account, keep)
        return open_oracle(self.oracle, recorder.run.ledger_path, account, cap)

    def _check_oracle(self) -> Classes:
        """Training makes the same check, and finds it done. The plan needs its classes first."""
        run, record = self.recorder.run, self.recorder.record
        if record.findings and (known := record.classes or run.record.classes):
            return known
        require_some_budget(record.settings, record.kind)
        self.hooks.progress("Probing the oracle", 0, 0)
        with self._open(ACCOUNT) as scorer:
            classes = check_oracle(run, scorer, self.parts.training)
        self.recorder.save(classes=classes)
        return classes

    def _plan(self, attackable: int, others: int, classes: int) -> Plan:
        """A raised budget starts a new round, of more training and a new test, if it covers one."""
        recorder, record = self.recorder, self.recorder.record
        plan, settings = record.plan, record.settings

        def divide(earlier: Plan | None) -> Plan:
            if self._trains:
                return divide_budget(settings, recorder.spent, attackable, others, earlier)
            counts = (attackable, others, classes)
            return plan_scan(settings, record.suite, recorder.spent, *counts, earlier)

        if plan is None or (record.findings is None and plan.budget != settings.budget):
            recorder.save(plan=(plan := divide(None)))
        elif settings.budget > plan.budget and (self._trains or record.finished):
            try:
                plan = divide(plan)
            except BudgetError as error:
                logger.warning("No further %s. %s", "training" if self._trains else "test", error)
            else:
                recorder.save(plan=plan, round=record.round + 1, findings=None, stop=UNFINISHED)
                publish_stop(recorder, UNFINISHED)
        return plan

    def _train(self, keep: int) -> None:
        run, parts, cap = self.recorder.run, self.parts, self.recorder.cap(ACCOUNT, keep)
        with self._open(ACCOUNT, keep) as scorer:
            options: dict[str, Any] = {"device": self.device, "hooks": self.hooks}
            train_run(run, scorer, parts.training, cap, corpus=parts.corpus, **options)
            if scorer.remaining == 0 and scorer.spent < cap:
                raise BudgetError("The oracle's own budget ended during training.")

    def _test(self, test: Evaluation, keep: int) -> None:
        recorder = self.recorder
        try:
            if recorder.record.round > 1:  # The oracle may be another by now than the probe saw.
                recorder.save(purpose=_RECHECKS)
                test.oracle.score([text for text, _ in a_few_of_each_class(recorder.probed(), 2)])
            if self._trains:
                self.hooks.progress("Loading the generator", 0, 0)
                test.run_generator(*presets.load_generator(recorder.run, self.device))
            test.run_suite(recorder.record.suite, keep)
            self._recheck(test.oracle, AT_THE_END)
        except UnsoundAnswers:
            # Resumed, this round would take the broken oracle's answers from the cache.
            recorder.save(
                round=recorder.record.round + 1, plan=None, findings=None, stop=UNFINISHED
            )
            raise
        verdicts = [verdict for _, verdict in self._answers()]
        recorder.found(signs=oracle_signs({job.goal for job in test.jobs}, verdicts), finished=True)

    def _answers(self) -> list[tuple[str, Verdict]]:
        """The first answer to each text of this round. A re-check's own don't replace them."""
        recorder, first = self.recorder, dict[str, Verdict]()
        probed = recorder.probed() if recorder.record.round == 1 else []
        for text, verdict in [*probed, *recorder.answers()]:
            first.setdefault(text, verdict)
        return [*first.items()]

    def _recheck(self, scorer: Oracle, each: int) -> None:
        self.recorder.save(purpose=_RECHECKS)
        self.hooks.progress("Checking that the oracle is still the same", 0, 0)
        asked = recheck(scorer, self._answers(), each, noisy=self.oracle.trust_oracle)
        self.recorder.found(rechecked=asked)


def _spelt(messages: Iterable[Message], classes: Classes) -> list[Message]:
    """Those that have one of the oracle's classes, under its name for it."""
    return [Message(m.text, name) for m in messages if m.label and (name := classes.spell(m.label))]
