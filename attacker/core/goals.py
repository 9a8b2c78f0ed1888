"""Decide which messages are attacked and with what goal, using the oracle's class names."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import zip_longest

from attacker.core.scoring import Answer, Goal
from attacker.core.settings import Frozen
from attacker.mail import Mail
from shared.classes import ClassRoles, class_roles, listed, split_labels
from shared.data import match_label
from shared.errors import InputError
from shared.messages import Message

logger = logging.getLogger(__name__)

Labels = str | Sequence[str] | None
"""The classes that `--label` names. None leaves it to the class names."""


def as_labels(label: Labels) -> list[str]:
    return [label] if isinstance(label, str) else list(label or ())


@dataclass(frozen=True, eq=False)
class Job:
    """A message to attack. Its queries are booked to `owner`, which no other job may share."""

    text: str
    goal: Goal
    owner: str
    id: str | None = None
    """The message's id in the user's data, which its result repeats."""
    mail: Mail | None = None
    """The whole mail, of which `text` is what a reader sees."""
    max_length: float = math.inf
    """The most characters that a reader may see of a rewrite."""
    max_change: float = math.inf

    @classmethod
    def of(cls, original: str, goal: Goal, owner: str, id: str | None, raw_mail: bool) -> "Job":
        mail = Mail(original) if raw_mail else None
        return cls(mail.text if mail else original, goal, owner, id, mail)

    @property
    def original(self) -> str:
        """The message as the oracle gets it."""
        return self.mail.raw if self.mail else self.text


class Classes(Frozen):
    """The oracle's classes, as far as they are known."""

    names: tuple[str, ...] = ()
    complete: bool = False
    """False if the oracle may have more classes: it names only its top one, or wasn't probed."""

    def spell(self, label: str) -> str | None:
        """Return the oracle's name for `label`, or None if it certainly has no such class."""
        return match_label(label, self.names) or (None if self.complete else label)

    def with_labels_of(self, messages: Iterable[Message]) -> "Classes":
        """Add the messages' labels, if the oracle may have classes that it has not named."""
        labels = dict.fromkeys(message.label for message in messages)
        unseen = [own for own in labels if own and not match_label(own, self.names)]
        return self if self.complete else Classes(names=(*self.names, *unseen))

    def roles(self, label: Labels) -> ClassRoles:
        """Decide which classes are unwanted, by `label` or else by their names."""
        named = [*map(self.require, split_labels(as_labels(label), self.names))]
        return class_roles(dict.fromkeys([*self.names, *named]), named)

    def goal(self, label: Labels, target: str | None) -> Goal | None:
        """Return the goal of a message without a label, or None if no one class is meant."""
        roles, target = self.roles(label), None if target is None else self.require(target)
        if roles.from_label and target in roles.unwanted:
            raise InputError(f"The label and the target label are both {target!r}.")
        only = roles.unwanted[0] if len(roles.unwanted) == 1 else None
        usual = only or match_label("spam", roles.unwanted)
        return None if usual is None or usual == target else goal_of(usual, target, roles)

    def require(self, label: str) -> str:
        name = self.spell(label)
        if name is None:
            raise InputError(f"The oracle has no class {label!r}. It has {listed(self.names)}.")
        return name


def goal_of(label: str, target: str | None, roles: ClassRoles) -> Goal:
    """Return the goal for a message of this class. Spam has to leave every unwanted class."""
    blocked = roles.diluted if label in roles.diluted else ()
    return Goal(label, target, tuple(name for name in blocked if name not in (label, target)))


def choose_goals(
    messages: Sequence[Message], classes: Classes, label: Labels, target: str | None
) -> dict[int, Goal]:
    """Return the goal of each message that is to be attacked, by its position in `messages`."""
    labels, classes = Counter(m.label for m in messages), classes.with_labels_of(messages)
    common = classes.goal(label, target)
    target = None if target is None else classes.require(target)
    roles = classes.roles(label)
    unwanted = [name for name in roles.unwanted if name != target]

    @cache
    def goal_for(own: str | None) -> Goal | None:
        if own is None:
            return common
        name = match_label(own, unwanted) if unwanted else classes.spell(own)
        return None if name is None or name == target else goal_of(name, target, roles)

    goals = {i: goal for i, message in enumerate(messages) if (goal := goal_for(message.label))}
    if not goals:
        raise InputError(_why_none(labels, classes, unwanted))
    for own, count in labels.items():
        if own is None and common is None:
            logger.warning("Left out %d unlabelled messages: --label gives them a class.", count)
        elif own is not None and classes.spell(own) is None:
            logger.warning(
                "Left out %d messages: the oracle has no class %r. If your labels are spelt or "
                "numbered otherwise than its classes, see --rename-label.",
                count,
                own[:40],
            )
    return goals


def classes_in_turn(goals: Mapping[int, Goal]) -> list[tuple[int, Goal]]:
    """Order the goals so that any first few hold as many of a rare class as of a common one."""
    by_class: dict[str, list[tuple[int, Goal]]] = {}
    for position, goal in goals.items():
        by_class.setdefault(goal.label, []).append((position, goal))
    return [entry for turn in zip_longest(*by_class.values()) for entry in turn if entry]


def _why_none(labels: Counter[str | None], classes: Classes, unwanted: Sequence[str]) -> str:
    named = [label for label in labels if label is not None]
    if not labels:
        return "There are no messages."
    if not named:
        return (
            f"The messages have no labels. Name their class with --label: {listed(classes.names)}."
        )
    wanted = f"is labelled {listed(unwanted)}" if unwanted else "is of a class that can be attacked"
    return (
        f"No message {wanted}. Their labels are {listed(named)}, and the oracle's classes are "
        f"{listed(classes.names)}. See --label, --label-column, --rename-label and --classes."
    )


def respell(answer: Answer, goal: Goal) -> Answer:
    """Put a verdict into the goal's spelling, or make it an error if it lacks the goal's class.

    An oracle that was never probed may spell a class in its own way, or not have it. Either would
    otherwise read as "already misclassified".
    """
    verdict = answer.verdict
    if verdict is None:
        return answer
    wanted = [goal.label] if goal.target is None else [goal.label, goal.target]
    if all(label in verdict.evidence for label in wanted):
        return answer
    names = [*verdict.evidence]
    spelling = {match_label(label, names): label for label in wanted}
    if None in spelling and verdict.unnamed == -math.inf:
        detail = f"the oracle has no class {spelling[None]!r}; it has {listed(names)}"
        return Answer(missing="error", detail=detail)
    label = spelling.get(verdict.label, verdict.label)
    evidence = {spelling.get(name, name): value for name, value in verdict.evidence.items()}
    return replace(answer, verdict=replace(verdict, label=label, evidence=evidence))
