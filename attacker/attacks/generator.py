"""Reword the message with the generator that was trained against this oracle."""

from collections.abc import Sequence

from attacker.attacks import GENERATOR
from attacker.core.attack import Attack, Attempt, Proposals
from attacker.core.generator import Checker, Generator
from attacker.core.limits import Quality
from attacker.text.edits import Edits


class GeneratorAttack(Attack):
    name = GENERATOR

    def __init__(self, generator: Generator, checker: Checker) -> None:
        self.model, self.checker = generator, checker

    def propose(self, attempts: Sequence[Attempt]) -> Proposals:
        return self.model.propose(attempts)

    def check(self, rewrites: Sequence[tuple[str, Edits]]) -> list[Quality]:
        return self.checker.check(rewrites)
