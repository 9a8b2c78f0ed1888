"""The default preset's entry points."""

from attacker.core.generator import Generator, Learner, State, Task
from attacker.core.limits import Limits
from attacker.generators.editor.generator import EditGenerator
from attacker.generators.editor.learner import EditLearner
from attacker.generators.editor.models import load_models
from attacker.generators.editor.settings import EditorSettings
from attacker.generators.editor.workshop import Workshop
from attacker.quality.checker import Measure, QualityChecker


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
