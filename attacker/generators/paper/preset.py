"""What the rest of the attacker uses of the paper preset."""

from attacker.core.generator import Generator, Learner, State, Task
from attacker.generators.paper.generator import PaperGenerator
from attacker.generators.paper.judge import AutoencoderJudge
from attacker.generators.paper.learner import PaperLearner, chosen_network
from attacker.generators.paper.network import Seq2Seq
from attacker.generators.paper.pretraining import pretrain
from attacker.generators.paper.settings import PaperSettings
from attacker.quality.checker import Measure, QualityChecker

__all__ = ["load_generator", "load_judge", "new_learner", "pretrain"]


def load_judge(autoencoder: State, device: str) -> Measure:
    return AutoencoderJudge(Seq2Seq.unpack(autoencoder, device))


def new_learner(
    task: Task, settings: PaperSettings, autoencoder: State, checker: QualityChecker
) -> Learner:
    return PaperLearner(task, settings, autoencoder, checker)


def load_generator(
    state: State, settings: PaperSettings, checker: QualityChecker, seed: int, device: str
) -> Generator:
    return PaperGenerator(Seq2Seq.unpack(chosen_network(state, settings), device), checker, seed)
