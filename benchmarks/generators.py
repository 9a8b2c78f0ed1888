"""Train a preset on a task, and attack unseen messages, for a blind reading.

    python -m benchmarks.generators runs/generators sms paraphraser
    python -m benchmarks.reading sheet runs/sheet sms=runs/generators/sms-paraphraser-0.jsonl

`--tuning` attacks messages that are set aside for trying out changes. Times are processor seconds.
"""

import json
import resource
import time
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

import attacker
from attacker.store.results_file import write_results
from benchmarks.harness.reading_tasks import TASKS


def main(
    folder: Path,
    task: str,
    preset: str,
    seed: int = 0,
    messages: int = 100,
    tuning: bool = False,
    phrases: Annotated[bool, typer.Option(help="Also attack with `phrases` in turn.")] = False,
    name: Annotated[str, typer.Option(help="Tells apart runs with other settings.")] = "",
    changes: Annotated[str, typer.Option(help="Settings, as a JSON object.")] = "{}",
    writer: Annotated[str, typer.Option(help="For the attacks alone, as a JSON object.")] = "",
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    key = "-".join(filter(None, [task, preset, name, str(seed)]))
    settings = {"preset": preset, "seed": seed, **json.loads(changes)}
    with TASKS[task](folder) as it:
        start = time.process_time()
        rewriter = attacker.train(
            it.url, it.training, folder / key, it.budget, settings=settings, corpus=it.corpus
        )
        training = time.process_time() - start
        if writer:
            rewriter = attacker.load(folder / key, writer=json.loads(writer))
        _ = rewriter.generator
        start, chosen = time.process_time(), (it.tuning if tuning else it.test)[:messages]
        results = rewriter.attack(chosen, it.url, max_queries=it.max_queries, phrases=False)
        seconds = time.process_time() - start
        key += "-writer" * bool(writer) + "-tuning" * tuning
        if phrases:
            both = rewriter.attack(chosen, it.url, max_queries=it.max_queries)
            write_results(folder / f"{key}-phrases.jsonl", both)
    write_results(folder / f"{key}.jsonl", results)
    rows = [row for row in results if not row.misclassified]
    figures = {
        "messages": len(rows),
        "flipped": sum(row.status == "flipped" for row in rows),
        "graded paraphrase": sum(row.grade == "paraphrase" for row in rows),
        "queries a message": round(fmean(row.queries for row in rows), 2),
        "seconds a message": round(seconds / len(rows), 2),
        "seconds of training": round(training),
        "gigabytes": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2),
    }
    print(key, json.dumps(figures))


if __name__ == "__main__":
    typer.run(main)
