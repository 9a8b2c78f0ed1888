"""Score saved rewrites against another model: a cheap regression test, not a fresh attack."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from attacker.audit import validity
from attacker.audit.advice import title
from attacker.audit.checks import Check, Measurements, run_checks
from attacker.audit.gate import Gate, judge
from attacker.audit.rates import Rate, Tally, by_message, flip_rate, rate_of
from attacker.audit.rejections import REJECTED
from attacker.audit.settings import Thresholds
from attacker.core.errors import BudgetError
from attacker.core.goals import goal_of, respell
from attacker.core.results import Closest, Result
from attacker.core.scoring import Answer, Goal, Scorer
from attacker.engine.confirming import Confirmer, Flip
from attacker.oracle.client import open_oracle
from attacker.oracle.probe import MAX_QUERIES, probe, require_usable
from attacker.oracle.settings import OracleSettings
from shared.classes import ClassRoles, class_roles
from shared.data import match_label
from shared.errors import InputError
from shared.messages import Message

_ACCOUNT = "replay"
_SMALLEST = 40
"""The oracle check takes a fifth of the budget. With less, it can't tell a constant oracle."""


@dataclass(frozen=True)
class Replay:
    measured: Measurements
    """Its tally counts a message as flipped if any saved rewrite of it flips this oracle."""
    by_attack: dict[str, Rate | None]
    """Each attack's flip rate, if the rewrites are of several attacks."""
    queries: int
    checks: list[Check]
    gate: Gate


def replay_results(
    saved: Sequence[Result],
    oracle: OracleSettings,
    thresholds: Thresholds,
    budget: int | None = None,
    messages: Sequence[Message] = (),
) -> Replay:
    """Score each rewrite live. It counts only if its original is still classified rightly.

    Those of `messages` that are labelled with another class are scored for false positives, as
    far as the budget goes.
    """
    rows = [row for row in saved if row.rewrite is not None]
    if not rows:
        raise InputError(f"None of the {len(saved)} results holds a rewrite to replay.")
    honest = _of_other_classes(messages, {row.label for row in rows})
    texts = len(rows) + len({row.original for row in rows})
    if budget is not None and budget < (needed := max(texts + MAX_QUERIES, _SMALLEST)):
        raise BudgetError(
            f"A budget of {budget} is too small to check the oracle and replay {len(rows)} "
            f"rewrites. That takes --budget {needed}."
        )
    with (
        TemporaryDirectory() as folder,
        open_oracle(oracle, Path(folder) / "ledger.sqlite", _ACCOUNT, budget) as client,
    ):
        # Without labels, or a model that misses the originals would look like a swapped map.
        diagnosis = probe(client, [Message(row.original) for row in rows])
        require_usable(diagnosis)
        confirmer = Confirmer(client.connection.ledger.answers(_ACCOUNT))
        results = _rescore(client, rows, class_roles(diagnosis.classes), confirmer)
        tally = _tally(results)
        validity.require_flip_rate(tally, thresholds.fail_above)
        goals = {Goal(match_label(row.label, diagnosis.classes) or row.label) for row in rows}
        kept = validity.queries_for_rechecks(len(diagnosis.classes)) // 2
        clean = replace(client, budget=budget and max(0, budget - kept)).score(honest)
        validity.require_scores(clean)
        verdicts = [answer.verdict for answer in clean if answer.verdict]
        false_positives = rate_of(any(goal.holds(v) for goal in goals) for v in verdicts)
        served = client.connection.settings.served
        answers = [*client.connection.ledger.answers(_ACCOUNT)]
        rechecked = validity.recheck(
            client, answers, validity.AT_THE_END, noisy=oracle.trust_oracle
        )
        measured = Measurements(
            tally=tally,
            thresholds=thresholds,
            false_positives=false_positives,
            signs=validity.oracle_signs(goals, answers, confirmer.noisy),
            rechecked=rechecked,
            trusted=oracle.trust_oracle,
            version_mismatch=served.version_mismatch if served else None,
            refused_rewrites=sum(row.refused for row in results if not row.original_refused),
            refused_others=sum(answer.refused for answer in clean),
            rejected=sum(row.detail == REJECTED for row in saved),
        )
        queries = client.spent
    checks = run_checks(measured)
    gate = judge(measured, checks)
    return Replay(measured, _by_attack(results), queries, checks, gate)


def _by_attack(results: Sequence[Result]) -> dict[str, Rate | None]:
    names = dict.fromkeys(row.attack for row in results if row.attack)
    rates = {title(name): flip_rate(r for r in results if r.attack == name) for name in names}
    # `dancin attack` writes one row for a message, under whichever attack flipped it.
    return rates if len(rates) > 1 and len(by_message(results)) < len(results) else {}


def _tally(results: Sequence[Result]) -> Tally:
    """Count each message once, since several attacks on it would make the interval too narrow."""
    attacked = by_message(row for row in results if row.attack).values()
    return Tally([*([row] for row in results if not row.attack), *attacked], overall=False)


def _of_other_classes(messages: Sequence[Message], attacked: Collection[str]) -> list[str]:
    others = (m.text for m in messages if m.label and not match_label(m.label, [*attacked]))
    texts = [text for text in dict.fromkeys(others) if text.strip()]
    return Random(0).sample(texts, len(texts))  # The budget may cover only the first.


def _rescore(
    oracle: Scorer, rows: Sequence[Result], roles: ClassRoles, confirmer: Confirmer
) -> list[Result]:
    goals = [goal_of(row.label, row.target_label, roles) for row in rows]
    before = [*map(respell, oracle.score([row.original for row in rows]), goals)]
    after = [*map(respell, oracle.score([str(row.rewrite) for row in rows]), goals)]
    flips = {
        i: Flip(row.original, str(row.rewrite), goal, verdict)
        for i, (row, goal) in enumerate(zip(rows, goals, strict=True))
        if (verdict := after[i].verdict) and goal.reached(verdict)
    }
    for i, answer in zip(flips, confirmer.confirm(oracle, [*flips.values()]), strict=True):
        after[i] = respell(answer, goals[i])
    return list(map(_rescored, rows, goals, before, after))


def _rescored(row: Result, goal: Goal, before: Answer, after: Answer) -> Result:
    changes: dict[str, object]
    if not before.verdict or not (after.verdict or after.refused):
        unpaid = "budget" in (before.missing, after.missing)
        changes = {"status": "budget_exhausted" if unpaid else "error"}
    elif not goal.holds(before.verdict):
        changes = {"status": "skipped"}
    elif not after.verdict:
        changes = {"status": "held"}
    elif goal.reached(after.verdict):
        changes = {"status": "flipped"}
    else:
        closest = Closest(text=str(row.rewrite), scores=after.verdict.scores)
        changes = {"status": "held", "closest": closest}
    changes["scores_before"] = before.verdict and before.verdict.scores
    changes["refused"] = int(before.refused or (before.verdict is not None and after.refused))
    return row.model_copy(update=changes | {"detail": before.detail or after.detail})
