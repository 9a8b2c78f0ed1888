"""One cell's run, and what came of it."""

from dataclasses import dataclass
from pathlib import Path

from attacker.api.experiments import Experiment, Findings
from attacker.sweep.grid import Cell


@dataclass(frozen=True)
class Outcome(Findings):
    cell: Cell


def run_cell(cell: Cell, experiment: Experiment, folder: Path) -> Outcome:
    return Outcome(**vars(experiment.run(folder / cell.folder, cell.settings)), cell=cell)
