"""`dancin serve` under load: a short message behind a long one, and one client against many.

python -m benchmarks.load
"""

import itertools
import json
import subprocess
import sys
import time
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from statistics import median, quantiles
from threading import Thread
from typing import Annotated

import typer
from prometheus_client.parser import text_string_to_metric_families

import attacker
from attacker.cli.options import GeneratorOptions
from attacker.service.queue import OUT_OF_TIME
from attacker.service.schemas import MAX_TEXT_CHARACTERS
from attacker.service.settings import MOST_SECONDS
from benchmarks.harness.services import demo_oracle
from shared.options import with_flags

SAMPLES = 6
HEAD_START = 0.05
"""Seconds for the long message to get going."""


@dataclass(frozen=True)
class Target:
    """Asked through `http.client`, which leaves more of the processor to the service than httpx."""

    address: str
    attacks: list[str]
    texts: list[str]

    def connect(self) -> "closing[HTTPConnection]":
        return closing(HTTPConnection(self.address, timeout=2 * MOST_SECONDS))

    def send(self, line: HTTPConnection, number: int, text: str | None = None) -> None:
        """No text comes twice, so no cache can hide growth."""
        text = text or f"{self.texts[number % len(self.texts)]} {number}"
        body = {"text": text, "attacks": [self.attacks[number % len(self.attacks)]]}
        line.request("POST", "/attack", json.dumps(body), {"Content-Type": "application/json"})

    def ask(self, line: HTTPConnection, number: int) -> tuple[str, float]:
        """The result's status, or else what went wrong, and the wait. A message that ran out of
        time is no answer, or giving up would count as speed."""
        start = time.monotonic()
        try:
            self.send(line, number)
            response = line.getresponse()
            row = json.load(response)
            outcome = "out of time" if row.get("detail") == OUT_OF_TIME else str(row["status"])
        except (OSError, HTTPException, ValueError) as error:
            line.close()
            outcome = type(error).__name__
        return outcome, time.monotonic() - start

    def get(self, path: str) -> str:
        with self.connect() as line:
            line.request("GET", path)
            return line.getresponse().read().decode()

    def megabytes(self) -> float:
        """As the service reports it, which it does on Linux."""
        families = text_string_to_metric_families(self.get("/metrics"))
        memory = next(f for f in families if f.name == "process_resident_memory_bytes")
        return memory.samples[0].value / 1e6


@contextmanager
def serving(*options: str) -> Iterator[str]:
    command = [sys.executable, "-m", "attacker", "serve", "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        try:
            said = next(line for line in child.stderr or () if "Serving on" in line)
            Thread(target=deque, args=(child.stderr, 0), daemon=True).start()
            yield said.split("//")[-1].strip()
        finally:
            child.terminate()


def behind_a_long_one(target: Target, pairs: int) -> None:
    """The two are measured in turn, so that other load on the machine falls on both."""
    words = " ".join(target.texts)
    long = (words * (1 + MAX_TEXT_CHARACTERS // len(words)))[:MAX_TEXT_CHARACTERS]
    alone, behind, overtook = [], [], 0
    for number in range(pairs):
        with target.connect() as line, target.connect() as other:
            alone.append(target.ask(line, number)[1])
            target.send(other, number, long)
            time.sleep(HEAD_START)
            behind.append(target.ask(line, number + len(target.texts) * len(target.attacks))[1])
            overtook += json.loads(target.get("/health"))["queued"]
        time.sleep(4 * HEAD_START)
    print(
        f"A short message waits {median(alone):.3f} s alone, and {median(behind):.3f} s behind "
        f"{len(long):,} characters: {median(behind) / median(alone):.2f} times as long "
        f"(medians of {pairs}; the long one was still at work after {overtook})."
    )


def answers_a_second(target: Target, clients: int, seconds: float, numbers: Iterator[int]) -> float:
    start, memory = time.monotonic(), []
    answers: list[tuple[str, float]] = []

    def keep_asking(_: int) -> None:
        with target.connect() as line:
            while time.monotonic() < start + seconds:
                answers.append(target.ask(line, next(numbers)))

    with ThreadPoolExecutor(clients) as pool:
        finished = pool.map(keep_asking, range(clients))
        for sample in range(1, SAMPLES + 1):
            time.sleep(max(0, start + seconds * sample / SAMPLES - time.monotonic()))
            memory.append(f"{target.megabytes():.0f}")
        list(finished)
    outcomes, waits = Counter(outcome for outcome, _ in answers), [wait for _, wait in answers]
    rate = (outcomes["flipped"] + outcomes["held"] + outcomes["skipped"]) / (
        time.monotonic() - start
    )
    print(f"{clients} clients for {seconds:.0f} s: {rate:.2f} answers a second, {dict(outcomes)}")
    print(f"  5xx: {sum(count for outcome, count in outcomes.items() if outcome[0] == '5')}")
    print(f"  Wait: median {median(waits):.2f} s, 95th centile {quantiles(waits, n=20)[-1]:.2f} s")
    print(f"  Memory in MB, at even intervals: {', '.join(memory)}", flush=True)
    return rate


@with_flags
def main(
    training: GeneratorOptions,
    attacks: Annotated[str, typer.Option(help="The requests take these in turn.")] = "generator",
    data: str = "enron",
    messages: int = 100,
    budget: int = 1000,
    clients: int = 32,
    seconds: float = 600,
    pairs: int = 20,
    max_seconds: float = 600,
) -> None:
    with demo_oracle(data, messages) as (url, scenario, folder):
        if "generator" in attacks:
            settings = training.changes()
            attacker.train(url, scenario.training, folder / "run", budget, settings=settings)
        material = folder / "messages.jsonl"
        rows = ({"text": m.text, "label": m.label} for m in scenario.training)
        material.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        options = ["--oracle", url, "--run", str(folder / "run"), "--data", str(material)]
        with serving(*options, "--max-seconds", str(max_seconds)) as at:
            texts = [message.text for message in scenario.test if message.label == "spam"]
            target, numbers = Target(at, attacks.split(","), texts), itertools.count(10**6)
            behind_a_long_one(target, pairs)
            one = answers_a_second(target, 1, seconds / 4, numbers)
            many = answers_a_second(target, clients, seconds, numbers)
            print(f"{clients} clients get {many / one:.2f} times the answers a second of one.")


if __name__ == "__main__":
    typer.run(main)
