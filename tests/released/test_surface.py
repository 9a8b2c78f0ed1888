"""A program written against a release keeps working. Never change a stored surface."""

import json
from pathlib import Path
from unittest.mock import MagicMock

import pytest

from attacker.service.app import create_app as attacker_app
from oracle_service.service.app import create_app as oracle_app
from oracle_service.service.settings import ServiceSettings
from tests.released.surface import surface


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("surface-*.json")), ids=lambda p: p.stem
)
def test_every_released_name_argument_flag_and_variable_is_still_there(stored):
    assert set(json.loads(stored.read_text())) - set(surface()) == set()


def test_every_released_route_is_still_there():
    def routes(app):
        return {
            f"{verb} {path}" for path, verbs in app.openapi()["paths"].items() for verb in verbs
        }

    both = {"get /health", "get /usage"}
    assert routes(oracle_app(MagicMock(), ServiceSettings())) >= {*both, "post /score"}
    attacks = {"post /attack", "post /attack/batch", "get /metrics"}
    assert routes(attacker_app(MagicMock())) >= both | attacks
