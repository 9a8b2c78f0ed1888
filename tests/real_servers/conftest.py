"""MLflow and MLServer, each run from an environment of its own, on loopback.

`make test-servers` installs mlflow.txt into .venv-mlflow, and mlserver.txt into .venv-mlserver.
They lie in DANCIN_SERVERS_DIR, which by default is the repository's root.
"""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

HERE = Path(__file__).parent
START_SECONDS = 300


def environment(server):
    root = Path(os.environ.get("DANCIN_SERVERS_DIR") or HERE.parents[1]).absolute()
    programs = root / f".venv-{server}" / "bin"
    if not (programs / server).exists():
        pytest.fail(f"{programs / server} is missing. Run `make test-servers`.")
    return os.environ | {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
    }


def build(server, folder):
    """Fit and save the models in the server's environment. Returns their own probabilities."""
    command = ["python", HERE / "build_models.py", server]
    subprocess.run(command, cwd=folder, env=environment(server), check=True)
    return json.loads((folder / "expected.json").read_text())


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [str(sock.getsockname()[1]) for sock in sockets]


@contextmanager
def running(command, folder, ready_url, **variables):
    log = folder / f"{httpx.URL(ready_url).port}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment(command[0]) | variables,
            stdout=output,
            stderr=output,
            start_new_session=True,  # so that its workers can be stopped with it
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready(ready_url):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.3)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def is_ready(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


@pytest.fixture(scope="session")
def mlflow(tmp_path_factory):
    """A function that serves one of the saved models, and the expected probabilities."""
    folder = tmp_path_factory.mktemp("mlflow")

    @contextmanager
    def serve(model):
        (port,) = free_ports(1)
        command = f"mlflow models serve -m {model} -h 127.0.0.1 -p {port} --env-manager local"
        with running(command.split(), folder, f"http://127.0.0.1:{port}/ping"):
            yield f"http://127.0.0.1:{port}/invocations"

    return serve, build("mlflow", folder)


@pytest.fixture(scope="session")
def mlserver(tmp_path_factory):
    """The scoring address, and the expected probabilities."""
    folder = tmp_path_factory.mktemp("mlserver")
    expected = build("mlserver", folder)
    http, grpc, metrics = free_ports(3)
    model = f"http://127.0.0.1:{http}/v2/models/spam"
    with running(
        ["mlserver", "start", "."],
        folder,
        f"{model}/ready",
        MLSERVER_HOST="127.0.0.1",
        MLSERVER_HTTP_PORT=http,
        MLSERVER_GRPC_PORT=grpc,
        MLSERVER_METRICS_PORT=metrics,
        MLSERVER_PARALLEL_WORKERS="0",
    ):
        yield f"{model}/infer", expected
