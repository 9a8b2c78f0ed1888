"""The options and the table of figures that several commands have."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from oracle_service.evaluation import Evaluation, Mistakes, mistakes
from oracle_service.models.tokens import Preset
from oracle_service.training import Kind
from shared.classes import ClassRoles
from shared.terminal import printable


def not_nan(value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise typer.BadParameter("nan is not a number.")
    return value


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


def print_figures(columns: Mapping[str, Evaluation], roles: ClassRoles, out: Path) -> None:
    figures = list(columns.values())
    table = [
        [f"On {figures[0].confusion.sum():,} held-out messages", *columns],
        ["Accuracy", *(_cell(each.accuracy, ".2%") for each in figures)],
        ["AUC", *(_cell(each.auc, ".4f") for each in figures)],
    ]
    for row in zip(*(mistakes(each.confusion, roles) for each in figures), strict=True):
        table.append([f"{printable(row[0].title)}, of {row[0].total:,}", *map(_counted, row)])
    width = max(len(title) for title, *_ in table)
    for title, *cells in table:
        print((title.ljust(width) + "".join(cell.rjust(16) for cell in cells)).rstrip())
    print(f"Wrote {printable(str(out))}")


def _counted(wrong: Mistakes) -> str:
    return f"{wrong.count:,} ({wrong.count / wrong.total:.2%})" if wrong.total else "too few"


def _cell(figure: float | None, spec: str) -> str:
    return "too few" if figure is None else format(figure, spec)
