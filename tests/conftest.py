"""Keep every test, and each process that it starts, apart from the developer's own settings."""

import os
import signal

import pytest

KEPT = {"DANCIN_DATA_DIR", "DANCIN_SERVERS_DIR"}


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [*os.environ]:
            if name.startswith("DANCIN_") and name not in KEPT:
                patch.delenv(name)
        patch.setenv("DANCIN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("DANCIN_DATA_OFFLINE", "1")  # No test may contact the corpora's publishers.
        yield


def pytest_configure():
    """A shell's background jobs ignore Ctrl-C, and the processes under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")
