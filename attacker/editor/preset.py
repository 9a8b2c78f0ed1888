"""The default preset's entry points."""

from functools import lru_cache

from attacker.editor.generator import EditGenerator
from attacker.editor.learner import EditLearner
from attacker.editor.settings import EditorSettings
from attacker.editor.workshop import Workshop, models_for
from attacker.generator import Generator, Learner, State, Task
from attacker.quality.checker import Measure, QualityChecker
from attacker.quality.contradiction import ContradictionModel
from attacker.quality.limits import Limits

_load_contradiction_model = lru_cache(maxsize=1)(ContradictionModel)


def make_checker(
    settings: EditorSettings, limits: Limits, judge: Measure, device: str
) -> QualityChecker:
    """The judge, with this preset's checks of fluency and contradiction."""
    contradiction = _load_contradiction_model(settings.contradiction_model, device)
    return QualityChecker(limits, judge, models_for(settings, device).fluency, contradiction)


def new_learner(task: Task, settings: EditorSettings, checker: QualityChecker) -> Learner:
    return EditLearner(task, settings, checker)


def load_generator(
    state: State, settings: EditorSettings, checker: QualityChecker, seed: int, device: str
) -> Generator:
    return EditGenerator(Workshop(settings, checker, seed, device, state["workshop"]))
