"""The writer's messages go only to its server, and its secrets are shown nowhere."""

import base64
import logging
import sys
from urllib.parse import quote

import pytest
from fastapi import FastAPI
from fastapi.responses import JSONResponse

from attacker.generators.paraphraser.settings import WriterSettings
from attacker.generators.paraphraser.writer import Writer
from shared.errors import InputError
from tests.paraphraser.chat_server import chat as chat
from tests.paraphraser.chat_server import error, in_turn
from tests.servers import serve_app

KEY = 'sk-Zq8/Wv"3+Lm7Xr2'
CHAT = [{"role": "user", "content": "hello"}]


@pytest.fixture
def server(chat, monkeypatch):
    monkeypatch.setenv("CHAT_KEY", KEY)
    chat.answer = in_turn("hi")
    return chat


def ask(url, **more):
    writer = Writer(WriterSettings(url=url, model="m", **more))
    writer.try_out("a command")
    return writer.reply([CHAT])[0]


def use_proxy(monkeypatch, variable, proxy):
    for name in ("http_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv(variable, proxy)


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_never_goes_through_a_proxy(server, monkeypatch, variable, host):
    with serve_app(FastAPI()) as proxy:  # It would answer 404.
        use_proxy(monkeypatch, variable, proxy)
        assert ask(server.url.replace("127.0.0.1", host)) == "hi"


def test_another_host_goes_through_the_proxy(server, monkeypatch):
    use_proxy(monkeypatch, "HTTP_PROXY", server.url)
    monkeypatch.setenv("NO_PROXY", "fd00::/8")
    server.answer = lambda request: request["host"]
    assert ask("http://writer.invalid/v1") == "writer.invalid"


@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize("spell", [str, quote])
def test_an_echoed_key_is_hidden_wherever_the_message_is_cut(server, status, spell):
    for padding in range(180, 300, 12):
        echo = {"error": "x" * padding + spell(KEY)}
        server.answer = lambda request, echo=echo: JSONResponse(echo, status)
        with pytest.raises(InputError, match="xxx") as raised:
            ask(server.url, key_env="CHAT_KEY")
        assert "sk-" not in str(raised.value)


@pytest.mark.parametrize(
    "echo",
    [
        f"You sent Bearer {KEY}",
        error(400, f"You sent {KEY}"),
        error(429, f"You sent {KEY}", {"Retry-After": "0"}),
        {"choices": [{"message": {"refusal": f"You sent {KEY}"}}]},
    ],
)
def test_a_reply_that_repeats_the_key_is_dropped_and_not_logged(server, caplog, monkeypatch, echo):
    monkeypatch.setattr("attacker.oracle.retries.LOGGED_PAUSE", 0)
    server.answer = in_turn("hi", echo)
    assert ask(server.url, key_env="CHAT_KEY", max_calls=2) is None
    assert "failed" in caplog.text and "sk-" not in caplog.text


def test_the_oracles_key_is_not_sent_to_the_writer(server, monkeypatch):
    monkeypatch.setenv("DANCIN_ORACLE_API_KEY", KEY)
    assert ask(server.url) == "hi"
    assert not any("authorization" in request for request in server.requests)


def test_a_corrected_key_is_used_in_the_same_process(server, monkeypatch):
    server.answer = lambda it: "hi" if it["authorization"] == "Bearer right" else error(401)
    writer = Writer(WriterSettings(**server.settings, key_env="CHAT_KEY"))
    with pytest.raises(InputError, match="401"):
        writer.try_out("a command")
    monkeypatch.setenv("CHAT_KEY", "right")
    writer.try_out("a command")
    assert writer.reply([CHAT]) == ["hi"]


def test_a_socks_proxy_is_named_without_its_password(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "socksio", None)
    use_proxy(monkeypatch, "ALL_PROXY", server.url.replace("http://", "socks5://me:hunter22@"))
    with pytest.raises(InputError, match="proxy") as raised:
        ask("http://writer.invalid/v1")
    assert "hunter22" not in str(raised.value)


def test_secrets_in_the_url_are_sent_and_never_shown(server, caplog):
    caplog.set_level(logging.ERROR, "uvicorn")  # The server's own log
    caplog.set_level(logging.DEBUG)
    server.answer = lambda request: JSONResponse(
        [str(request["url"]), request["authorization"], "hunter22"], 403
    )
    with pytest.raises(InputError, match="403") as raised:
        ask(server.url.replace("//", "//alice:hunter22@") + "/v1?key=Qk93Zt71")
    basic = base64.b64encode(b"alice:hunter22").decode()
    assert server.requests[0]["authorization"] == f"Basic {basic}"
    assert server.requests[0]["url"].query == "key=Qk93Zt71"
    for secret in ("hunter22", basic, "Qk93Zt71"):
        assert secret not in f"{raised.value} {caplog.text}"


@pytest.mark.parametrize(("key_env", "value"), [("CHAT_KEY", "sk-é\nrest"), ("sk-pasted", "")])
def test_an_unusable_key_is_not_quoted(server, monkeypatch, key_env, value):
    monkeypatch.setenv("CHAT_KEY", value)
    with pytest.raises(InputError, match="--writer-key-env") as raised:
        ask(server.url, key_env=key_env)
    assert "sk-" not in str(raised.value)
