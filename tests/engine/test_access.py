"""Who may use a service: the checks that both servers make."""

from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient

from shared.errors import InputError
from shared.web import check_access, host_names, new_api


def bound_to(host):
    return SimpleNamespace(getsockname=lambda: (host, 8001))


@pytest.mark.parametrize("key", ["", "  "])
def test_a_blank_key_is_refused(key):
    with pytest.raises(InputError, match="--api-key is empty"):
        check_access(bound_to("127.0.0.1"), key)


@pytest.mark.parametrize(
    ("host", "key", "warned"),
    [
        ("127.0.0.1", None, False),
        ("::1", None, False),
        ("0.0.0.0", None, True),
        ("::", None, True),
        ("0.0.0.0", "secret", False),
    ],
)
def test_listening_beyond_loopback_without_a_key_is_warned_of(caplog, host, key, warned):
    check_access(bound_to(host), key)
    assert ("no --api-key" in caplog.text) == warned


def ask(host, path="/openapi.json", listening="127.0.0.1", allowed=None):
    app = new_api("any", max_body_bytes=9, allowed_hosts=host_names(listening, allowed))
    return TestClient(app).get(path, headers={"Host": host})


@pytest.mark.parametrize(
    "host", ["localhost", "LocalHost.:8001", "127.0.0.1:1", "192.0.2.7", "[::1]", "[fe80::1]:80"]
)
def test_localhost_and_addresses_are_answered(host):
    assert ask(host, listening="::").status_code == 200


@pytest.mark.parametrize("path", ["/", "/openapi.json", "/absent"])
@pytest.mark.parametrize(
    "host",
    [
        *("other.example", "other.example:8001", "localhost.example", "127.0.0.1.example"),
        *("[::1].example", "other.example@localhost", "localhost:1@other.example", "*", ""),
    ],
)
def test_another_name_is_refused_on_every_path(host, path):
    answer = ask(host, path, allowed=["own.example"])
    assert (answer.status_code, answer.headers["content-type"]) == (403, "application/problem+json")
    assert "--allow-host" in answer.json()["detail"]


@pytest.mark.parametrize(
    "options",
    [
        {"listening": "my_box.example"},
        {"allowed": ["first", "My_Box.example:443"]},
        {"allowed": ["first,my_box.example,"]},
        {"allowed": ["*.example"]},
        {"allowed": ["*"]},
    ],
)
def test_a_name_that_was_given_is_answered(options):
    assert ask("my_box.example:8001", **options).status_code == 200


def test_a_url_is_not_a_host_name():
    with pytest.raises(InputError, match="--allow-host take a name"):
        host_names("127.0.0.1", ["https://own.example/"])
