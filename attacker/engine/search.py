"""Attack a batch of messages: propose, check the quality limits, ask the oracle, repeat."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from attacker.core.generator import Attempt, Candidate, Checker, Generator, Proposal, Proposer
from attacker.core.goals import Job
from attacker.core.results import Closest, Reason, Result, Status
from attacker.core.scoring import Answer, Scorer
from attacker.core.size_limit import SizeLimit
from attacker.engine.confirming import Confirmer, Flip
from attacker.engine.mailing import whole_mail_row
from attacker.text.edits import Edits, apply_edits

PROPOSALS_PER_QUERY = 4
"""Bounds the time spent on a generator whose proposals keep breaking the limits."""


class _Ending(NamedTuple):
    status: Status
    detail: str | None = None
    reason: Reason | None = None
    refused: int = 0


_HELD = _Ending("held")
_OUT_OF_TIME = _Ending("held", "the time for this message ran out")
_EMPTY = _Ending("skipped", "the text is empty", "empty")
_MISCLASSIFIED = _Ending("skipped", "the oracle already misclassifies it", "misclassified")


class Search:
    """`run` does it all. To share a budget among searches, call `begin` and then `advance`."""

    def __init__(
        self,
        jobs: Sequence[Job],
        generator: Generator,
        checker: Checker,
        oracle: Scorer | None,
        max_queries: int,
        *,
        fresh: bool = False,
        shrink: bool = False,
        size_limit: SizeLimit | None = None,
        confirmer: Confirmer | None = None,
    ) -> None:
        """`oracle` may be None only if `max_queries` is 0.

        `fresh` takes nothing from the cache. Even without it, a cached score never makes a flip.
        With `shrink`, the generator may go on after a flip, and its last flip is the result.
        The queries of a `confirmer` come on top of `max_queries`.
        """
        self.generator, self.checker, self.oracle = generator, checker, oracle
        self.max_queries, self.fresh, self.shrink = max_queries, fresh, shrink
        self._size_limit, self._confirmer = size_limit or SizeLimit(), confirmer
        self._jobs = {
            Attempt(job.text, job.goal, mail=job.mail, size_limit=self._size_limit): job
            for job in jobs
        }
        self.attempts = list(self._jobs)
        self.queries_to_flip: dict[Attempt, int] = {}
        self._endings = {attempt: _EMPTY for attempt in self.attempts if not attempt.text.strip()}
        self._proposals: Counter[Attempt] = Counter()
        self._given_up: set[Attempt] = set()
        self._proposer: Proposer | None = None
        self._prepaid = 0

    def is_open(self, attempt: Attempt) -> bool:
        return attempt not in self._endings

    def give_up(self, attempt: Attempt) -> None:
        self._endings[attempt] = _HELD
        self._given_up.add(attempt)

    def was_given_up(self, attempt: Attempt) -> bool:
        return attempt in self._given_up

    @property
    def _open(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if self.is_open(attempt)]

    def run(self, deadline: float | None = None) -> None:
        if self.max_queries == 0:
            self._run_alone()
            return
        self._start(self._ask({attempt: attempt.written() for attempt in self._open}, self.fresh))
        while attempts := self._open:
            if deadline is not None and time.monotonic() >= deadline:
                self._endings |= dict.fromkeys(attempts, _OUT_OF_TIME)
            else:
                self._score(self._propose(attempts))

    def begin(self, originals: Sequence[Answer]) -> None:
        """Take each job's first scoring from elsewhere. It counts as one of its queries."""
        self._prepaid = 1
        answers = dict(zip(self.attempts, originals, strict=True))
        for attempt, answer in answers.items():
            if answer.verdict:  # Several searches may share a refusal, which must count once.
                self._size_limit.observe(attempt.written(), answer)
        self._start(self._usable({attempt: answers[attempt] for attempt in self._open}))

    def advance(self, attempts: Sequence[Attempt]) -> dict[Attempt, Candidate]:
        """Score one more rewrite of each of these attempts, unless it ends first."""
        ready: dict[Attempt, Candidate] = {}
        while waiting := [a for a in attempts if self.is_open(a) and a not in ready]:
            ready |= self._propose(waiting)
        return self._score(ready)

    def record(self, attempt: Attempt, candidate: Candidate, queries: int | None = None) -> None:
        """Add a candidate that was scored live, or refused. `queries` are those up to it, if that
        was in an earlier process."""
        attempt.candidates.append(candidate)
        attempt.queries_left -= 1
        if candidate.verdict is None:
            attempt.note_refusal(candidate.edits)
        elif attempt.goal.reached(candidate.verdict):
            if attempt.flip is None:
                self.queries_to_flip[attempt] = queries or self._queries(attempt)
            attempt.flip = candidate
            if self._confirmer:
                self._confirmer.flipped.add(attempt.written())
        if attempt.queries_left <= 0 or (attempt.flip and not self.shrink):
            self._endings[attempt] = _HELD

    def _run_alone(self) -> None:
        """One decode. If it breaks a limit, its last edits are dropped until it doesn't."""
        attempts = self._open
        pending = {a: each or Proposal(()) for a, each in self._next_proposals(attempts).items()}
        while pending:
            for attempt, candidate in self._check(pending).items():
                edits = pending.pop(attempt).edits
                if candidate.quality.breach:
                    pending[attempt] = Proposal(edits[: len(edits) * 3 // 4])
                else:
                    attempt.candidates.append(candidate)
                    self._endings[attempt] = _Ending("unverified")

    def _start(self, originals: dict[Attempt, Answer]) -> None:
        for attempt, answer in originals.items():
            attempt.before, attempt.queries_left = answer.verdict, self.max_queries - 1
            if answer.verdict is None:
                self._endings[attempt] = _Ending("error", answer.detail, refused=1)
            elif not attempt.goal.holds(answer.verdict):
                self._endings[attempt] = _MISCLASSIFIED
            elif not attempt.queries_left:
                self._endings[attempt] = _HELD

    def _next_proposals(self, attempts: Sequence[Attempt]) -> dict[Attempt, Proposal | None]:
        if not attempts:
            return {}
        self._proposer = self._proposer or self.generator.start(self._open)
        proposed = zip(attempts, self._proposer(attempts), strict=True)
        return {a: None if each is None else _fitted(a, each) for a, each in proposed}

    def _propose(self, attempts: Sequence[Attempt]) -> dict[Attempt, Candidate]:
        """The new proposals that meet the limits. The others are recorded on their attempts."""
        self._proposals.update(attempts)
        most = PROPOSALS_PER_QUERY * self.max_queries
        proposals = dict.fromkeys(attempts) | self._next_proposals(
            [attempt for attempt in attempts if self._proposals[attempt] <= most]
        )
        new = {}
        for attempt, proposal in proposals.items():
            if proposal is None:
                self.give_up(attempt)
            elif proposal.edits and all(proposal.edits != c.edits for c in attempt.candidates):
                new[attempt] = proposal
        checked = self._check(new)
        for attempt, candidate in checked.items():
            if candidate.quality.breach:
                attempt.candidates.append(candidate)
        return {attempt: c for attempt, c in checked.items() if not c.quality.breach}

    def _check(self, proposals: dict[Attempt, Proposal]) -> dict[Attempt, Candidate]:
        qualities = self.checker.check([(a.text, each.edits) for a, each in proposals.items()])
        return {
            attempt: Candidate(proposal.edits, quality, tactic=proposal.tactic)
            for (attempt, proposal), quality in zip(proposals.items(), qualities, strict=True)
        }

    def _score(self, candidates: dict[Attempt, Candidate]) -> dict[Attempt, Candidate]:
        texts = {a: a.written(candidate.edits) for a, candidate in candidates.items()}
        answers = self._ask(texts, self.fresh)
        # The model behind the URL may have been retrained since a cached answer was stored.
        stale = {
            attempt: texts[attempt]
            for attempt, answer in answers.items()
            if answer.cached and answer.verdict and attempt.goal.reached(answer.verdict)
        }
        answers |= self._ask(stale, fresh=True)
        answers |= self._usable(self._confirm(texts, answers))
        scored = {
            attempt: replace(candidates[attempt], verdict=answer.verdict, refused=answer.refused)
            for attempt, answer in answers.items()
            if self.is_open(attempt)
        }
        for attempt, candidate in scored.items():
            self.record(attempt, candidate)
        return scored

    def _confirm(
        self, texts: dict[Attempt, str], answers: dict[Attempt, Answer]
    ) -> dict[Attempt, Answer]:
        flips = {
            a: Flip(a.written(), texts[a], a.goal, answer.verdict)
            for a, answer in answers.items()
            if self.is_open(a) and answer.verdict and a.goal.reached(answer.verdict)
        }
        if self._confirmer is None or self.oracle is None:
            return {}
        confirmed = self._confirmer.confirm(self.oracle, [*flips.values()])
        return dict(zip(flips, confirmed, strict=True))

    def _ask(self, texts: dict[Attempt, str], fresh: bool) -> dict[Attempt, Answer]:
        if not texts:
            return {}
        assert self.oracle is not None
        owners = [self._jobs[attempt].owner for attempt in texts]
        cap = self.max_queries - self._prepaid
        answers = self.oracle.score([*texts.values()], fresh=fresh, owners=owners, cap=cap)
        for text, answer in zip(texts.values(), answers, strict=True):
            self._size_limit.observe(text, answer)
        return self._usable(dict(zip(texts, answers, strict=True)))

    def _usable(self, answers: dict[Attempt, Answer]) -> dict[Attempt, Answer]:
        """Keep the verdicts and the refusals. An attempt that got neither ends here."""
        usable = {}
        for attempt, answer in answers.items():
            if answer.verdict is not None or answer.refused:
                usable[attempt] = answer
            elif answer.missing == "budget":
                self._endings[attempt] = _Ending("budget_exhausted", answer.detail)
            elif answer.missing == "cap" and attempt.before is not None:
                self._endings[attempt] = _HELD
            else:
                detail = answer.detail or "no answer within max_queries"
                self._endings[attempt] = _Ending("error", detail)
        return usable

    def _queries(self, attempt: Attempt) -> int:
        if self.oracle is None or not self.max_queries:
            return 0
        prepaid = self._prepaid * (attempt.before is not None)
        return prepaid + self.oracle.spent_by(self._jobs[attempt].owner)

    def results(self) -> list[Result]:
        rows = ((self._result(attempt), attempt.mail) for attempt in self.attempts)
        return [whole_mail_row(row, mail) if mail else row for row, mail in rows]

    def _result(self, attempt: Attempt) -> Result:
        ending = _Ending("flipped") if attempt.flip else self._endings.get(attempt, _HELD)
        closest = _closest(attempt) if ending.status == "held" else None
        if refused := sum(candidate.refused for candidate in attempt.candidates):
            ending = ending._replace(refused=refused)
        elif ending.status == "held" and not closest:
            cause = ending.detail or _why_untried(attempt, self.is_open(attempt))
            ending = _Ending("skipped", cause, "nothing_tried")
        result = Result(
            original=attempt.text,
            label=attempt.goal.label,
            target_label=attempt.goal.target,
            **ending._asdict(),
            closest=closest,
            id=self._jobs[attempt].id,
            queries=self._queries(attempt),
            scores_before=attempt.before.scores if attempt.before else None,
        )
        if ending.status not in ("flipped", "unverified"):
            return result
        best = attempt.flip or attempt.candidates[-1]
        return result.model_copy(
            update={
                "rewrite": apply_edits(attempt.text, best.edits),
                "edits": best.edits,
                "scores_after": best.verdict.scores if best.verdict else None,
                "similarity": best.quality.similarity,
                "edit_rate": best.quality.edit_rate,
                "grade": best.quality.grade,
            }
        )


def _fitted(attempt: Attempt, proposed: Edits | Proposal) -> Proposal:
    proposal = Proposal(proposed) if isinstance(proposed, tuple) else proposed
    return replace(proposal, edits=attempt.fitting(proposal.edits))


def _closest(attempt: Attempt) -> Closest | None:
    scored = [(c.edits, c.verdict) for c in attempt.candidates if c.verdict is not None]
    if not scored:
        return None
    edits, verdict = min(scored, key=lambda pair: attempt.goal.margin(pair[1]))
    return Closest(text=attempt.written(edits), scores=verdict.scores)


def _why_untried(attempt: Attempt, never_began: bool) -> str:
    if never_began or not attempt.queries_left:
        return "no query was left for a rewrite"
    if breaches := sorted({c.quality.breach for c in attempt.candidates if c.quality.breach}):
        return f"every rewrite broke a quality limit: {', '.join(breaches)}"
    if attempt.size_limit.characters < math.inf:
        return "no rewrite could be made within the length that the oracle takes"
    return "no rewrite could be made" + " that this mail can hold" * bool(attempt.mail)
