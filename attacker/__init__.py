"""Measure how easily a text classifier is fooled.

The names here are the Python API. Each is imported on first use, and torch only with a model.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from attacker.api import Rewriter, load, run_audit, train
    from attacker.audit.summary import Summary
    from attacker.engine.training import Hooks
    from attacker.errors import BudgetError, OracleError
    from attacker.oracle.settings import OracleSettings
    from attacker.results import Result
    from attacker.settings import TrainSettings
    from shared.errors import DancinError, InputError
    from shared.messages import Message

__all__ = [
    "BudgetError",
    "DancinError",
    "Hooks",
    "InputError",
    "Message",
    "OracleError",
    "OracleSettings",
    "Result",
    "Rewriter",
    "Summary",
    "TrainSettings",
    "load",
    "run_audit",
    "train",
]

if not TYPE_CHECKING:  # Out of a type checker's sight, so that it still catches a misspelt name.

    def __getattr__(name: str) -> object:
        if name in __all__:
            for home in ("attacker.api", "attacker.errors", "shared.errors"):
                if hasattr(module := import_module(home), name):
                    return getattr(module, name)
        raise AttributeError(f"module 'attacker' has no attribute {name!r}")
