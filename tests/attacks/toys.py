"""Small classifiers, and model-written messages for them."""

import math
import re
from random import Random

from attacker.attacks import build_attack, choose_attacks
from attacker.attacks.state import SharedState
from attacker.core.goals import Job
from attacker.core.scoring import Answer, Goal, Verdict
from attacker.engine.rounds import Rounds
from attacker.engine.runner import Runner
from attacker.store.log import LOG_FILE, Log
from shared.messages import Message
from tests.engine.toys import ToyOracle

SPAM = Goal("spam")
DISGUISES = ["typos", "lookalikes", "invisible", "splitting"]
BAD = ["prize", "winner", "claim", "jackpot", "bonus", "urgent"]
GOOD = ["meeting", "agenda", "dinner", "thanks", "mother", "garden"]
PLAIN = [
    "please",
    "about",
    "their",
    "which",
    "would",
    "there",
    "today",
    "often",
    "after",
    "where",
    "little",
    "around",
]


def texts_with(words, count, seed=0):
    rng = Random(seed)
    mixed = [[*rng.sample(words, 2), *rng.sample(PLAIN, 8)] for _ in range(count)]
    return [" ".join(rng.sample(each, len(each))) for each in mixed]


SPAMS = texts_with(BAD, 12)
HONEST = [Message(text, "ham") for text in texts_with(GOOD, 30, seed=1)]


def two_classes(log_odds):
    spam = 1 / (1 + math.exp(-max(-30, min(30, log_odds))))
    return {"ham": 1 - spam, "spam": spam}


def count_words(text):
    words = re.findall(r"[^\W_]+", text.lower())
    return two_classes(sum(2 * (word in BAD) - 2 * (word in GOOD) for word in words) - 1)


def banning(word):
    return lambda text: two_classes(5 if word in text else -5)


class LabelOracle(ToyOracle):
    """It gives its top class alone."""

    def _score(self, *query):
        answer = super()._score(*query)
        if answer.verdict is None:
            return answer
        label = answer.verdict.label
        return Answer(Verdict(label, {label: 1.0}, {label: 0.0}, -5.3, False), cached=answer.cached)


def jobs_of(texts, goal=SPAM):
    return [Job(text, goal, f"message {i}", f"id {i}") for i, text in enumerate(texts)]


def scan(
    folder, oracle, texts=SPAMS, names=None, jobs=None, honest=HONEST, max_queries=10, **options
):
    jobs, log = jobs or jobs_of(texts), Log(folder / LOG_FILE)
    names = choose_attacks(names, raw_mail=any(job.mail for job in jobs))
    shared = SharedState.about_jobs(jobs, honest, **options)
    attacks = [build_attack(name, shared, names) for name in names]
    runners = [Runner(attack, oracle, max_queries, prepaid=True, log=log) for attack in attacks]
    asked = iter(oracle.score([job.original for job in jobs if job.text.strip()]))
    originals = [next(asked) if job.text.strip() else Answer() for job in jobs]
    return Rounds(runners, jobs, shared).run(originals)
