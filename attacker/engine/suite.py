"""Run the attacks that need no training under one budget, and let them learn from each other."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from attacker.attacks import ATTACKS, Knowledge, build_attack
from attacker.core.generator import Progress
from attacker.core.goals import Job, Respelled
from attacker.core.scoring import Scorer, Verdict
from attacker.engine.confirming import Confirmer
from attacker.engine.search import Search
from attacker.engine.suite_log import SuiteLog, SurveyAnswer
from attacker.engine.suite_rows import AttackResult as AttackResult
from attacker.engine.suite_rows import attack_rows
from attacker.engine.suite_run import FEWEST_SURVEYED, SuiteRun
from shared.errors import InputError
from shared.messages import Message

TYPICAL_TRIES = 3
"""What an attack spends on a message on average, if it gets all that it can use."""
EARLIER_ANSWERS = 2000
"""Of the answers that are handed in, the newest that are learned from."""


def choose_attacks(names: Iterable[str] | None = None, *, raw_mail: bool = False) -> list[str]:
    """The named attacks in the table's order, or all that apply. Raises `InputError`."""
    usable = [name for name, entry in ATTACKS.items() if raw_mail or not entry.needs_raw_mail]
    if names is None:
        return usable
    wanted = [name.strip().lower() for name in names if name.strip()]
    for name in wanted:
        if name not in ATTACKS:
            raise InputError(f"There is no attack {name[:40]!r}. Choose from {', '.join(usable)}.")
        if name not in usable:
            raise InputError(f"The attack {name!r} needs whole mails: add --mail raw.")
    return [name for name in usable if name in wanted]


def fewest_queries(names: Sequence[str], messages: int) -> int:
    """What gives each attack one try at each message, beyond the messages' first scoring."""
    return messages * len(names)


def queries_wanted(names: Sequence[str], messages: int, max_queries: int) -> int:
    """What the suite puts to good use, beyond the messages' first scoring. It makes do with less:
    first by fewer tries, and below `fewest_queries` by a smaller sample."""
    tries = min(max(0, max_queries - 1), TYPICAL_TRIES)
    survey = max(messages, FEWEST_SURVEYED) if names and messages and tries else 0
    return tries * fewest_queries(names, messages) + survey


def run_suite(
    names: Sequence[str],
    jobs: Sequence[Job],
    oracle: Scorer,
    *,
    honest: Sequence[Message] = (),
    answers: Sequence[tuple[str, Verdict]] = (),
    max_queries: int,
    protect: Sequence[str] = (),
    folder: Path,
    progress: Progress = lambda *_: None,
    seed: int = 0,
    dilute: bool | None = None,
    confirmer: Confirmer | None = None,
) -> dict[str, list[AttackResult]]:
    """For each attack in `names`, one row for each job in order. It may spend all of
    `oracle.remaining`, and a repeated call with the same `folder` goes on where it stopped.

    `honest` are messages of other classes, labelled in the oracle's spelling. They cost no query,
    and more is better. `answers` are earlier verdicts, such as those on the honest messages.
    `max_queries` caps one attack on one message. Each row counts the message's first scoring,
    which is paid once at most. `dilute` overrules the guess at whether the attacked classes
    survive honest text beside them (`shared.classes`).

    A message that an attack did not try is `skipped`, with `nothing_tried` and the cause in
    `detail`. Raises `OracleError` if the oracle gives nothing but errors.
    """
    if not names or not jobs:
        return {name: [] for name in names}
    knowledge = _knowledge(jobs, honest, answers, protect, seed, dilute)
    log = SuiteLog(folder)
    return SuiteRun(names, jobs, oracle, knowledge, max_queries, log, progress, confirmer).run()


def recall(
    jobs: Sequence[Job],
    *,
    honest: Sequence[Message] = (),
    answers: Sequence[tuple[str, Verdict]] = (),
    protect: Sequence[str] = (),
    folder: Path | None = None,
    seed: int = 0,
    dilute: bool | None = None,
) -> Knowledge:
    """What `run_suite` learned with these arguments, for `run_attack`. It sends no query.

    All may be empty: the attacks then start from nothing, and padding and stuffing don't apply.
    """
    knowledge = _knowledge(jobs, honest, answers, protect, seed, dilute)
    for entry in SuiteLog(folder).read() if folder else ():
        if isinstance(entry, SurveyAnswer):
            knowledge.learn([(entry.text, entry.verdict)], entry.source)
        elif entry.tactic and entry.reward is not None:
            knowledge.tactics.credit(entry.tactic, entry.reward)
    knowledge.refit(now=True)
    return knowledge


def run_attack(
    name: str,
    jobs: Sequence[Job],
    oracle: Scorer,
    knowledge: Knowledge,
    max_queries: int,
    *,
    fresh: bool = False,
    deadline: float | None = None,
) -> list[AttackResult]:
    """One attack on a few messages, with no survey and no files. `knowledge` learns from it, and
    is for one thread at a time. `deadline` is a reading of `time.monotonic`."""
    attack = build_attack(name, knowledge)
    scorer = Respelled(oracle, {job.owner: job.goal for job in jobs})
    search = Search(jobs, attack, attack, scorer, max_queries, fresh=fresh, shrink=True)
    try:
        search.run(deadline)
        for attempt in search.attempts:
            attack.review(attempt)
    finally:
        knowledge.forget_messages()
    return attack_rows(attack, search)


def _knowledge(
    jobs: Sequence[Job],
    honest: Sequence[Message],
    answers: Sequence[tuple[str, Verdict]],
    protect: Sequence[str],
    seed: int,
    dilute: bool | None,
) -> Knowledge:
    messages = [*(Message(job.text, job.goal.label) for job in jobs), *honest]
    attacked = {job.goal.label for job in jobs}
    knowledge = Knowledge(messages, attacked, protect=protect, seed=seed, dilute=dilute)
    knowledge.learn(answers[-EARLIER_ANSWERS:])
    return knowledge
