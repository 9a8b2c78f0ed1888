import pytest

from tests.paraphraser import toys


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The settings of the tiny paraphraser."""
    return toys.write_models(tmp_path_factory.mktemp("paraphraser"))
