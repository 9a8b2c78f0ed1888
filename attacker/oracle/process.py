"""Train and serve oracles by `dancin-oracle`'s command line. Its code is never imported here."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from attacker.core.errors import OracleError
from attacker.core.files import write_lines
from attacker.oracle.secrets import Secrets
from attacker.oracle.settings import OracleSettings, ServedModel
from attacker.oracle.watch import ServerWatch
from shared.messages import Message

GRACE_SECONDS = 3
"""For the server to end what it has started, before its whole group is killed."""

# The child ends its group when its stdin closes, so that not even kill -9 of the parent strands it.
_LAUNCHER = f"""
import os, runpy, signal, threading, time, warnings
def leave(parent=os.dup(0)):
    os.read(parent, 1)
    os.killpg(0, signal.SIGTERM)
    time.sleep({GRACE_SECONDS})
    os.killpg(0, signal.SIGKILL)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
threading.Thread(target=leave, daemon=True).start()
warnings.formatwarning = lambda message, category, *_: (
    category.__name__ + ": " + " ".join(str(message).split()) + os.linesep
)
runpy.run_module("oracle_service", run_name="__main__")
"""
_PLAIN_OUTPUT = {"TQDM_DISABLE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
_WATCHES: dict[str, ServerWatch] = {}
"""The servers that this process runs, by their address."""


@contextmanager
def serving_model(settings: OracleSettings) -> Iterator[OracleSettings]:
    """`settings` with an address that answers: a `model` is served, unless it already is."""
    if settings.model is None or settings.address:
        yield settings
        return
    options = [f"--classes={','.join(names)}"] if (names := _model_classes(settings)) else []
    if settings.threshold is not None and settings.model_decides:
        options.append(f"--threshold={settings.threshold!r}")
    if settings.independent:
        options.append("--scores=independent")
    if settings.mail == "raw":
        options.append("--mail=raw")
    if settings.one_text_at_a_time:
        options += [f"--timeout={settings.timeout!r}", f"--concurrency={settings.concurrency}"]
    with _serving(settings.model, *options) as served:
        yield settings.served_as(served)


def _model_classes(settings: OracleSettings) -> list[str]:
    """`--classes` as the model calls them, since `--label-map` is applied to its answers."""
    return [
        label
        for name in settings.classes
        for label in [own for own, new in settings.label_map.items() if new == name] or [name]
    ]


def train_oracle(messages: Iterable[Message], model: Path, *command: str | Path) -> None:
    """Write the model file with `dancin-oracle COMMAND`, unless an earlier call has."""
    if model.exists():
        return
    data = model.with_suffix(".data.jsonl")
    write_lines(data, (json.dumps({"text": m.text, "label": m.label}) for m in messages))
    try:
        with _oracle(*command, "--data", data, "--out", model, stdout=subprocess.DEVNULL) as child:
            said = b"".join(child.stderr or ()).decode(errors="replace")
            if child.wait():
                raise OracleError(f"The oracle could not be trained: {said.strip()}")
    finally:
        data.unlink()


@contextmanager
def serving_oracle(model: Path | str, *options: str) -> Iterator[str]:
    """Yield the scoring URL, on a free loopback port."""
    with _serving(model, *options) as served:
        yield served.address


def raise_if_dead(address: str) -> None:
    """Raise an `OracleError` if the server of a `--model` was at `address`, and has died."""
    if (watch := _WATCHES.get(address)) and watch.death:
        raise OracleError(watch.death)


@contextmanager
def _serving(model: Path | str, *options: str) -> Iterator[ServedModel]:
    with _oracle("serve", "--model", model, "--port", "0", *options) as child:
        watch = ServerWatch(child, Secrets("", str(model)))
        try:
            served = watch.wait_for_start()
            _WATCHES[served.address] = watch
            try:
                yield served
            except OracleError:
                raise_if_dead(served.address)
                raise
            finally:
                del _WATCHES[served.address]
        finally:
            watch.close()


@contextmanager
def _oracle(
    *arguments: str | Path, stdout: int = subprocess.PIPE
) -> Iterator["subprocess.Popen[bytes]"]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("DANCIN_ORACLE_")}
    child = subprocess.Popen(
        [sys.executable, "-P", "-u", "-c", _LAUNCHER, *arguments],
        env=inherited | _PLAIN_OUTPUT,
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=subprocess.PIPE,
        start_new_session=True,  # After Ctrl-C, it has to outlive the step that is being finished.
    )
    with child:
        try:
            yield child
        finally:
            with suppress(ProcessLookupError, PermissionError):  # its group has ended
                try:
                    os.killpg(child.pid, signal.SIGTERM)
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(GRACE_SECONDS)
                finally:
                    os.killpg(child.pid, signal.SIGKILL)
