"""Train and serve the bundled oracle by its command line. Its code is never imported here."""

import json
import os
import re
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from attacker.errors import OracleError
from attacker.store.files import write_lines
from shared.messages import Message

# The child leaves when its stdin closes, so that not even kill -9 of the parent strands it.
_LAUNCHER = """
import os, runpy, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
runpy.run_module("oracle_service", run_name="__main__")
"""


def train_oracle(messages: Iterable[Message], model: Path, *command: str | Path) -> None:
    """Write the model file with `dancin-oracle COMMAND`, unless an earlier call has."""
    if model.exists():
        return
    data = model.with_suffix(".data.jsonl")
    write_lines(data, (json.dumps({"text": m.text, "label": m.label}) for m in messages))
    try:
        with _oracle(*command, "--data", data, "--out", model) as child:
            said = "".join(child.stdout or ())
            if child.wait():
                raise OracleError(f"The oracle could not be trained: {said.strip()}")
    finally:
        data.unlink()


@contextmanager
def serving_oracle(model: Path | str, *options: str) -> Iterator[str]:
    """Yield the scoring URL, on a free loopback port."""
    with _oracle("serve", "--model", model, "--port", "0", *options) as child:
        assert child.stdout is not None
        said = ""
        while not (address := re.search(r"http://\S+/score", said)):
            if not (line := child.stdout.readline()):
                raise OracleError(f"The oracle did not start: {said.strip()}")
            said += line
        # Unread output would fill the pipe and stall the oracle.
        threading.Thread(target=deque, args=(child.stdout, 0), daemon=True).start()
        yield address[0]


@contextmanager
def _oracle(*arguments: str | Path) -> Iterator["subprocess.Popen[str]"]:
    child = subprocess.Popen(
        [sys.executable, "-P", "-c", _LAUNCHER, *arguments],
        env={k: v for k, v in os.environ.items() if not k.startswith("DANCIN_ORACLE_")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,  # After Ctrl-C, it has to outlive the step that is being finished.
    )
    with child:
        try:
            yield child
        finally:
            child.kill()
