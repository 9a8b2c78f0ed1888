"""A chat server on loopback. Import `chat` to use it as a fixture."""

import itertools

import pytest
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from attacker.generators.paraphraser.writer import writer_for
from tests.servers import serve_app


def completion(content, ending="stop"):
    return {"choices": [{"message": {"content": content}, "finish_reason": ending}]}


def error(status, message="not now", headers=None, **more):
    return JSONResponse({"error": {"message": message, **more}}, status, headers)


def in_turn(*answers):
    """Give these answers in turn, and then the last again."""
    turns = itertools.chain(answers, itertools.repeat(answers[-1]))
    return lambda request: next(turns)


@pytest.fixture
def chat():
    """Answers any POST, also as a proxy, with `answer(request)`. A string is a model's reply.

    A request is a dict of the body's fields, the headers and the `url`.
    """
    server = FastAPI()
    it = server.state
    it.requests, it.answer = [], in_turn("agenda minutes meeting")

    @server.post("{path:path}")
    async def complete(request: Request):
        it.requests.append({**await request.json(), **request.headers, "url": request.url})
        if (answer := it.answer(it.requests[-1])) is None:
            await request.receive()  # It hangs until the client leaves.
            return Response()
        return completion(answer) if isinstance(answer, str) else answer

    writer_for.cache_clear()
    with serve_app(server) as it.url:
        it.settings = {"url": it.url, "model": "large"}
        yield it
