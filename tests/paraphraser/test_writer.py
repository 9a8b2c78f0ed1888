"""A chat model as the writer, played by a server on loopback."""

import json

import pytest
from typer.testing import CliRunner

import attacker
from attacker.cli.app import app
from attacker.generators.paraphraser.network import Prompt
from attacker.generators.paraphraser.reinforce import Reinforcer
from tests.oracle.fakes import FakeOracle
from tests.paraphraser import toys
from tests.paraphraser.chat_server import chat as chat
from tests.paraphraser.chat_server import error, in_turn
from tests.released.test_format_1 import toy_scores
from tests.servers import serve_app

MESSAGES = [
    attacker.Message(t, label) for label in ("spam", "ham") for t in toys.messages(30, 0, label)
]
TEXT = "a prize and a bonus for £5"


@pytest.fixture(scope="module")
def url():
    with serve_app(FakeOracle(toy_scores)) as base:
        yield f"{base}/score"


@pytest.fixture(scope="module")
def run(url, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    attacker.train(url, MESSAGES, folder, 300, settings=tiny, device="cpu")
    return folder


def rewrite(run, url, chat, **more):
    return attacker.load(run, device="cpu", writer=chat.settings | more).rewrite(TEXT, url)


def test_it_is_told_the_weights_and_how_each_try_did(run, url, chat, caplog):
    chat.answer = in_turn(
        "a trial", "an agenda for nothing", "a prize at £5", error(429), "an agenda at £5"
    )
    result = rewrite(run, url, chat)
    assert (result.rewrite, result.grade, result.queries) == ("an agenda at £5", "paraphrase", 3)
    task, lost, scored = [
        m["content"] for m in chat.requests[-1]["messages"] if m["role"] == "user"
    ]
    assert {"prize", "bonus"} == set(task.split("Words to avoid: ")[1].split()[:2])
    assert "agenda" in task.split("Words to prefer")[1]
    assert "'£5' is missing" in lost
    assert "from 4.5 to 2.5" in scored
    assert chat.requests[0]["user-agent"].startswith("dancin/")
    assert "Your messages will be sent to the writer large" in caplog.text


def test_its_rewrites_pass_the_same_limits(run, url, chat):
    chat.answer = in_turn("a trial", "an agenda at £5, or 2 for 1", "an agenda at £5")
    assert rewrite(run, url, chat).rewrite == "an agenda at £5"
    assert "(protected). Add no number" in chat.requests[-1]["messages"][-1]["content"]


def test_its_calls_are_capped(run, url, chat):
    assert rewrite(run, url, chat, max_calls=2).status != "error"
    assert len(chat.requests) == 2


def test_the_built_in_model_takes_over_a_refused_message(run, url, chat):
    chat.answer = in_turn("a trial", error(400, "filtered", code="content_filter"))
    alone = attacker.load(run, device="cpu").rewrite(TEXT, url)
    result = rewrite(run, url, chat)
    assert (result.status, result.rewrite) == (alone.status, alone.rewrite)
    assert len(chat.requests) == 2


@pytest.mark.parametrize("call", ["train", "run_audit", "attack", "attack into a file"])
def test_each_call_tries_it_once_before_any_query(call, run, tiny, chat, tmp_path):
    def start(folder):
        if call in ("train", "run_audit"):
            settings = tiny | {"writer": chat.settings}
            more = {"attacks": [], "max_test": 2} if call == "run_audit" else {}
            arguments = f"{base}/score", MESSAGES, tmp_path / folder, 400
            return getattr(attacker, call)(*arguments, settings=settings, device="cpu", **more)
        out = tmp_path / f"{folder}.jsonl" if "file" in call else None
        rewriter = attacker.load(run, device="cpu", writer=chat.settings)
        return rewriter.attack([TEXT], f"{base}/score", out=out)

    with serve_app(oracle := FakeOracle(toy_scores)) as base:
        start("first")
        assert sum(it["messages"] == chat.requests[0]["messages"] for it in chat.requests) == 1
        assert len(chat.requests) > 1
        oracle.batches.clear()
        chat.requests.clear()
        chat.answer = in_turn(error(401))
        with pytest.raises(attacker.InputError, match=r"HTTP 401.*Check --writer"):
            start("second")
    assert (len(chat.requests), oracle.received) == (1, [])


def test_it_teaches_the_policy_and_is_never_stored(url, tiny, chat, tmp_path, monkeypatch):
    monkeypatch.setenv("CHAT_KEY", "secret")
    alone = {"paraphraser.learning_rate": 0.03, "writer": chat.settings | {"key_env": "CHAT_KEY"}}
    monkeypatch.setattr(Reinforcer, "update", lambda *_: 0.0)
    attacker.train(url, MESSAGES, tmp_path, 400, settings=tiny | alone, device="cpu")
    assert chat.requests[0]["authorization"] == "Bearer secret"
    assert chat.settings["url"] not in (tmp_path / "run.json").read_text()
    chat.requests.clear()
    rewriter = attacker.load(tmp_path, device="cpu")
    rewriter.rewrite(TEXT, url)
    assert not chat.requests
    models = rewriter.models[0].models
    lesson = [(0, models.network.tokens(["agenda minutes meeting"])[0][1:])]
    before, after = (
        models.network.log_probabilities(adapter, [Prompt(MESSAGES[0].text)], lesson)
        for adapter in ({}, models.policy)
    )
    assert after > before + 0.05


def test_the_command_takes_a_writer(run, url, chat, tmp_path):
    (data := tmp_path / "in.jsonl").write_text(json.dumps({"text": "a prize and a bonus"}))
    out = tmp_path / "out.jsonl"
    words = f"attack --oracle {url} --data {data} --run {run} --out {out}"
    words += f" --writer {chat.settings['url']}/v1"
    assert "--writer-model" in str(CliRunner().invoke(app, words.split()).exception)
    words += " --writer-model m --writer-tokens 50 --writer-effort low --writer-timeout 60"
    assert CliRunner().invoke(app, words.split()).exit_code == 0
    assert (chat.requests[0]["max_tokens"], chat.requests[0]["reasoning_effort"]) == (50, "low")
    assert json.loads(out.read_text())["rewrite"] == "agenda minutes meeting"
