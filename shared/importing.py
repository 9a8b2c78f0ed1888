"""Load a function of the user's own, which `py:MODULE:NAME` names."""

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from shared.errors import InputError
from shared.signals import Terminated


@contextmanager
def users_code(failure: str) -> Iterator[None]:
    """Turn whatever the block raises into an InputError that starts with `failure`."""
    try:
        yield
    except (Terminated, InputError):
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{failure}: {type(error).__name__}: {error}") from error


def imported(target: str) -> Callable[..., Any]:
    """Import `MODULE:NAME` from the working folder. MODULE may also be the path of a file."""
    module, _, name = target.rpartition(":")
    if not module or not name:
        raise InputError(f"Expected py:MODULE:NAME, such as py:my_module:run, not py:{target}.")
    folder = Path.cwd()
    if module.endswith(".py"):
        folder, module = Path(module).absolute().parent, Path(module).stem
    sys.path.insert(0, str(folder))
    with users_code(f"Can't load py:{target}"):
        function: object = reduce(getattr, name.split("."), importlib.import_module(module))
    if not callable(function):
        raise InputError(f"py:{target} is a {type(function).__name__}, not a function.")
    return function
