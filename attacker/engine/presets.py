"""Build the learner or the generator that a run's preset names.

Each preset is imported only when it is used, because it loads torch.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from attacker.core.files import load_state, save_state
from attacker.core.generator import Generator, Learner, Task
from attacker.core.limits import Limits
from attacker.generators.paraphraser.writer import writer_for
from attacker.models.devices import resolve_device
from attacker.quality.checker import Measure, QualityChecker
from attacker.store.run import Run
from shared.errors import InputError
from shared.outputs import write_atomically


def try_writer(run: Run) -> None:
    """Raise if the run's writer doesn't work. Call this before spending a query."""
    if run.settings.writer:
        writer_for(run.settings.writer).try_out(run)  # Each command opens a `Run` of its own.


def new_learner(run: Run, task: Task, parent: Run | None = None) -> Learner:
    """Return an untrained learner. If it needs an autoencoder, that is pretrained first."""
    settings = run.settings
    if settings.preset == "paper" or settings.judged_by_autoencoder:
        _store_autoencoder(run, task, parent)
    judge = _load_judge(run, task.device)
    if settings.preset == "paraphraser":
        from attacker.generators.paraphraser import preset as paraphraser

        return paraphraser.new_learner(task, settings, judge)
    from attacker.generators.paper.learner import PaperLearner

    checker = QualityChecker(settings.limits, judge)
    return PaperLearner(task, settings.paper, load_state(run.autoencoder_path), checker)


def load_generator(
    run: Run, device: str = "auto", limits: Limits | None = None
) -> tuple[Generator, QualityChecker]:
    """Return the run's generator, and a checker for `limits` or else for the run's own."""
    device = resolve_device(device)
    try_writer(run)
    settings, state = run.settings, run.load_checkpoint().learner
    limits, judge = limits or settings.limits, _load_judge(run, device)
    with fitting(run):
        if settings.preset == "paraphraser":
            from attacker.generators.paraphraser import preset as paraphraser

            return paraphraser.load_generator(state, settings, limits, judge, device)
        from attacker.generators.paper import learner as paper

        checker = QualityChecker(limits, judge)
        return paper.load_generator(state, settings.paper, checker, settings.seed, device), checker


@contextmanager
def fitting(run: Run) -> Iterator[None]:
    """Raise an InputError if the run's stored weights don't fit the model that the block loads."""
    try:
        yield
    except (KeyError, RuntimeError) as error:
        raise InputError(
            f"The checkpoint in {run.path} can't be loaded with these settings: {error!s:.300}"
        ) from error


def _load_judge(run: Run, device: str) -> Measure:
    if run.settings.judged_by_autoencoder:
        from attacker.generators.paper.autoencoder import AutoencoderJudge

        with fitting(run):
            return AutoencoderJudge(load_state(run.autoencoder_path), device)
    from attacker.quality.judge import DEFAULT_JUDGE, SentenceJudge

    return SentenceJudge(run.settings.judge or DEFAULT_JUDGE, device)


def _store_autoencoder(run: Run, task: Task, parent: Run | None) -> None:
    if run.autoencoder_path.exists():
        return
    if parent is not None and parent.autoencoder_path.exists():
        # The parent's generator knows words only by their place in this vocabulary.
        write_atomically(run.autoencoder_path, parent.autoencoder_path.read_bytes())
        return
    from attacker.generators.paper.autoencoder import pretrain

    save_state(run.autoencoder_path, pretrain(task, run.settings.paper))
