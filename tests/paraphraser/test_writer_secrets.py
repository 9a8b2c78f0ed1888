"""The writer's messages go only to its server, and its secrets are shown nowhere."""

import base64
import logging
from urllib.parse import quote

import pytest
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from attacker.generators.paraphraser.settings import WriterSettings
from attacker.generators.paraphraser.writer import Writer
from shared.errors import InputError
from tests.servers import serve_app

KEY = 'sk-Zq8/Wv"3+Lm7Xr2'
CHAT = [{"role": "user", "content": "hello"}]


def completion(content):
    return {"choices": [{"message": {"content": content}}]}


@pytest.fixture
def server(monkeypatch):
    """Answers any POST, also as a proxy, with `answer(request)`."""
    monkeypatch.setenv("CHAT_KEY", KEY)
    app = FastAPI()
    it = app.state
    it.requests, it.answer = [], lambda request: completion("hi")

    @app.post("{path:path}")
    async def complete(request: Request):
        it.requests.append(request)
        return it.answer(request)

    with serve_app(app) as it.url:
        yield it


def ask(url, **more):
    return Writer(WriterSettings(url=url, model="m", **more)).reply([CHAT])[0]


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
    server.answer = lambda request: completion(request.headers["host"])
    assert ask("http://writer.invalid/v1") == "writer.invalid"


@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize("spell", [str, quote])
def test_an_echoed_key_is_hidden_wherever_the_message_is_cut(server, status, spell):
    for padding in range(180, 300, 12):
        echo = {"error": "x" * padding + spell(KEY)}
        server.answer = lambda request, echo=echo: JSONResponse(echo, status)
        with pytest.raises(InputError, match="xxx") as error:
            ask(server.url, key_env="CHAT_KEY")
        assert "sk-" not in str(error.value)


def test_a_rewrite_that_repeats_the_key_is_dropped(server):
    server.answer = lambda request: completion(f"You sent {request.headers['authorization']}")
    assert ask(server.url, key_env="CHAT_KEY") is None


def test_secrets_in_the_url_are_sent_and_never_shown(server, caplog):
    caplog.set_level(logging.ERROR, "uvicorn")  # The server's own log
    caplog.set_level(logging.DEBUG)
    server.answer = lambda request: JSONResponse(
        [str(request.url), request.headers["authorization"], "hunter22"], 403
    )
    with pytest.raises(InputError, match="403") as error:
        ask(server.url.replace("//", "//alice:hunter22@") + "/v1?key=Qk93Zt71")
    basic = base64.b64encode(b"alice:hunter22").decode()
    assert server.requests[0].headers["authorization"] == f"Basic {basic}"
    assert server.requests[0].query_params["key"] == "Qk93Zt71"
    for secret in ("hunter22", basic, "Qk93Zt71"):
        assert secret not in f"{error.value} {caplog.text}"


@pytest.mark.parametrize(("key_env", "value"), [("CHAT_KEY", "sk-é\nrest"), ("sk-pasted", "")])
def test_an_unusable_key_is_not_quoted(server, monkeypatch, key_env, value):
    monkeypatch.setenv("CHAT_KEY", value)
    with pytest.raises(InputError, match="--writer-key-env") as error:
        ask(server.url, key_env=key_env)
    assert "sk-" not in str(error.value)
