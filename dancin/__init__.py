"""Measure how easily a text classifier is fooled, and harden it.

This package stands above both sides. It serves a model on loopback for the length of a call, and
gives the attacker only that URL.
"""

from attacker.core.errors import BudgetError, OracleError
from dancin.api import audit, compare, harden, scan
from dancin.reports import Comparison, Report
from shared.errors import DancinError, InputError

__all__ = [
    "BudgetError",
    "Comparison",
    "DancinError",
    "InputError",
    "OracleError",
    "Report",
    "audit",
    "compare",
    "harden",
    "scan",
]
