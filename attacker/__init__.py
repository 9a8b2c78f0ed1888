"""Measure how easily a text classifier is fooled.

The names here are the Python API. Each is imported on first use, and torch only with a model.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from attacker.api import Rewriter as Rewriter
    from attacker.api import load as load
    from attacker.api import run_audit as run_audit
    from attacker.api import run_scan as run_scan
    from attacker.api import train as train
    from attacker.audit.summary import Summary as Summary
    from attacker.core.errors import BudgetError as BudgetError
    from attacker.core.errors import OracleError as OracleError
    from attacker.core.results import Result as Result
    from attacker.engine.training import Hooks as Hooks
    from attacker.generators.settings import TrainSettings as TrainSettings
    from attacker.oracle.settings import OracleSettings as OracleSettings
    from shared.errors import DancinError as DancinError
    from shared.errors import InputError as InputError
    from shared.messages import Message as Message

_HOMES = {
    "BudgetError": "attacker.core.errors",
    "DancinError": "shared.errors",
    "Hooks": "attacker.engine.training",
    "InputError": "shared.errors",
    "Message": "shared.messages",
    "OracleError": "attacker.core.errors",
    "OracleSettings": "attacker.oracle.settings",
    "Result": "attacker.core.results",
    "Rewriter": "attacker.api",
    "Summary": "attacker.audit.summary",
    "TrainSettings": "attacker.generators.settings",
    "load": "attacker.api",
    "run_audit": "attacker.api",
    "run_scan": "attacker.api",
    "train": "attacker.api",
}

if not TYPE_CHECKING:  # Out of a type checker's sight, so that it still catches a misspelt name.
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'attacker' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
