"""The paraphraser preset's entry points."""

import math
from collections.abc import Sequence
from functools import lru_cache

from attacker.core.generator import Generator, Learner, State, Task
from attacker.core.limits import Limits
from attacker.core.scoring import Verdict
from attacker.generators.paraphraser.generator import Paraphraser
from attacker.generators.paraphraser.learner import SURVEYS, ParaphraseLearner
from attacker.generators.paraphraser.policy import Policy
from attacker.generators.paraphraser.taught import load_taught
from attacker.generators.paraphraser.trained import TrainedParaphraser
from attacker.generators.paraphraser.writer import Writer
from attacker.generators.settings import TrainSettings
from attacker.models.tensors import with_tensors
from attacker.quality.checker import Measure, QualityChecker
from attacker.surrogate import Observation, Surrogate, SurrogateFitter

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


def state_from_answers(answers: Sequence[tuple[str, str, State]]) -> State:
    """Return a learner's state that is fitted to another generator's `(text, source, verdict)`.

    The state has no policy, so the starting policy applies. Making it loads no model.
    """
    fitter = SurrogateFitter(corpus=[source for _, source, _ in answers])
    # As in training, each fit learns the noise level from how well the last one predicted.
    batch_size = math.ceil(len(answers) / SURVEYS)
    for count, (text, source, verdict) in enumerate(answers, start=1):
        fitter.add(Observation(text, source, Verdict(**verdict)))
        if count % batch_size == 0:
            fitter.fit()
    trained = {"surrogate": fitter.fit().state()}
    # Training adds its own vocabulary, so it can't start its next fit from this solution.
    fitting = fitter.state() | {"solution": SurrogateFitter().solution}
    return with_tensors({"trained": trained, "progress": {}, "fitter": fitting})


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
