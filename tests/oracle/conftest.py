from contextlib import ExitStack

import pytest

from attacker.oracle.client import open_oracle
from attacker.oracle.settings import OracleSettings
from tests.oracle.fakes import FakeOracle
from tests.servers import serve_app


@pytest.fixture(scope="package")
def _server():
    """One server for all these tests. Each test puts its own app behind it."""
    current = {}

    async def app(scope, receive, send):
        if scope["type"] == "http":
            await current["app"](scope, receive, send)

    with serve_app(app) as url:
        yield current, url


@pytest.fixture
def serve(_server):
    current, url = _server

    def install(app):
        current["app"] = app
        return url

    return install


@pytest.fixture
def ledger_path(tmp_path):
    return tmp_path / "ledger.sqlite"


@pytest.fixture
def connect(serve, ledger_path):
    """Open a client of `fake` that does not back off."""
    with ExitStack() as stack:

        def opened(fake=None, budget=None, *, path="/score", account="train", **options):
            options = {"url": serve(fake or FakeOracle()) + path, "backoff": 0, **options}
            settings = OracleSettings(**options)
            return stack.enter_context(open_oracle(settings, ledger_path, account, budget))

        yield opened
