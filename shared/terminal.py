"""What both commands do alike: show untrusted text safely, and end with the right code."""

import io
import logging
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from shared.errors import DancinError, InputError

_BUG, _INTERRUPTED, _READER_LEFT = 70, 130, 141
# Controls, line separators, marks that reorder text, and lone surrogates. Joiners are left alone,
# because emoji and several scripts need them.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""`text` on one line, with whatever a terminal would act on spelt out, as in `\x1b`.

    Rich markup is not touched: give Rich the result as a `rich.text.Text`.
    """
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def run_app(app: typer.Typer) -> None:
    """Run a command line. Notices and errors go to stderr; an error sets the exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    notices = _Notices()
    loggers = [logging.getLogger(name) for name in ("attacker", "oracle_service", "shared")]
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(notices)
    try:
        with exit_codes():
            app()
    finally:
        for logger in loggers:
            logger.removeHandler(notices)


@contextmanager
def exit_codes() -> Iterator[None]:
    """End with the code of what went wrong. Only a failed gate gives 1, and only a bug a trace."""
    try:
        yield
    except SystemExit as ending:  # Typer itself answers these two with 1.
        cause = ending.__context__
        if isinstance(cause, BrokenPipeError):
            raise SystemExit(_READER_LEFT) from None
        if isinstance(cause, typer.Abort):
            _stop_for_bug(cause.__cause__ or cause)
        raise
    except DancinError as error:
        _stop(f"Error: {error}", error.exit_code)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _stop(f"Error: {place}{error.strerror or error}", InputError.exit_code)
    except KeyboardInterrupt:
        _stop("Interrupted.", _INTERRUPTED)
    except Exception as error:
        _stop_for_bug(error)


class _Notices(logging.Handler):
    """Looks up `sys.stderr` each time, so that a progress bar can redirect it."""

    def emit(self, record: logging.LogRecord) -> None:
        _tell(self.format(record))


def _tell(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def _stop_for_bug(error: BaseException) -> NoReturn:
    trace = "".join(traceback.format_exception(error))
    _stop(f"{trace}This is a bug in dancin, and says nothing about your classifier.", _BUG)


def _stop(message: str, exit_code: int) -> NoReturn:
    _tell(message)
    raise SystemExit(exit_code)
