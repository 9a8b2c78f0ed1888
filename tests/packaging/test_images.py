"""What `docker compose up` does, in freshly installed environments and without Enron."""

import os
import shutil
import signal
import time
from pathlib import Path

import httpx
import pytest

from shared.data import load_messages
from tests.packaging.replay import Image, Network

pytestmark = pytest.mark.slow

NETWORK = Network()


def built(service, tmp_path_factory):
    root = tmp_path_factory.mktemp("image")
    yield Image(service, root, NETWORK)
    shutil.rmtree(root / "python")


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    yield from built("oracle", tmp_path_factory)


@pytest.fixture(scope="module")
def attacker(tmp_path_factory):
    yield from built("attacker", tmp_path_factory)


@pytest.fixture(scope="module")
def oracle_url(oracle):
    with oracle.started():
        yield oracle.url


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
        assert "degraded" not in statuses, image.log()
        statuses.add(httpx.get(f"{url}/health", timeout=60).json()["status"])
        time.sleep(0.5)
    return statuses


def test_the_attacker_image_trains_once_and_serves(attacker, oracle_url):
    url = attacker.url
    settings = {
        "DANCIN_TRAIN_BUDGET": "150",
        "DANCIN_SET": "paraphraser.updates=1\nparaphraser.rounds=2",
        # The pretrained models come from this machine's cache rather than being fetched again.
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
    }
    text = next(message.text for message in load_messages("sample") if message.label == "spam")

    def received():
        return httpx.get(f"{oracle_url}/usage").json()["queries"]

    before = received()
    with attacker.started(**settings) as process:
        assert wait_until_ready(url, process, attacker) == {"training", "ready"}
        assert 0 < received() - before <= 150
        result = httpx.post(f"{url}/attack", json={"text": text}, timeout=300).json()
        assert result["status"] in ("flipped", "held")
    assert process.returncode == 128 + signal.SIGTERM, attacker.log()

    before = received()
    with attacker.started(**settings) as process:
        wait_until_ready(url, process, attacker)
        assert received() == before
        assert httpx.get(f"{url}/usage").json() == {"queries": result["queries"], "budget": 10_000}
