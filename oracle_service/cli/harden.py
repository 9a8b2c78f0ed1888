"""`dancin-oracle harden`"""

from collections.abc import Sequence
from dataclasses import astuple, replace
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from typer import Option

from oracle_service.cli.common import (
    Data,
    KindOption,
    Out,
    PresetOption,
    Seed,
    not_nan,
    print_figures,
)
from oracle_service.hardening import retraining
from oracle_service.hardening.defences import Defences
from oracle_service.hardening.rewrites import read_rows
from oracle_service.hardening.selection import TITLES, Step
from oracle_service.models.storage import load_pipeline, save_model, save_pickle
from oracle_service.training import split_examples
from shared.copies import chosen_attacks
from shared.errors import InputError
from shared.messages import Message
from shared.options import DataOptions, with_groups

_OPTIONAL = [name for name in TITLES if name != "guard"]


@with_groups
def harden(
    data: Data,
    out: Out,
    reading: DataOptions,
    base: Annotated[
        Path | None,
        Option(
            metavar="PIPELINE.joblib",
            help="Your fitted scikit-learn pipeline. A pickle is code: load only your own files. "
            "Default: train the classifier of --model.",
        ),
    ] = None,
    rewrites: Annotated[
        Path | None, Option(help="Train on the flips in this attacks.jsonl or results.jsonl too.")
    ] = None,
    label: Annotated[
        list[str] | None,
        Option(help="A class to guard. Repeatable. Default: those of --rewrites, or like spam."),
    ] = None,
    attacks: Annotated[
        str | None, Option(metavar="A,B", help="Make copies with these attacks. Default: all.")
    ] = None,
    without: Annotated[
        list[str] | None,
        Option(metavar="DEFENCE", help=f"Don't try this one: {', '.join(_OPTIONAL)}. Repeatable."),
    ] = None,
    model: KindOption = "nb",
    preset: PresetOption = "default",
    seed: Seed = 0,
    defences: Annotated[bool, Option(help="Without them, only the rewrites are added.")] = True,
    word_pairs: Annotated[bool, Option(help="Also weigh pairs of neighbouring words.")] = True,
    count_once: Annotated[bool, Option(help="Count a word or a pair once in a text.")] = True,
    number_shapes: Annotated[bool, Option(help="Read every digit as 0.")] = True,
    max_pull: Annotated[
        float | None,
        Option(
            min=0,
            callback=not_nan,
            help="Log-odds that one word may pull away from an attacked class; inf for no limit.",
            show_default="the strictest within --max-loss",
        ),
    ] = None,
    max_loss: Annotated[
        float,
        Option(
            min=0,
            max=1,
            callback=not_nan,
            help="How far validation accuracy may fall and false positives rise, as a share.",
        ),
    ] = Defences.max_loss,
) -> None:
    """Add the defences that measure well to a classifier, and print what each bought and cost."""
    if unknown := set(without or ()) - set(_OPTIONAL):
        raise InputError(f"--without takes {', '.join(_OPTIONAL)}, and got {min(unknown)!r}.")
    own = Defences(word_pairs, count_once, number_shapes, max_pull)
    if base and (own != Defences() or not defences or (model, preset) != ("nb", "default")):
        raise InputError(
            "--base keeps your estimator, so --model, --preset, --no-defences and the settings "
            "of Naive Bayes don't apply. Leave them out."
        )
    if not defences and not rewrites:
        raise InputError("With --no-defences there is nothing to add. Give --rewrites too.")
    aims = {"labels": label or (), "attacks": chosen_attacks(attacks), "without": without or ()}
    chosen = replace(own, max_loss=max_loss, **aims)  # type: ignore[arg-type]
    if base:
        result = _harden_base(base, reading.read(data), rewrites, chosen, seed, out)
    else:
        splits = split_examples(reading.read(data), seed)
        rows = read_rows(rewrites, splits.training.classes) if rewrites else []
        result = retraining.harden(model, splits, rows, preset, seed, chosen if defences else None)
        save_model(result.after, out)
    _print_steps(result.steps)
    print_figures({"before": result.before, "after": result.after}, result.held_out, out)
    if base:
        print(f"Where it is loaded, install dancin and scikit-learn {version('scikit-learn')}.")
    print("Judge it with a new scan, on other messages: random copies and replays flatter it.")


def _harden_base(
    path: Path,
    messages: Sequence[Message],
    rewrites: Path | None,
    defences: Defences,
    seed: int,
    out: Path,
) -> retraining.Hardening:
    from oracle_service.hardening import pipelines  # scikit-learn is slow to import.

    if out.exists() and path.exists() and out.samefile(path):
        raise InputError(f"--out would replace {path}. Name another file, and keep the original.")
    base = pipelines.bare(load_pipeline(path))
    splits = pipelines.split_for(base, messages, seed)
    classes = splits.training.classes
    rows = read_rows(rewrites, classes) if rewrites else []
    plan = retraining.plan_for(classes, rows, seed, defences)
    hardened, result = pipelines.harden_pipeline(base, splits, plan)
    save_pickle(hardened, out)
    return result


def _print_steps(steps: Sequence[Step]) -> None:
    if not steps:
        return
    print(f"{'In validation':<30}Accuracy  False positives  In long texts  Copies that pass")
    for step in steps:
        cells = ("-" if share is None else f"{share:.2%}" for share in astuple(step.figures))
        row = "".join(map(str.rjust, cells, (8, 17, 15, 18)))
        print(f"{'+ ' * bool(step.verdict) + step.title:<30}{row}  {step.verdict}".rstrip())
    print()
