"""torch is optional: help and scans never import it, and training misses it before any query."""

import subprocess
import sys

import pytest

import attacker
from tests.engine.tiny import MESSAGES
from tests.oracle.fakes import FakeOracle
from tests.servers import serve_app

LIGHT_IMPORTS = """
import sys
import attacker.generators.settings, attacker.models.devices
import attacker.text.negation, attacker.text.passages, attacker.text.protection
assert not {"numpy", "torch", "transformers"} & sys.modules.keys()
import attacker.engine.presets
assert not {"torch", "transformers"} & sys.modules.keys()
"""


def test_settings_devices_and_text_import_no_heavy_package():
    subprocess.run([sys.executable, "-c", LIGHT_IMPORTS], check=True)


@pytest.mark.parametrize("package", ["torch", "transformers"])
@pytest.mark.parametrize("command", ["train", "run_audit"])
def test_a_missing_package_costs_no_query(package, command, tmp_path, monkeypatch):
    start = getattr(attacker, command)
    with serve_app(oracle := FakeOracle()) as base, monkeypatch.context() as patch:
        patch.setitem(sys.modules, package, None)
        with pytest.raises(ModuleNotFoundError) as raised:
            start(f"{base}/score", MESSAGES, tmp_path / "run", 1000, device="cpu")
    assert raised.value.name == package
    assert not oracle.received
