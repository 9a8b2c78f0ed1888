"""`dancin demo`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from rich.console import Console
from rich.text import Text
from typer import Option

from attacker.api.reports import REPORT_FILE, diff, disguises, read_results
from attacker.cli.display import progress_bar, say, show_summary
from attacker.cli.options import (
    DeviceOption,
    LabelOptions,
    LimitOptions,
    SettingOptions,
    with_groups,
)
from attacker.core.results import Result
from attacker.core.settings import override
from attacker.demo.play import Demo
from attacker.demo.scenario import make_scenario
from attacker.generators.settings import TrainSettings
from shared.terminal import printable

EXAMPLES = 5
DEMO_SETTINGS = {
    "paraphraser": {"paraphraser.rehearsals": 6, "paraphraser.live_steps": 2},
}
"""For each preset, what keeps the demo short."""
_STYLES = {"del": "red", "ins": "green", "lookalike": "yellow", "unseen": "reverse"}


@with_groups
def demo(
    training: SettingOptions,
    limits: LimitOptions,
    data: Annotated[str, Option(help="enron, sms, sample, or labelled messages.")] = "enron",
    budget: Annotated[int, Option(min=0, help="The audit's queries. The scan has its own.")] = 4000,
    max_train: Annotated[int, Option(min=1, help="Training messages of each class.")] = 200,
    max_test: Annotated[int, Option(min=1, help="Held-out messages to attack.")] = 30,
    folder: Annotated[Path, Option(help="Where the oracle and the runs go.")] = Path("runs/demo"),
    scan_only: Annotated[
        bool, Option("--scan-only", help="Stop after the scan, and download no model.")
    ] = False,
    device: DeviceOption = "auto",
) -> None:
    """Start a spam filter, scan it over HTTP, then learn to reword messages past it."""
    changes = training.changes(LabelOptions(), limits)
    preset = override(TrainSettings(), changes).preset
    settings = override(TrainSettings(), DEMO_SETTINGS.get(preset, {}) | changes)
    with progress_bar() as progress:
        progress("Reading the messages", 0, 0)
        scenario = make_scenario(data, max_train, settings.seed)
    play = Demo(scenario, budget, max_test, settings, folder)
    with play.oracle() as url:
        with progress_bar() as progress:
            summary, run = play.scan(url, progress)
        flips = sorted(_flips(run), key=lambda row: -len(str(row.rewrite)))
        _show_flips([*{row.attack: row for row in flips}.values()])  # Each attack's shortest.
        show_summary(summary, run.resolve())
        if scan_only:
            return
        say("", "That took no training. Next, a generator learns to reword the messages.")
        with progress_bar() as progress:
            summary, run = play.audit(url, device, progress)
    if not (flips := _flips(run)):
        say("No rewrite flipped within the quality limits. Try a larger --budget.")
    _show_flips(sorted(flips, key=lambda row: row.grade == "rough")[:EXAMPLES])
    say(
        f"Flip rate: {summary.flip_rate or 'not measured'}",
        f"Queries: {summary.queries:,} of {summary.budget:,}",
        f"Report: {run.resolve() / REPORT_FILE}",
    )


def _flips(run: Path) -> list[Result]:
    return [row for row in read_results(run) if row.status == "flipped"]


def _show_flips(flips: Sequence[Result]) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    for row in flips:
        console.print()
        if row.attack:
            console.print(
                Text.assemble((row.attack, "bold"), *(f"  {d}" for d in disguises(row)[:2]))
            )
        console.print(_side("Before", row, after=False))
        console.print(_side("After ", row, after=True))
    console.print()


def _side(title: str, result: Result, after: bool) -> Text:
    """The original or the rewrite, with its score and with the edits coloured."""
    scores = (result.scores_after if after else result.scores_before) or {}
    score = f"{printable(result.label)} {scores.get(result.label, 0):.3f}"
    line = Text.assemble((f"{title} ({score}) ", "bold"))
    for kind, text in diff(result):
        if kind not in _STYLES or (kind != "del") == after:
            line.append(printable(f"<{text}>" if kind == "unseen" else text), _STYLES.get(kind))
    return line
