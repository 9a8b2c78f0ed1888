"""The client against the real oracle service."""

import httpx
import numpy as np
import pytest

from attacker.core.errors import OracleError
from oracle_service.service.app import create_app
from oracle_service.service.settings import ServiceSettings
from tests.oracle.fakes import numbered, spam_scores


class Filter:
    classes = ("ham", "spam")

    def probabilities(self, texts):
        return np.array([list(spam_scores(text).values()) for text in texts])


def service(**settings):
    return create_app(Filter(), ServiceSettings(**settings))


def test_the_default_variable_holds_its_key(connect, monkeypatch):
    app = service(api_key="open-sesame")
    with pytest.raises(OracleError, match="401"):
        connect(app).score(["a"])
    monkeypatch.setenv("DANCIN_ORACLE_API_KEY", "open-sesame\n")
    assert connect(app).score(["a"])[0].verdict.scores == spam_scores("a")


def test_its_size_limits_fail_only_the_text_that_breaks_them(connect):
    oracle = connect(service(max_batch=4, max_text_chars=50, max_body_bytes=120))
    *short, long = oracle.score([*numbered(40), "x" * 51])
    assert [answer.verdict.scores for answer in short] == [*map(spam_scores, numbered(40))]
    assert "51 characters" in long.detail


def test_its_budget_ends_ours(connect):
    oracle = connect(service(budget=5), 100, batch_size=2, concurrency=1)
    assert [answer.missing for answer in oracle.score(numbered(9))] == [None] * 4 + ["budget"] * 5
    usage = httpx.get(oracle.connection.settings.url.replace("/score", "/usage"), trust_env=False)
    assert (usage.json()["queries"], oracle.remaining) == (4, 0)
