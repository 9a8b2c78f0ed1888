"""No test, nor a process that one starts, may contact the publishers of the known corpora."""

import os
from collections.abc import Generator

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup() -> Generator[None, object, object]:
    """Set after every fixture, since some clear the environment."""
    try:
        return (yield)
    finally:
        os.environ["DANCIN_DATA_OFFLINE"] = "1"
