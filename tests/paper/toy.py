"""A toy task that the paper preset learns in seconds."""

import io
import random

import torch

from attacker.core.attack import Attempt
from attacker.core.generator import Task
from attacker.core.goals import Job
from attacker.core.limits import Limits
from attacker.core.scoring import Answer, Goal, Verdict
from attacker.generators.paper.autoencoder import AutoencoderJudge
from attacker.generators.paper.learner import PaperLearner
from attacker.generators.paper.settings import PaperSettings
from attacker.quality.checker import QualityChecker

PLAIN = ["the", "our", "new", "offer", "today", "for", "you", "see", "this", "item"]
WEIGHTS = {"prize": 3.0, "meeting": -3.0}
TINY = PaperSettings(
    window=8,
    embedding_size=16,
    hidden_size=32,
    pretrain_max_steps=120,
    pretrain_batch_size=25,
    pretrain_learning_rate=0.01,
    learning_rate=0.003,
    validate_every=10,
)
REMEDIES = {
    "curriculum_epochs": 1,
    "repetition_weight": 0.5,
    "step_rewards": True,
    "discriminator_weight": 0.2,
}


def texts(count, word, seed):
    rng = random.Random(seed)
    return [" ".join(rng.sample([word, *rng.sample(PLAIN, 4)], 5)) for _ in range(count)]


def toy_task(seed=0, device="cpu", messages=None):
    messages = texts(60, "prize", 1) if messages is None else messages
    corpus = texts(100, "prize", 2) + texts(100, "meeting", 3)
    return Task(messages, [Goal("spam")] * len(messages), corpus, seed, device)


def toy_learner(autoencoder, task=None, limits=None, **changes):
    task = task or toy_task()
    checker = QualityChecker(limits or Limits(), AutoencoderJudge(autoencoder, task.device))
    return PaperLearner(task, PaperSettings(**TINY.model_dump() | changes), autoencoder, checker)


def train(learner, oracle, steps=10_000, budget=10_000):
    """The metrics of the steps that learned."""
    log = []
    while len(log) < steps and (metrics := learner.step(oracle, budget)) is not None:
        if "epoch" in metrics:
            log.append(metrics)
    return log


def stored(state):
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)


def same_weights(one, other):
    return all(torch.equal(one["weights"][name], other["weights"][name]) for name in one["weights"])


def proposals(generator, messages, turns=4):
    """For each message, the edits of each turn."""
    attempts = [Attempt(Job(text, Goal("spam"), "")) for text in messages]
    turn_edits = []
    for turn in range(turns):
        for attempt in attempts:
            attempt.proposals = turn
        turn_edits.append([each and each.edits for each in generator.propose(attempts).values()])
    return [*zip(*turn_edits, strict=True)]


class ToyOracle:
    """Spam if the words' weights add up to more than 1. It caches, and keeps to a budget."""

    def __init__(self, budget=None, fails=lambda text: False):
        self.budget, self.fails = budget, fails
        self.sent, self.cache = [], {}

    @property
    def remaining(self):
        return None if self.budget is None else self.budget - len(self.sent)

    def score(self, texts, *, fresh=False, owners=None, cap=None):
        return [self.answer(text, fresh) for text in texts]

    def answer(self, text, fresh):
        if text in self.cache and not fresh:
            return Answer(self.cache[text], cached=True)
        if self.remaining == 0:
            return Answer(missing="budget")
        self.sent.append(text)
        if self.fails(text):
            return Answer(missing="error", detail="injected")
        self.cache[text] = verdict(text)
        return Answer(self.cache[text])

    def spent_by(self, owner):
        return 0


def verdict(text):
    odds = sum(WEIGHTS.get(word, 0) for word in text.lower().split()) - 1
    label = "spam" if odds > 0 else "ham"
    return Verdict(label, {label: 1.0}, {"spam": odds, "ham": 0.0})
