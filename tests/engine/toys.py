"""A classifier, a generator and a scorer that are small enough to reason about by hand."""

import math
from collections import Counter

from attacker.attacks.generator import GeneratorAttack
from attacker.core.attack import Proposal
from attacker.core.goals import Job
from attacker.core.limits import Limits
from attacker.core.scoring import Answer, Goal, Verdict
from attacker.engine.runner import Runner
from attacker.engine.schedules import one_by_one
from attacker.quality.checker import QualityChecker
from attacker.text.edits import Edit

SPAM = Goal("spam")
CHECKER = QualityChecker(Limits(), lambda pairs: [0.9] * len(pairs))
EASY = "claim your prize at the shop down the road today"
"""Flips at the third query: the first swap is useless, and the second removes "prize"."""
HARD = "jackpot for you at the shop down the road today"


def spam_score(text):
    return 0.9 if {"prize", "jackpot"} & set(text.split()) else 0.1


def verdict_of(scores):
    evidence = {name: math.log(score) for name, score in scores.items()}
    return Verdict(max(scores, key=scores.get), scores, evidence)


def filter_spam(text):
    return {"ham": 1 - spam_score(text), "spam": spam_score(text)}


def jobs_for(*texts, goal=SPAM):
    return [Job(text, goal, f"message {i}") for i, text in enumerate(texts)]


class Swapper:
    """Proposes one group of swaps after another, and gives up when none is left."""

    def __init__(self, *groups):
        self.groups = groups or (
            {"shop": "store"},
            {"prize": "gift"},
            {"road": "street"},
            {"today": "now"},
        )

    def propose(self, attempts):
        for attempt in attempts:
            attempt.state = attempt.state or map(Proposal, self._plan(attempt.text))
        return {attempt: next(attempt.state, None) for attempt in attempts}

    def in_two_passes(self):
        return self, Swapper({})

    def _plan(self, text):
        for group in self.groups:
            found = [(text.find(old), old, new) for old, new in group.items() if old in text]
            if found:
                yield tuple(Edit(at, at + len(old), old, new) for at, old, new in sorted(found))


class ToyOracle:
    """A `Scorer` in memory. `classify` gives None for a text that it fails on."""

    def __init__(self, classify=filter_spam, budget=None):
        self.classify, self.budget = classify, budget
        self.received, self.cache, self.booked = [], {}, Counter()

    @property
    def remaining(self):
        return None if self.budget is None else max(0, self.budget - len(self.received))

    def spent_by(self, owner):
        return self.booked[owner]

    def score(self, texts, *, fresh=False, owners=None, cap=None):
        owners = owners or [None] * len(texts)
        return [self._score(*query, fresh, cap) for query in zip(texts, owners, strict=True)]

    def _score(self, text, owner, fresh, cap):
        if text in self.cache and not fresh:
            return Answer(self.cache[text], cached=True)
        if cap is not None and self.booked[owner] >= cap:
            return Answer(missing="cap")
        if self.remaining == 0:
            return Answer(missing="budget", detail="the budget has ended")
        self.received.append(text)
        self.booked[owner] += 1
        scores = self.classify(text)
        if scores is None:
            return Answer(missing="error", detail="it answered with HTML")
        self.cache[text] = verdict_of(scores)
        return Answer(self.cache[text])


def attack_jobs(jobs, generator, checker, oracle, max_queries, *, fresh=False):
    runner = Runner(GeneratorAttack(generator, checker), oracle, max_queries, fresh=fresh)
    return one_by_one(runner, jobs)
