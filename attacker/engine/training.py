"""Train a generator: probe the oracle, then step the preset's learner until the budget ends."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from attacker.attacks.phrases.attack import demand
from attacker.core.errors import BudgetError
from attacker.core.generator import Learner, Metrics, Progress, Task
from attacker.core.goals import Classes, Job, choose_goals
from attacker.core.scoring import Scorer
from attacker.core.signals import HeldSignal
from attacker.engine import presets
from attacker.engine.mailing import in_mails, reader
from attacker.engine.metering import Meter
from attacker.models.devices import resolve_device
from attacker.oracle.client import Oracle
from attacker.oracle.probe import probe, require_usable
from attacker.store.run import Checkpoint, Run
from shared.errors import InputError
from shared.messages import Message

logger = logging.getLogger(__name__)

ACCOUNT = "train"
"""The ledger account that covers a run's training, restarts included."""
CHECKPOINT_SECONDS = 20.0
IDLE_STEPS = 200
"""After this many steps in a row without a new query, the generator is taken to have collapsed."""


@dataclass(frozen=True)
class Hooks:
    """Ways to watch training, or to end it early. None of them changes what is learned."""

    progress: Progress = lambda stage, done, total: None
    on_step: Callable[[Metrics, Learner], None] = lambda row, learner: None
    stop: threading.Event = field(default_factory=threading.Event)
    """Set it from any thread to save and return after the current step."""


def train_run(
    run: Run,
    oracle: Oracle,
    messages: Sequence[Message],
    budget: int,
    *,
    corpus: Sequence[str] = (),
    device: str = "auto",
    hooks: Hooks | None = None,
) -> int:
    """Train or resume a run held with `Run.claim`, and return the queries spent on training.

    `oracle` enforces `budget`, which covers the probe and every earlier process.
    """
    hooks, device = hooks or Hooks(), resolve_device(device)
    settings = run.settings
    presets.try_writer(run)
    checkpoint = run.load_checkpoint() if run.trained else None
    run.require_ledger(checkpoint.queries if checkpoint else 0)
    if checkpoint and checkpoint.queries >= budget:
        return checkpoint.queries
    parent = Run.open(run.record.parent) if run.record.parent and not checkpoint else None
    if not messages:
        raise InputError("There are no messages to train on.")

    hooks.progress("Probing the oracle", 0, 0)
    classes = check_oracle(run, oracle, messages)
    logger.info("%s", classes.with_labels_of(messages).roles(settings.label))
    goals = choose_goals(messages, classes, settings.label, settings.target_label)
    raw_mail = oracle.connection.settings.mail == "raw"
    jobs = {i: Job.of(messages[i].text, goal, "", None, raw_mail) for i, goal in goals.items()}
    texts = {i: job.text for i, job in jobs.items() if job.text.strip()}
    if not texts:
        raise InputError("Every message of the attacked class is empty.")
    signal = HeldSignal()

    def report(stage: str, done: int, total: int) -> None:
        signal.release()  # This work may take minutes, and costs no query to do again.
        hooks.progress(stage, done, total)

    read = reader(raw_mail)
    others = [read(message.text) for i, message in enumerate(messages) if i not in goals]
    task = Task(
        texts=[*texts.values()],
        goals=[goals[i] for i in texts],
        corpus=run.duplicate_rule([*corpus, *others], [*texts.values()]),
        seed=settings.seed,
        device=device,
        report=report,
        demand=demand,
    )

    hooks.progress("Preparing the generator", 0, 0)
    learner = presets.new_learner(run, task, parent)
    if checkpoint is not None:
        with presets.fitting(run):
            learner.restore(checkpoint.learner)
    elif parent is not None:
        with presets.fitting(parent):
            learner.adapt(parent.load_checkpoint().learner)
    scorer = in_mails(oracle, (job.mail for job in jobs.values()))
    return _step_until_done(run, learner, oracle, scorer, budget, checkpoint, hooks, signal)


def check_oracle(run: Run, oracle: Oracle, messages: Sequence[Message]) -> Classes:
    """Check the oracle, and note in the run where it is and which classes it has."""
    diagnosis, known = probe(oracle, messages), run.record.classes if run.trained else None
    require_usable(diagnosis)
    if diagnosis.answers == "unknown":
        if known is None:
            raise BudgetError("The budget ended before the oracle gave its first answer.")
        return known
    for note in diagnosis.notes:
        logger.info("%s", note)
    settings = oracle.connection.settings
    classes = Classes(names=diagnosis.classes, complete=diagnosis.complete)
    if known and known.complete and not set(classes.names) <= set(known.names):
        raise InputError(
            f"The run in {run.path} was trained on an oracle with other classes. "
            "Adapt it in a new --run, with --from."
        )
    if known and run.classes_of(settings.public()) is None:
        logger.warning("This run was trained on %s so far.", run.record.oracle["url"])
    run.update(oracle=settings.public(), classes=classes)
    return classes


def _step_until_done(
    run: Run,
    learner: Learner,
    oracle: Oracle,
    scorer: Scorer,
    budget: int,
    start: Checkpoint | None,
    hooks: Hooks,
    signal: HeldSignal,
) -> int:
    if run.record.probe_queries is None:
        run.update(probe_queries=oracle.spent)
    step = start.step if start else 0
    meter = Meter(scorer, budget, start.queries if start else run.record.probe_queries or 0)
    run.rewind_metrics(step)
    settled = meter.spent  # By finished steps. An unfinished one is counted when it is repeated.
    idle, saved_at = 0, time.monotonic()

    def save() -> None:
        run.save_checkpoint(Checkpoint(step, settled, learner.state()))

    with signal:
        while meter.remaining and idle < IDLE_STEPS and not (signal.arrived or hooks.stop.is_set()):
            hooks.progress("Training", meter.spent, budget)
            meter.begin(f"step {step + 1} from {settled}")
            metrics = learner.step(meter, budget)
            if metrics is None:
                break
            idle = idle + 1 if meter.spent == settled else 0
            step, settled = step + 1, meter.spent
            row: Metrics = {**metrics, "step": step, "queries": settled}
            run.log_metrics(row)
            hooks.on_step(row, learner)
            if time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                save()
                saved_at = time.monotonic()
        meter.require_answers()
        save()
        hooks.progress("Training", meter.spent, budget)
        if signal.arrived:
            logger.info("Saved after step %d. Repeat the command to go on.", step)

    if idle >= IDLE_STEPS:
        logger.warning("Training stopped: the generator has collapsed, and writes nothing new.")
    elif oracle.connection.server_budget_ended:
        logger.warning(
            "Training stopped after %d of %d queries: the oracle's own budget has ended.",
            meter.spent,
            budget,
        )
    return meter.spent
