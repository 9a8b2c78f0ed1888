"""`cmd:COMMAND`: a program that reads one text and prints its score."""

import logging
import re
import shlex
import shutil
import signal
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from oracle_service.bridges import confidences
from oracle_service.bridges.base import NoScore, quoted, two_classes
from oracle_service.bridges.processes import Runner
from oracle_service.models.base import Floats
from shared.errors import InputError

_NUMBER = re.compile(rb"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_SHELL_WORDS = {"|", "||", "&&", "<", ">", ">>", "2>&1"}

log = logging.getLogger(__name__)


class Command:
    def __init__(
        self, line: str, classes: Sequence[str], threshold: float | None, raw: bool, timeout: float
    ) -> None:
        self.classes = two_classes(classes, "A command gives one score, so it")
        self._words, self._runner = _words(line), Runner(timeout)
        self._threshold = 0.5 if threshold is None else threshold
        self._encoding = "latin-1" if raw else "utf-8"

    def probabilities(self, texts: Sequence[str]) -> Floats:
        return confidences.from_scores(np.array(list(map(self._score, texts))), self._threshold)

    def _score(self, text: str) -> float:
        """Any exit status will do, since filters give their verdict in it."""
        done = self._runner.run(self._words, text.encode(self._encoding))
        if said := done.stderr.decode(errors="replace").strip():
            _log_once(said)
        printed = done.stdout.strip()
        if done.returncode < 0:
            cause = f"was killed ({signal.strsignal(-done.returncode)})"
        elif _NUMBER.fullmatch(printed) and np.isfinite(float(printed)):
            return float(printed)
        else:
            said = f"{quoted(printed)}, not one number," if printed else "nothing"
            cause = f"printed {said} and exited with {done.returncode}"
        complaint = done.stderr.strip().rpartition(b"\n")[2]
        raise NoScore(f"the command {cause}" + (f": {quoted(complaint)}" if complaint else ""))


@lru_cache(maxsize=256)
def _log_once(stderr: str) -> None:
    log.warning("%s", stderr)


def _words(line: str) -> list[str]:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InputError(f"Can't read the command {line!r}: {error}.") from error
    if not words:
        raise InputError("Expected cmd:COMMAND, such as 'cmd:bogofilter -TT'.")
    if shutil.which(words[0]) is None:
        raise InputError(f"Can't run {words[0]!r}: no such program, or it is not executable.")
    if found := _SHELL_WORDS.intersection(shlex.split(line, posix=False)):
        raise InputError(f"The command runs without a shell, so put its {min(found)} in a script.")
    return words
