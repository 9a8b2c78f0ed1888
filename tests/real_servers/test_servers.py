import json
import subprocess
import sys

import pytest

from attacker.core.errors import OracleError
from attacker.oracle.client import open_oracle
from attacker.oracle.settings import OracleSettings

pytestmark = pytest.mark.servers
CLASSES = ("ham", "spam")


@pytest.fixture
def ask(tmp_path):
    def score(url, texts, **options):
        settings = OracleSettings(url=url, **options)
        with open_oracle(settings, tmp_path / "ledger.sqlite", "test", 100) as oracle:
            return oracle.score(list(texts), fresh=True)

    return score


def check_probabilities(ask, url, expected, **options):
    for batch_size in (1, 2, 32):
        answers = ask(url, expected, classes=CLASSES, batch_size=batch_size, **options)
        for answer, row in zip(answers, expected.values(), strict=True):
            wanted = dict(zip(CLASSES, row, strict=True))
            assert answer.verdict.scores == pytest.approx(wanted, rel=1e-9, abs=0)


def check_labels(ask, url, expected, **options):
    verdicts = [answer.verdict for answer in ask(url, expected, **options)]
    assert [v.label for v in verdicts] == [CLASSES[spam > ham] for ham, spam in expected.values()]
    assert not any(verdict.exact for verdict in verdicts)


def probe(url):
    command = [sys.executable, "-m", "attacker", "probe", "--oracle", url, "--json"]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return found["format"], found["answers"]


def test_mlflow_probabilities(mlflow, ask):
    serve, expected = mlflow
    with serve("probabilities") as url:
        check_probabilities(ask, url, expected)
        assert probe(url) == ("mlflow", "probabilities")
        # Given a table, a bare vectorizer scores the column's name: once, and with status 200.
        answers = ask(url, expected, input_name="text")
        assert all("wrong count" in answer.detail for answer in answers)


def test_mlflow_labels(mlflow, ask):
    serve, expected = mlflow
    with serve("labels") as url:
        check_labels(ask, url, expected)
        assert probe(url) == ("mlflow", "label only")


def test_mlflow_table(mlflow, ask):
    serve, expected = mlflow
    with serve("table") as url:
        check_probabilities(ask, url, expected, input_name="body")
        assert "HTTP 400" in ask(url, ["free"])[0].detail


def test_mlserver_probabilities(mlserver, ask):
    check_probabilities(ask, *mlserver)
    assert probe(mlserver[0]) == ("kserve-v2", "probabilities")


def test_mlserver_labels(mlserver, ask):
    check_labels(ask, *mlserver, output_name="predict")


def test_mlserver_errors(mlserver, ask):
    url, _ = mlserver
    assert "HTTP 400" in ask(url, ["free"], output_name="nothing")[0].detail
    with pytest.raises(OracleError, match="404"):
        ask(url.replace("/spam/", "/other/"), ["free"])
