"""The real paper preset at a size that trains in a second, and ways to run the commands."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import product

from shared.messages import Message

_THINGS = ("watch", "phone", "holiday", "ticket", "car", "laptop")
_TIMES = ("today", "now", "tonight", "soon")
SPAM = [f"get your free {thing} from us {when}" for thing, when in product(_THINGS, _TIMES)]
HAM = [f"we talk about the {thing} at lunch {when}" for thing, when in product(_THINGS, _TIMES)]
MESSAGES = [Message(text, "spam") for text in SPAM] + [Message(text, "ham") for text in HAM]

TINY = {
    "preset": "paper",
    "limits.enabled": "false",  # A generator this small writes word salad.
    "paper.embedding_size": 8,
    "paper.hidden_size": 8,
    "paper.window": 8,
    "paper.pretrain_max_steps": 5,
    "paper.epochs": 1000,
}
TINY_FLAGS = [word for name, value in TINY.items() for word in ("--set", f"{name}={value}")]


@contextmanager
def process(module, *arguments, **environment):
    """A command in its own process, with stderr and stdout in one pipe."""
    child = subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)],
        env={**os.environ, "OMP_NUM_THREADS": "1", **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    with child:
        try:
            yield child
        finally:
            child.kill()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
