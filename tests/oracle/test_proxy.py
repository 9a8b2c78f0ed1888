"""Only the choice of a route is tested: nothing is sent."""

import os

import httpx
import pytest

from attacker.oracle.transport import proxy_for

PROXY = "http://127.0.0.1:3128"


@pytest.mark.parametrize(
    ("host", "direct"),
    [
        *((host, True) for host in ("10.1.2.3:8000", "[fd00::1]", "a.b.corp.example", "oracle:80")),
        *((host, True) for host in ("localhost", "127.0.0.2")),
        *((host, False) for host in ("192.0.2.1", "notcorp.example", "a.corp.example.test")),
    ],
)
def test_no_proxy_takes_names_networks_and_wildcards(monkeypatch, host, direct):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTP_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", "oracle, 10.0.0.0/8,fd00::/8,*.corp.example")
    assert proxy_for(httpx.URL(f"http://{host}/score")) == (None if direct else PROXY)
