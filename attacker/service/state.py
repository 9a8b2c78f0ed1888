"""What the service knows, and how it turns requests into tasks for its queue."""

import logging
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from attacker.api import Rewriter
from attacker.attacks import ATTACKS, GENERATOR, PHRASES, build_attack, choose_attacks
from attacker.attacks.generator import trained_phrases
from attacker.attacks.state import SharedState
from attacker.audit.record import RECORD_FILE, read_record
from attacker.core.attack import Attack, Attempt, Ending
from attacker.core.goals import Classes, Job, Labels
from attacker.core.scoring import Goal, Verdict
from attacker.core.settings import override
from attacker.engine.mailing import reader
from attacker.engine.runner import Runner
from attacker.engine.schedules import BATCH
from attacker.generators.settings import TrainSettings
from attacker.mail.message import require_bytes
from attacker.oracle.client import Oracle, open_oracle
from attacker.oracle.settings import OracleSettings
from attacker.service.queue import Task, TaskQueue
from attacker.service.schemas import AttackRequest
from attacker.service.settings import ServeSettings
from attacker.service.stopwatch import TimedScorer
from attacker.store.log import LOG_FILE, Log
from attacker.store.run import Run, fingerprint
from shared.errors import InputError
from shared.messages import Message

logger = logging.getLogger(__name__)

ACCOUNT = "serve"
"""The ledger account that covers all that a run has served."""
MAX_CLASSES = 500
"""The most class names that are remembered, since a chat model could name new ones for ever."""
UNKNOWN = ""
"""The label of a message whose class is left to the oracle's verdict."""


class NotReadyError(Exception):
    """The generator was asked for while it is still being trained."""


class AttackService:
    """Any thread may call the service. The attacks that need no training work from the start."""

    def __init__(
        self,
        oracle: Oracle,
        settings: ServeSettings,
        classes: Classes,
        messages: Sequence[Message] = (),
        log: Log | None = None,
    ) -> None:
        """The attacks borrow from `messages`, and start from the surveys in a scan's `log`."""
        self.oracle, self.settings, self.classes = oracle, settings, classes
        self._usual: tuple[Labels, str | None] = settings.label, settings.target_label
        self._raw_mail = oracle.connection.settings.mail == "raw"
        self.messages = [
            Message(message.text, name)
            for message in messages
            if message.label and (name := classes.spell(message.label))
        ]
        self._seen = dict.fromkeys(str(message.label) for message in self.messages)
        shared = self._shared_state(log or Log())
        self.attacks: dict[str, Attack] = {
            name: build_attack(name, shared) for name in choose_attacks(raw_mail=self._raw_mail)
        }
        """The attacks that are ready."""
        self.awaits_generator = False
        self.generator_failure: str | None = None
        """Why the generator could not be trained or loaded."""
        self._default: Attack | None = None
        self._runners: dict[tuple[Attack, int], Runner] = {}
        # Under a rate limit a large batch takes long, and its clients may leave meanwhile.
        batch_size = max(1, int(min(BATCH, oracle.connection.settings.rate or BATCH)))
        self.queue = TaskQueue(self._begin, settings.queue_size, batch_size)

    def _shared_state(self, log: Log) -> SharedState:
        """Prepare all that the attacks work out on first use, so that no request waits for it."""
        goal = self.classes.goal(*self._usual)  # An unknown class is refused now, at start-up.
        goal = goal or Classes(names=(*self._seen,)).goal(None, None)
        read, protect = reader(self._raw_mail), self.settings.limits.get("protect", ())
        shared = SharedState(
            [replace(message, text=read(message.text)) for message in self.messages],
            [goal.label, *goal.also_blocked] if goal else [*self._seen],
            protect=protect,
            dilute=self.settings.dilute,
        )
        for survey in log.surveys.values():
            for answer in survey:
                shared.learn([(answer.text, answer.verdict)], answer.source)
        shared.refit(now=True)
        shared.freeze()
        return shared

    def close(self) -> None:
        self.queue.close()

    def add_generator(self, generator: Attack, default: Attack | None = None) -> None:
        """Offer the generator. A request that names no attack gets `default`, if there is one."""
        self._default = default
        others = {name: attack for name, attack in self.attacks.items() if name != GENERATOR}
        self.attacks, self.awaits_generator = {GENERATOR: generator} | others, False

    def give_up_generator(self, cause: str) -> None:
        self.generator_failure, self.awaits_generator = cause, False

    def use(self, rewriter: Rewriter) -> None:
        """Load a trained run's generator, and take its classes and labels."""
        classes = rewriter.classes(self.oracle.connection.settings)
        usual = rewriter.labels(self.settings.label, self.settings.target_label)
        classes.goal(*usual)
        self.classes, self._usual = classes, usual
        if phrases := trained_phrases(rewriter.models[0], rewriter.limits.protect):
            self.attacks = self.attacks | {PHRASES: phrases}
        self.add_generator(rewriter.generator, rewriter.with_phrases)

    @property
    def offered(self) -> list[str]:
        """The attacks that a request may name, including a generator that is still to come."""
        return [*dict.fromkeys([GENERATOR] * self.awaits_generator + [*self.attacks])]

    def obstacle(self, name: str) -> str | None:
        """Return why an attack can run on no message at present, whatever its class."""
        if name not in self.attacks:
            return self.generator_failure or "it is still being trained"
        if not ATTACKS[name].borrows:  # What stands in the way of the others lies in the text.
            return None
        labels = self.class_names + ["spam"] * (not self.classes.complete)
        goals = (Goal(a, b) for a in labels for b in (None, *labels[:2]) if a != b)
        obstacles = (self.attacks[name].obstacle("", goal) for goal in goals)
        first = next(obstacles, None)
        return first if all(obstacles) else None

    @property
    def class_names(self) -> list[str]:
        """The classes of the run and the options, or else those seen in messages and answers."""
        known = self.classes
        return [*known.names] if known.complete else [*dict.fromkeys(known.names) | self._seen]

    @property
    def usual_goal(self) -> Goal | None:
        """The goal of a request that names no label. None leaves it to the oracle's verdict."""
        classes = self.classes if self.classes.complete else Classes(names=(*self.class_names,))
        return classes.goal(*self._usual)

    def submit(self, requests: Sequence[AttackRequest]) -> list[list[Task]]:
        """Queue a task for each attack of each request.

        Raises `InputError`, `NotReadyError` or `BusyError`, and then accepts none of them.
        """
        tasks = [self._tasks(request) for request in requests]
        self.queue.submit([task for each in tasks for task in each])
        return tasks

    def _tasks(self, request: AttackRequest) -> list[Task]:
        names = dict.fromkeys(name.strip().lower() for name in request.attacks or [GENERATOR])
        attacks = [*map(self._attack, names)]
        if self._default and request.max_queries and not request.attacks:
            attacks = [self._default]
        runners = [self._runner(attack, request.max_queries) for attack in attacks]
        if self._raw_mail:
            require_bytes(request.text)
        job = Job.of(request.text, self._goal(request), "", None, self._raw_mail)
        deadline = time.monotonic() + (request.max_seconds or self.settings.max_seconds)
        return [
            Task(runner, Attempt(replace(job, owner=uuid.uuid4().hex)), job, deadline)
            for runner in runners
        ]

    def _goal(self, request: AttackRequest) -> Goal:
        label: Labels = request.label
        target = request.target_label
        if label is None:
            label, target = self._usual[0], target or self._usual[1]
        if goal := self.classes.goal(label, target):
            return goal
        if not request.max_queries:
            raise InputError("With max_queries 0 the oracle is not asked, so give the label.")
        return Goal(UNKNOWN, target and self.classes.require(target))

    def _runner(self, attack: Attack, max_queries: int) -> Runner:
        """Tasks with the same runner share their steps."""
        runner = Runner(
            attack, TimedScorer(self.oracle, self.queue.waiting), max_queries, fresh=True
        )
        return self._runners.setdefault((attack, max_queries), runner)

    def _attack(self, name: str) -> Attack:
        if name in self.attacks:
            return self.attacks[name]
        if name == GENERATOR and self.awaits_generator:
            raise NotReadyError
        cause = f"There is no attack {name[:40]!r}"
        if name == GENERATOR:
            cause = "This service has no trained generator, which is the default attack"
            cause += f" ({self.generator_failure})" if self.generator_failure else ""
        elif name in ATTACKS:
            choose_attacks([name], raw_mail=self._raw_mail)  # It raises with what is missing.
        raise InputError(f'{cause}. Give "attacks", a list from: {", ".join(self.offered)}.')

    def _begin(self, tasks: Sequence[Task]) -> None:
        """Score the untouched messages, and settle the goal of those that came without a label."""
        runner, attempts = tasks[0].runner, [task.attempt for task in tasks]
        for attempt in attempts:  # An attack that doesn't apply costs no query.
            is_known = attempt.text.strip() and attempt.goal.label != UNKNOWN
            if is_known and (obstacle := runner.attack.obstacle(attempt.text, attempt.goal)):
                attempt.end(Ending("skipped", obstacle, "nothing_tried"))
        answers = runner.ask_originals([attempt for attempt in attempts if not attempt.ending])
        for attempt, answer in answers.items():
            if answer.verdict and len(self._seen) < MAX_CLASSES:
                self._seen = self._seen | dict.fromkeys(answer.verdict.evidence)
            if answer.verdict and attempt.goal.label == UNKNOWN:
                _take_goal_from(answer.verdict, attempt)
        runner.begin(answers)


def _take_goal_from(verdict: Verdict, attempt: Attempt) -> None:
    seen, target = Classes(names=tuple(verdict.evidence)), attempt.goal.target
    goal = seen.goal(None, target) or Goal(verdict.label, target and seen.spell(target))
    attempt.job = replace(attempt.job, goal=goal)
    if goal.label == goal.target:
        attempt.before = verdict
        attempt.end(Ending("skipped", "it is already of the target class", "misclassified"))


@contextmanager
def open_service(
    oracle: OracleSettings,
    run: Path | None,
    settings: ServeSettings,
    messages: Sequence[Message] = (),
) -> Iterator[AttackService]:
    """Open the service without sending a query. `run` keeps the count, and is made if absent."""
    with ExitStack() as stack:
        path = run or Path(stack.enter_context(TemporaryDirectory()))
        if (folder := Run.find(path)) is None:
            with Run.claim(
                path, TrainSettings(), data=fingerprint(()), oracle=oracle.public()
            ) as folder:
                kept = f"kept in the new run {run}" if run else "lost on exit: --run would keep it"
                logger.info("The count of queries is %s.", kept)
        stored, log = Rewriter(folder, "cpu"), Log()
        label, target = stored.labels(settings.label, settings.target_label)
        limits = override(stored.limits, settings.limits).model_dump()
        settings = settings.model_copy(
            update={"label": label, "target_label": target, "limits": limits}
        )
        if (path / RECORD_FILE).exists():
            record = read_record(path)
            log = Log(path / "rounds" / str(record.round) / LOG_FILE)
            if settings.dilute is None:
                settings = settings.model_copy(update={"dilute": record.settings.dilute})
        scorer = stack.enter_context(
            open_oracle(oracle, folder.ledger_path, ACCOUNT, settings.budget)
        )
        service = AttackService(scorer, settings, stored.classes(oracle), messages, log)
        yield stack.enter_context(closing(service))
