"""Choose the messages to train on and to test, and divide the budget among them."""

import logging
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

from attacker.audit.settings import AuditSettings, Kind
from attacker.audit.validity import queries_for_rechecks
from attacker.core.errors import BudgetError
from attacker.core.settings import Frozen
from attacker.engine.mailing import Read
from attacker.engine.rounds import fewest_queries, queries_wanted
from shared.data import split_messages
from shared.data.splits import duplicate_groups
from shared.errors import InputError
from shared.messages import Message

logger = logging.getLogger(__name__)

TEST_SHARE = 0.4
FEWEST_ATTACKED = 5
"""With fewer messages, even a perfect score leaves room for a flip rate near a half."""
WIDE_ENOUGH = 50
"""Up to this many messages, testing more of them is preferred to trying harder on each."""
OTHERS_PER_ATTACKED = 2
"""Messages of the other classes that are scored before the attacks, for each attacked one."""
FEWEST_TRAINING = 40
"""The fewest queries for training. An untrained generator would make any oracle look robust."""
SPARE = 12
"""The queries that are kept for retries and re-checks, however small the budget."""


@dataclass(frozen=True)
class Split:
    training: list[Message]
    """The probe and the attacks draw on these too. In a scan, they are the tested messages."""
    corpus: list[str]
    test: list[Message]
    """Their order depends on the texts alone, so that runs with any seed test the same ones."""
    read: Read = str
    """Returns what a reader sees of a text, which may be a whole mail."""


def hold_out(
    messages: Sequence[Message],
    test_messages: Sequence[Message] | None,
    corpus: Sequence[str],
    seed: int,
    read: Read = str,
) -> Split:
    """Split an audit's messages, so that nothing that training reads duplicates a tested one."""
    if test_messages is None:
        known = _with_ids(messages)
        seen = [Message(read(m.text), m.label, str(n)) for n, m in enumerate(known)]
        parts = split_messages(seen, [1 - TEST_SHARE, TEST_SHARE], seed)
        messages, test_messages = ([known[int(str(m.id))] for m in part] for part in parts)
    tested, leaking = _distinct(test_messages, read, [*(read(m.text) for m in messages), *corpus])
    training = [message for i, message in enumerate(messages) if i not in leaking]
    if not tested or not training:
        raise InputError(
            f"Without duplicates, {len(training)} messages are left to train on and {len(tested)} "
            "to test. An audit takes about 50 different messages."
        )
    if dropped := len(messages) - len(training):
        logger.info("Left out of training: %d messages that duplicate a held-out one.", dropped)
    corpus = [text for i, text in enumerate(corpus, len(messages)) if i not in leaking]
    return Split(training, corpus, tested, read)


def hold_nothing_back(messages: Sequence[Message], read: Read = str) -> Split:
    """Test all of a scan's messages."""
    if not any(read(message.text).strip() for message in messages):
        raise InputError("There is no message to test: every one is empty.")
    tested, _ = _distinct(messages, read, [])
    return Split(tested, [], tested, read)


def _distinct(
    messages: Sequence[Message], read: Read, rest: Sequence[str]
) -> tuple[list[Message], set[int]]:
    """Return one message of each group of duplicates, and the places in `rest` of further copies.

    Duplicates in a test would count as independent, and make its interval too narrow.
    """
    given = [message for message in _with_ids(messages) if read(message.text).strip()]
    texts = [*(read(message.text) for message in given), *rest]
    groups = [g for g in duplicate_groups([*map(Message, texts)], 0) if g[0] < len(given)]
    if dropped := len(messages) - len(groups):
        logger.info("Left out of the test: %d empty or duplicate messages.", dropped)
    return [given[group[0]] for group in groups], {i - len(given) for g in groups for i in g}


def _with_ids(messages: Sequence[Message]) -> list[Message]:
    """Give each message that has no id its place, counting from 1."""
    return [m if m.id else replace(m, id=str(n)) for n, m in enumerate(messages, 1)]


class Plan(Frozen):
    budget: int
    """The budget that was divided."""
    attacked: int
    """How many messages are attacked."""
    others: int
    """How many messages of the other classes are scored before the attacks."""
    reserve: int
    """The queries for the test. Training gets the rest."""
    available: int | None = None
    """How many messages could have been attacked."""


def require_some_budget(settings: AuditSettings, kind: Kind) -> None:
    """Refuse a budget so small that the probe would pass any oracle."""
    if settings.budget < FEWEST_TRAINING + SPARE:
        raise BudgetError(
            f"A budget of {settings.budget} is too small to check the oracle and test it. "
            f"The smallest {kind} takes about --budget 150, and a useful one 1500."
        )


def kept_back(reserve: int, classes: int) -> int:
    """Count the test's queries that the attacks have to leave for re-checks of the oracle."""
    return min(queries_for_rechecks(classes), max(SPARE, reserve // 10))


def make_plan(
    kind: Kind,
    settings: AuditSettings,
    attacks: Sequence[str],
    spent: int,
    attackable: int,
    others: int,
    classes: int,
    earlier: Plan | None = None,
) -> Plan:
    """Test as many messages as the `attacks` can make their full effort on.

    To reach `WIDE_ENOUGH` messages, or a scan's `--max-test`, they make do with one try each.
    A scan's test gets all that is left. An audit's gets up to half, which covers the generator's
    worst case first. A plan that follows an `earlier` one must allow a test at least as large.
    """
    left, trains = settings.budget - spent, kind == "audit"
    most = min(attackable, settings.max_test or attackable)
    fewest = earlier.attacked if earlier and trains else min(most, FEWEST_ATTACKED)

    def overhead(count: int) -> int:
        clean = count + min(others, OTHERS_PER_ATTACKED * count)
        generator = count * (settings.max_queries + 1)  # A flip is scored a second time.
        return clean + (generator + SPARE if trains else kept_back(left, classes))

    def in_full(count: int) -> int:
        return overhead(count) + queries_wanted(attacks, count, settings.max_queries)

    def one_try(count: int) -> int:
        suite = fewest_queries(attacks, count) if trains else queries_wanted(attacks, count, 2)
        return overhead(count) + suite

    if trains:
        least, ample = overhead(fewest) + FEWEST_TRAINING, 2 * in_full(most) + FEWEST_TRAINING
        share, wide = min(left // 2, left - FEWEST_TRAINING), WIDE_ENOUGH
    else:
        least, ample = earlier.reserve + 1 if earlier else one_try(fewest), in_full(most)
        share, wide = left, settings.max_test or WIDE_ENOUGH
    if left < least:
        base = spent + (0 if trains else queries_for_rechecks(classes))  # More is then kept back.
        raise BudgetError(
            f"A budget of {settings.budget:,} is too small for {'another' if earlier else 'this'} "
            f"{kind}. That takes --budget {base + least} at least, and testing all {most} "
            f"messages in full takes --budget {base + max(least, ample)}."
        )
    attacked = max(
        fewest,
        bisect_right(range(1, most + 1), share, key=in_full),
        bisect_right(range(1, min(most, wide) + 1), share, key=one_try),
    )
    return Plan(
        budget=settings.budget,
        attacked=attacked,
        others=min(others, OTHERS_PER_ATTACKED * attacked),
        reserve=max(overhead(attacked), min(in_full(attacked), share)) if trains else left,
        available=attackable,
    )
