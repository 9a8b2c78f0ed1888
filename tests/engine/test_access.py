"""Who may use a service: the checks that both servers make at start-up."""

from types import SimpleNamespace

import pytest

from shared.errors import InputError
from shared.web import check_access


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
