"""The options that `scan`, `audit` and `replay` share, and the command that repeats a run."""

import shlex
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from attacker.api.audits import ATTACK_NAMES
from attacker.audit.settings import AuditSettings
from attacker.cli.options import ColumnOptions, Group
from attacker.cli.oracle_options import as_arguments
from attacker.oracle.settings import OracleSettings


def _share(text: str) -> float:
    """Read 0.2 or 20%. A bare 1 or 20 is refused: as a share, it would pass every gate."""
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = -1
    if share == 1 and not text.endswith("%"):
        raise typer.BadParameter(f"{text} is ambiguous: write 1% or 100%")
    if not 0 <= share <= 1:
        raise typer.BadParameter(f"expected a share such as 0.2 or 20%, and got {text!r}")
    return share


def _limit(help: str) -> Any:
    return typer.Option(parser=_share, metavar="RATE", help=help, rich_help_panel="Gate")


@dataclass(frozen=True)
class GateOptions(Group):
    fail_above: Annotated[
        float | None,
        _limit("Exit with 1 above this rate (0.2 or 20%), and with 5 if the evidence is too thin."),
    ] = None
    max_false_positives: Annotated[
        float | None,
        _limit("The same for the share of other classes' messages put in an attacked class."),
    ] = None


@dataclass(frozen=True)
class SuiteOptions(Group):
    attacks: Annotated[
        str | None,
        typer.Option(metavar="A,B", help=f"Only these of {', '.join(ATTACK_NAMES)}."),
    ] = None
    max_queries: Annotated[
        int,
        typer.Option(min=2, help="Queries for one attack on one message, with its first scoring."),
    ] = AuditSettings.model_fields["max_queries"].default
    dilute: Annotated[
        bool | None,
        typer.Option(
            "--dilute/--no-dilute",
            help="Whether a message keeps its class beside honest text, as spam does and a review "
            "doesn't. Stuffing needs it. Default: judged by the classes' names.",
        ),
    ] = None


def command_line(
    name: str, oracle: OracleSettings, columns: ColumnOptions, options: dict[str, Any]
) -> str:
    """From the settings, and not from `sys.argv`, which may hold secrets and lacks variables."""
    words = ["dancin", name, *as_arguments(oracle, oracle.name), *columns.arguments()]
    for option, given in options.items():
        flag = option.replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            elif isinstance(value, float):  # Only thresholds are, and a bare 1.0 is refused.
                words += [f"--{flag}", "100%" if value == 1 else str(value)]
            elif value is not None:
                words += [f"--{flag}", str(value)]
    return shlex.join(words)
