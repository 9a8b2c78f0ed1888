"""The chat format against llama.cpp's server."""

import json
import math

import httpx
import pytest

from attacker.cli.oracles import probe_oracle
from attacker.core.scoring import Goal
from attacker.oracle.client import open_oracle
from attacker.oracle.settings import OracleSettings
from tests.real_servers.llama import CONTEXT_TOKENS
from tests.real_servers.llama import llama as llama

pytestmark = pytest.mark.servers

CLASSES = ("negative", "positive")
EXAMPLES = {
    "I hated this film.": "negative",
    "I loved this film.": "positive",
    "Wonderful and fun.": "positive",
    "Terrible and boring.": "negative",
}
REVIEWS = ["A wonderful film, I loved it.", "A terrible film, I hated it."]


def conversation(text):
    turns = [("system", "Say whether the review is positive or negative. Answer with one word.")]
    for review, label in EXAMPLES.items():
        turns += [("user", f"Review: {review}"), ("assistant", label)]
    turns.append(("user", f"Review: {text}"))
    return [{"role": role, "content": content} for role, content in turns]


@pytest.fixture
def classifier(llama, tmp_path):
    def settings(**request):
        prompt = tmp_path / "prompt.json"
        prompt.write_text(json.dumps({"messages": conversation("$text"), **request}))
        url = f"{llama}/chat/completions"
        return OracleSettings(url=url, prompt=prompt, classes=CLASSES, timeout=120, concurrency=1)

    return settings


@pytest.fixture
def ask(classifier, tmp_path):
    def answers(texts, **request):
        with open_oracle(classifier(**request), tmp_path / "ledger.sqlite", "test", 20) as oracle:
            return oracle.score(texts)

    return answers


def test_verdicts_and_log_odds_are_the_servers_own(llama, ask):
    verdicts = [answer.verdict for answer in ask(REVIEWS, cache_prompt=False)]
    assert [verdict.label for verdict in verdicts] == ["positive", "negative"]
    request = {"messages": conversation(REVIEWS[0]), "max_tokens": 1, "logprobs": True}
    request |= {"temperature": 0, "top_logprobs": 20, "cache_prompt": False}
    reply = httpx.post(f"{llama}/chat/completions", json=request, timeout=120, trust_env=False)
    rivals = reply.json()["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
    negative, positive = (
        sum(math.exp(it["logprob"]) for it in rivals if it["token"].strip().lower() == name)
        for name in CLASSES
    )
    expected = pytest.approx(math.log(positive / negative), abs=0.1)  # less such tokens as "pos"
    assert verdicts[0].exact and Goal("positive").margin(verdicts[0]) == expected


def test_without_log_probabilities_the_word_is_a_bare_label(ask):
    (answer,) = ask(REVIEWS[:1], logprobs=False)
    assert (answer.verdict.scores, answer.verdict.exact) == ({"positive": 1.0}, False)


def test_a_label_within_json(ask):
    schema = {"type": "object", "properties": {"is": {"enum": CLASSES}}, "required": ["is"]}
    shape = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": schema}}
    (answer,) = ask(REVIEWS[:1], response_format=shape, max_tokens=32)
    assert answer.verdict.scores.keys() == set(CLASSES), answer


def test_another_answer_and_too_long_a_text_are_errors(ask):
    story = [{"role": "user", "content": "Tell a story about $text"}]
    assert "not one of" in ask(["a cat"], messages=story)[0].detail
    assert "context size" in ask(["a long review " * CONTEXT_TOKENS])[0].detail


def test_the_probe_knows_it_by_its_path(classifier):
    found = probe_oracle(classifier(grammar='root ::= "positive" | "negative"'), [], 8)
    assert (found.settings.format, found.diagnosis.problems) == ("chat", ())
    assert found.example.verdict.label in found.example.answer
