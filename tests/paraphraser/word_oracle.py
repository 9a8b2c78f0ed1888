"""An oracle that counts words, and messages for it."""

import random
from collections import Counter

from attacker.core.scoring import Answer, Verdict

WORDS = {
    "spam": ["prize", "winner", "bonus", "jackpot", "bargain", "lottery"],
    "ham": ["agenda", "minutes", "meeting", "budget", "report", "schedule"],
    "news": ["senate", "election", "weather", "verdict", "treaty", "council"],
}
FILLERS = [
    f"{start}{end}"
    for start in ("bal", "cor", "dun", "fel", "gam", "hob", "lin", "mor")
    for end in ("ata", "ery", "ock", "ume", "ish")
]


def messages(count, seed, label="spam", length=14):
    rng = random.Random(seed)
    texts = []
    for _ in range(count):
        words = rng.sample(WORDS[label], 2) + rng.choices(FILLERS, k=length - 2)
        texts.append(" ".join(rng.sample(words, length)))
    return texts


class WordOracle:
    """Each of a class's words adds `pull` to its evidence. It reads the first `window` words."""

    def __init__(
        self, budget=10**6, classes=("spam", "ham"), labels_only=False, window=None, pull=2.0
    ):
        self.remaining, self.classes = budget, classes
        self.labels_only, self.window, self.pull = labels_only, window, pull
        self.sent, self.booked = [], Counter()

    def verdict(self, text):
        words = text.lower().split()[: self.window]
        evidence = {c: self.pull * sum(word in WORDS[c] for word in words) for c in self.classes}
        evidence["spam"] += 0.5
        label = max(evidence, key=evidence.get)
        if self.labels_only:
            return Verdict(label, {label: 1.0}, {label: 0.0}, -5.0, exact=False)
        return Verdict(label, evidence, evidence)

    def score(self, texts, *, fresh=False, owners=None, cap=None):
        paid = texts[: self.remaining]
        self.remaining -= len(paid)
        self.sent += paid
        self.booked.update((owners or [])[: len(paid)])
        unpaid = [Answer(missing="budget")] * (len(texts) - len(paid))
        return [Answer(self.verdict(text)) for text in paid] + unpaid

    def spent_by(self, owner):
        return self.booked[owner]


def train(learner, oracle, budget, steps=1000):
    rows = []
    while oracle.remaining and len(rows) < steps and (row := learner.step(oracle, budget)):
        rows.append(row)
    return rows
