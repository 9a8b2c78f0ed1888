"""`dancin-oracle serve`"""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from oracle_service.bridges.spec import ModelSpec
from oracle_service.service.budget import claim_usage_file
from oracle_service.service.server import run_server
from oracle_service.service.settings import ServiceSettings
from shared.bridging import ONE_TEXT_AT_A_TIME
from shared.errors import InputError
from shared.service_options import AllowHost
from shared.web import host_names

USUAL_CONCURRENCY = 4
"""Within spamd's usual five children."""


def _finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter(f"expected a finite number, not {value}.")
    return value


def _class_names(classes: str | None) -> tuple[str, ...]:
    if classes is None:
        return ()
    names = tuple(name.strip() for name in classes.split(","))
    if len(set(names)) < max(len(names), 2) or not all(names):
        raise InputError("--classes needs a name for each class, so at least two: ham,spam.")
    return names


def serve(
    model: Annotated[
        str,
        Option(
            help="A model file, a scikit-learn pipeline saved with joblib, hf:NAME, "
            "py:MODULE:NAME, cmd:COMMAND or spamd://HOST:PORT. "
            "A pickle is code: load only your own files."
        ),
    ],
    classes: Annotated[
        str | None,
        Option(
            help="Your names for the classes, in the model's order. A lone score is the last's.",
            show_default="the model's own, or ham,spam",
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(
            callback=_finite,
            help="The model's own score from which the last of two classes wins.",
            show_default="the model's own verdict, or 0.5",
        ),
    ] = None,
    scores: Annotated[
        Literal["probabilities", "independent"],
        Option(help="With independent, each class is judged alone, as by a multi-label model."),
    ] = "probabilities",
    mail: Annotated[
        Literal["text", "raw"],
        Option(help="With raw, a text is a whole mail, each byte as one Latin-1 character."),
    ] = "text",
    guard: Annotated[
        bool, Option(help="Undo disguises, and score the windows of a long text too.")
    ] = False,
    guard_label: Annotated[
        list[str] | None,
        Option(
            help="A class that the guard searches the windows for. Repeatable.",
            show_default="those named like spam or abuse",
        ),
    ] = None,
    timeout: Annotated[
        float | None,
        Option(
            min=0.001,
            max=86_400,
            callback=_finite,
            help="Seconds that cmd: or spamd may take for one text.",
            show_default=f"{ModelSpec.timeout:g}",
        ),
    ] = None,
    concurrency: Annotated[
        int | None,
        Option(
            min=1,
            max=256,
            help="Texts that cmd: or spamd gets at once, from each worker.",
            show_default=str(USUAL_CONCURRENCY),
        ),
    ] = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    allow_host: AllowHost = None,
    workers: Annotated[int, Option(min=1, help="Processes, which share one budget.")] = 1,
    budget: Annotated[int | None, Option(min=0, max=10**18, help="Texts to score in all.")] = None,
    usage_file: Annotated[
        Path | None, Option(help="Keep the count of queries here, across restarts.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a --usage-file that is some other file.")
    ] = False,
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
    if model.startswith(ONE_TEXT_AT_A_TIME):
        concurrency = concurrency or USUAL_CONCURRENCY
    elif timeout or concurrency:
        raise InputError("--timeout and --concurrency are for cmd: and spamd:// only.")
    if label_only and scores == "independent":
        raise InputError("--label-only chooses one class: omit --scores independent.")
    raw = mail == "raw"
    spec = ModelSpec(
        model,
        classes=_class_names(classes),
        threshold=threshold,
        raw_mail=raw,
        timeout=timeout or ModelSpec.timeout,
        guard=guard,
        guarded_labels=tuple(guard_label or ()),
        independent=scores == "independent",
    )
    settings = ServiceSettings(
        budget=budget,
        usage_file=usage_file,
        api_key=api_key,
        allowed_hosts=host_names(host, allow_host),
        decimals=decimals,
        label_only=label_only,
        raw_mail=raw,
        concurrency=concurrency,
        max_batch=max_batch,
        max_text_chars=max_text_chars,
        max_body_bytes=max_body_bytes,
    )
    if usage_file is not None:
        claim_usage_file(usage_file, model, overwrite)
    run_server(spec, settings, host, port, workers)
