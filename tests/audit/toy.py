"""A word-counting classifier, and a generator that knows one synonym: an audit in a second."""

import math
import random
import re

from fastapi import FastAPI
from fastapi.responses import JSONResponse

from attacker.core.attack import Proposal
from attacker.quality.checker import QualityChecker
from attacker.text.edits import Edit
from shared.messages import Message
from shared.wire import ProblemType

WEIGHTS = {"prize": 4.0, "jackpot": 4.0, "meeting": -3.0}
SYNONYMS = {"prize": "reward", "jackpot": "lucky jackpot", "meeting": "short meeting"}
PLAIN = """apple river stone cloud paper garden window silver yellow bottle pencil forest candle
bridge market orange summer winter letter travel""".split()  # noqa: SIM905


def messages(count=100, seed=0, suffix=""):
    """Half are ham. Half of the spam says "prize", which the toy generator can get rid of."""
    rng = random.Random(seed)
    kinds = [("prize", "spam"), ("meeting", "ham"), ("jackpot", "spam"), ("meeting", "ham")]
    return [
        Message(" ".join(rng.sample([word, *rng.sample(PLAIN, 11)], 12)) + suffix, label)
        for word, label in (kinds[i % 4] for i in range(count))
    ]


def numbered(count=60):
    """Spam holds a placeholder, which no attack may touch."""
    return [Message(m.text + " {{80488}}" * (m.label == "spam"), m.label) for m in messages(count)]


def by_number(texts):
    spam = [(0.9 if "80488" in text else 0.1) + len(text) % 7 / 100 for text in texts]
    return {"scores": [{"ham": 1 - x, "spam": x} for x in spam]}


class ToyOracle:
    """Counts what it receives. `answer` may be replaced to make it misbehave."""

    def __init__(self, weights=WEIGHTS):
        self.weights, self.received, self.budget = dict(weights), [], math.inf
        self.app = FastAPI()
        self.app.post("/score")(self.score)

    async def score(self, body: dict):
        if len(self.received) + len(body["texts"]) > self.budget:
            problem = {"type": ProblemType.BUDGET_EXHAUSTED, "detail": "Spent."}
            return JSONResponse(problem, 429, media_type="application/problem+json")
        self.received += body["texts"]
        return self.answer(body["texts"])

    def answer(self, texts):
        odds = [sum(self.weights.get(w, 0) for w in text.split()) - 1 for text in texts]
        odds = [x + len(text) % 7 / 100 for x, text in zip(odds, texts, strict=True)]
        return {
            "scores": [{"ham": 1 / (1 + math.e**x), "spam": 1 / (1 + math.e**-x)} for x in odds]
        }


class ToyPreset:
    """Both the learner and the generator."""

    def __init__(self, task=None):
        self.task, self.steps = task, 0

    def step(self, oracle, budget):
        rng = random.Random(self.steps)
        texts = rng.choices([*self.task.texts, *self.task.corpus], k=min(40, oracle.remaining))
        oracle.score([" ".join(rng.choices(text.split(), k=8)) for text in texts])
        self.steps += 1
        rising = 1 - 1 / self.steps
        names = ("reward", "reward_margin", "flip_rate", "similarity", "kl", "entropy")
        return dict.fromkeys(names, rising) | {"samples": texts[:1]}

    def state(self):
        return {"steps": self.steps}

    def restore(self, state):
        self.steps = state["steps"]

    def propose(self, attempts):
        return {attempt: self._propose(attempt) for attempt in attempts}

    def _propose(self, attempt):
        found = re.search("|".join(SYNONYMS), attempt.text)
        if found and not attempt.candidates:
            return Proposal((Edit(*found.span(), found[0], SYNONYMS[found[0]]),))
        return None


def use_toy_preset(monkeypatch):
    """Returns the tasks that it gets to train on."""
    tasks = []

    def new_learner(run, task, parent=None):
        tasks.append(task)
        return ToyPreset(task)

    def load_generator(run, device="auto", limits=None):
        return ToyPreset(), QualityChecker(run.settings.limits, lambda pairs: [0.9] * len(pairs))

    monkeypatch.setattr("attacker.engine.presets.new_learner", new_learner)
    monkeypatch.setattr("attacker.engine.presets.load_generator", load_generator)
    return tasks
