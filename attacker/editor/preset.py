"""The default preset's entry points."""

from attacker.editor.generator import EditGenerator
from attacker.editor.learner import EditLearner
from attacker.editor.models import load_models
from attacker.editor.settings import EditorSettings
from attacker.editor.workshop import Workshop
from attacker.generator import Generator, Learner, State, Task
from attacker.quality.checker import Measure, QualityChecker
from attacker.quality.limits import Limits


def make_checker(
    settings: EditorSettings, limits: Limits, judge: Measure, device: str
) -> QualityChecker:
    """The judge, with this preset's checks of fluency and contradiction."""
    models = load_models(settings, device)
    return QualityChecker(limits, judge, models.fluency, models.contradiction)


def new_learner(task: Task, settings: EditorSettings, checker: QualityChecker) -> Learner:
    return EditLearner(task, settings, checker)


def load_generator(
    state: State, settings: EditorSettings, checker: QualityChecker, seed: int, device: str
) -> Generator:
    return EditGenerator(Workshop(settings, checker, seed, device, state["workshop"]))
