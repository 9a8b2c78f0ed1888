"""The test: score the untouched messages, attack them, and re-check the oracle."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from attacker.attacks import GENERATOR, build_attack
from attacker.attacks.generator import trained_attack
from attacker.attacks.state import SharedState
from attacker.audit import validity
from attacker.audit.plan import Plan, Split, kept_back
from attacker.audit.rates import Tally
from attacker.audit.record import CleanVerdict, Recorder, Trial
from attacker.audit.words import influential_words, strongest_swaps
from attacker.core.attack import Attack
from attacker.core.errors import BudgetError, OracleError
from attacker.core.generator import Progress
from attacker.core.goals import Classes, Job
from attacker.core.results import Result
from attacker.core.scoring import Answer, Verdict
from attacker.core.signals import HeldSignal
from attacker.engine import presets
from attacker.engine.confirming import Confirmer
from attacker.engine.rounds import Rounds, queries_wanted
from attacker.engine.runner import Runner
from attacker.engine.schedules import one_by_one
from attacker.engine.training import ACCOUNT
from attacker.oracle.client import Oracle
from attacker.store.log import LOG_FILE, Log
from attacker.store.run import fingerprint
from attacker.surrogate import Observation
from shared.messages import Message

EARLIER_ANSWERS = 2000
"""The attacks start from this many of the newest answers of training and the clean messages."""
_UNTOUCHED_AT_ONCE = 128
_CLEAN, _SUITE, _RECHECKS = "clean accuracy", "attack: suite", "re-checks of the oracle"
_UNPAID = {"status": "skipped", "reason": "nothing_tried", "detail": "the budget ended first"}


@dataclass
class Evaluation:
    """One round's test. It is resumed by running it again: stored answers are not bought twice."""

    recorder: Recorder
    oracle: Oracle
    split: Split
    classes: Classes
    jobs: Sequence[Job]
    others: Sequence[Message]
    """The messages of the other classes, which show the false positives."""
    progress: Progress

    def __post_init__(self) -> None:
        self.settings = self.recorder.record.settings
        self.confirmer = Confirmer(self.recorder.probe_answers(), self.recorder.answers())

    @cached_property
    def log(self) -> Log:
        folder = self.recorder.run.path / "rounds" / str(self.recorder.record.round)
        folder.mkdir(parents=True, exist_ok=True)
        return Log(folder / LOG_FILE)

    def run(self, plan: Plan, device: str) -> None:
        recorder, record = self.recorder, self.recorder.record
        if record.round > 1:  # The final re-check needs answers of every class from this round.
            recorder.save(purpose=_RECHECKS)
            probed = validity.a_few_of_each_class(dict(recorder.probe_answers()).items(), 2)
            with HeldSignal():
                self.oracle.score([text for text, _ in probed])
        try:
            originals, clean = self._score_planned(plan.others)
            if record.kind == "audit":
                self._attack_with_generator(originals, device)
            # With a limit on false positives, it is for the gate to stop a filter that blocks all.
            trusted = self.oracle.connection.settings.trust_oracle
            if self.settings.max_false_positives is None and not trusted:
                validity.require_variety(clean)
            # Finished attacks are not run again, since what they left may have been spent since.
            if not record.suite or not recorder.findings.trials.keys() >= {*record.suite}:
                keep = kept_back(plan.reserve, len(self.classes.names))
                self._attack_with_suite(originals, clean, keep)
            self._score_more(self.others[plan.others :])
            self._finish()
        except validity.UnsoundAnswers:
            recorder.next_round(None)  # Resuming this one would take those answers from the cache.
            raise

    def _score_planned(self, others: int) -> tuple[list[Answer], list[tuple[Message, Verdict]]]:
        """Return the answer on each job's message, and every clean message with its verdict."""
        recorder, count = self.recorder, len(self.jobs)
        attacked = [*recorder.findings.roles.unwanted, *(job.goal.label for job in self.jobs)]
        recorder.update_findings(attacked=[*dict.fromkeys(attacked)])
        recorder.save(purpose=_CLEAN)
        messages = [Message(job.original, job.goal.label) for job in self.jobs]
        messages += self.others[:others]
        answers = self._score_untouched("Scoring the clean messages", self.oracle, messages)
        validity.require_scores(answers, all_sent=True)
        if not any(answer.verdict for answer in answers[:count]):
            recorder.update_findings(refusals={})  # A repaired oracle has to be asked again.
            raise OracleError(f"The oracle scores none of the messages: {answers[0].detail}")
        self._keep_verdicts(messages, answers)
        scored = [(m, a.verdict) for m, a in zip(messages, answers, strict=True) if a.verdict]
        return answers[:count], scored

    def _attack_with_generator(self, originals: Sequence[Answer], device: str) -> None:
        recorder = self.recorder
        self.progress("Loading the generator", 0, 0)
        attack = trained_attack(*presets.load_generator(recorder.run, device), phrases=False)
        recorder.save(purpose=f"attack: {GENERATOR}")
        rows = one_by_one(self._runner(attack, self.oracle), self.jobs, self.progress, originals)
        self._keep_rows(GENERATOR, rows)
        self.confirmer.flipped.update(row.original for row in rows if row.status == "flipped")
        validity.require_flip_rate(Tally.of_flips(rows), self.settings.fail_above)
        recorder.update_findings(swaps=strongest_swaps(rows, dict(recorder.answers())))

    def _attack_with_suite(
        self, originals: Sequence[Answer], clean: Sequence[tuple[Message, Verdict]], keep: int
    ) -> None:
        """Run the attacks that need no training, on all but `keep` of the queries that are left."""
        recorder, read = self.recorder, self.split.read
        names, training = recorder.record.suite, recorder.record.training
        recorder.save(purpose=_SUITE)
        # The generator's queries on these very messages are not handed on.
        earlier = [*recorder.ledger.answers(ACCOUNT), *((m.text, verdict) for m, verdict in clean)]
        earlier = [(read(text), verdict) for text, verdict in earlier]
        material = in_oracle_spelling(self.split.training, self.classes)
        shared = SharedState.about_jobs(
            self.jobs,
            [replace(message, text=read(message.text)) for message in material],
            protect=training.limits.protect,
            seed=training.seed,
            dilute=self.settings.dilute,
        )
        shared.learn(earlier[-EARLIER_ANSWERS:])
        oracle = self._oracle_leaving(keep)
        runners = [self._runner(build_attack(name, shared, names), oracle) for name in names]
        rounds = Rounds(runners, self.jobs, shared, self.progress) if names else None
        found, surveyed = (rounds.run(originals), rounds.surveyed) if rounds else ({}, [])
        if oracle.connection.server_budget_ended:
            raise BudgetError(
                "The oracle's own budget ended during the attacks. Raise it and repeat the command."
            )

        for name, rows in found.items():
            self._keep_rows(name, [*map(_as_untried_if_unpaid, rows)])
        wanted = queries_wanted(names, len(self.jobs), self.settings.max_queries)
        spent = recorder.record.spent.get(_SUITE, 0)
        ran_short = spent < wanted and (oracle.remaining or 0) < len(self.jobs)
        observations = [Observation(text, text, verdict) for text, verdict in earlier]
        observations += [Observation(each.text, each.source, each.verdict) for each in surveyed]
        recorder.update_findings(
            suite_share=spent / wanted if ran_short else None,
            leanings=influential_words(observations, self.jobs),
            surveyed=len(surveyed),
            tried_blindly=bool(rounds and rounds.tried_blindly),
            unsettled=rounds.unsettled() if rounds else 0.0,
        )

    def _score_more(self, others: Sequence[Message]) -> None:
        """Spend what the attacks left on measuring the false positives better."""
        self.recorder.save(purpose=_CLEAN)
        classes = len(self.recorder.findings.roles.classes)
        oracle = self._oracle_leaving(validity.queries_for_rechecks(classes))
        answers = self._score_untouched("Scoring honest messages", oracle, others)
        validity.require_scores(answers)
        self._keep_verdicts(others, answers)

    def _finish(self) -> None:
        recorder, answers = self.recorder, _first_answers(self.recorder)
        goals = {job.goal for job in self.jobs}
        recorder.update_findings(signs=validity.oracle_signs(goals, answers, self.confirmer.noisy))
        _recheck(recorder, self.oracle, self.progress, answers, validity.AT_THE_END)

    def _oracle_leaving(self, keep: int) -> Oracle:
        return replace(self.oracle, budget=self.recorder.cap(self.recorder.account, keep))

    def _runner(self, attack: Attack, oracle: Oracle) -> Runner:
        cap = self.settings.max_queries
        return Runner(attack, oracle, cap, prepaid=True, confirmer=self.confirmer, log=self.log)

    def _keep_rows(self, attack: str, rows: list[Result]) -> None:
        trial = Trial(max_queries=self.settings.max_queries, results=rows)
        self.recorder.update_findings(trials=self.recorder.findings.trials | {attack: trial})

    def _score_untouched(
        self, stage: str, oracle: Oracle, messages: Sequence[Message]
    ) -> list[Answer]:
        """Return an answer for each message, and stop asking when the budget ends."""
        answers: list[Answer] = []
        if messages:
            self.progress(stage, 0, 0)
        for start in range(0, len(messages), _UNTOUCHED_AT_ONCE):
            texts = [message.text for message in messages[start : start + _UNTOUCHED_AT_ONCE]]
            with HeldSignal():
                answers += self._score_unless_refused(oracle, texts)
            done = len(answers) - sum(answer.missing == "budget" for answer in answers[start:])
            self.progress(stage, done, min(len(messages), done + (oracle.remaining or 0)))
            if done < len(answers):
                break
        return answers + [Answer(missing="budget")] * (len(messages) - len(answers))

    def _score_unless_refused(self, oracle: Oracle, texts: Sequence[str]) -> list[Answer]:
        """The cache keeps no refusals, so the record does, and a resumed test pays for none."""
        refusals = self.recorder.findings.refusals
        answers = {
            text: Answer(missing="error", detail=refusals[_digest(text)], refused=True)
            for text in texts
            if _digest(text) in refusals
        }
        asked = [text for text in texts if text not in answers]
        answers |= zip(asked, oracle.score(asked), strict=True)
        if new := {_digest(text): answers[text].detail for text in asked if answers[text].refused}:
            self.recorder.update_findings(refusals=refusals | new)
            self.recorder.save()
        return [answers[text] for text in texts]

    def _keep_verdicts(self, messages: Sequence[Message], answers: Sequence[Answer]) -> None:
        findings = self.recorder.findings
        clean = {each.digest: each for each in findings.clean}
        for message, answer in zip(messages, answers, strict=True):
            if verdict := answer.verdict:
                digest, label = _digest(message.text), str(message.label)
                # With independent scores a text may have several classes. An attacked one counts.
                suspects = [label] if label in findings.attacked else [*findings.attacked, label]
                said = next(filter(verdict.says, suspects), verdict.label)
                clean[digest] = CleanVerdict(label=label, verdict=said, digest=digest)
        of_others = findings.refusals.keys() - {_digest(job.original) for job in self.jobs}
        self.recorder.update_findings(clean=[*clean.values()], refused_others=len(of_others))


def recheck_finished(recorder: Recorder, oracle: Oracle, progress: Progress) -> None:
    """Check that a finished test still holds, also on one withstood rewrite of each attack."""
    trials = recorder.findings.trials.values()
    tries = ([row.closest.text for row in trial.results if row.closest] for trial in trials)
    withstood = {texts[0] for texts in tries if texts}
    _recheck(recorder, oracle, progress, _first_answers(recorder), validity.LATER, withstood)


def _recheck(
    recorder: Recorder,
    oracle: Oracle,
    progress: Progress,
    answers: validity.Answers,
    each: int,
    withstood: Collection[str] = (),
) -> None:
    """Raise if the oracle has changed, and otherwise mark the test as finished."""
    settings = oracle.connection.settings
    rewrites = [answer for answer in answers if answer[0] in withstood]
    mismatch = settings.served and settings.served.version_mismatch
    recorder.save(purpose=_RECHECKS)
    progress("Checking that the oracle is still the same", 0, 0)
    with HeldSignal():
        asked = validity.recheck(
            oracle,
            answers,
            each,
            noisy=settings.trust_oracle,
            withstood=rewrites,
            flukes=recorder.findings.signs.noisy,
        )
        mismatch = recorder.findings.version_mismatch or mismatch
        recorder.update_findings(finished=True, rechecked=asked, version_mismatch=mismatch)
        recorder.save()


def _first_answers(recorder: Recorder) -> validity.Answers:
    """Return the first answer to each text of this round, which no re-check may replace."""
    first: dict[str, Verdict] = {}
    probed = recorder.probe_answers() if recorder.record.round == 1 else []
    for text, verdict in [*probed, *recorder.answers()]:
        first.setdefault(text, verdict)
    return [*first.items()]


def in_oracle_spelling(messages: Iterable[Message], classes: Classes) -> list[Message]:
    """Keep the messages that have one of the oracle's classes, under the oracle's name for it."""
    return [Message(m.text, name) for m in messages if m.label and (name := classes.spell(m.label))]


def _digest(text: str) -> str:
    return fingerprint([], [text])[:12]


def _as_untried_if_unpaid(row: Result) -> Result:
    """The suite's queries are meant to run out, and a retry may make them do so within a batch."""
    return row.model_copy(update=_UNPAID) if row.status == "budget_exhausted" else row
