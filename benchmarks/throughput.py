"""Texts a second through `/score`, beside a plain FastAPI handler around a scikit-learn Pipeline.

python -m benchmarks.throughput
"""

import json
import multiprocessing
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import cycle

import httpx
import typer
from fastapi import FastAPI
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline

from oracle_service.models.tokens import PAPER_WINDOW
from oracle_service.service.app import create_app
from oracle_service.service.settings import ServiceSettings
from oracle_service.training import fit, split_examples
from shared.data import load_messages
from shared.terminal import run_app
from shared.web import base_url, listen, serve
from shared.wire import ScoreRequest, ScoreResponse

BATCH = 256
TARGET = 20_000

app = typer.Typer(add_completion=False)


@app.command()
def main(data: str = "enron", seconds: float = 3.0, rounds: int = 5) -> None:
    """Each server is one process with one client. They take turns, `seconds` at a time."""
    splits = split_examples(load_messages(data), seed=0)
    training = splits.training
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
    pipeline.fit(training.texts, [training.classes[label] for label in training.labels])
    settings = ServiceSettings(budget=10**12)
    servers = {
        f"dancin-oracle, {preset} preset": partial(
            create_app, fit("nb", training, preset, seed=0), settings
        )
        for preset in ("default", "paper")
    } | {"FastAPI and a Pipeline": partial(plain_app, pipeline)}
    bodies = request_bodies(splits.held_out.texts)

    with ExitStack() as stack:
        client = stack.enter_context(httpx.Client(timeout=120, trust_env=False))
        urls = {name: start(make_app, stack) for name, make_app in servers.items()}
        for url in urls.values():
            measure(client, url, bodies, seconds=0)  # Waits for the server to start.
        turns = [
            {name: measure(client, url, bodies, seconds) for name, url in urls.items()}
            for _ in range(rounds)
        ]
    print(f"{PAPER_WINDOW}-token texts in batches of {BATCH}; the target is {TARGET:,} a second.\n")
    print("| Server | Texts a second, median | Range |\n|---|---|---|")
    for name in servers:
        rates = [turn[name] for turn in turns]
        median = statistics.median(rates)
        print(f"| {name} | {median:,.0f} | {min(rates):,.0f} to {max(rates):,.0f} |")


def plain_app(pipeline: Pipeline) -> FastAPI:
    plain = FastAPI()
    classes = pipeline.classes_.tolist()

    @plain.post("/score")
    def score(request: ScoreRequest) -> ScoreResponse:
        rows = pipeline.predict_proba(request.texts).tolist()
        return ScoreResponse(scores=[dict(zip(classes, row, strict=True)) for row in rows])

    return plain


def request_bodies(texts: Sequence[str]) -> list[str]:
    """Full batches of full-length texts, cut from the messages laid end to end."""
    words = cycle(" ".join(texts).split())

    def text() -> str:
        return " ".join(next(words) for _ in range(PAPER_WINDOW))

    return [json.dumps({"texts": [text() for _ in range(BATCH)]}) for _ in range(100)]


def start(make_app: Callable[[], FastAPI], stack: ExitStack) -> str:
    listener = stack.enter_context(listen("127.0.0.1", 0))
    server = multiprocessing.get_context("spawn").Process(target=serve, args=(make_app, listener))
    server.start()
    stack.callback(server.join)
    stack.callback(server.terminate)
    return f"{base_url(listener)}/score"


def measure(client: httpx.Client, url: str, bodies: Sequence[str], seconds: float) -> float:
    started, scored = time.perf_counter(), 0
    for body in cycle(bodies):
        response = client.post(url, content=body, headers={"Content-Type": "application/json"})
        scored += len(response.raise_for_status().json()["scores"])
        if time.perf_counter() - started >= seconds:
            break
    return scored / (time.perf_counter() - started)


if __name__ == "__main__":
    run_app(app)
