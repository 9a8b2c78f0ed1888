"""The `dancin-oracle` command. Each subcommand imports what it needs, so that `--help` is quick."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from oracle_service.hardening import MAX_LOSS, OPTIONAL_DEFENCES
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


def main() -> None:
    unwind_on_signals()
    with ending_within():
        run_app(app)


def _finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter(f"expected a finite number, not {value}.")
    return value


def _rate(given: str) -> float:
    with suppress(ValueError):
        if 0 < (rate := float(given[:-1]) / 100 if given.endswith("%") else float(given)) < 1:
            return rate
    raise typer.BadParameter(f"expected a share between 0 and 1, such as 0.01 or 1%, not {given}.")


Classes = Annotated[
    str | None,
    Option(
        help="Your names for the classes, in the model's order. A lone score is the last's.",
        show_default="the model's own, or ham,spam",
    ),
]
Threshold = Annotated[
    float | None,
    Option(
        callback=_finite,
        help="The model's own score from which the last of two classes wins.",
        show_default="the model's own verdict, or 0.5",
    ),
]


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
    classes: Classes = None,
    threshold: Threshold = None,
    target_fpr: Annotated[
        float | None,
        Option(
            metavar="RATE",
            parser=_rate,
            help="The share of honest messages that the result may block, such as 0.005 or 0.5%.",
            show_default="the model's own, and --max-loss more",
        ),
    ] = None,
    rewrites: Annotated[
        Path | None, Option(help="Train on the flips in this attacks.jsonl or results.jsonl too.")
    ] = None,
    label: Annotated[
        list[str] | None,
        Option(help="An unwanted class, to guard. Repeatable. Default: those named like spam."),
    ] = None,
    attacks: Annotated[
        str | None, Option(metavar="A,B", help="Make copies with these attacks. Default: all.")
    ] = None,
    without: Annotated[
        list[str] | None,
        Option(metavar="DEFENCE", help=f"Skip one of {', '.join(OPTIONAL_DEFENCES)}. Repeatable."),
    ] = None,
    model: KindOption = "nb",
    preset: PresetOption = "default",
    seed: Seed = 0,
    max_loss: Annotated[
        float,
        Option(
            min=0,
            max=1,
            callback=_finite,
            help="How far validation accuracy may fall, and false positives rise.",
        ),
    ] = MAX_LOSS,
    overwrite: Overwrite = False,
) -> None:
    """Add the defences that measure well to a classifier, and print what each gained and cost."""
    from oracle_service.hardening import bases, selection, validation
    from oracle_service.hardening.progress import progress
    from oracle_service.models.storage import HARDENED, save_pickle
    from oracle_service.training import labelled_examples
    from shared.copies import WITH_NUMBERS, chosen_attacks

    if unknown := set(without or ()) - set(OPTIONAL_DEFENCES):
        names = ", ".join(OPTIONAL_DEFENCES)
        raise InputError(f"--without takes {names}, and got {min(unknown)!r}.")
    if base and (model, preset) != ("nb", "default"):
        raise InputError("--base keeps your estimator: leave out --model and --preset.")
    if not base and (unseen or classes):
        raise InputError("--unseen and --classes are about your own model: give it with --base.")
    if threshold is not None and target_fpr is not None:
        raise InputError("--threshold and --target-fpr both set the threshold: give one of them.")
    chosen = chosen_attacks(attacks, WITH_NUMBERS)
    claim_output(out, HARDENED, [data, base, unseen, rewrites], overwrite)
    with progress() as doing:
        start = (
            bases.open_base(base, _class_names(classes), threshold, seed)
            if base
            else bases.bundled_base(model, preset, seed, threshold)
        )
        examples = labelled_examples(reading.read(data), start.classes)
        fresh = labelled_examples(reading.read(unseen), examples.classes) if unseen else None
        rows = validation.read_rows(rewrites, examples.classes) if rewrites else []
        roles = selection.roles_for(examples.classes, label or (), rows)
        print(printable(str(roles)), flush=True)
        plan = validation.Plan(roles, max_loss, target_fpr, rows, chosen, without or (), seed)
        outcome = selection.Selection(start, examples, fresh, plan, doing).harden()
    outcome.report()
    save_pickle(outcome.hardened, out, "harden")
    print(f"Wrote {printable(str(out))}")
    print("Judge it with a new scan, on other messages: random copies and replays flatter it.")


def serve(
    model: Annotated[
        str,
        Option(
            help="A model file, a scikit-learn pipeline saved with joblib, hf:NAME, "
            "py:MODULE:NAME, cmd:COMMAND or spamd://HOST:PORT. "
            "A pickle is code: load only your own files."
        ),
    ],
    settings: Annotated[ServiceSettings, LISTEN_FLAGS, _SERVICE_FLAGS],
    classes: Classes = None,
    threshold: Threshold = None,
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
        classes=_class_names(classes),
        threshold=threshold,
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


def _class_names(classes: str | None) -> tuple[str, ...]:
    if classes is None:
        return ()
    names = tuple(name.strip() for name in classes.split(","))
    if len(set(names)) < max(len(names), 2) or not all(names):
        raise InputError("--classes needs a name for each class, so at least two: ham,spam.")
    return names


add_commands(app, "DANCIN_ORACLE", train, harden, serve)
