"""Noticing that a user's module loads a pickle from another scikit-learn."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from oracle_service.bridges.auditing import listening
from shared.bridging import VERSION_MISMATCH


@contextmanager
def reporting_mismatches(source: str) -> Iterator[None]:
    """Print one line for such a pickle, even if the module silences warnings or the log.

    To that end scikit-learn's warning is seen when it is made, before any filter can drop it.
    """
    stderr = sys.stderr
    made: list[Any] = []
    patched: list[tuple[Any, Any]] = []

    def patch(module: str, _: str) -> None:
        if patched or not module.startswith("sklearn."):
            return
        from sklearn.exceptions import InconsistentVersionWarning as Mismatch

        def record(warning: Any, **versions: str) -> None:
            original(warning, **versions)
            made.append(warning)

        original, Mismatch.__init__ = Mismatch.__init__, record
        patched.append((Mismatch, original))

    try:
        with listening("pickle.find_class", patch):  # scikit-learn is slow to import for nothing.
            yield
    finally:
        for kind, original in patched:
            kind.__init__ = original
    if made:
        saved, here = made[0].original_sklearn_version, made[0].current_sklearn_version
        print(
            f"A pickle that {source} loads {VERSION_MISMATCH} {saved}, and may score differently "
            f"under {here}. Install scikit-learn=={saved}, or fit and save the model again.",
            file=stderr,
        )
