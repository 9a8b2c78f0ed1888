import pytest

from attacker.generators.paper.autoencoder import pretrain
from tests.paper.toy import TINY, toy_task


@pytest.fixture(scope="session")
def autoencoder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DANCIN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        return pretrain(toy_task(), TINY)
