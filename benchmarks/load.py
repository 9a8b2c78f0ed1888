"""Concurrent clients against `dancin serve`: its answers by status, and its memory over time.

python -m benchmarks.load
"""

import itertools
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

import httpx
import typer
from prometheus_client.parser import text_string_to_metric_families

import attacker
from attacker.cli.options import LabelOptions, LimitOptions, SettingOptions, with_groups
from benchmarks.harness.services import demo_oracle

SAMPLES = 12


@contextmanager
def serving(url: str, run: Path) -> Iterator[httpx.Client]:
    command = [sys.executable, "-m", "attacker", "serve", "--oracle", url, "--run", str(run)]
    with subprocess.Popen([*command, "--port", "0"], stderr=subprocess.PIPE, text=True) as child:
        try:
            base = next(line for line in child.stderr or () if "Serving on" in line).split()[-1]
            with httpx.Client(base_url=base, timeout=120) as client:
                yield client
        finally:
            child.terminate()


def resident_megabytes(client: httpx.Client) -> float:
    """As the service reports it, which it does on Linux."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    memory = next(f for f in families if f.name == "process_resident_memory_bytes")
    return memory.samples[0].value / 1e6


def measure(client: httpx.Client, texts: list[str], clients: int, seconds: float) -> None:
    start, numbers = time.monotonic(), itertools.count()
    answers: list[tuple[str, float]] = []

    def keep_asking(_: int) -> None:
        while (sent := time.monotonic()) < start + seconds:
            number = next(numbers)  # No text comes twice, so no cache can hide growth.
            body = {"text": f"{texts[number % len(texts)]} {number}"}
            try:
                outcome = str(client.post("/attack", json=body).status_code)
            except httpx.HTTPError as error:
                outcome = type(error).__name__
            answers.append((outcome, time.monotonic() - sent))

    print("Seconds  Answers  Memory (MB)  /health (ms)")
    with ThreadPoolExecutor(clients) as pool:
        finished = pool.map(keep_asking, range(clients))
        for sample in range(1, SAMPLES + 1):
            time.sleep(max(0, start + seconds * sample / SAMPLES - time.monotonic()))
            health = client.get("/health").raise_for_status().elapsed.total_seconds() * 1000
            row = f"{len(answers):7}  {resident_megabytes(client):11.0f}  {health:12.0f}"
            print(f"{time.monotonic() - start:7.0f}  {row}", flush=True)
        list(finished)
    outcomes, waits = Counter(outcome for outcome, _ in answers), [wait for _, wait in answers]
    print(f"Answers: {dict(outcomes)}")
    print(f"5xx: {sum(count for outcome, count in outcomes.items() if outcome[0] == '5')}")
    print(f"Messages a second: {outcomes['200'] / (time.monotonic() - start):.1f}")
    print(f"Wait: median {median(waits):.2f} s, 95th percentile {quantiles(waits, n=20)[-1]:.2f} s")


@with_groups
def main(
    training: SettingOptions,
    data: str = "enron",
    messages: int = 100,
    budget: int = 1000,
    clients: int = 32,
    seconds: float = 120,
) -> None:
    with demo_oracle(data, messages) as (url, scenario, folder):
        settings = training.changes(LabelOptions(), LimitOptions())
        attacker.train(url, scenario.training, folder / "run", budget, settings=settings)
        with serving(url, folder / "run") as client:
            measure(client, [m.text for m in scenario.test if m.label == "spam"], clients, seconds)


if __name__ == "__main__":
    typer.run(main)
