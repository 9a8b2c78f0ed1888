"""The attacker's errors, each with its exit code."""

from shared.errors import DancinError


class OracleError(DancinError):
    """The oracle was unreachable or its answers were unusable."""

    exit_code = 3


class BudgetError(DancinError):
    """The budget ended before every message had its turn."""

    exit_code = 4
