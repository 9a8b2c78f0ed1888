"""Training time with a slow oracle, beside the same training with a quick one.

python -m benchmarks.latency
"""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median

import httpx
import typer

import attacker
from attacker.cli.options import GeneratorOptions
from benchmarks.harness.services import demo_oracle
from shared.options import with_flags


@contextmanager
def delayed(url: str, seconds: float) -> Iterator[str]:
    """A proxy that holds each request for `seconds`, and any number of them at once."""

    class Proxy(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            time.sleep(seconds)
            answer = client.post(url, json=request)
            self.send_response_only(answer.status_code)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(answer.content)))
            self.end_headers()
            self.wfile.write(answer.content)

    with httpx.Client(timeout=60) as client, ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/score"
        finally:
            server.shutdown()


@with_flags
def main(
    training: GeneratorOptions,
    data: str = "enron",
    messages: int = 200,
    budget: int = 3000,
    latency: float = 0.05,
    repeats: int = 1,
) -> None:
    settings = training.changes()
    seconds: dict[float, list[float]] = {0: [], latency: []}
    with demo_oracle(data, messages) as (url, scenario, folder):

        def train(name: str, delay: float, budget: int) -> float:
            with delayed(url, delay) as proxy:
                start = time.perf_counter()
                attacker.train(proxy, scenario.training, folder / name, budget, settings=settings)
                return time.perf_counter() - start

        train("warm-up", 0, 40)  # Imports, downloads and cached pretraining favour neither side.
        for repeat in range(repeats):
            for delay, times in seconds.items():
                times.append(train(f"{repeat}-{delay}", delay, budget))
                print(f"{delay * 1000:.0f} ms of latency: {times[-1]:.1f} s", flush=True)
    ratio = median(seconds[latency]) / median(seconds[0])
    print(f"With the latency, training takes {ratio:.2f} times as long.")


if __name__ == "__main__":
    typer.run(main)
