"""Reword the message with the generator that was trained against this oracle."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from attacker.attacks import GENERATOR, PHRASES
from attacker.attacks.in_turn import InTurn, Stage
from attacker.attacks.phrases.attack import Phrases
from attacker.attacks.state import SharedState
from attacker.core.attack import Attack, Attempt, Proposals
from attacker.core.generator import Checker, Generator
from attacker.core.limits import Quality
from attacker.quality.checker import QualityChecker
from attacker.surrogate import Surrogate
from attacker.text.edits import Edits


@runtime_checkable
class SurrogateGenerator(Generator, Protocol):
    """A generator that has learned a surrogate, which `phrases` can use too."""

    @property
    def surrogate(self) -> Surrogate: ...

    def in_two_passes(self) -> tuple[Generator, Generator]:
        """Return one that sends only paraphrases, and one that goes on to rough rewrites."""


class GeneratorAttack(Attack):
    name = GENERATOR

    def __init__(self, generator: Generator, checker: Checker) -> None:
        self.model, self.checker = generator, checker

    def propose(self, attempts: Sequence[Attempt]) -> Proposals:
        return self.model.propose(attempts)

    def check(self, rewrites: Sequence[tuple[str, Edits]]) -> list[Quality]:
        return self.checker.check(rewrites)


def trained_attack(generator: Generator, checker: QualityChecker, *, phrases: bool) -> Attack:
    """Return a trained run's attack: the generator alone, or in turn with `phrases`."""
    fallback = trained_phrases(generator, checker.limits.protect, checker) if phrases else None
    if fallback is None or not isinstance(generator, SurrogateGenerator):
        return GeneratorAttack(generator, checker)
    # A greeting and a few safe swaps read better than a rough rewrite, so they come before it.
    sound, rough = (GeneratorAttack(each, checker) for each in generator.in_two_passes())
    return InTurn([Stage(sound), Stage(fallback, share=2), Stage(rough)])


def trained_phrases(
    generator: Generator, protect: Sequence[str], checker: QualityChecker | None = None
) -> Phrases | None:
    """Return `phrases` as it starts from the generator's surrogate, or None if that has none."""
    if not isinstance(generator, SurrogateGenerator):
        return None
    shared = SharedState([], [], protect=protect, dilute=False)
    shared.surrogate = generator.surrogate
    shared.freeze()
    phrases = Phrases(PHRASES, shared)
    phrases.checker = checker
    return phrases
