"""Attack messages as they arrive, for many callers at once, under one budget."""

import copy
import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from attacker.api.inputs import Changes, gets_mail
from attacker.api.rewriting import Rewriter
from attacker.attacks import ATTACKS, Knowledge, build_attack
from attacker.audit.record import RECORD_FILE, read_record
from attacker.audit.report.document import render_document as render_document
from attacker.audit.settings import GENERATOR as GENERATOR
from attacker.core.goals import Classes, Job, Labels
from attacker.core.results import Result
from attacker.core.scoring import Answer, Goal
from attacker.core.settings import override
from attacker.engine.dispatch import Dispatcher
from attacker.engine.dispatch import QueueFullError as QueueFullError
from attacker.engine.mailing import reader
from attacker.engine.orders import Method, Order
from attacker.engine.suite import choose_attacks, recall
from attacker.generators.settings import TrainSettings
from attacker.mail.message import require_bytes
from attacker.oracle.client import Oracle, open_oracle
from attacker.oracle.settings import OracleSettings
from attacker.store.run import Run, fingerprint
from attacker.surrogate import SurrogateFitter
from shared.errors import InputError
from shared.messages import Message

logger = logging.getLogger(__name__)

ACCOUNT = "serve"
"""The ledger account that covers all that a run has served."""
MAX_SECONDS = 60.0
MOST_CLASSES = 500
"""That are remembered from answers: a chat model could name new ones for ever."""


class Request(Protocol):
    text: str
    max_queries: int
    label: str | None
    target_label: str | None
    attacks: list[str] | None
    max_seconds: float | None


class NotReadyError(Exception):
    """The generator was asked for, and is still to come."""


@dataclass(frozen=True)
class ServeSettings:
    budget: int | None = None
    queue_size: int = 256
    max_seconds: float = MAX_SECONDS
    label: Labels = None
    target_label: str | None = None
    limits: Changes = field(default_factory=dict)
    """Changes to the run's. Of these, the attacks that need no training obey `protect`."""
    dilute: bool | None = None


class AttackService:
    """Any thread may call it. The attacks that need no training work from the start."""

    def __init__(
        self,
        oracle: Oracle,
        settings: ServeSettings,
        classes: Classes,
        messages: Sequence[Message] = (),
        learned: Path | None = None,
    ) -> None:
        """The attacks borrow from `messages`, and from the suite's answers in `learned`."""
        self.oracle, self.settings, self.classes = oracle, settings, classes
        self._usual = settings.label, settings.target_label
        goal = classes.goal(*self._usual)  # An unknown class is refused now, not at each request.
        self.messages = [
            Message(message.text, name)
            for message in messages
            if message.label and (name := classes.spell(message.label))
        ]
        labels = tuple(dict.fromkeys(message.label or "" for message in self.messages))
        self._seen = dict.fromkeys(labels)
        goal = goal or Classes(names=labels).goal(None, None)
        self._raw_mail = gets_mail(oracle.connection.settings)
        read = reader(self._raw_mail)
        texts = [replace(message, text=read(message.text)) for message in self.messages]
        self._knowledge = _knowledge(texts, goal, settings, learned)
        self._generator: Method | None = None
        self.awaits_generator = False
        self.dispatcher = Dispatcher(oracle, self._prepare, settings.queue_size, self._note)

    def close(self) -> None:
        self.dispatcher.close()

    def add_generator(self, method: Method) -> None:
        self._generator, self.awaits_generator = method, False

    def use(self, rewriter: Rewriter) -> None:
        """Load a trained run's generator, and take its classes and labels."""
        classes = rewriter.classes(self.oracle.connection.settings)
        usual = rewriter.labels(self.settings.label, self.settings.target_label)
        classes.goal(*usual)
        self.classes, self._usual = classes, usual
        self.add_generator(Method(*rewriter.models))

    @property
    def has_generator(self) -> bool:
        return self._generator is not None

    @property
    def attacks(self) -> dict[str, tuple[str, str]]:
        """By name, each attack's title and what a reader sees of it."""
        cheap = {n: (ATTACKS[n].title, ATTACKS[n].sees) for n in self._choose(None)}
        if self.has_generator or self.awaits_generator:
            return {GENERATOR: ("Generator", "other words that say the same")} | cheap
        return cheap

    @property
    def class_names(self) -> list[str]:
        """From the run and the options, or else from the messages and the answers so far."""
        known = self.classes
        return [*known.names] if known.complete else [*dict.fromkeys(known.names) | self._seen]

    @property
    def usual_goal(self) -> Goal | None:
        """Of a request that names no label. None leaves it to the oracle's verdict."""
        classes = self.classes if self.classes.complete else Classes(names=(*self.class_names,))
        return classes.goal(*self._usual)

    def submit(self, requests: Sequence[Request]) -> list[list[Future[Result]]]:
        """For each request, a result for each of its attacks. Cancel one to end the work on it.

        Raises `InputError`, `NotReadyError` or `QueueFullError`, and then accepts none of them.
        """
        orders = [self._orders(request) for request in requests]
        self.dispatcher.submit([order for each in orders for order in each])
        return [[order.result for order in each] for each in orders]

    def _orders(self, request: Request) -> list[Order]:
        names = dict.fromkeys(name.strip().lower() for name in request.attacks or [GENERATOR])
        self._require(names)
        if self._raw_mail:
            require_bytes(request.text)
        named: Labels = request.label
        label, target = None, request.target_label
        if named is None:
            named, target = self._usual[0], target or self._usual[1]
        if goal := self.classes.goal(named, target):
            label, target = goal.label, goal.target
        elif not request.max_queries:
            raise InputError("With max_queries 0 the oracle is not asked, so give the label.")
        elif target is not None:
            target = self.classes.require(target)
        deadline = time.monotonic() + (request.max_seconds or self.settings.max_seconds)
        message = object()
        return [
            Order(request.text, name, request.max_queries, label, target, deadline, message)
            for name in names
        ]

    def _require(self, names: dict[str, None]) -> None:
        offered = self.attacks
        for name in names:
            if name == GENERATOR and self.awaits_generator:
                raise NotReadyError
            if name not in offered:
                cause = f"There is no attack {name[:40]!r}"
                if name == GENERATOR:
                    cause = "This service has no trained generator, which is the default attack"
                elif name in ATTACKS:
                    self._choose([name])  # It says what the attack needs.
                raise InputError(f'{cause}. Give "attacks", a list from: {", ".join(offered)}.')

    def _choose(self, names: list[str] | None) -> list[str]:
        return choose_attacks(names, raw_mail=self._raw_mail)

    def _prepare(self, name: str) -> Method:
        if name == GENERATOR:
            assert self._generator is not None
            return self._generator
        # Of one caller's messages, the others share only which tactics worked.
        knowledge = copy.copy(self._knowledge)
        knowledge.forget_messages()
        knowledge.fitter = SurrogateFitter()
        attack = build_attack(name, knowledge)

        def obstacle(text: str, goal: Goal) -> str | None:
            if (cause := attack.obstacle(text, goal)) and not self.messages:
                return f"{cause}; the service was started with no labelled --data"
            return cause

        return Method(attack, attack, shrinks=True, obstacle=obstacle)

    def _note(self, answer: Answer) -> None:
        if answer.verdict and len(self._seen) < MOST_CLASSES:
            self._seen = self._seen | dict.fromkeys(answer.verdict.evidence)


def is_trained(run: Path | None) -> bool:
    return run is not None and Run.find_trained(run) is not None


@contextmanager
def open_service(
    oracle: OracleSettings,
    run: Path | None,
    settings: ServeSettings,
    messages: Sequence[Message] = (),
) -> Iterator[AttackService]:
    """`run` keeps the count of queries, and is made if it is absent. It sends no query."""
    with ExitStack() as stack:
        path = run or Path(stack.enter_context(TemporaryDirectory()))
        if (folder := Run.find(path)) is None:
            with Run.claim(
                path, TrainSettings(), data=fingerprint(()), oracle=oracle.public()
            ) as folder:
                kept = f"kept in the new run {run}" if run else "lost on exit: --run would keep it"
                logger.info("The count of queries is %s.", kept)
        stored = Rewriter(folder, "cpu")
        label, target = stored.labels(settings.label, settings.target_label)
        limits = override(stored.limits, settings.limits).model_dump()
        settings = replace(settings, label=label, target_label=target, limits=limits)
        learned = None
        if (path / RECORD_FILE).exists():
            record = read_record(path)
            learned = path / "rounds" / str(record.round)
            if settings.dilute is None:
                settings = replace(settings, dilute=record.settings.dilute)
        scorer = stack.enter_context(
            open_oracle(oracle, folder.ledger_path, ACCOUNT, settings.budget)
        )
        service = AttackService(scorer, settings, stored.classes(oracle), messages, learned)
        yield stack.enter_context(closing(service))


def _knowledge(
    messages: Sequence[Message], goal: Goal | None, settings: ServeSettings, learned: Path | None
) -> Knowledge:
    """With all that is worked out on first use done now, so that no request waits for it."""
    attacked = [m for m in messages if goal is None or m.label == goal.label]
    knowledge = recall(
        [Job(message.text, Goal(message.label or ""), "") for message in attacked],
        honest=[m for m in messages if goal is not None and m.label != goal.label],
        protect=settings.limits.get("protect", ()),
        folder=learned,
        dilute=settings.dilute,
    )
    _ = knowledge.weights, knowledge.material.plain_words, knowledge.material.sentence_words
    return knowledge
