"""Reword the message with the generator that was trained against this oracle."""

from collections.abc import Sequence

from attacker.attacks.common.attack import AttackEntry
from attacker.core.attack import Attack, Attempt, Proposals
from attacker.core.generator import Checker, Generator
from attacker.core.limits import Quality
from attacker.text.edits import Edits

GENERATOR = "generator"


class GeneratorAttack(Attack):
    name = GENERATOR

    def __init__(self, generator: Generator, checker: Checker) -> None:
        self.model, self.checker = generator, checker

    def propose(self, attempts: Sequence[Attempt]) -> Proposals:
        return self.model.propose(attempts)

    def check(self, rewrites: Sequence[tuple[str, Edits]]) -> list[Quality]:
        return self.checker.check(rewrites)


ENTRY = AttackEntry(
    title="Generator",
    sees="other words, meant to say the same",
    changes="the wording",
    remedy="Train on the flips that were found, under their true labels.",
    command="dancin-oracle harden --data DATA --rewrites RUN/attacks.jsonl --out hardened.joblib",
    build=None,
)
