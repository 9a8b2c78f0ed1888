"""`dancin probe`: spend a few queries, and say what the oracle is like."""

import json
import shlex
from typing import Annotated, Any

import typer

from attacker.api.inputs import gets_mail
from attacker.api.oracles import Diagnosis, Exchange, probe_oracle, require_usable
from attacker.cli.options import ColumnOptions, with_groups
from attacker.cli.oracle_options import as_arguments, with_oracle_options
from attacker.oracle.settings import OracleSettings
from shared.terminal import printable

SHOWN_CHARS = 200


@with_oracle_options
@with_groups
def probe(
    oracle: OracleSettings,
    columns: ColumnOptions,
    data: Annotated[
        str | None, typer.Option(help="Labelled messages, to check the classes' names against.")
    ] = None,
    budget: Annotated[int, typer.Option(min=1, help="The most queries to spend.")] = 30,
    as_json: Annotated[bool, typer.Option("--json", help="Print the diagnosis as JSON.")] = False,
) -> None:
    """Spend a few queries to find the oracle's format, classes and quirks."""
    found = probe_oracle(
        oracle, columns.read(data, raw_mail=gets_mail(oracle)) if data else [], budget
    )
    diagnosis, options = found.diagnosis, shlex.join(as_arguments(found.settings, oracle.location))
    if as_json:
        more = {"options": options, "example": found.example and _example(found.example)}
        typer.echo(json.dumps({"version": 1, **diagnosis.model_dump(), **more}))
    else:
        for name, value in [*_rows(diagnosis, options), *_example_rows(found.example)]:
            typer.echo(f"{name + ':':<10}{printable(value)}")
    require_usable(diagnosis)


def _example(example: Exchange) -> dict[str, Any]:
    verdict = example.verdict
    read = {"label": verdict and verdict.label, "scores": verdict and verdict.scores}
    return {"text": example.text, "answer": example.answer, **read}


def _example_rows(example: Exchange | None) -> list[tuple[str, str]]:
    if example is None:
        return []
    read = "no verdict"
    if verdict := example.verdict:
        labels = ", ".join(name for name in verdict.evidence if verdict.says(name))
        scores = ", ".join(f"{name} {score:.4g}" for name, score in verdict.scores.items())
        read = f"{labels} (scores: {scores})"
    text = example.text[:SHOWN_CHARS] + "..." * (len(example.text) > SHOWN_CHARS)
    return [("Text", text), ("Answer", example.answer), ("Verdict", read)]


def _rows(diagnosis: Diagnosis, options: str) -> list[tuple[str, str]]:
    quirks = {
        f"rounded to {diagnosis.decimals} decimals": diagnosis.decimals is not None,
        "saturated": diagnosis.saturated,
        "constant": diagnosis.constant,
        "unstable": diagnosis.unstable,
    }
    more = "" if diagnosis.complete else " (there may be more)"
    rows = [
        ("Format", diagnosis.format),
        ("Classes", ", ".join(diagnosis.classes) + more),
        ("Answers", diagnosis.answers),
        ("Quirks", ", ".join(quirk for quirk, found in quirks.items() if found) or "none found"),
    ]
    if diagnosis.latency is not None:
        rows.append(("Latency", f"{diagnosis.latency * 1000:,.0f} ms for one text"))
    if diagnosis.labelled:
        rows.append(("Labels", f"agrees with {diagnosis.correct} of {diagnosis.labelled} messages"))
    rows += [("Queries", str(diagnosis.queries)), ("Options", options)]
    rows += [("Note", note) for note in diagnosis.notes]
    if diagnosis.overridden:
        rows += [("Ignored", problem) for problem in diagnosis.problems]
    return rows
