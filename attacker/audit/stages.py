"""The stages that audits and scans share: probe, divide the budget, train, test, re-check."""

import logging
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from attacker.attacks.generator import GeneratorAttack
from attacker.audit.curves import training_curves
from attacker.audit.evaluation import Evaluation
from attacker.audit.holdout import Holdout
from attacker.audit.plan import Plan, divide_budget, kept_back, plan_scan, require_some_budget
from attacker.audit.recheck import (
    AT_THE_END,
    LATER,
    a_few_of_each_class,
    queries_to_keep,
    recheck,
)
from attacker.audit.record import UNFINISHED, Findings, Stop
from attacker.audit.recorder import Recorder
from attacker.audit.report.files import write_reports
from attacker.audit.validity import UnsoundAnswers, oracle_signs
from attacker.core.errors import BudgetError, OracleError
from attacker.core.goals import Classes, Job, choose_goals, classes_in_turn
from attacker.core.scoring import Verdict
from attacker.engine import presets
from attacker.engine.confirming import Confirmer
from attacker.engine.training import ACCOUNT, Hooks, check_oracle, train_run
from attacker.oracle.client import Oracle, open_oracle
from attacker.oracle.settings import OracleSettings
from shared.classes import ClassRoles
from shared.data import match_label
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
        digest = self._require_same_model()
        classes = self._check_oracle()
        roles = classes.with_labels_of(test).roles(training.label)
        goals = choose_goals(test, classes, training.label, training.target_label)
        others = _spelt((message for i, message in enumerate(test) if i not in goals), classes)
        self._drop_test_of_other_classes(roles)
        plan = self._plan(len(goals), len(others), len(classes.names))
        if recorder.record.findings is None:
            if self._trains:
                self._train(keep=plan.reserve)
            findings = Findings(roles=roles, model_digest=digest)
            recorder.save(findings=findings, curves=training_curves(recorder.run))
        with self._open(recorder.account) as scorer:
            if recorder.findings.finished:
                self._recheck(scorer, LATER, _withstood(recorder.findings))
                logger.info("This %s was finished. Raise --budget to go on.", recorder.record.kind)
                return
            jobs = [
                Job.of(test[i].text, goal, str(n), test[i].id, self.oracle.mail == "raw")
                for n, (i, goal) in enumerate(classes_in_turn(goals)[: plan.attacked])
            ]
            evaluation = Evaluation(
                recorder,
                scorer,
                jobs,
                others,
                plan.others,
                _spelt(self.parts.training, classes),
                self.hooks.progress,
                self.parts.read,
                Confirmer(recorder.probed(), recorder.answers()),
            )
            self._test(evaluation, kept_back(plan.reserve, len(classes.names)))

    def _require_same_model(self) -> str | None:
        """Return the digest of the model's files, unless a stored test was of other files."""
        self.recorder.save(oracle=self.oracle.public())
        findings, served = self.recorder.record.findings, self.oracle.served
        digest = served.digest if served else None
        if findings and findings.model_digest not in (None, digest):
            raise OracleError(
                "The model has changed: its files are not those that this run tested. "
                "Give each model a new --run."
            )
        return digest

    def _drop_test_of_other_classes(self, roles: ClassRoles) -> None:
        """Version 2 chose other messages, unless it was given a label or had a class `spam`."""
        record = self.recorder.record
        if record.findings and not record.findings.roles and not record.finished:
            named = roles.from_label or match_label("spam", roles.unwanted)
            if not named or len(roles.unwanted) > 1:
                self._discard_test()

    def _discard_test(self) -> None:
        recorder = self.recorder
        recorder.save(round=recorder.record.round + 1, plan=None, findings=None, stop=UNFINISHED)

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
                return divide_budget(
                    settings, record.suite, recorder.spent, attackable, others, earlier
                )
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
                probed = dict(recorder.probed()).items()
                test.oracle.score([text for text, _ in a_few_of_each_class(probed, 2)])
            generator = None
            if self._trains:
                self.hooks.progress("Loading the generator", 0, 0)
                generator = GeneratorAttack(*presets.load_generator(recorder.run, self.device))
            test.run(generator, recorder.record.suite, keep)
            test.score_more_others(queries_to_keep(len(recorder.record.roles.classes)))
            self._recheck(test.oracle, AT_THE_END)
        except UnsoundAnswers:
            # Resumed, this round would take the broken oracle's answers from the cache.
            self._discard_test()
            raise
        verdicts = [verdict for _, verdict in self._answers()]
        signs = oracle_signs({job.goal for job in test.jobs}, verdicts, test.confirmer.noisy)
        recorder.found(signs=signs, finished=True)

    def _answers(self) -> list[tuple[str, Verdict]]:
        """The first answer to each text of this round. A re-check's own don't replace them."""
        recorder, first = self.recorder, dict[str, Verdict]()
        probed = recorder.probed() if recorder.record.round == 1 else []
        for text, verdict in [*probed, *recorder.answers()]:
            first.setdefault(text, verdict)
        return [*first.items()]

    def _recheck(self, scorer: Oracle, each: int, withstood: Collection[str] = ()) -> None:
        recorder, answers = self.recorder, self._answers()
        recorder.save(purpose=_RECHECKS)
        self.hooks.progress("Checking that the oracle is still the same", 0, 0)
        rewrites = [answer for answer in answers if answer[0] in withstood]
        asked = recheck(scorer, answers, each, noisy=self.oracle.trust_oracle, withstood=rewrites)
        mismatch = self.oracle.served and self.oracle.served.version_mismatch
        recorder.found(
            rechecked=asked, version_mismatch=recorder.findings.version_mismatch or mismatch
        )


def _withstood(findings: Findings) -> set[str]:
    """Return, for each attack, one rewrite that the oracle withstood."""
    trials = findings.trials.values()
    tries = ([row.closest.text for row in trial.results if row.closest] for trial in trials)
    return {texts[0] for texts in tries if texts}


def _spelt(messages: Iterable[Message], classes: Classes) -> list[Message]:
    """Those that have one of the oracle's classes, under its name for it."""
    return [Message(m.text, name) for m in messages if m.label and (name := classes.spell(m.label))]
