"""An audit from start to end: check the oracle, divide the budget, train, test, report."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from typing import Any

from attacker.audit.evaluation import Evaluation
from attacker.audit.holdout import Holdout, hold_out
from attacker.audit.journal import Journal
from attacker.audit.plan import divide_budget, require_some_budget
from attacker.audit.record import Findings, Record, Stop
from attacker.audit.settings import AuditSettings
from attacker.audit.summary import Summary
from attacker.audit.validity import require_same_model
from attacker.devices import resolve_device
from attacker.engine import presets
from attacker.engine.goals import Classes, choose_goals
from attacker.engine.training import ACCOUNT, Hooks, check_oracle, train_run
from attacker.errors import BudgetError
from attacker.oracle.client import Oracle, open_oracle
from attacker.oracle.ledger import Ledger
from attacker.oracle.settings import OracleSettings
from attacker.report.files import write_reports
from attacker.settings import TrainSettings
from attacker.store.run import Run, fingerprint
from shared.errors import DancinError
from shared.messages import Message

logger = logging.getLogger(__name__)

CURVE_POINTS = 80
_CURVES = ("flip_rate", "similarity", "kl", "entropy")


def run_audit(
    oracle: OracleSettings,
    messages: Sequence[Message],
    run: Path,
    settings: AuditSettings,
    training: TrainSettings,
    *,
    test_messages: Sequence[Message] | None = None,
    corpus: Sequence[str] = (),
    parent: Run | None = None,
    device: str = "auto",
    hooks: Hooks | None = None,
    command: str | None = None,
) -> Summary:
    """Audit `oracle`, or resume, and write the reports into `run`. The gate is in the summary.

    Without `test_messages`, part of `messages` is held out. Raises `OracleError` or `BudgetError`
    if there is no answer, after writing reports that say so.
    """
    device = resolve_device(device)
    parts = hold_out(messages, test_messages, corpus, training.seed)
    digest = fingerprint(parts.training, parts.corpus)
    with (
        Run.claim(run, training, data=digest, oracle=oracle.public(), parent=parent) as folder,
        Ledger(folder.ledger_path) as ledger,
    ):
        wanted = Record(
            date=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
            command=command,
            versions=folder.record.packages,
            oracle=oracle.public(),
            settings=settings,
            training=training,
            training_digest=digest,
            held_out_digest=fingerprint(parts.test),
        )
        journal = Journal.resume(folder, ledger, wanted)
        # First say that there is no answer, so that not even kill -9 leaves an old one standing.
        journal.save()
        write_reports(run, journal.record)
        try:
            _Audit(journal, oracle, parts, device, hooks or Hooks()).run()
        except DancinError as error:
            journal.save(stop=Stop.of(error), curves=_curves(folder))
            write_reports(run, journal.record)
            raise
        journal.save(stop=None)
        return write_reports(run, journal.record)


@dataclass(frozen=True)
class _Audit:
    journal: Journal
    oracle: OracleSettings
    parts: Holdout
    device: str
    hooks: Hooks

    def run(self) -> None:
        journal, training = self.journal, self.journal.record.training
        classes = self._check_oracle()
        test = self.parts.test
        goals = choose_goals(test, classes, training.label, training.target_label)
        others = [
            Message(message.text, label)
            for i, message in enumerate(test)
            if i not in goals and message.label and (label := classes.spell(message.label))
        ]
        self._plan(len(goals), len(others))
        plan = journal.record.plan
        assert plan is not None
        if journal.record.findings is None:
            self._train(keep=plan.reserve)
        with self._open(journal.account) as scorer:
            if journal.findings.finished:
                journal.save(purpose="checks of a finished audit")
                require_same_model(scorer, journal.answers())
                logger.info("This audit was already finished. Raise --budget to train further.")
                return
            self.hooks.progress("Loading the generator", 0, 0)
            attacked = [(test[i].text, goal) for i, goal in goals.items()][: plan.attacked]
            Evaluation(journal, scorer, attacked, others[: plan.others], self.hooks.progress).run(
                *presets.load_generator(journal.run, self.device)
            )

    def _open(self, account: str, keep: int = 0) -> AbstractContextManager[Oracle]:
        journal = self.journal
        return open_oracle(
            self.oracle, journal.run.ledger_path, account, journal.cap(account, keep)
        )

    def _check_oracle(self) -> Classes:
        """Training makes the same check, and finds it done. The plan needs its classes first."""
        run, record = self.journal.run, self.journal.record
        if record.findings and run.record.classes:
            return run.record.classes
        require_some_budget(record.settings)
        self.hooks.progress("Probing the oracle", 0, 0)
        with self._open(ACCOUNT) as scorer:
            return check_oracle(run, scorer, self.parts.training)

    def _plan(self, attackable: int, others: int) -> None:
        """A raised budget starts a new round, of more training and a new test, if it covers one."""
        journal, record = self.journal, self.journal.record
        plan, settings = record.plan, record.settings
        if record.findings is None:
            if plan is None or plan.budget != settings.budget:
                journal.save(plan=divide_budget(settings, journal.spent, attackable, others))
        elif plan and settings.budget > plan.budget:
            try:
                plan = divide_budget(settings, journal.spent, attackable, others, earlier=plan)
            except BudgetError as error:
                logger.warning("No further training. %s", error)
            else:
                journal.save(plan=plan, round=record.round + 1, findings=None)

    def _train(self, keep: int) -> None:
        run, parts, cap = self.journal.run, self.parts, self.journal.cap(ACCOUNT, keep)
        with self._open(ACCOUNT, keep) as scorer:
            options: dict[str, Any] = {"device": self.device, "hooks": self.hooks}
            train_run(run, scorer, parts.training, cap, corpus=parts.corpus, **options)
            if scorer.remaining == 0 and scorer.spent < cap:
                raise BudgetError("The oracle's own budget ended during training.")
        self.journal.save(findings=Findings(), curves=_curves(run))


def _curves(run: Run) -> dict[str, list[tuple[float, float]]]:
    """The plotted metrics, as means over neighbouring steps if there are many."""
    series: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for row in run.metrics():
        for name, value in row.items():
            if (name.startswith("reward") or name in _CURVES) and isinstance(value, int | float):
                series[name].append((float(str(row["queries"])), value))
    curves = {}
    for name in sorted(series, key=lambda name: (name in _CURVES, name)):
        points = series[name]
        size = -(-len(points) // CURVE_POINTS)
        groups = [points[start : start + size] for start in range(0, len(points), size)]
        curves[name] = [(group[-1][0], fmean(y for _, y in group)) for group in groups]
    return curves
