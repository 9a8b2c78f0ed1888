import pytest

from attacker.core.scoring import Goal
from tests.editor import toys


@pytest.fixture(scope="session")
def settings(tmp_path_factory):
    return toys.write_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def trained(settings):
    learner = toys.new_learner(settings, Goal("spam"))
    toys.train(learner, toys.WordOracle(500), 500)
    return learner
