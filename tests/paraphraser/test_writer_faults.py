"""The writer with reasoning models, thinking models, and servers that refuse or throttle."""

import asyncio
import socket
import time
from types import SimpleNamespace

import pytest

from attacker.generators.paraphraser.settings import WriterSettings
from attacker.generators.paraphraser.writer import HOPELESS, Writer
from shared.errors import InputError
from tests.oracle.fakes import closed_port_url
from tests.paraphraser.chat_server import chat as chat
from tests.paraphraser.chat_server import completion, error, in_turn


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The pacer's clock, which a pause moves on at once."""
    it = SimpleNamespace(now=0.0, monotonic=lambda: it.now, time=time.time)

    async def sleep(seconds):
        it.now += seconds + 1e-9

    monkeypatch.setattr("attacker.oracle.pacing.time", it)
    monkeypatch.setattr(
        "attacker.oracle.pacing.asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep})
    )
    return it


def tried(chat, **more):
    writer = Writer(WriterSettings(**chat.settings | more))
    writer.try_out("a command")
    return writer


def ask(writer, *texts):
    system = {"role": "system", "content": "Rewrite."}
    return writer.reply([[system, {"role": "user", "content": text}] for text in texts])


def said(request):
    return request["messages"][-1]["content"]


def reasoning_model(request):
    if "max_tokens" in request:
        return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
    if "temperature" in request:
        return error(400, "Only the default (1) value is supported.", param="temperature")
    if request["messages"][0]["role"] == "system":
        return error(400, "System role not supported")
    if request.get("reasoning_effort") not in (None, "low"):
        return error(400, "Unsupported value", param="reasoning_effort")
    return said(request)


def test_the_request_adapts_once_to_what_the_server_names(chat):
    chat.answer = reasoning_model
    writer = tried(chat, max_tokens=3000, reasoning_effort="low")
    assert ask(writer, "a", "b") == ["Rewrite.\n\na", "Rewrite.\n\nb"]
    assert len(chat.requests) == writer.calls == 4 + 2
    last = chat.requests[-1]
    assert (last["max_completion_tokens"], last["reasoning_effort"]) == (3000, "low")


def test_the_users_own_setting_is_never_dropped(chat):
    chat.answer = reasoning_model
    with pytest.raises(InputError, match="reasoning_effort: Unsupported value"):
        tried(chat, reasoning_effort="lowest")


def test_an_error_that_quotes_a_message_changes_no_request(chat):
    chat.answer = lambda it: error(400, said(it)) if "temperature" in said(it) else "fine"
    writer = tried(chat)
    assert ask(writer, "the temperature") + ask(writer, "a") == [None, "fine"]
    assert (len(chat.requests), chat.requests[-1]["temperature"]) == (3, 0)


@pytest.mark.parametrize(
    "content",
    [
        "<think>Hm.</think>\n\nHello",
        "Hm. </think> Well.</think>Hello",
        "[THINK]Hm.[/THINK]Hello",
        [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Hello"}],
    ],
)
def test_thoughts_are_no_part_of_a_rewrite(chat, content):
    chat.answer = in_turn(completion(content))
    assert ask(tried(chat), "a") == ["Hello"]


@pytest.mark.parametrize("thoughts", [None, "<think>Hm", "Hm"])
def test_a_model_that_thinks_is_held_only_to_the_users_cap(chat, thoughts):
    chat.answer = lambda it: completion(thoughts, "length") if "max_tokens" in it else "Hello"
    assert ask(tried(chat), "a") == ["Hello"]
    assert [it.get("max_tokens") for it in chat.requests] == [1024, None, None]
    with pytest.raises(InputError, match=r"--writer-tokens.*--writer-effort"):
        tried(chat, max_tokens=2000)


@pytest.mark.parametrize(("trial", "thoughts"), [("Hi", ""), ("Hm</think>Hi", "Hm")])
def test_so_is_one_that_thought_little_in_the_trial(chat, trial, thoughts):
    chat.answer = in_turn(trial)
    writer = tried(chat)
    chat.answer = lambda it: completion(thoughts, "length") if "max_tokens" in it else "Hello"
    assert ask(writer, *"abcdef") == ["Hello"] * 6


@pytest.mark.parametrize(
    ("answer", "cause", "calls"),
    [
        (error(400, "The prompt was filtered", code="content_filter"), "filtered", 1),
        (error(400, "request exceeds the available context size"), "context size", 1),
        (error(403, "Your input was flagged"), "flagged", 1),
        (error(413), "HTTP 413", 1),
        (error(500), "HTTP 500", 4),
        (error(504), "HTTP 504", 4),
        (completion("Half a", "content_filter"), "content filter", 1),
        (completion("on and on", "length"), "ran out of tokens", 1),
        (completion(""), "empty", 1),
        ({"choices": []}, "no chat completion", 1),
        (None, "--writer-timeout", 1),
    ],
)
def test_one_unusable_reply_is_counted_and_spoils_no_other(chat, caplog, answer, cause, calls):
    chat.answer = lambda it: answer if said(it) == "b" else said(it)
    writer = tried(chat, timeout=2 if answer is None else 120)
    assert ask(writer, *"abcdef") == ["a", None, *"cdef"]
    assert (writer.usable, writer.unusable, writer.calls) == (5, 1, 6 + calls)
    assert "usable, 1 not" in caplog.text and cause in caplog.text
    assert chat.requests[-1]["max_tokens"] == 1024


def test_it_stops_if_no_reply_is_usable_and_else_only_warns(chat, caplog):
    chat.answer = lambda it: error(400, "filtered") if said(it) == "a" else "fine"
    with pytest.raises(InputError, match=f"none of its {HOPELESS} replies.*filtered"):
        ask(tried(chat), *"a" * 100)
    caplog.clear()
    writer = tried(chat)
    assert ask(writer, "b") + ask(writer, *"a" * 64) == ["fine", *[None] * 64]
    assert caplog.text.count("filtered") == 7 and "1 usable, 64 not" in caplog.text


@pytest.mark.parametrize(
    "refusal",
    [
        error(429),
        error(429, headers={"retry-after-ms": "20"}),
        error(429, headers={"Retry-After": "61"}),
        error(503, "Loading model"),
    ],
)
def test_a_minute_of_throttling_or_loading_is_waited_out(chat, clock, refusal):
    chat.answer = lambda it: refusal if clock.now < 60 else said(it)
    writer = tried(chat)
    end = clock.now + 60
    chat.answer = lambda it: refusal if clock.now < end else said(it)
    assert ask(writer, *"abcdef") == [*"abcdef"]
    assert writer.calls == len(chat.requests) < 120


def test_the_wait_that_the_server_names_is_kept(chat, clock):
    chat.answer = in_turn(error(429, headers={"retry-after-ms": "7500", "Retry-After": "8"}), "Hi")
    tried(chat)
    assert clock.now == pytest.approx(7.5)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (error(503), "HTTP 503: not now"),
        (error(429, headers={"Retry-After": "3600"}), "a wait of 3,600 s"),
        (error(429, "No credit", code="insufficient_quota"), "No credit"),
        (error(401), "HTTP 401: not now"),
        (error(404, "No such model"), "No such model"),
    ],
)
def test_a_lasting_fault_stops_it_without_the_oracles_advice(chat, answer, cause):
    chat.answer = in_turn("a trial", answer)
    with pytest.raises(InputError, match=f"The writer at {chat.url} .*{cause}\\. Check --writer"):
        ask(tried(chat), *"abcdef")


def test_retries_count_towards_the_cap_on_calls(chat):
    chat.answer = in_turn("a trial", error(429))
    assert ask(tried(chat, max_calls=6), *"abcdef") == [None] * 6
    assert ask(tried(chat, max_calls=0), "a") == [None]
    assert len(chat.requests) == 6


def test_a_wrong_address_is_not_waited_for(chat, clock, caplog):
    with socket.socket() as unheard, pytest.raises(InputError, match="connection refused"):
        tried(chat, url=closed_port_url(unheard))
    assert clock.now < 5 and "next try" not in caplog.text
