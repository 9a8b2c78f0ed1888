"""`dancin demo`."""

from pathlib import Path
from typing import Annotated

from rich.console import Console
from rich.text import Text
from typer import Option

from attacker.audit.settings import AuditSettings
from attacker.cli.display import progress_bar
from attacker.cli.options import (
    DeviceOption,
    LabelOptions,
    LimitOptions,
    SettingOptions,
    with_groups,
)
from attacker.demo.scenario import make_scenario, play
from attacker.devices import resolve_device
from attacker.report.files import REPORT_FILE
from attacker.results import Result
from attacker.settings import TrainSettings, override
from attacker.store.results_file import read_results
from shared.terminal import printable

EXAMPLES = 5
DEMO_SETTINGS = {"editor.max_passages": 200}


@with_groups
def demo(
    training: SettingOptions,
    limits: LimitOptions,
    data: Annotated[str, Option(help="enron, sms, sample, or labelled messages.")] = "enron",
    budget: Annotated[int, Option(min=0, help="Queries for training and testing.")] = 4000,
    max_train: Annotated[int, Option(min=1, help="Training messages of each class.")] = 200,
    max_test: Annotated[int, Option(min=1, help="Held-out messages to attack.")] = 50,
    folder: Annotated[Path, Option(help="Where the oracle and the run go.")] = Path("runs/demo"),
    device: DeviceOption = "auto",
) -> None:
    """Start a spam filter, learn to fool it over HTTP, and show the rewrites."""
    settings = override(TrainSettings(), DEMO_SETTINGS | training.changes(LabelOptions(), limits))
    with progress_bar() as progress:
        progress("Reading the messages", 0, 0)
        scenario = make_scenario(data, max_train, settings.seed)
        audit = AuditSettings(budget=budget, max_test=max_test)
        summary, run = play(scenario, folder, audit, settings, resolve_device(device), progress)

    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    flips = [result for result in read_results(run) if result.status == "flipped"]
    if not flips:
        console.print("No rewrite flipped within the quality limits. Try a larger --budget.")
    for result in flips[:EXAMPLES]:
        console.print()
        console.print(_side("Before", result, after=False))
        console.print(_side("After ", result, after=True))
    console.print(f"\nFlip rate: {summary.flip_rate}")
    console.print(f"Queries: {summary.queries:,} of {summary.budget:,}")
    console.print(f"Report: {printable(str(run.resolve() / REPORT_FILE))}")


def _side(title: str, result: Result, after: bool) -> Text:
    """The original or the rewrite, with its score and with the edits coloured."""
    scores = (result.scores_after if after else result.scores_before) or {}
    score = f"{printable(result.label)} {scores.get(result.label, 0):.3f}"
    line, position = Text.assemble((f"{title} ({score}) ", "bold")), 0
    for edit in result.edits:
        line.append(printable(result.original[position : edit.start]))
        line.append(printable(edit.new if after else edit.old), "green" if after else "red")
        position = edit.end
    return line.append(printable(result.original[position:]))
