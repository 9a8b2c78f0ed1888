"""A counting oracle that injects faults. Serve it with `tests.servers.serve_app`."""

import asyncio
import json
import math
from collections import deque

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

SPAMMY = ("free", "prize", "win", "cash", "cheap", "claim", "offer")


def spam_scores(text):
    """Spam if the text holds a word of SPAMMY. Longer texts lean a little towards ham."""
    log_odds = 4.0 * sum(word in text.lower() for word in SPAMMY) - 2 - math.tanh(len(text) / 97)
    return {"ham": 1 / (1 + math.exp(log_odds)), "spam": 1 / (1 + math.exp(-log_odds))}


class FakeOracle:
    """Answers a POST to any path, in the native format unless `read` and `write` say otherwise.

    A fault is a function from the request's texts to a response, or to None for a normal answer.
    `faults` are used up, one a request. After them, `always` sees every request.
    """

    def __init__(self, score=spam_scores, *, faults=(), always=None, read=None, write=None):
        self.score, self.faults, self.always = score, deque(faults), always
        self.read = read or (lambda body: body["texts"])
        self.write = write or (lambda results: {"scores": results})
        self.batches, self.requests = [], []
        self.latency = 0.0
        self.most_in_flight = self._in_flight = 0

    @property
    def received(self):
        """Every text that arrived, answered or not."""
        return [text for batch in self.batches for text in batch]

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        self.requests.append(request)
        try:
            texts = self.read(await request.json())
        except (LookupError, TypeError, ValueError):
            await reply({"error": "not my format"}, 422)(scope, receive, send)
            return
        self.batches.append(texts)
        fault = self.faults.popleft() if self.faults else self.always
        self._in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self._in_flight)
        await asyncio.sleep(self.latency)
        self._in_flight -= 1
        response = fault and fault(texts)
        response = response or reply(self.write([self.score(text) for text in texts]))
        await response(scope, receive, send)


def reply(document, code=200, headers=None):
    return Response(json.dumps(document), code, headers, "application/json")


def status(code, document=None, headers=None):
    return lambda texts: reply(document or {"error": "no"}, code, headers)


def batch_limit(limit, fault=None):
    return lambda texts: (fault or status(413))(texts) if len(texts) > limit else None


def poisoned(word, code=400):
    return lambda texts: status(code)(texts) if any(word in text for text in texts) else None


def budget_exhausted(texts):
    return reply({"type": "urn:dancin:problem:budget-exhausted", "detail": "all spent"}, 429)


def wrong_count(texts):
    return reply({"scores": [spam_scores(text) for text in texts[1:]]})


def nan(texts):
    return reply({"scores": [{"ham": math.nan, "spam": math.nan} for _ in texts]})


def html(texts):
    return Response("<html><body>Please sign in</body></html>", media_type="text/html")


def endless(texts):
    return _stream(b" " * 2**20, 0)


def drip(texts):
    return _stream(b" ", 0.02)


def hang(texts):
    async def until_the_client_leaves(scope, receive, send):
        await receive()

    return until_the_client_leaves


def cut_off(texts):
    async def half_a_body(scope, receive, send):
        headers = [(b"content-length", b"99")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": b'{"sco', "more_body": True})

    return half_a_body


def _stream(chunk, pause):
    async def chunks():
        while True:
            yield chunk
            await asyncio.sleep(pause)

    return StreamingResponse(chunks(), media_type="application/json")


def numbered(count, word="text"):
    return [f"{word} {'x' * number}" for number in range(count)]


def closed_port_url(sock):
    """The address of a bound socket that does not listen, so that connections are refused."""
    sock.bind(("127.0.0.1", 0))
    return f"http://127.0.0.1:{sock.getsockname()[1]}/score"
