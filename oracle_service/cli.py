"""The `dancin-oracle` command."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from oracle_service.evaluation import evaluate
from oracle_service.hardening import retraining
from oracle_service.hardening.defences import Defences
from oracle_service.hardening.rewrites import read_rows
from oracle_service.models.base import Examples, Model
from oracle_service.models.storage import save_model
from oracle_service.models.tokens import Preset
from oracle_service.models.vocabulary import WordModel
from oracle_service.service.server import run_server
from oracle_service.service.settings import ServiceSettings
from oracle_service.training import Kind, fit, split_examples
from shared.data import load_messages
from shared.errors import InputError
from shared.terminal import printable, run_app

app = typer.Typer(
    help="Train, serve and harden a text classifier.", no_args_is_help=True, add_completion=False
)
# Set on each command, or Typer would put the command's name in every variable.
_command = app.command(context_settings={"auto_envvar_prefix": "DANCIN_ORACLE"})


def _writable(path: Path) -> Path:
    """Checked before training, which can take minutes."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Can't write {path}: {folder} is not a writable folder.")
    return path


def _number(value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise typer.BadParameter("nan is not a number.")
    return value


Data = Annotated[str, Option(help="Labelled messages: a file, a folder, enron, sms or sample.")]
Out = Annotated[Path, Option(dir_okay=False, callback=_writable, help="The model file to write.")]
KindOption = Annotated[Kind, Option(help="Naive Bayes, logistic regression or an LSTM.")]
PresetOption = Annotated[Preset, Option(help="Read the whole text, or the paper's 30 tokens.")]
Seed = Annotated[
    int, Option(min=0, max=2**32, help="Sets the 80/10/10 split and the LSTM's start.")
]
Column = Annotated[str | None, Option(help="Its name, where it can't be told from the file.")]


@_command
def train(
    data: Data,
    out: Out,
    model: KindOption = "nb",
    preset: PresetOption = "default",
    seed: Seed = 0,
    text_column: Column = None,
    label_column: Column = None,
) -> None:
    """Train a classifier, and print how it does on held-out messages."""
    messages = load_messages(data, text_column=text_column, label_column=label_column)
    splits = split_examples(messages, seed)
    trained = fit(model, splits.training, preset, seed)
    save_model(trained, out)
    assert isinstance(trained, WordModel)
    print(f"Trained on {len(splits.training.texts):,} messages; ", end="")
    print(f"the vocabulary has {len(trained.vocabulary):,} tokens.")
    _print_figures({"": trained}, splits.held_out, out)


@_command
def harden(
    data: Data,
    rewrites: Annotated[Path, Option(help="The results file of an audit or an attack.")],
    out: Out,
    model: KindOption = "nb",
    preset: PresetOption = "default",
    seed: Seed = 0,
    text_column: Column = None,
    label_column: Column = None,
    defences: Annotated[bool, Option(help="Without them, only the rewrites are added.")] = True,
    word_pairs: Annotated[bool, Option(help="Also weigh pairs of neighbouring words.")] = True,
    count_once: Annotated[bool, Option(help="Count a word or a pair once in a text.")] = True,
    number_shapes: Annotated[bool, Option(help="Read every digit as 0.")] = True,
    max_pull: Annotated[
        float | None,
        Option(
            min=0,
            callback=_number,
            help="Log-odds that one word may pull away from an attacked class; inf for no limit.",
            show_default="the strictest within --max-loss",
        ),
    ] = None,
    max_loss: Annotated[
        float,
        Option(
            min=0,
            max=1,
            callback=_number,
            help="How far validation accuracy may fall and false positives rise, as a share.",
        ),
    ] = Defences.max_loss,
) -> None:
    """Train again with the rewrites that an audit found, and with defences against new ones."""
    messages = load_messages(data, text_column=text_column, label_column=label_column)
    splits = split_examples(messages, seed)
    rows = read_rows(rewrites, splits.training.classes)
    chosen = Defences(word_pairs, count_once, number_shapes, max_pull, max_loss)
    result = retraining.harden(model, splits, rows, preset, seed, chosen if defences else None)
    save_model(result.after, out)
    _print_figures({"before": result.before, "after": result.after}, result.held_out, out)
    print("Judge it with a new audit: replaying these rewrites would flatter it.")


@_command
def serve(
    model: Annotated[
        str,
        Option(
            help="A model file, a scikit-learn pipeline saved with joblib, or hf:NAME. "
            "A pickle is code: load only your own files."
        ),
    ],
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    workers: Annotated[int, Option(min=1, help="Processes, which share one budget.")] = 1,
    budget: Annotated[int | None, Option(min=0, max=10**18, help="Texts to score in all.")] = None,
    usage_file: Annotated[
        Path | None, Option(help="Keep the count of queries here, across restarts.")
    ] = None,
    api_key: Annotated[
        str | None, Option(help="Require this key. Prefer the variable: `ps` shows flags.")
    ] = None,
    decimals: Annotated[
        int | None, Option(min=0, max=15, help="Round scores to this many decimals.")
    ] = None,
    label_only: Annotated[bool, Option(help="Score the top class 1, and the others 0.")] = False,
    max_batch: Annotated[
        int, Option(min=1, help="Texts in a request.")
    ] = ServiceSettings.max_batch,
    max_text_chars: Annotated[
        int, Option(min=1, help="Characters in a text.")
    ] = ServiceSettings.max_text_chars,
    max_body_bytes: Annotated[
        int, Option(min=1, help="Bytes in a request.")
    ] = ServiceSettings.max_body_bytes,
) -> None:
    """Answer POST /score, GET /usage and GET /health."""
    settings = ServiceSettings(
        budget=budget,
        usage_file=usage_file,
        api_key=api_key,
        decimals=decimals,
        label_only=label_only,
        max_batch=max_batch,
        max_text_chars=max_text_chars,
        max_body_bytes=max_body_bytes,
    )
    run_server(model, settings, host, port, workers)


def _print_figures(models: Mapping[str, Model], held_out: Examples, out: Path) -> None:
    figures = [evaluate(model, held_out) for model in models.values()]
    table = {
        f"On {len(held_out.texts):,} held-out messages": list(models),
        "Accuracy": [_cell(each.accuracy, ".2%") for each in figures],
        "AUC": [_cell(each.auc, ".4f") for each in figures],
    }
    for name in held_out.classes:
        title = f"False positives: others called {printable(name)}"
        table[title] = [_cell(each.false_positives[name], ".2%") for each in figures]
    width = max(map(len, table))
    for title, cells in table.items():
        print((title.ljust(width) + "".join(cell.rjust(9) for cell in cells)).rstrip())
    print(f"Wrote {printable(str(out))}")


def _cell(figure: float | None, spec: str) -> str:
    return "too few" if figure is None else format(figure, spec)


def main() -> None:
    run_app(app)
