"""Errors that a command reports in one message, with an exit code and no traceback."""


class DancinError(Exception):
    """Something that the user can act on. The message names the cause."""

    exit_code = 2


class InputError(DancinError):
    """Bad usage, settings or files."""
