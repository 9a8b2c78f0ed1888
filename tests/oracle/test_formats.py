import json
import subprocess
import sys

import pytest

from attacker.oracle.formats import BUILT_IN
from attacker.oracle.settings import FORMATS
from shared.errors import InputError
from tests.oracle.fakes import FakeOracle, numbered, spam_scores
from tests.oracle.formats import SERVERS, mock_server, ranked

TEXTS = ["free prize", 'lunch? "$texts" ${HOME} \\ {{x}} \x00 \ud800 é😀', "cheap cash"]
TWO = ("ham", "spam")


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("name", SERVERS)
def test_each_format_scores_each_text(connect, name, count):
    fake, path = mock_server(name)
    answers = connect(fake, path=path, format=name, classes=TWO).score(TEXTS[:count])
    assert [answer.verdict.scores for answer in answers] == [*map(spam_scores, TEXTS[:count])]
    assert fake.batches == [TEXTS[:count]]
    headers = fake.requests[0].headers
    assert headers["content-type"] == headers["accept"] == "application/json"
    assert headers["user-agent"].startswith("dancin/")


@pytest.mark.parametrize("name", ["kserve-v1", "kserve-v2", "mlflow"])
def test_a_telling_path_chooses_the_format(connect, name):
    fake, path = mock_server(name)
    assert connect(fake, path=path).score(["free"])[0].verdict.label == "1"


def test_a_sentence_pair_is_not_taken_for_two_winners(connect):
    fake, _ = mock_server("tei", write=lambda results: ranked(results[0]))
    answers = connect(fake, format="hf").score(["free", "lunch"])
    assert all("--oracle-format tei" in answer.detail for answer in answers)


def test_an_endpoint_that_ignores_top_k_gives_each_texts_winner(connect):
    fake, _ = mock_server("hf", write=lambda results: [ranked(result)[0] for result in results])
    answers = connect(fake, format="hf").score(["free", "lunch"])
    assert [answer.verdict.label for answer in answers] == ["spam", "ham"]


@pytest.mark.parametrize(
    ("shape", "data", "labels"),
    [
        ([2, 2], [[0.1, 0.9], [0.8, 0.2]], ["spam", "ham"]),
        ([2, 1], ["spam", "ham"], ["spam", "ham"]),
        ([2], [1, 0], ["spam", "ham"]),
        ([2, 2], [None, None, 0.8, 0.2], [None, "ham"]),
        ([2, 2], [0.1, 0.9, 0.8], [None, None]),
        ([2, 0], [], [None, None]),
    ],
)
def test_output_tensors(connect, shape, data, labels):
    outputs = [{"name": "other", "data": []}, {"name": "mine", "shape": shape, "data": data}]
    fake, path = mock_server("kserve-v2", write=lambda _: {"outputs": outputs})
    answers = connect(fake, path=path, classes=TWO, output_name="mine").score(["a", "b"])
    assert [answer.verdict and answer.verdict.label for answer in answers] == labels


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "oracle.toml").write_text(text)
        return tmp_path / "oracle.toml"

    return write


def test_a_batched_template_with_a_key_from_the_environment(connect, config, monkeypatch):
    monkeypatch.setenv("MY_KEY", 'se"cret')
    fake = FakeOracle(
        read=lambda body: [doc["body"] for doc in body["docs"] if body["key"] == 'se"cret'],
        write=lambda results: {"out": [{"p": {"spam": result["spam"]}} for result in results]},
    )
    path = config("""
        request = '{"key": "${MY_KEY}", "docs": {"$each": {"body": "$text"}}}'
        scores = "out[].p.spam"
    """)
    answers = connect(fake, config=path, classes=TWO, threshold=0.9).score(TEXTS)
    assert [answer.verdict.label for answer in answers] == ["spam", "ham", "spam"]
    assert fake.batches == [TEXTS]


def test_one_text_a_request_with_labels_beside_scores(connect, config):
    fake = FakeOracle(
        read=lambda body: [body["q"]],
        write=lambda results: {"names": list(results[0]), "p": list(results[0].values())},
    )
    path = config(json.dumps({"request": {"q": "$text"}, "labels": "names", "scores": "p"}))
    answers = connect(fake, config=path).score(numbered(6))
    assert [answer.verdict.scores for answer in answers] == [*map(spam_scores, numbered(6))]
    assert len(fake.batches) == 6


def test_an_expression_that_finds_nothing_is_an_error(connect, config):
    path = config('request = {texts = "$texts"}\nscores = "results"')
    assert "`results` found no results" in connect(config=path).score(["a"])[0].detail


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('request = {q = "Rate: $texts"}\nscores = "p"', "whole JSON value"),
        ('request = {a = "$text", b = "$texts"}\nscores = "p"', "either"),
        ("request = '{\"q\": $text}'\nscores = 'p'", "not JSON"),
        ('request = {q = "$text", d = 2026-01-01}\nscores = "p"', "date"),
        ('request = {q = "$text"}', "needs `scores` or `labels`"),
        ('request = {q = "$text"}\nscores = "p[["', "Parse error"),
        ('request = {q = "$text"}\nscore = "p"', "score: Extra"),
        ('request = {q = "$text", k = "${UNSET_KEY}"}\nscores = "p"', "UNSET_KEY"),
        ("version = 2", "version 2"),
        ("request: yaml", "line 1"),
    ],
)
def test_a_bad_config_names_its_cause(connect, config, text, cause):
    with pytest.raises(InputError, match=cause):
        connect(config=config(text))


def test_the_client_needs_no_torch():
    code = "import sys, attacker.oracle.detect; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_settings_import_no_client():
    code = (
        "import sys, attacker.oracle.settings; sys.exit(bool({'httpx', 'numpy'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_settings_name_every_built_in_format():
    assert BUILT_IN.keys() == FORMATS.keys()
