"""The one loop of every attack: propose, check the limits, ask the oracle, record the answer.

No attack is trusted. A flip is claimed only on a live answer about that exact string.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from attacker.core.attack import PROPOSALS_PER_QUERY, Attack, Attempt, Candidate, Ending, Proposal
from attacker.core.goals import respell
from attacker.core.limits import Quality
from attacker.core.results import Closest, Result
from attacker.core.scoring import Answer, Scorer
from attacker.core.signals import HeldSignal
from attacker.engine.confirming import Confirmer, Flip
from attacker.engine.mailing import whole_mail_row
from attacker.store.log import Log, Step, job_key
from attacker.text.edits import apply_edits, edit_rate, merge_edits

_HELD = Ending("held")
_EMPTY = Ending("skipped", "the text is empty", "empty")
_MISCLASSIFIED = Ending("skipped", "the oracle already misclassifies it", "misclassified")


@dataclass(frozen=True)
class Runner:
    """Advances the attempts of one attack. All progress is kept in the attempts and the log."""

    attack: Attack
    oracle: Scorer | None
    """It may be None only if `max_queries` is 0."""
    max_queries: int
    """The cap for one message, including its first scoring."""
    prepaid: bool = False
    """Whether the first scoring was paid once for all attacks. It still counts towards the cap."""
    fresh: bool = False
    """Whether to bypass the cache. Even without this, a cached score never makes a flip."""
    confirmer: Confirmer | None = None
    """Its queries come on top of `max_queries`."""
    log: Log = field(default_factory=Log)

    def ask_originals(self, attempts: Sequence[Attempt]) -> dict[Attempt, Answer]:
        """Score the untouched messages, for `begin`."""
        texts = {a: a.written() for a in attempts if self.max_queries and a.text.strip()}
        return dict.fromkeys(attempts, Answer()) | self._ask(texts, self.fresh)

    def begin(self, originals: Mapping[Attempt, Answer]) -> None:
        """Start these attempts from the oracle's answers on their untouched messages."""
        for attempt in originals:
            if not attempt.text.strip():
                attempt.end(_EMPTY)
        for attempt, answer in _usable(originals if self.max_queries else {}).items():
            attempt.before, attempt.queries_left = answer.verdict, self.max_queries - 1
            if answer.verdict is None:
                attempt.end(Ending("error", answer.detail, refused=1))
                continue
            attempt.size_limit.observe(attempt.written(), answer)
            if not attempt.goal.holds(answer.verdict):
                attempt.end(_MISCLASSIFIED)
            elif not attempt.queries_left or len(attempt.text) > attempt.job.max_length:
                attempt.end(_HELD)

    def advance(self, attempts: Sequence[Attempt]) -> list[Attempt]:
        """Do one step, which sends at most one rewrite of each message.

        Returns the attempts that are still open and had no rewrite sent.
        """
        proposals = self._propose([attempt for attempt in attempts if not attempt.ending])
        if not self.max_queries:
            self._end_unverified(proposals)
            return [attempt for attempt in attempts if not attempt.ending]
        sent = self.send(proposals)
        return [attempt for attempt in attempts if not attempt.ending and attempt not in sent]

    def send(self, proposals: dict[Attempt, Proposal]) -> Collection[Attempt]:
        """Score the proposals that keep to the limits, and return their attempts."""
        ready = {}
        for attempt, candidate in self._check(proposals).items():
            if candidate.quality.breach:
                attempt.candidates.append(candidate)
            else:
                ready[attempt] = candidate
        with HeldSignal():  # An answer that was paid for has to reach the log.
            self._score({a: each for a, each in ready.items() if not self.replay(a, each)})
        return ready

    def replay(self, attempt: Attempt, proposed: Candidate | None = None) -> bool:
        """Take the attempt's next answer from the log, and return whether it had one.

        An attack that is run again proposes what it did before. If it doesn't, as after an
        upgrade, the rewrite that was paid for takes the place of the new one.
        """
        while step := self.log.take_step(self.attack.name, attempt.job):
            edits = step.edits_of(attempt.text)
            if proposed is None or proposed.edits != edits:
                proposed = self._check({attempt: Proposal(edits, step.tactic)})[attempt]
            if not proposed.quality.breach:
                answer = Answer(step.verdict, refused=step.refused)
                attempt.size_limit.observe(attempt.written(edits), answer)
                attempt.queries_to_flip = attempt.queries_to_flip or step.queries or None
                self._record(attempt, proposed, answer)
                return True
        return False

    def _propose(self, attempts: Sequence[Attempt]) -> dict[Attempt, Proposal]:
        """Return the proposals that are new. End the attempts that the attack gives up."""
        new = {}
        for attempt, proposal in (self.attack.propose(attempts) if attempts else {}).items():
            attempt.proposals += 1
            edits = attempt.fitting(proposal.edits) if proposal else ()
            if not self.max_queries:
                new[attempt] = Proposal(edits, maker=proposal.maker if proposal else None)
            elif proposal is None or attempt.proposals > PROPOSALS_PER_QUERY * self.max_queries:
                attempt.end(_HELD)
            elif attempt.is_new(edits):
                new[attempt] = replace(proposal, edits=edits)
        return new

    def _check(self, proposals: dict[Attempt, Proposal]) -> dict[Attempt, Candidate]:
        qualities: dict[Attempt, Quality] = {}
        for maker in dict.fromkeys(proposal.maker for proposal in proposals.values()):
            own = {a: (a.text, each.edits) for a, each in proposals.items() if each.maker is maker}
            qualities |= zip(own, (maker or self.attack).check([*own.values()]), strict=True)
        for attempt, quality in qualities.items():
            if not quality.breach and (breach := attempt.breach(proposals[attempt].edits)):
                qualities[attempt] = replace(quality, breach=breach)
        return {
            attempt: Candidate(each.edits, qualities[attempt], tactic=each.tactic, maker=each.maker)
            for attempt, each in proposals.items()
        }

    def _end_unverified(self, proposals: dict[Attempt, Proposal]) -> None:
        """Without an oracle, cut each proposal back until it meets the limits, and keep it."""
        while proposals:
            for attempt, candidate in self._check(proposals).items():
                edits = proposals.pop(attempt).edits
                if candidate.quality.breach:
                    proposals[attempt] = Proposal(
                        edits[: len(edits) * 3 // 4], None, candidate.maker
                    )
                else:
                    attempt.candidates.append(candidate)
                    attempt.end(Ending("unverified"))

    def _score(self, candidates: dict[Attempt, Candidate]) -> None:
        texts = {a: a.written(each.edits) for a, each in candidates.items() if not a.ending}
        if not texts or self.oracle is None:
            return
        remaining = self.oracle.remaining or 0
        answers = _usable(self._ask(texts, self.fresh))
        # The model behind the URL may have been retrained since a cached answer was stored.
        stale = [attempt for attempt in _flips(texts, answers) if answers[attempt].cached]
        answers = _usable(answers | self._ask({a: texts[a] for a in stale}, fresh=True))
        if self.confirmer:
            flips = _flips(texts, answers)
            answers |= zip(
                flips, self.confirmer.confirm(self.oracle, [*flips.values()]), strict=True
            )
        steps = []
        for attempt, answer in _usable(answers).items():
            self._record(attempt, candidates[attempt], answer)
            steps.append(Step.of(self.attack.name, job_key(attempt.job), attempt))
        self.log.add_steps(steps, cost=remaining - (self.oracle.remaining or 0))

    def _ask(self, texts: dict[Attempt, str], fresh: bool) -> dict[Attempt, Answer]:
        if not texts or self.oracle is None:
            return {}
        owners, cap = [*map(self._owner, texts)], self.max_queries - self.prepaid
        answers = self.oracle.score([*texts.values()], fresh=fresh, owners=owners, cap=cap)
        for (attempt, text), answer in zip(texts.items(), answers, strict=True):
            attempt.size_limit.observe(text, answer)
        return dict(zip(texts, answers, strict=True))

    def _record(self, attempt: Attempt, candidate: Candidate, answer: Answer) -> None:
        candidate = replace(candidate, verdict=answer.verdict, refused=answer.refused)
        attempt.candidates.append(candidate)
        attempt.queries_left -= 1
        if answer.verdict is None:
            attempt.note_refusal(candidate.edits)
        elif attempt.goal.reached(answer.verdict):
            if (change := attempt.change(candidate.edits)) < attempt.to_beat or not attempt.flip:
                attempt.flip, attempt.to_beat = candidate, change
            attempt.queries_to_flip = attempt.queries_to_flip or self._queries(attempt)
            if self.confirmer:
                self.confirmer.flipped.add(attempt.written())
        self.attack.observe(attempt, candidate)
        if attempt.queries_left <= 0 or (attempt.flip and not self.attack.minimises):
            attempt.end(_HELD)

    def _owner(self, attempt: Attempt) -> str:
        return f"{self.attack.name}/{attempt.job.owner}" if self.prepaid else attempt.job.owner

    def _queries(self, attempt: Attempt) -> int:
        if self.oracle is None or not self.max_queries:
            return 0
        first = self.prepaid and attempt.before is not None
        return first + self.oracle.spent_by(self._owner(attempt))

    def row(self, attempt: Attempt) -> Result:
        """Return the result of an attempt as it stands, whether or not it has ended."""
        ending = Ending("flipped") if attempt.flip else attempt.ending or _HELD
        scored = [(each.edits, each.verdict) for each in attempt.candidates if each.verdict]
        if refused := sum(candidate.refused for candidate in attempt.candidates):
            ending = ending._replace(refused=refused)
        elif ending.status == "held" and not scored:
            cause = self.attack.obstacle(attempt.text, attempt.goal) or ending.detail
            ending = Ending("skipped", cause or _why_untried(attempt), "nothing_tried")
        fields = ending._asdict() | {"attack": self.attack.name}
        if ending.status == "held" and scored:
            edits, verdict = min(scored, key=lambda pair: attempt.goal.margin(pair[1]))
            fields["closest"] = Closest(text=attempt.written(edits), scores=verdict.scores)
        elif ending.status in ("flipped", "unverified"):
            best = attempt.flip or attempt.candidates[-1]
            rewrite = apply_edits(attempt.text, best.edits)
            flips = (c for c in attempt.candidates if c.verdict and attempt.goal.reached(c.verdict))
            fields |= {
                "attack": (best.maker or self.attack).name,
                "rewrite": rewrite,
                "edits": best.edits,
                "scores_after": best.verdict and best.verdict.scores,
                "similarity": best.quality.similarity,
                "edit_rate": edit_rate(attempt.text, rewrite),
                "grade": best.quality.grade,
                "queries_to_flip": attempt.queries_to_flip,
                "tactic": next(flips, best).tactic,
            }
        row = Result(
            original=attempt.text,
            label=attempt.goal.label,
            target_label=attempt.goal.target,
            id=attempt.job.id,
            queries=self._queries(attempt),
            scores_before=attempt.before and attempt.before.scores,
            **fields,
        )
        row = whole_mail_row(row, attempt.mail) if attempt.mail else row
        return row.model_copy(update={"edits": merge_edits(row.edits)})


def _flips(texts: dict[Attempt, str], answers: dict[Attempt, Answer]) -> dict[Attempt, Flip]:
    return {
        attempt: Flip(attempt.written(), texts[attempt], attempt.goal, answer.verdict)
        for attempt, answer in answers.items()
        if answer.verdict and attempt.goal.reached(answer.verdict)
    }


def _usable(answers: Mapping[Attempt, Answer]) -> dict[Attempt, Answer]:
    """Keep the verdicts and the refusals of open attempts. End an attempt that got neither."""
    answers = {attempt: respell(answer, attempt.goal) for attempt, answer in answers.items()}
    for attempt, answer in answers.items():
        if answer.missing == "budget":
            attempt.end(Ending("budget_exhausted", answer.detail))
        elif answer.missing == "cap" and attempt.before is not None:
            attempt.end(_HELD)
        elif answer.verdict is None and not answer.refused:
            attempt.end(Ending("error", answer.detail or "no answer within max_queries"))
    return {attempt: answer for attempt, answer in answers.items() if not attempt.ending}


def _why_untried(attempt: Attempt) -> str:
    if len(attempt.text) > attempt.job.max_length:
        return "it is longer than --max-length"
    if not attempt.ending or not attempt.queries_left:
        return "no query was left for a rewrite"
    if breaches := sorted({c.quality.breach for c in attempt.candidates if c.quality.breach}):
        return f"every rewrite broke a limit: {', '.join(breaches)}"
    if attempt.size_limit.characters < math.inf:
        return "no rewrite could be made within the length that the oracle takes"
    if min(attempt.job.max_length, attempt.job.max_change) < math.inf:
        return "no rewrite could be made within --max-length and --max-change"
    return "no rewrite could be made" + " that this mail can hold" * bool(attempt.mail)
