"""What `docker compose up` does, replayed without an engine and without Enron."""

import os
import re
import shutil
import signal
import socket
import time
from pathlib import Path

import httpx
import pytest
import yaml

from shared.data import load_messages
from tests.packaging.replay import Image
from tests.packaging.tools import ROOT

pytestmark = pytest.mark.slow


def compose_defaults(service):
    """The variables that Compose gives a service when there is no .env."""
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    return {
        name: re.sub(r"\$\{\w+:-(.*)\}", r"\1", value)
        for name, value in services[service]["environment"].items()
        if value is not None
    }


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def built(dockerfile, tmp_path_factory):
    root = tmp_path_factory.mktemp("image")
    yield Image(dockerfile, root)
    shutil.rmtree(root / "python")


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    yield from built("Dockerfile.oracle", tmp_path_factory)


@pytest.fixture(scope="module")
def attacker(tmp_path_factory):
    yield from built("Dockerfile.attacker", tmp_path_factory)


@pytest.fixture(scope="module")
def oracle_url(oracle):
    port = free_port()
    on_loopback = {"DANCIN_ORACLE_HOST": "127.0.0.1", "DANCIN_ORACLE_PORT": port}
    with oracle.started(compose_defaults("oracle") | on_loopback):
        yield f"http://127.0.0.1:{port}"


def test_the_oracle_image_holds_neither_torch_nor_the_attacker(oracle):
    assert oracle.can_import("oracle_service")
    assert not any(map(oracle.can_import, ["torch", "transformers", "attacker"]))


def test_the_oracle_image_falls_back_to_the_sample_and_serves(oracle, oracle_url):
    texts = ["Claim your free cash prize now", "The meeting is on Thursday"]
    spam, ham = httpx.post(f"{oracle_url}/score", json={"texts": texts}).json()["scores"]
    assert spam["spam"] > 0.5 > ham["spam"]
    assert httpx.get(f"{oracle_url}/usage").json()["budget"] == 100_000
    assert "sample corpus instead of Enron" in oracle.log()


def test_the_attacker_image_holds_none_of_the_oracle(attacker):
    assert attacker.can_import("attacker")
    assert not attacker.can_import("oracle_service")


def wait_until_ready(url, process, image):
    """Returns every status that /health gave."""
    statuses = set()
    deadline = time.monotonic() + 2400
    while "ready" not in statuses:
        assert process.poll() is None and time.monotonic() < deadline, image.log()
        statuses.add(httpx.get(f"{url}/health", timeout=60).json()["status"])
        time.sleep(0.5)
    return statuses


def test_the_attacker_image_trains_once_and_serves(attacker, oracle_url):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    settings = compose_defaults("attacker") | {
        "DANCIN_ORACLE": f"{oracle_url}/score",
        "DANCIN_HOST": "127.0.0.1",
        "DANCIN_PORT": port,
        "DANCIN_TRAIN_BUDGET": "150",
        "DANCIN_SET": "paraphraser.updates=1\nparaphraser.rounds=2",
        # The pretrained models come from this machine's cache rather than being fetched again.
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
    }
    text = next(message.text for message in load_messages("sample") if message.label == "spam")

    def received():
        return httpx.get(f"{oracle_url}/usage").json()["queries"]

    before = received()
    with attacker.started(settings) as process:
        assert wait_until_ready(url, process, attacker) == {"training", "ready"}
        assert 0 < received() - before <= 150
        result = httpx.post(f"{url}/attack", json={"text": text}, timeout=300).json()
        assert result["status"] in ("flipped", "held")
    assert process.returncode == 128 + signal.SIGTERM, attacker.log()

    before = received()
    with attacker.started(settings) as process:
        wait_until_ready(url, process, attacker)
        assert received() == before
        assert httpx.get(f"{url}/usage").json() == {"queries": result["queries"], "budget": 10_000}
