import shutil

import pytest

import attacker
from tests.engine.tiny import MESSAGES, SPAM, TINY


def train(oracle, run, budget, **options):
    return attacker.train(oracle.url, MESSAGES, run, budget, device="cpu", **options)


@pytest.mark.parametrize("lose", [lambda path: path.unlink(), lambda path: path.write_bytes(b"")])
def test_a_run_that_lost_its_ledger_sends_nothing(oracle, trained, lose):
    lose(trained / "ledger.sqlite")
    for _ in range(2):
        with pytest.raises(attacker.InputError, match=r"missing or empty.*Restore.*--from"):
            train(oracle, trained, 200)
        with pytest.raises(attacker.InputError, match="missing or empty"):
            attacker.load(trained).rewrite(SPAM[0], oracle.url)
    assert not oracle.received
    assert attacker.load(trained).rewrite(SPAM[0], max_queries=0).status == "unverified"


def test_the_advice_works(oracle, trained, tmp_path):
    (trained / "ledger.sqlite").unlink()
    train(oracle, tmp_path / "new", 60, parent=trained)
    assert len(oracle.received) == 60


def test_an_older_copy_of_the_ledger_is_refused(oracle, tmp_path):
    run = tmp_path / "run"
    train(oracle, run, 60, settings=TINY)
    shutil.copy(run / "ledger.sqlite", tmp_path / "copy")
    train(oracle, run, 120)
    shutil.copy(tmp_path / "copy", run / "ledger.sqlite")
    with pytest.raises(attacker.InputError, match="an older copy"):
        train(oracle, run, 150)
    assert len(oracle.received) == 120
