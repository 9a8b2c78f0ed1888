"""The options and the table of figures that several commands have."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from oracle_service.evaluation import evaluate
from oracle_service.models.base import Examples, Model
from oracle_service.models.tokens import Preset
from oracle_service.training import Kind
from shared.errors import InputError
from shared.terminal import printable


def _writable(path: Path) -> Path:
    """Checked before training, which can take minutes."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Can't write {path}: {folder} is not a writable folder.")
    return path


def not_nan(value: float | None) -> float | None:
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


def print_figures(models: Mapping[str, Model], held_out: Examples, out: Path) -> None:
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
