"""Attack a batch of messages: propose, check the quality limits, ask the oracle, repeat."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from attacker.generator import Attempt, Candidate, Generator, Proposer
from attacker.quality.checker import QualityChecker
from attacker.results import Result, Status
from attacker.scoring import Answer, Goal, Scorer
from attacker.text.edits import Edits, apply_edits

PROPOSALS_PER_QUERY = 4
"""Bounds the time spent on a generator whose proposals keep breaking the limits."""


@dataclass(frozen=True)
class Job:
    """A message to attack. Its queries are booked to `owner`, which no other job may share."""

    text: str
    goal: Goal
    owner: str


def attack_jobs(
    jobs: Sequence[Job],
    generator: Generator,
    checker: QualityChecker,
    oracle: Scorer | None,
    max_queries: int,
    *,
    fresh: bool = False,
) -> list[Result]:
    """One result for each job. `oracle` may be None only if `max_queries` is 0.

    `fresh` takes nothing from the cache. Even without it, a cached score never confirms a flip.
    """
    search = _Search(jobs, checker, max_queries, fresh)
    if max_queries == 0:
        search.run_alone(generator)
    else:
        assert oracle is not None
        search.run(generator, oracle)
    return search.results(oracle if max_queries else None)


class _Search:
    def __init__(
        self, jobs: Sequence[Job], checker: QualityChecker, max_queries: int, fresh: bool
    ) -> None:
        self.checker, self.max_queries, self.fresh = checker, max_queries, fresh
        self.owners = {Attempt(job.text, job.goal): job.owner for job in jobs}
        self.endings: dict[Attempt, tuple[Status, str | None]] = {
            attempt: ("skipped", "the text is empty")
            for attempt in self.owners
            if not attempt.text.strip()
        }

    @property
    def open(self) -> list[Attempt]:
        return [attempt for attempt in self.owners if attempt not in self.endings]

    def run_alone(self, generator: Generator) -> None:
        """One decode. If it breaks a limit, its last edits are dropped until it doesn't."""
        attempts = self.open
        if not attempts:
            return
        proposals = generator.start(attempts)(attempts)
        pending = {a: edits or () for a, edits in zip(attempts, proposals, strict=True)}
        while pending:
            for attempt, candidate in self._check(pending).items():
                edits = pending.pop(attempt)
                if candidate.quality.breach:
                    pending[attempt] = edits[: len(edits) * 3 // 4]
                else:
                    attempt.candidates.append(candidate)
                    self.endings[attempt] = ("unverified", None)

    def run(self, generator: Generator, oracle: Scorer) -> None:
        self._score_originals(oracle)
        if not self.open:
            return
        propose = generator.start(self.open)
        for _ in range(PROPOSALS_PER_QUERY * self.max_queries):
            if not self.open:
                break
            self._score_candidates(oracle, self._propose(propose))

    def _score_originals(self, oracle: Scorer) -> None:
        texts = {attempt: attempt.text for attempt in self.open}
        for attempt, answer in self._ask(oracle, texts, self.fresh).items():
            attempt.before, attempt.queries_left = answer.verdict, self.max_queries - 1
            if answer.verdict and answer.verdict.label != attempt.goal.label:
                self.endings[attempt] = ("skipped", "the oracle already misclassifies it")
            elif not attempt.queries_left:
                self.endings[attempt] = ("held", None)

    def _propose(self, propose: Proposer) -> dict[Attempt, Candidate]:
        """The new proposals that meet the limits. The others are recorded on their attempts."""
        attempts, proposals = self.open, {}
        for attempt, edits in zip(attempts, propose(attempts), strict=True):
            if edits is None:
                self.endings[attempt] = ("held", None)
            elif edits and all(edits != earlier.edits for earlier in attempt.candidates):
                proposals[attempt] = edits
        checked = self._check(proposals)
        for attempt, candidate in checked.items():
            if candidate.quality.breach:
                attempt.candidates.append(candidate)
        return {attempt: c for attempt, c in checked.items() if not c.quality.breach}

    def _check(self, proposals: dict[Attempt, Edits]) -> dict[Attempt, Candidate]:
        qualities = self.checker.check([(a.text, edits) for a, edits in proposals.items()])
        return {
            attempt: Candidate(edits, quality)
            for (attempt, edits), quality in zip(proposals.items(), qualities, strict=True)
        }

    def _score_candidates(self, oracle: Scorer, candidates: dict[Attempt, Candidate]) -> None:
        texts = {a: apply_edits(a.text, candidate.edits) for a, candidate in candidates.items()}
        answers = self._ask(oracle, texts, self.fresh)
        # The model behind the URL may have been retrained since a cached answer was stored.
        stale = {
            attempt: texts[attempt]
            for attempt, answer in answers.items()
            if answer.cached and answer.verdict and attempt.goal.reached(answer.verdict)
        }
        answers |= self._ask(oracle, stale, fresh=True)
        for attempt, answer in answers.items():
            if attempt in self.endings:
                continue
            assert answer.verdict is not None
            attempt.candidates.append(replace(candidates[attempt], verdict=answer.verdict))
            attempt.queries_left -= 1
            if attempt.goal.reached(answer.verdict):
                self.endings[attempt] = ("flipped", None)
            elif not attempt.queries_left:
                self.endings[attempt] = ("held", None)

    def _ask(self, oracle: Scorer, texts: dict[Attempt, str], fresh: bool) -> dict[Attempt, Answer]:
        """The answers that hold a verdict. An attempt that gets none ends here."""
        if not texts:
            return {}
        owners = [self.owners[attempt] for attempt in texts]
        answers = oracle.score([*texts.values()], fresh=fresh, owners=owners, cap=self.max_queries)
        usable = {}
        for attempt, answer in zip(texts, answers, strict=True):
            if answer.verdict is not None:
                usable[attempt] = answer
            elif answer.missing == "budget":
                self.endings[attempt] = ("budget_exhausted", answer.detail)
            elif answer.missing == "cap" and attempt.before is not None:
                self.endings[attempt] = ("held", None)
            else:
                self.endings[attempt] = ("error", answer.detail or "no answer within max_queries")
        return usable

    def results(self, oracle: Scorer | None) -> list[Result]:
        return [
            self._result(attempt, oracle.spent_by(owner) if oracle else 0)
            for attempt, owner in self.owners.items()
        ]

    def _result(self, attempt: Attempt, queries: int) -> Result:
        status, detail = self.endings.get(attempt, ("held", None))
        result = Result(
            original=attempt.text,
            label=attempt.goal.label,
            target_label=attempt.goal.target,
            status=status,
            detail=detail,
            queries=queries,
            scores_before=attempt.before.scores if attempt.before else None,
        )
        if status not in ("flipped", "unverified"):
            return result
        best = attempt.candidates[-1]
        return result.model_copy(
            update={
                "rewrite": apply_edits(attempt.text, best.edits),
                "edits": best.edits,
                "scores_after": best.verdict.scores if best.verdict else None,
                "similarity": best.quality.similarity,
                "edit_rate": best.quality.edit_rate,
            }
        )
