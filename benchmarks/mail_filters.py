"""Scans of bogofilter, spamd and Rspamd, on whole mail and with no network rules.

    python -m benchmarks.mail_filters runs/filters CORPUS [bogofilter spamd rspamd]

CORPUS is the SpamAssassin public corpus. bogofilter is trained on one part of it, and each filter
is scanned on the same mails of another. Repeating the command resumes it.
"""

import json
import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from attacker.api import run_scan
from attacker.oracle.settings import OracleSettings
from benchmarks.harness import filters
from shared.data import load_messages
from shared.messages import Message

FILTERS = ("bogofilter", "spamd", "rspamd")
SPAMD_PORT = 17830
"""Fixed, like the next, because a run knows its oracle by its address."""
RSPAMD_PORT = 17833
QUERIES_PER_MESSAGE = 100
"""More than the attacks can spend, so that the budget cuts none short."""


@contextmanager
def running(name: str, training: list[Message], folder: Path) -> Iterator[dict[str, Any]]:
    if name == "spamd":
        with filters.running_spamd(SPAMD_PORT) as model:
            yield {"model": model}
    elif name == "rspamd":
        with filters.running_rspamd(RSPAMD_PORT) as url:
            yield {"url": url}
    else:
        model = filters.trained_bogofilter(training, folder / "words")
        yield {"model": model, "threshold": filters.BOGOFILTER_CUTOFF}


def parts(corpus: str, count: int) -> tuple[list[Message], list[Message]]:
    """The mails to train on, and `count` of each class to scan."""
    mails = load_messages(corpus, raw_mail=True, rename_label=["*_ham=ham"])
    random.Random(0).shuffle(mails)
    training, rest = mails[: len(mails) // 2], mails[len(mails) // 2 :]
    return training, [
        mail for label in ("spam", "ham") for mail in [m for m in rest if m.label == label][:count]
    ]


def share(rate: dict[str, Any] | None) -> str:
    return f"{rate['count']} of {rate['total']}" if rate else "not tried"


def column(report: dict[str, Any]) -> dict[str, str]:
    through = report["gets_through"]
    return {
        "Spam missed as it is": share(report["misclassified"]),
        "Honest mail caught": share(report["false_positives"]),
        **{
            f"Flipped by `{name}`": share(it["flip_rate"]) for name, it in report["methods"].items()
        },
        "**Gets through**": share(through),
        "Its 95% interval": f"{through['low']:.0%} to {through['high']:.0%}",
        "Queries": f"{report['queries']:,}",
    }


def main(
    folder: Path,
    corpus: str,
    names: Annotated[list[str] | None, typer.Argument()] = None,
    messages: int = 30,
) -> None:
    if unknown := set(names or ()) - set(FILTERS):
        raise typer.BadParameter(f"{min(unknown)} is none of {', '.join(FILTERS)}.")
    training, tested = parts(corpus, messages)
    columns = {}
    for name in names or FILTERS:
        report = folder / name / "report.json"
        with running(name, training, folder) as oracle:
            settings = OracleSettings(**oracle, mail="raw", timeout=300)
            run_scan(settings, tested, report.parent, QUERIES_PER_MESSAGE * messages)
        columns[name] = column(json.loads(report.read_text("utf-8")))
    print(f"| | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for title in next(iter(columns.values())):
        print(f"| {title} | {' | '.join(cells[title] for cells in columns.values())} |")


if __name__ == "__main__":
    typer.run(main)
