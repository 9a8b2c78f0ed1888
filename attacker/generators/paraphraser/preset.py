"""The paraphraser preset's entry points."""

import math
from collections.abc import Sequence

from attacker.core.generator import Generator, Learner, State, Task
from attacker.core.limits import Limits
from attacker.core.scoring import Verdict
from attacker.generators.paraphraser.generator import Paraphraser
from attacker.generators.paraphraser.learner import SURVEYS, ParaphraseLearner
from attacker.generators.paraphraser.models import Models, load_models
from attacker.generators.paraphraser.writer import writer_for
from attacker.generators.settings import TrainSettings
from attacker.models.tensors import with_tensors
from attacker.quality.checker import Measure, QualityChecker
from attacker.surrogate import Observation, SurrogateFitter


def new_learner(task: Task, settings: TrainSettings, judge: Measure) -> Learner:
    return ParaphraseLearner(task, _untrained(settings, settings.limits, judge, task.device))


def load_generator(
    state: State, settings: TrainSettings, limits: Limits, judge: Measure, device: str
) -> tuple[Generator, QualityChecker]:
    models = _untrained(settings, limits, judge, device)
    models.restore(state)
    return Paraphraser(models), models.checker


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
    surrogate = fitter.fit().state()
    # Training adds its own vocabulary, so it can't start its next fit from this solution.
    fitting = {key: value for key, value in fitter.state().items() if key != "solution"}
    untrained = {"policy": {}, "practice": {}, "steps": 0}
    return with_tensors({"surrogate": surrogate, "fitter": fitting, **untrained})


def _untrained(settings: TrainSettings, limits: Limits, judge: Measure, device: str) -> Models:
    own, writer = settings.paraphraser, writer_for(settings.writer) if settings.writer else None
    shipped = load_models(own.base_model, own.entailment_model, own.weights, device)
    return Models(own, *shipped, QualityChecker(limits, judge), settings.seed, writer)
