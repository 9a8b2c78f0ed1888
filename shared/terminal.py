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
_GENERATOR = (
    "Generators and neural classifiers need the extra `generator`. Install it as you installed "
    "dancin, such as with pip install '.[generator]' in a clone."
)
_REMEDIES = {
    **dict.fromkeys(["torch", "transformers", "huggingface_hub", "safetensors"], _GENERATOR),
    **dict.fromkeys(["matplotlib", "tqdm"], _GENERATOR),
    "distributed": "--dask needs the extra `dask`, such as with pip install '.[dask]' in a clone.",
    "pyarrow": "Parquet files need it: pip install pyarrow",
    "pandas": "Data frames need it: pip install pandas",
    "skops": "A skops file needs it: pip install skops",
}
"""What to do about each package that an install may lack."""

# Controls, line separators, marks that reorder text, and lone surrogates. Joiners are left alone,
# because emoji and several scripts need them.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""Return `text` on one line, with control characters spelt out, as in `\x1b`.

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
def as_input_errors() -> Iterator[None]:
    """Raise an `InputError` for a file that can't be used, or a package that an install lacks."""
    try:
        yield
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise InputError(f"{place}{error.strerror or error}") from error
    except ImportError as error:
        if (module := (error.name or "").partition(".")[0]) not in _REMEDIES:
            raise
        raise InputError(f"{module} is not installed. {_REMEDIES[module]}") from error


@contextmanager
def exit_codes() -> Iterator[None]:
    """Turn an error into a message and its exit code. Only a bug shows a traceback."""
    try:
        with as_input_errors():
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
    except KeyboardInterrupt:
        _stop("Interrupted.", _INTERRUPTED)
    except Exception as error:
        _stop_for_bug(error)


class _Notices(logging.Handler):
    """Writes notices to the current `sys.stderr`, which a progress bar may have redirected."""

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
