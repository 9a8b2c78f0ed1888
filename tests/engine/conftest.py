import json
import shutil

import pytest

import attacker
from tests.engine.tiny import MESSAGES, TINY
from tests.oracle.fakes import FakeOracle
from tests.servers import serve_app


@pytest.fixture(scope="session")
def _served():
    fake = FakeOracle()
    with serve_app(fake) as base:
        yield fake, f"{base}/score"


@pytest.fixture
def oracle(_served):
    """The counting oracle, as new, with its address in `url`."""
    fake, url = _served
    fake.__init__()
    fake.url = url
    return fake


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "messages.jsonl"
    path.write_text(
        "".join(json.dumps({"text": m.text, "label": m.label}) + "\n" for m in MESSAGES)
    )
    return path


@pytest.fixture(scope="session")
def _trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "run"
    with serve_app(FakeOracle()) as base:
        attacker.train(f"{base}/score", MESSAGES, path, 120, settings=TINY, device="cpu")
    return path


@pytest.fixture
def trained(_trained, tmp_path):
    """A copy of a tiny run of the paper preset, which spent 120 queries."""
    return shutil.copytree(_trained, tmp_path / "trained")
