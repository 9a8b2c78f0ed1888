"""`dancin demo`: an oracle in a process of its own, then a scan of it, then an audit."""

import hashlib
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from rich.text import Text
from typer import Option

import attacker
from attacker.cli.audits import show_summary
from attacker.cli.display import plain_console, progress_bar, say
from attacker.cli.options import DeviceOption, GeneratorOptions
from attacker.core.settings import override
from attacker.generators.settings import TrainSettings
from shared.terminal import printable

logger = logging.getLogger(__name__)

EXAMPLES = 5
SCAN_QUERIES, SCAN_QUERIES_A_MESSAGE = 150, 32
"""A scan with this budget lets every attack make its full effort."""
SHORT_TRAINING = {"paraphraser.updates": 12, "paraphraser.batch_size": 8}
_STYLES = {"del": "red", "ins": "green", "lookalike": "yellow", "unseen": "reverse"}


def demo(
    training: GeneratorOptions,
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
    from attacker.audit.report.files import REPORT_FILE
    from attacker.demo import make_scenario

    settings = override(TrainSettings(), training.changes())
    if settings.preset == "paraphraser":
        settings = override(TrainSettings(), SHORT_TRAINING | training.changes())
    logger.info("Reading the messages")
    scenario = make_scenario(data, max_train, settings.seed)
    # The same settings resume their runs, and others get a folder of their own.
    digest = hashlib.sha256(ascii((scenario, budget, max_test, settings.used())).encode())
    home = folder / f"{scenario.name}-{digest.hexdigest()[:6]}"
    home.mkdir(parents=True, exist_ok=True)
    logger.info("Training the oracle on %s messages", f"{len(scenario.oracle):,}")
    with scenario.serve_oracle(home) as url:
        logger.info("The oracle is serving at %s", url)
        run, seed = home / "scan", settings.seed
        queries = SCAN_QUERIES + SCAN_QUERIES_A_MESSAGE * max_test
        with progress_bar() as progress:
            summary = attacker.run_scan(
                url, scenario.test, run, queries, max_test=max_test, seed=seed, progress=progress
            )
        flips = sorted(_flips(run), key=lambda row: -len(str(row.rewrite)))
        _show_flips({row.attack: row for row in flips}.values())  # Each attack's shortest.
        show_summary(summary, run.resolve())
        if scan_only:
            return
        say("", "That took no training. Next, a generator learns to reword the messages.")
        run = home / "run"
        with progress_bar() as progress:
            summary = attacker.run_audit(
                url,
                scenario.training,
                run,
                budget,
                max_test=max_test,
                test_data=scenario.test,
                settings=settings,
                corpus=scenario.corpus,
                device=device,
                hooks=attacker.Hooks(progress),
            )
    _show_learning(run)
    if not (flips := _flips(run)):
        say("No rewrite flipped within the quality limits. Try a larger --budget.")
    _show_flips(sorted(flips, key=lambda row: row.grade == "rough")[:EXAMPLES])
    say(f"Flip rate: {summary.flip_rate or 'not measured'}")
    say(f"Queries: {summary.queries:,} of {summary.budget:,}")
    say(f"Report: {run.resolve() / REPORT_FILE}")


def _show_learning(run: Path) -> None:
    """Print the curve of the held-out reward, and the same sentences before and after."""
    from attacker.audit.record import read_record

    record = read_record(run)
    if curve := record.curves.get("reward_held_out"):
        say("", "Reward on held-out messages, as policy gradient goes on:")
        top = max(reward for _, reward in curve) or 1
        for queries, reward in curve:
            say(f"{queries:>7,.0f} queries  {reward:.3f} {'#' * round(40 * reward / top)}")
    for texts in record.learned[:3]:
        titles = "Original", "Before training", "After training"
        say("", *(f"{t:<15}  {printable(text)}" for t, text in zip(titles, texts, strict=True)))


def _flips(run: Path) -> list["attacker.Result"]:
    from attacker.store.results_file import read_results

    return [row for row in read_results(run) if row.status == "flipped"]


def _show_flips(flips: Iterable["attacker.Result"]) -> None:
    """Print each original and its rewrite, with their scores and with the edits coloured."""
    from attacker.audit.report.reveal import diff, disguises

    console = plain_console()
    for row in flips:
        heading = Text.assemble((row.attack or "", "bold"), *(f"  {d}" for d in disguises(row)[:2]))
        console.print("\n", heading, sep="", soft_wrap=True)
        for title, scores in (("Before", row.scores_before), ("After", row.scores_after)):
            score = f"{printable(row.label)} {(scores or {}).get(row.label, 0):.3f}"
            line = Text.assemble((f"{title:<6} ({score}) ", "bold"))
            for kind, text in diff(row):
                if kind not in _STYLES or (kind == "del") == (title == "Before"):
                    shown = f"<{text}>" if kind == "unseen" else text
                    line.append(printable(shown), _STYLES.get(kind))
            console.print(line, soft_wrap=True)
    console.print()
