"""Time `dancin.scan` on a pipeline in memory against `dancin scan` on its file.

    python -m benchmarks.python runs/python sms-tfidf enron-tfidf --messages 200

The two take turns. The call's time leaves out imports and loading, which a notebook has behind it.
"""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import timeit

import joblib
import typer

import dancin
from attacker.core.files import write_lines
from benchmarks.harness.hardening_tasks import Case

QUERIES_EACH = 32


def main(folder: Path, tasks: list[str], messages: int = 200, passes: int = 5) -> None:
    for name in tasks:
        case, budget = Case(folder, name, tuning=False), QUERIES_EACH * messages
        rows = [{"text": message.text, "label": message.label} for message in case.unseen]
        model = joblib.load(file := case.plain_source())
        call = partial(dancin.scan, model, rows, budget, max_test=messages, progress=False)
        with TemporaryDirectory() as scratch:
            write_lines(data := Path(scratch, "data.jsonl"), map(json.dumps, rows))
            words = [sys.executable, "-m", "attacker", "scan", f"--model={file}", f"--data={data}"]
            words += [f"--budget={budget}", f"--max-test={messages}"]
            commands, calls = [], []
            for number in range(passes):
                line = [*words, f"--run={scratch}/{number}"]
                command = partial(subprocess.run, line, check=True, capture_output=True)
                # timeit would turn the garbage collector off.
                commands.append(timeit(command, "import gc; gc.enable()", number=1))
                calls.append(timeit(call, "import gc; gc.enable()", number=1))
        first, usual, whole = calls[0], median(calls), median(commands)
        print(
            f"{name}: the command takes {whole:.1f} s. The first call takes {first / whole:.2f} "
            f"times that, and the median call {usual / whole:.2f}."
        )


if __name__ == "__main__":
    typer.run(main)
