"""The test on held-out messages: the generator's attack, clean accuracy, and the two probes."""

from collections.abc import Sequence
from dataclasses import dataclass

from attacker.audit.journal import Journal
from attacker.audit.leanings import fit_weights, strongest_swaps, strongest_words
from attacker.audit.plan import PROBES, SPARE
from attacker.audit.probes import Editing, Probe, misspell, pad, probe_checker
from attacker.audit.record import CleanVerdict, Method, Trial
from attacker.audit.validity import require_answers, require_flip_rate, require_variety
from attacker.engine.attacking import Attack
from attacker.engine.search import Job
from attacker.engine.training import ACCOUNT, Progress
from attacker.generator import Generator
from attacker.oracle.client import Oracle
from attacker.quality.checker import QualityChecker
from attacker.results import Result
from attacker.scoring import Goal, Verdict
from attacker.store.run import fingerprint
from shared.messages import Message

_EDITINGS: dict[Method, Editing] = {"padding": pad, "typos": misspell}


@dataclass(frozen=True)
class Evaluation:
    """Each stage stores what it finds, and costs nothing when it is repeated."""

    journal: Journal
    oracle: Oracle
    attacked: Sequence[tuple[str, Goal]]
    others: Sequence[Message]
    """Labelled in the oracle's spelling."""
    progress: Progress

    def run(self, generator: Generator, checker: QualityChecker) -> None:
        journal, settings = self.journal, self.journal.record.settings
        results = self._attack("generator", generator, checker, settings.max_queries)
        require_flip_rate(results, settings.fail_above)
        # The probes don't get to learn from the generator's queries on these very messages.
        answers = [*journal.ledger.answers(ACCOUNT), *self._score_clean()]
        goals = dict.fromkeys(goal for _, goal in self.attacked)
        weights = {goal: fit_weights(answers, goal) for goal in goals}
        checker = probe_checker(checker)
        for position, (method, editing) in enumerate(_EDITINGS.items()):
            begun = journal.findings.trials.get(method)
            max_queries = begun.max_queries if begun else self._probe_queries(PROBES - position)
            self._attack(method, Probe(editing, weights, checker), checker, max_queries)
        journal.found(
            leanings=[strongest_words(weights[goal], goal) for goal in goals],
            swaps=strongest_swaps(results, dict(journal.answers())),
            finished=True,
        )

    def _probe_queries(self, probes_left: int) -> int:
        """An equal part of what is left, plus the first scoring, which is in the cache."""
        each = ((self.oracle.remaining or 0) - SPARE) // (probes_left * len(self.attacked))
        return min(1 + max(1, each), self.journal.record.settings.max_queries)

    def _attack(
        self, method: Method, generator: Generator, checker: QualityChecker, max_queries: int
    ) -> list[Result]:
        journal = self.journal
        journal.save(purpose=f"attack: {method}")

        def store(results: list[Result]) -> None:
            trial = Trial(max_queries=max_queries, results=results)
            journal.found(trials=journal.findings.trials | {method: trial})

        store([])
        path = journal.run.path / "rounds" / str(journal.record.round) / f"{method}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        jobs = [Job(text, goal, f"{method} {i}") for i, (text, goal) in enumerate(self.attacked)]
        results = Attack(generator, checker, self.oracle, max_queries).into_file(
            jobs, path, lambda _, done, total: self.progress(f"Attacking: {method}", done, total)
        )
        if method != "generator":  # A probe on its own would have paid for the first scoring too.
            results = [
                r.model_copy(update={"queries": min(r.queries + 1, max_queries)}) for r in results
            ]
        store(results)
        require_answers([(r.status, r.detail) for r in results])
        return results

    def _score_clean(self) -> list[tuple[str, Verdict]]:
        self.journal.save(purpose="clean accuracy")
        self.progress("Scoring the clean messages", 0, 0)
        messages = [*(Message(text, goal.label) for text, goal in self.attacked), *self.others]
        answers = self.oracle.score([message.text for message in messages])
        require_answers([(a.missing or "", a.detail) for a in answers])
        scored = [(m, a.verdict) for m, a in zip(messages, answers, strict=True) if a.verdict]
        clean = [CleanVerdict(label=str(m.label), verdict=verdict.label) for m, verdict in scored]
        if not self.oracle.connection.settings.trust_oracle:
            require_variety(scored)
        self.journal.found(clean=clean, test_digest=fingerprint(messages))
        return [(message.text, verdict) for message, verdict in scored]
