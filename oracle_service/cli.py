"""The `dancin-oracle` command. Each subcommand imports what it needs, so that `--help` is quick."""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from oracle_service.bridges.settings import ScoreSettings
from oracle_service.hardening.settings import HardenSettings
from oracle_service.models import Kind, Preset
from oracle_service.service.settings import ServiceSettings
from shared.bridging import ONE_TEXT_AT_A_TIME
from shared.classes import class_roles
from shared.errors import InputError
from shared.options import LISTEN_FLAGS, Flags, Reading, add_commands
from shared.outputs import claim_output
from shared.signals import ending_within, unwind_on_signals
from shared.terminal import printable, run_app

DEFAULT_CONCURRENCY = 4
"""This stays within spamd's usual five children."""

app = typer.Typer(
    help="Train, serve and harden a text classifier.", no_args_is_help=True, add_completion=False
)

Data = Annotated[str, Option(help="Labelled messages: a file, a folder, enron, sms or sample.")]
Out = Annotated[Path, Option(dir_okay=False, help="The model file to write.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace --out even if this command did not write it.")
]
KindOption = Annotated[Kind, Option(help="Naive Bayes, logistic regression or an LSTM.")]
PresetOption = Annotated[Preset, Option(help="Read the whole text, or the paper's 30 tokens.")]
Seed = Annotated[
    int, Option(min=0, max=2**32, help="Sets the 80/10/10 split and the LSTM's start.")
]
_SERVICE_FLAGS = Flags(..., label_only="--label-only/--no-label-only")
_SCORE_FLAGS = Flags(..., classes="--classes A,B")
_HARDEN_FLAGS = Flags(
    ...,
    classes="--classes A,B",
    target_fpr="--target-fpr RATE",
    label="--label CLASS",
    attacks="--attacks A,B",
    without="--without DEFENCE",
)


def main() -> None:
    unwind_on_signals()
    with ending_within():
        run_app(app)


def _finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter(f"expected a finite number, not {value}.")
    return value


def train(
    data: Data,
    out: Out,
    reading: Reading,
    model: KindOption = "nb",
    preset: PresetOption = "default",
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train a classifier, and print how it does on held-out messages."""
    from oracle_service.models.storage import TRAINED, save_model
    from oracle_service.training import evaluate, fit, print_figures, split_examples

    claim_output(out, TRAINED, [data], overwrite)
    splits = split_examples(reading.read(data), seed)
    trained = fit(model, splits.training, preset, seed)
    save_model(trained, out)
    print(f"Trained on {len(splits.training.texts):,} messages; ", end="")
    print(f"the vocabulary has {len(trained.vocabulary):,} tokens.")
    print_figures({"": evaluate(trained, splits.held_out)}, class_roles(trained.classes))
    print(f"Wrote {printable(str(out))}")


def harden(
    data: Data,
    out: Out,
    reading: Reading,
    base: Annotated[
        str | None,
        Option(
            metavar="MODEL",
            help="Your model: anything that `serve --model` takes. A pickle is code: load only "
            "your own files. Default: train the classifier of --model.",
        ),
    ] = None,
    unseen: Annotated[
        str | None,
        Option(
            metavar="DATA",
            help="Labelled messages that --base has not seen. It is judged on them, and never "
            "fitted again.",
        ),
    ] = None,
    *,
    settings: Annotated[HardenSettings, _HARDEN_FLAGS],
    overwrite: Overwrite = False,
) -> None:
    """Add the defences that measure well to a classifier, and print what each gained and cost."""
    from oracle_service.hardening.pipeline import run_hardening
    from oracle_service.hardening.progress import progress
    from oracle_service.models.storage import HARDENED

    claim_output(out, HARDENED, [data, base, unseen, settings.rewrites], overwrite)
    fresh = reading.read(unseen) if unseen else None
    run_hardening(base or None, reading.read(data), fresh, settings, out, progress())


def serve(
    model: Annotated[
        str,
        Option(
            help="A model file, a scikit-learn pipeline, a transformers folder, hf:NAME, "
            "py:MODULE:NAME, cmd:COMMAND or spamd://[USER@]HOST:PORT. "
            "A pickle is code: load only your own files."
        ),
    ],
    settings: Annotated[ServiceSettings, LISTEN_FLAGS, _SERVICE_FLAGS],
    reads: Annotated[ScoreSettings, _SCORE_FLAGS],
    scores: Annotated[
        Literal["probabilities", "independent"],
        Option(help="With independent, each class is judged alone, as by a multi-label model."),
    ] = "probabilities",
    guard: Annotated[
        bool, Option(help="Undo disguises, and score the windows of a long text too.")
    ] = False,
    guard_label: Annotated[
        list[str] | None,
        Option(
            help="A class that the guard searches the windows for. Repeatable.",
            show_default="those named like spam or abuse",
        ),
    ] = None,
    timeout: Annotated[
        float | None,
        Option(
            min=0.001,
            max=86_400,
            callback=_finite,
            help="Seconds that cmd: or spamd may take for one text.",
            show_default="10",
        ),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a --usage-file that is some other file.")
    ] = False,
) -> None:
    """Answer POST /score, GET /usage and GET /health."""
    from oracle_service.bridges.spec import ModelSpec
    from oracle_service.service.app import run_server
    from oracle_service.service.budget import claim_usage_file
    from shared.web import host_names

    concurrency = settings.concurrency
    if model.startswith(ONE_TEXT_AT_A_TIME):
        concurrency = concurrency or DEFAULT_CONCURRENCY
    elif timeout or concurrency:
        raise InputError("--timeout and --concurrency are for cmd: and spamd:// only.")
    if settings.label_only and scores == "independent":
        raise InputError("--label-only chooses one class: omit --scores independent.")
    spec = ModelSpec(
        model,
        classes=reads.classes,
        threshold=reads.threshold,
        raw_mail=settings.mail == "raw",
        timeout=timeout or ModelSpec.timeout,
        guard=guard,
        guarded_labels=tuple(guard_label or ()),
        independent=scores == "independent",
    )
    names = host_names(settings.host, settings.allow_host)
    if settings.usage_file is not None:
        claim_usage_file(settings.usage_file, model, overwrite)
    run_server(spec, settings.model_copy(update={"allow_host": names, "concurrency": concurrency}))


add_commands(app, "DANCIN_ORACLE", train, harden, serve)
