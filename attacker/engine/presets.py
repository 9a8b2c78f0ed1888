"""Assemble a run's preset: its judge, its quality checks, its learner and its generator.

Each preset is imported only when it is used, since each loads torch.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from attacker.core.files import load_state, save_state
from attacker.core.generator import Generator, Learner, Task
from attacker.core.limits import Limits
from attacker.models.devices import resolve_device
from attacker.quality.checker import Measure, QualityChecker
from attacker.store.run import Run
from shared.errors import InputError
from shared.outputs import write_atomically


def new_learner(run: Run, task: Task, parent: Run | None = None) -> Learner:
    """An untrained learner. The autoencoder, if one is needed, is pretrained and stored first."""
    settings = run.settings
    if settings.preset == "paper" or settings.judged_by_autoencoder:
        _store_autoencoder(run, task, parent)
    if settings.preset == "paraphraser":
        from attacker.generators.paraphraser import preset as paraphraser

        return paraphraser.new_learner(task, settings, _load_judge(run, task.device))
    from attacker.generators.paper import preset as paper

    checker = QualityChecker(settings.limits, _load_judge(run, task.device))
    return paper.new_learner(task, settings.paper, load_state(run.autoencoder_path), checker)


def load_generator(
    run: Run, device: str = "auto", limits: Limits | None = None
) -> tuple[Generator, QualityChecker]:
    """The run's generator, and the checker for its own limits or for `limits`."""
    settings, state = run.settings, run.load_checkpoint().learner
    device, limits = resolve_device(device), limits or settings.limits
    if settings.preset == "paraphraser":
        from attacker.generators.paraphraser import preset as paraphraser

        with fitting(run):
            judge = _load_judge(run, device)
            return paraphraser.load_generator(state, settings, limits, judge, device)
    from attacker.generators.paper import preset as paper

    checker = QualityChecker(limits, _load_judge(run, device))
    with fitting(run):
        return paper.load_generator(state, settings.paper, checker, settings.seed, device), checker


@contextmanager
def fitting(run: Run) -> Iterator[None]:
    """Around putting `run`'s stored weights into a model, which they may not fit."""
    try:
        yield
    except (KeyError, RuntimeError) as error:
        raise InputError(
            f"The checkpoint in {run.path} can't be loaded with these settings: {error!s:.300}"
        ) from error


def _load_judge(run: Run, device: str) -> Measure:
    if run.settings.judged_by_autoencoder:
        from attacker.generators.paper import preset as paper

        return paper.load_judge(load_state(run.autoencoder_path), device)
    from attacker.quality.judge import DEFAULT_JUDGE, SentenceJudge

    return SentenceJudge(run.settings.judge or DEFAULT_JUDGE, device)


def _store_autoencoder(run: Run, task: Task, parent: Run | None) -> None:
    if run.autoencoder_path.exists():
        return
    if parent is not None and parent.autoencoder_path.exists():
        # The parent's generator knows words only by their place in this vocabulary.
        write_atomically(run.autoencoder_path, parent.autoencoder_path.read_bytes())
        return
    from attacker.generators.paper import preset as paper

    save_state(run.autoencoder_path, paper.pretrain(task, run.settings.paper))
