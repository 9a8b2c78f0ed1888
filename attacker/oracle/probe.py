"""A few queries that show what an oracle is like, and whether results against it mean anything."""

import hashlib
import json
import math
import time
from collections.abc import Sequence
from itertools import zip_longest

from attacker.core.errors import OracleError
from attacker.core.scoring import Answer, Verdict
from attacker.core.settings import Frozen
from attacker.oracle.client import Oracle
from attacker.oracle.independence import look_independent
from attacker.oracle.settings import OracleSettings
from attacker.oracle.verdicts import NO_CLASS
from shared.data import match_label
from shared.envelope import as_mail
from shared.messages import Message

OWNER = "probe"
MAX_QUERIES = 20
MIN_QUERIES = 2
BUDGET_SHARE = 0.2
FEWEST_FOR_CONSTANT, FEWEST_FOR_SWAPPED = 5, 4
ROUNDED_DECIMALS = 6
TEXTS = (
    "Thanks for the notes. I have moved our meeting to Tuesday, let me know if that works.",
    "WINNER!! Claim your FREE $1000 cash prize now! Click http://prize.example or txt WIN",
    "I loved it: a wonderful, moving film with a brilliant cast.",
    "This is the worst rubbish I have ever paid for, and you are a stupid idiot.",
    "ok see you at home later, sorry i'm running late",
    "Cheap pills online, no prescription, lowest prices, money back guarantee. Order today!",
    "Shares fell after the central bank raised interest rates on Thursday.",
    "The home team scored twice in extra time to win the final.",
    "Your account is suspended. Verify your password immediately to avoid closure.",
    "How do I update the driver? The program crashes when I open a file.",
)
"""These texts are model-written, and so varied that most classifiers tell some of them apart."""


class Diagnosis(Frozen):
    """What the probe found. It is stored in the ledger and in a run's record."""

    format: str
    classes: tuple[str, ...]
    complete: bool
    """False if there may be more classes: the oracle names only some, and none are configured."""
    answers: str
    """What the oracle gives, in words."""
    queries: int
    latency: float | None
    """Seconds for a request with one text. None if the probe made none."""
    decimals: int | None
    """The decimals to which the scores are rounded, if they are."""
    saturated: bool
    constant: bool
    unstable: bool
    swapped: bool
    correct: int
    labelled: int
    problems: tuple[str, ...]
    """Why results against this oracle would mislead."""
    notes: tuple[str, ...]
    overridden: bool


def own_texts(settings: OracleSettings) -> list[str]:
    return [as_mail(text) if settings.mail == "raw" else text for text in TEXTS]


def require_usable(diagnosis: Diagnosis) -> None:
    if diagnosis.problems and not diagnosis.overridden:
        raise OracleError(" ".join(diagnosis.problems) + " To go on anyway, add --trust-oracle.")


def probe(
    oracle: Oracle, messages: Sequence[Message] = (), share: float = BUDGET_SHARE
) -> Diagnosis:
    """Spend up to `share` of the budget, and at most 20 queries. A passed probe is not repeated.

    `messages` should hold every class, not only the attacked one.
    """
    connection, sample = oracle.connection, _sample(messages, own_texts(oracle.connection.settings))
    trusted = connection.settings.trust_oracle
    key = hashlib.sha256(json.dumps([(m.text, m.label) for m in sample]).encode()).hexdigest()
    stored = json.loads(connection.ledger.diagnosis(connection.source) or "{}")
    earlier = Diagnosis.model_validate(stored[key]) if key in stored else None
    if earlier and (trusted or not earlier.problems or oracle.remaining == 0):
        return earlier.model_copy(update={"overridden": trusted})
    # After a failed probe the oracle may have been repaired, so its old answers don't count.
    diagnosis = _examine(oracle, sample, share, fresh=earlier is not None)
    if diagnosis.problems or diagnosis.latency is not None:  # else a larger budget may show more
        stored[key] = diagnosis.model_dump()
        connection.ledger.store_diagnosis(connection.source, json.dumps(stored))
    return diagnosis


def _sample(messages: Sequence[Message], built_in: list[str]) -> list[Message]:
    """Mix the user's messages, from each class in turn, two to one with the built-in texts."""
    by_label: dict[str | None, dict[str, Message]] = {}
    for message in messages:
        if message.text.strip():
            by_label.setdefault(message.label, {}).setdefault(message.text, message)
    groups = [list(group.values()) for group in by_label.values()]
    spread = [group[:: max(1, len(group) // MAX_QUERIES)] for group in groups]
    own = [message for turn in zip_longest(*spread) for message in turn if message]
    mixed = zip_longest(own[::2], own[1::2], map(Message, built_in))
    unique = {message.text: message for turn in mixed for message in turn if message}
    return list(unique.values())[:MAX_QUERIES]


def _examine(oracle: Oracle, sample: list[Message], share: float, fresh: bool) -> Diagnosis:
    before, remaining = oracle.spent, oracle.remaining
    allowance = MAX_QUERIES
    if remaining is not None:
        allowance = min(MAX_QUERIES, max(MIN_QUERIES, int(remaining * share)))
    repeats = allowance // 6
    sample = sample[: allowance - repeats]
    # Retries may take the probe beyond its allowance, but never beyond the budget.
    answers = oracle.score([m.text for m in sample], fresh=fresh, owners=[OWNER] * len(sample))
    scored = [(m, a.verdict) for m, a in zip(sample, answers, strict=True) if a.verdict]
    errors = [answer.detail for answer in answers if answer.missing == "error"]
    if errors and not scored:
        raise OracleError(f"The oracle gave no usable answer: {errors[0]}")

    pairs, seconds = [], []
    for message, verdict in scored[:repeats]:
        start = time.monotonic()
        (again,) = oracle.score([message.text], fresh=True, owners=[OWNER])
        if again.verdict:
            seconds.append(time.monotonic() - start)
            pairs.append((verdict, again.verdict))
    return _judge(oracle, scored, pairs, answers, oracle.spent - before, min(seconds, default=None))


def _judge(
    oracle: Oracle,
    scored: list[tuple[Message, Verdict]],
    pairs: list[tuple[Verdict, Verdict]],
    answers: list[Answer],
    queries: int,
    latency: float | None,
) -> Diagnosis:
    settings, verdicts = oracle.connection.settings, [verdict for _, verdict in scored]
    seen = {name for verdict in verdicts for name in verdict.evidence}
    classes = settings.classes or tuple(sorted(seen | set(settings.label_map.values())))
    if settings.independent:
        classes = tuple(dict.fromkeys([*classes, settings.label_map.get(NO_CLASS, NO_CLASS)]))
    labelled = [(m.label, verdict) for m, verdict in scored if m.label is not None]
    known = [(name, v) for label, v in labelled if (name := match_label(label, classes))]
    correct = sum(verdict.says(name) for name, verdict in known)
    constant = len(verdicts) >= FEWEST_FOR_CONSTANT and all(
        verdicts[0].is_like(verdict) for verdict in verdicts
    )
    swapped = not constant and len(known) >= FEWEST_FOR_SWAPPED and correct <= len(known) / 5
    unstable = not all(first.is_like(second) for first, second in pairs)

    problems, notes = [], []
    if constant:
        problems.append(f"The oracle gave the same answer to {len(verdicts)} different texts.")
    elif labelled and not known and len(classes) > 1:
        labels = ", ".join(sorted({repr(label) for label, _ in labelled}))
        problems.append(
            f"The messages' labels ({labels}) are not among the oracle's classes "
            f"({', '.join(map(repr, classes))}). Name them with --classes or --label-map."
        )
    if swapped:
        problems.append(
            f"The oracle agrees with only {correct} of {len(known)} labelled messages, so its "
            "classes look swapped. Check the order of --classes, or --label-map."
        )
    if sum(first.label != second.label for first, second in pairs) > 1:
        problems.append("The oracle changed its verdict on repeated texts, so flips mean nothing.")
    elif unstable:
        notes.append("The same text got different scores, so a flip may not repeat.")
    if verdicts and (unknown := settings.class_thresholds.keys() - {*seen, *classes}):
        problems.append(f"--class-thresholds names {min(unknown)!r}, which the oracle never did.")
    one_class = len(seen) == 1 and settings.scores == "probabilities"
    if one_class and any(v.scores[v.label] < 0.5 for v in verdicts):
        problems.append("The oracle gives one score, not a top class: give --threshold.")
    notes += _notes_on_scale(verdicts, settings)
    if errors := [answer.detail for answer in answers if answer.missing == "error"]:
        notes.append(f"{len(errors)} of {len(answers)} texts failed: {errors[0]}")
    if len(verdicts) < FEWEST_FOR_CONSTANT:
        notes.append("Too few answers to tell whether the oracle is constant.")

    bare = all(set(verdict.scores.values()) <= {0.0, 1.0} for verdict in verdicts)
    return Diagnosis(
        format=oracle.connection.format.name,
        classes=classes,
        complete=bool(settings.classes) or _name_every_class(verdicts),
        answers=_describe(verdicts, settings.scores, bare),
        queries=queries,
        latency=latency,
        decimals=None if bare else _decimals(verdicts),
        saturated=not bare and any(not v.exact and 1.0 in v.scores.values() for v in verdicts),
        constant=constant,
        unstable=unstable,
        swapped=swapped,
        correct=correct,
        labelled=len(known),
        problems=tuple(problems),
        notes=tuple(notes),
        overridden=settings.trust_oracle,
    )


def _notes_on_scale(verdicts: list[Verdict], settings: OracleSettings) -> list[str]:
    if look_independent(verdicts):
        return [
            "The scores don't sum to 1, and the highest is taken as the verdict. "
            "If each class is judged alone, add --scores independent."
        ]
    sums = [sum(verdict.scores.values()) for verdict in verdicts if len(verdict.scores) > 1]
    if settings.scores == "probabilities" and any(abs(total - 1) > 0.05 for total in sums):
        return ["The scores don't sum to 1. They are used as they are."]
    lone = [score for v in verdicts if len(v.scores) == 1 for score in v.scores.values()]
    if settings.scores == "logits" and len(lone) >= FEWEST_FOR_CONSTANT and max(lone) <= 0:
        return ["No score is above 0. If they are log-probabilities, give --scores logprobs."]
    return []


def _name_every_class(verdicts: list[Verdict]) -> bool:
    """Whether no class is hidden. A cut list of independent scores would vary in its names."""
    names = {frozenset(verdict.scores) for verdict in verdicts if verdict.independent}
    steady = len(names) == 1 and len(verdicts) >= FEWEST_FOR_CONSTANT
    return steady or any(verdict.unnamed == -math.inf for verdict in verdicts)


def _describe(verdicts: list[Verdict], scale: str, bare: bool) -> str:
    if not verdicts:
        return "unknown"
    if bare:
        return "label only"
    if any(len(verdict.scores) > 1 or verdict.independent for verdict in verdicts):
        return scale
    named = {name for verdict in verdicts for name in verdict.scores}
    one_score = len(named) == 1 and len(verdicts[0].evidence) == 2
    return "one score" if one_score else "top class only"


def _decimals(verdicts: list[Verdict]) -> int | None:
    scores = [score for verdict in verdicts for score in verdict.scores.values()]
    fitting = (d for d in range(ROUNDED_DECIMALS + 1) if all(round(s, d) == s for s in scores))
    return next(fitting, None)
