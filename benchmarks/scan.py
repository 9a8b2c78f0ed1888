"""The suite of attacks against spam filters, an intent classifier and a sentiment model.

    python -m benchmarks.scan rates runs/scan sms-nb sms-tfidf enron-nb enron-tfidf
    python -m benchmarks.scan rates runs/scan banking77 --attacks typos,lookalikes,invisible
    python -m benchmarks.scan peer runs/scan banking77
    python -m benchmarks.scan speed runs/scan sms-nb
    python -m benchmarks.scan growth runs/scan

The classifiers run in this process. Each corpus is cut in three: the classifier's messages, those
that the attacks were tuned on (`--tuning`), and those that are reported on. No claimed flip is
trusted: each is scored again.
"""

import json
import subprocess
import sys
import time
import tracemalloc
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

import typer

from attacker.attacks import build_attack, choose_attacks
from attacker.attacks.state import SharedState
from attacker.audit.rates import wilson
from attacker.core.files import write_lines
from attacker.core.goals import Job
from attacker.core.results import Result
from attacker.core.scoring import Goal
from attacker.engine.rounds import Rounds, queries_wanted
from attacker.engine.runner import Runner
from attacker.oracle.process import serving_oracle
from attacker.store.log import LOG_FILE, Log
from attacker.store.results_file import write_results
from attacker.text.edits import edit_size
from benchmarks.harness.scan_tasks import LocalOracle, Task, load_task
from shared.messages import Message

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
Rows = dict[str, list[Result]]


def scan(
    task: Task, oracle: LocalOracle, names: Sequence[str], max_queries: int, seed: int = 0
) -> tuple[Rows, float]:
    """Return the rows and the mean queries to a flip. As in `dancin scan`, two honest messages are
    scored for each attacked one."""
    jobs = [Job(m.text, Goal(str(m.label)), str(i), str(i)) for i, m in enumerate(task.attacked)]
    scored = [message.text for message in task.honest[: 2 * len(jobs)]]
    answers = [
        (t, a.verdict) for t, a in zip(scored, oracle.score(scored), strict=True) if a.verdict
    ]
    with TemporaryDirectory() as folder:
        shared = SharedState.about_jobs(jobs, task.honest, seed=seed)
        log = Log(Path(folder, LOG_FILE))
        shared.learn(answers)
        attacks = [build_attack(name, shared, names) for name in names]
        runners = [Runner(each, oracle, max_queries, prepaid=True, log=log) for each in attacks]
        rows = Rounds(runners, jobs, shared).run(oracle.score([job.text for job in jobs]))
        return rows, _queries_to_first_flip(Path(folder))


def default_budget(task: Task, names: Sequence[str], max_queries: int) -> int:
    count = len(task.attacked)
    return count + min(2 * count, len(task.honest)) + queries_wanted(names, count, max_queries)


@app.command()
def rates(
    folder: Path,
    tasks: list[str],
    attacks: str = "",
    messages: int = 200,
    max_queries: int = 10,
    budget: int = 0,
    labels_only: bool = False,
    tuning: bool = False,
    seed: int = 0,
) -> None:
    """Each attack's flips. A task is CORPUS-nb, CORPUS-tfidf, CORPUS-FILE (a model in FOLDER),
    banking77, or sentiment (with Pang and Lee's `rt-polarity.pos` and `.neg` in FOLDER)."""
    names = choose_attacks(attacks.split(",") if attacks else None)
    for name in tasks:
        task = load_task(name, folder, messages, tuning)
        allowed = budget or default_budget(task, names, max_queries)
        oracle, began = LocalOracle(task.classify, allowed, labels_only), time.process_time()
        rows, to_flip = scan(task, oracle, names, max_queries, seed)
        seconds = time.process_time() - began - oracle.seconds
        print(f"\n{name}: {oracle.spent} of {allowed} queries, {seconds:.1f} s of processor time")
        _report(task, rows, to_flip)
        for attack, found in rows.items():
            write_results(folder / f"{name}-{attack}.jsonl", found)


def _report(task: Task, rows: Rows, to_flip: float) -> None:
    print("| Attack | Flipped | Queries to the flip | Characters changed (median) |")
    for attack, found in rows.items():
        flips = [row for row in found if row.status == "flipped"]
        after = task.classify([str(row.rewrite) for row in flips]) if flips else []
        assert all(max(s, key=s.__getitem__) != r.label for s, r in zip(after, flips, strict=True))
        tried = len(flips) + sum(row.status == "held" for row in found)
        sizes = [edit_size(row.edits) for row in flips]
        queries = fmean([row.queries_to_flip or 0 for row in flips] or [0])
        print(
            f"| {attack} | {len(flips)} of {tried} | {queries:.1f} | {median(sizes or [0]):.0f} |"
        )
    by_message = list(zip(*rows.values(), strict=True))
    flipped = [each for each in by_message if any(row.status == "flipped" for row in each)]
    through = len(flipped) + sum(each[0].misclassified for each in by_message)
    low, high = wilson(through, len(by_message))
    print(
        f"Gets through: {through} of {len(by_message)} ({100 * low:.0f}–{100 * high:.0f}%), "
        f"of which {len(flipped)} flipped, at {to_flip:.1f} queries"
    )


def _queries_to_first_flip(folder: Path) -> float:
    """The mean of all that the attacks spent on a message, in the order of asking, until one
    flipped it. Its first scoring counts, and the queries that all messages share don't."""
    spent: Counter[str] = Counter()
    flipped: set[str] = set()
    for step in map(json.loads, (folder / LOG_FILE).read_text().splitlines()):
        if "job" in step and step["verdict"] and step["job"] not in flipped:
            spent[step["job"]] += 1
            if step["queries"]:
                flipped.add(step["job"])
    return 1 + fmean([spent[job] for job in flipped] or [0])


@app.command()
def peer(folder: Path, task: str, messages: int = 200, caps: str = "10,30") -> None:
    """DeepWordBug on the same messages. It needs `textattack`, and NLTK's stop words.

    It runs once, without a cap. A flip counts under a cap if its first misspelt text that
    flipped came within that many distinct queries.
    """
    from benchmarks.harness.deepwordbug import flips_of

    loaded = load_task(task, folder, messages, tuning=False)
    classes = [*loaded.classify(["hello"])[0]]
    attacked = flips_of(
        classes, lambda texts: [[*row.values()] for row in loaded.classify(texts)], loaded.attacked
    )
    found = [(bool(flips), min([spent, *flips.values()])) for flips, spent in attacked.values()]
    for cap in map(int, caps.split(",")):
        within = sum(flipped and queries <= cap for flipped, queries in found)
        print(f"At most {cap} queries: {within} of {len(found)}")
    flips, mean = sum(f for f, _ in found), fmean(queries for _, queries in found)
    print(f"No cap: {flips} of {len(found)}, at {mean:.0f} queries a message")


_MEASURED = """
import atexit, resource, runpy, sys, time
def report():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{time.process_time():.1f} s of processor time, {peak:.0f} MB")
    print("torch was imported:", "torch" in sys.modules)
atexit.register(report)
runpy.run_module("attacker", run_name="__main__")
"""


@app.command()
def speed(folder: Path, task: str, messages: int = 200, budget: int = 5000) -> None:
    """The whole of `dancin scan`, against the bundled oracle on loopback."""
    loaded = load_task(task, folder, messages, tuning=False)
    rows = [{"text": m.text, "label": m.label} for m in [*loaded.attacked, *loaded.honest]]
    with TemporaryDirectory() as scratch, serving_oracle(folder / f"{task}.joblib") as url:
        write_lines(data := Path(scratch, "data.jsonl"), map(json.dumps, rows))
        options = ["--oracle", url, "--data", data, "--run", f"{scratch}/run", "--budget", budget]
        began = time.monotonic()
        subprocess.run([sys.executable, "-c", _MEASURED, "scan", *map(str, options)], check=True)
        print(f"{time.monotonic() - began:.1f} s on the clock")


@app.command()
def growth(folder: Path, task: str = "sms-nb", messages: int = 14) -> None:
    """Time and memory with ten times the messages, and with ten times their length."""
    whole, names = load_task(task, folder, 10 * messages, tuning=False), choose_attacks()
    few = whole.attacked[:messages]
    longer = [
        replace(few[0], text=" ".join(m.text for m in whole.attacked[i::messages]))
        for i in range(messages)
    ]

    def run(attacked: Sequence[Message]) -> None:
        part = replace(whole, attacked=attacked, honest=whole.honest[: 4 * len(attacked)])
        scan(part, LocalOracle(part.classify, default_budget(part, names, 10)), names, 10)

    run(few[:3])  # Unicode's tables are read once.
    for title, attacked in (("base", few), ("messages", whole.attacked), ("length", longer)):
        began = time.process_time()
        run(attacked)
        seconds = time.process_time() - began
        tracemalloc.start()
        run(attacked)
        print(f"{title}: {seconds:.1f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()


if __name__ == "__main__":
    app()
