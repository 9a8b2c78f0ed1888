"""`dancin-oracle harden`"""

import logging
import sys
from collections.abc import Sequence
from dataclasses import asdict, astuple, replace
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from typer import Option

from oracle_service.cli.common import (
    Data,
    KindOption,
    Out,
    Overwrite,
    PresetOption,
    Seed,
    not_nan,
    print_figures,
)
from oracle_service.evaluation import Evaluation, evaluate, mistakes
from oracle_service.hardening import retraining
from oracle_service.hardening.defences import Defences
from oracle_service.hardening.rewrites import read_rows
from oracle_service.hardening.selection import TITLES, Step
from oracle_service.models.files import HARDENED, save_pickle
from oracle_service.models.storage import load_pipeline, save_model
from oracle_service.training import split_examples
from shared.classes import ClassRoles
from shared.copies import chosen_attacks
from shared.errors import InputError
from shared.options import DataOptions, with_groups
from shared.outputs import claim_output
from shared.terminal import printable

_OPTIONAL = [name for name in TITLES if name != "guard"]

log = logging.getLogger(__name__)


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
        Option(help="An unwanted class, to guard. Repeatable. Default: those named like spam."),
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
            help="How far validation accuracy may fall, and misses or false positives rise.",
        ),
    ] = Defences.max_loss,
    overwrite: Overwrite = False,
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
    aims = {"attacks": chosen_attacks(attacks), "without": without or ()}
    claim_output(out, HARDENED, [data, base, rewrites], overwrite)
    if base:
        from oracle_service.hardening import pipelines  # scikit-learn is slow to import.

        sys.path.append(str(Path.cwd()))  # A pickle may name the user's own steps.
        pipeline = pipelines.bare(load_pipeline(base))
        splits = pipelines.split_for(pipeline, reading.read(data), seed)
    else:
        splits = split_examples(reading.read(data), seed)
    classes = splits.training.classes
    rows = read_rows(rewrites, classes) if rewrites else []
    roles = retraining.roles_for(classes, label or (), rows)
    print(printable(str(roles)), flush=True)
    chosen = replace(own, max_loss=max_loss, labels=roles.unwanted, **aims)  # type: ignore[arg-type]
    if base:
        plan = retraining.plan_for(classes, rows, seed, chosen)
        hardened, result = pipelines.harden_pipeline(pipeline, splits, plan)
        hardened.class_roles_ = asdict(roles)
        save_pickle(hardened, out, "harden")
    else:
        result = retraining.harden(model, splits, rows, preset, seed, chosen if defences else None)
        save_model(result.after, out, roles)
    _print_steps(result.steps)
    before, after = (evaluate(each, result.held_out) for each in (result.before, result.after))
    print_figures({"before": before, "after": after}, roles, out)
    _warn_of_losses(before, after, roles, max_loss)
    if base:
        print(f"Where it is loaded, install dancin and scikit-learn {version('scikit-learn')}.")
    print("Judge it with a new scan, on other messages: random copies and replays flatter it.")


def _warn_of_losses(
    before: Evaluation, after: Evaluation, roles: ClassRoles, max_loss: float
) -> None:
    rows = (mistakes(each.confusion, roles) for each in (before, after))
    for old, new in zip(*rows, strict=True):
        if new.count - old.count > max(1, max_loss * old.total):  # One message is chance.
            change = f"from {old.count:,} to {new.count:,} of {old.total:,} held out"
            log.warning("%s rose %s. Check that before you deploy it.", old.title, change)


def _print_steps(steps: Sequence[Step]) -> None:
    if not steps:
        return
    print(
        f"{'In validation':<30}Accuracy  False positives  In long texts   Missed  Copies that pass"
    )
    for step in steps:
        cells = ("-" if share is None else f"{share:.2%}" for share in astuple(step.figures))
        row = "".join(map(str.rjust, cells, (8, 17, 15, 9, 18)))
        print(f"{'+ ' * bool(step.verdict) + step.title:<30}{row}  {step.verdict}".rstrip())
    print()
