"""The paraphraser preset's entry points."""

from functools import lru_cache

from attacker.core.generator import Generator, Learner, State, Task
from attacker.core.limits import Limits
from attacker.generators.paraphraser.generator import Paraphraser
from attacker.generators.paraphraser.learner import ParaphraseLearner
from attacker.generators.paraphraser.policy import Policy
from attacker.generators.paraphraser.taught import load_taught
from attacker.generators.paraphraser.trained import TrainedParaphraser
from attacker.generators.paraphraser.writer import Writer
from attacker.generators.settings import TrainSettings
from attacker.quality.checker import Measure, QualityChecker
from attacker.surrogate import Surrogate

_writer = lru_cache(maxsize=1)(Writer)
"""An audit's training and test share one, and so its cap on calls."""


def new_learner(task: Task, settings: TrainSettings, judge: Measure) -> Learner:
    return ParaphraseLearner(task, _untrained(settings, settings.limits, judge, task.device))


def load_generator(
    state: State, settings: TrainSettings, limits: Limits, judge: Measure, device: str
) -> tuple[Generator, QualityChecker]:
    trained = _untrained(settings, limits, judge, device)
    trained.restore(state["trained"])
    return Paraphraser(trained), trained.checker


def _untrained(
    settings: TrainSettings, limits: Limits, judge: Measure, device: str
) -> TrainedParaphraser:
    writer = _writer(settings.writer) if settings.writer else None
    taught = load_taught(settings.paraphraser, device)
    rules = QualityChecker(limits, judge, taught.entailment)
    policy = Policy(taught.network)
    return TrainedParaphraser(
        settings.paraphraser, taught, rules, settings.seed, writer, policy, Surrogate.blank()
    )
