"""A chat model of the user's as a second writer, over the OpenAI protocol."""

import asyncio
import json
import logging
import threading
from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache
from typing import Any

from attacker.generators.paraphraser.dialogue import Chat, Dialogue
from attacker.generators.paraphraser.settings import USUAL_TOKENS, WriterSettings
from attacker.oracle.faults import Fault, Kind, excerpt
from attacker.oracle.formats.base import MALFORMED, parse_json
from attacker.oracle.formats.completions import Completion, read_choice
from attacker.oracle.retries import Breaker, Channel
from attacker.oracle.secrets import Secrets, parse_url
from attacker.oracle.settings import OracleSettings
from attacker.oracle.transport import Transport
from attacker.text.form import Form
from attacker.text.sentences import Sentence
from shared.answers import Unreadable
from shared.errors import InputError

logger = logging.getLogger(__name__)

PATIENCE, BACKOFF = 120.0, 0.5
"""The seconds of throttling or loading that are waited out, and those of the first pause."""
HOPELESS = 32
"""The command stops if this many replies are unusable before any is usable."""
_ROUTE = "/chat/completions"
_TRIAL = "Claim your free gift today, before this special offer ends."
_CUT_OFF = "it ran out of tokens (raise --writer-tokens, or lower --writer-effort)"


class Writer:
    def __init__(self, settings: WriterSettings) -> None:
        self.settings, self.calls = settings, 0
        self.usable = self.unusable = 0
        """The replies since the trial."""
        url = parse_url(settings.url)
        path = url.path.rstrip("/").removesuffix(_ROUTE) or "/v1"
        self.address = f"{url.scheme}://{url.netloc.decode()}"
        """Without a password, a path or a query."""
        self._server = OracleSettings(
            url=str(url.copy_with(path=path + _ROUTE)),
            timeout=settings.timeout,
            backoff=BACKOFF,
            patience=PATIENCE,
            max_wait=PATIENCE,
        )
        self._secrets, self._breaker = Secrets(settings.url), Breaker(self._server)
        self._request, self._lock = _Request(settings), threading.Lock()
        self._tried_for: object = None

    def try_out(self, command: object) -> None:
        """Have a built-in text rewritten, once for `command`, and raise if that fails."""
        if command is self._tried_for:
            return
        if self.calls < self.settings.max_calls:
            logger.warning(
                "Your messages will be sent to the writer %s at %s, in at most %d calls.",
                self.settings.model,
                self.address,
                self.settings.max_calls - self.calls,
            )
            self._breaker = Breaker(self._server)
            weights = {"free": 2.0, "claim": 1.0, "present": -1.0}
            self._send([Dialogue(Sentence.whole(_TRIAL), Form(), weights).chat], trial=True)
        else:
            logger.warning("The writer has no calls left in this process. See --writer-calls.")
        self._tried_for, self.usable, self.unusable = command, 0, 0

    def reply(self, chats: Sequence[Chat]) -> list[str | None]:
        """Return None for each unusable reply, and for all once the calls are used up."""
        if self.calls == self.settings.max_calls:
            return [None] * len(chats)
        return self._send(chats, trial=False)

    def _send(self, chats: Sequence[Chat], *, trial: bool) -> list[str | None]:
        async def ask_all(channel: Channel) -> list[str | None]:
            return await asyncio.gather(*(self._ask(channel, chat, trial) for chat in chats))

        with self._lock, closing(Transport(self._server, self._secrets, self._headers())) as http:
            try:
                return http.run(ask_all(Channel("writer", self._server, http, self._breaker)))
            except Fault as fault:
                raise InputError(
                    f"The writer at {self.address} can't be used: {_cause(fault).rstrip('.')}. "
                    "Check --writer and its options, and repeat the command."
                ) from None

    def _headers(self) -> dict[str, str]:
        authorization = self._secrets.basic_auth
        if self.settings.key_env:
            key = self._secrets.read(self.settings.key_env, "--writer-key-env")
            if not (key.isascii() and key.isprintable()):
                raise InputError("The key of --writer-key-env must be one line of ASCII.")
            authorization = authorization or f"Bearer {key}"
        return {"Authorization": authorization} if authorization else {}

    async def _ask(self, channel: Channel, chat: Chat, trial: bool) -> str | None:
        request = self._request
        while reply := await channel.request(body := request.body(chat), self._may_call):
            try:
                if reply.fault:
                    raise reply.fault
                text, cut_off, thought = self._read(reply.body)
                # Only thinking uses up the cap on the trial's short text, or before any text.
                if thought or (cut_off and (trial or not text)):
                    request.lift_usual_cap()
                if cut_off or not text:
                    raise Fault(Kind.GARBLED, _CUT_OFF if cut_off else "its answer is empty")
            except Fault as fault:
                # A later error may quote a message, which must not change the request.
                if trial and fault.kind is Kind.REJECTED:
                    request.avoid(fault.cause)
                if request.body(chat) != body:
                    continue
                # Some gateways answer 403 for a message that their moderation flags.
                if trial or (fault.kind in (Kind.FATAL, Kind.BUDGET) and fault.status != 403):
                    raise
                self._count_unusable(_cause(fault))
                return None
            self.usable += 1
            return text
        return None

    def _may_call(self) -> bool:
        if self.calls == self.settings.max_calls:
            return False
        self.calls += 1
        if self.calls == self.settings.max_calls:
            logger.warning("The writer's calls are used up. See --writer-calls.")
        return True

    def _read(self, body: bytes) -> Completion:
        try:
            completion = read_choice(parse_json(body)["choices"][0])
        except Unreadable as error:
            raise Fault(Kind.GARBLED, excerpt(str(error), self._secrets)) from None
        except MALFORMED:
            quoted = excerpt(body.decode(errors="replace"), self._secrets)
            raise Fault(Kind.GARBLED, f"this is no chat completion: {quoted}") from None
        if self._secrets.credential_in(completion.text):  # It would reach the run and the oracle.
            raise Fault(Kind.GARBLED, "its answer repeats a secret")
        return completion

    def _count_unusable(self, cause: str) -> None:
        self.unusable += 1
        if self.unusable == HOPELESS and not self.usable:
            raise Fault(Kind.FATAL, f"none of its {HOPELESS} replies was usable. The last: {cause}")
        if self.unusable.bit_count() == 1:  # At 1, 2, 4, 8 and so on.
            logger.warning(
                "The writer's replies so far: %d usable, %d not. The last one failed: %s",
                self.usable,
                self.unusable,
                cause,
            )


writer_for = lru_cache(maxsize=1)(Writer)
"""An audit's training and test share one writer, and so its cap on calls."""


class _Request:
    """The body of a call, which changes as the model shows what it takes."""

    def __init__(self, settings: WriterSettings) -> None:
        self._settings, self._takes_system = settings, True
        self._fields: dict[str, Any] = {"model": settings.model, "temperature": 0}
        if settings.reasoning_effort:
            self._fields["reasoning_effort"] = settings.reasoning_effort
        self._cap_name = "max_tokens"
        self._cap: int | None = settings.max_tokens or USUAL_TOKENS

    def body(self, chat: Chat) -> bytes:
        if not self._takes_system:
            system, first, *later = chat
            chat = [first | {"content": f"{system['content']}\n\n{first['content']}"}, *later]
        cap = {self._cap_name: self._cap} if self._cap else {}
        return json.dumps(self._fields | cap | {"messages": chat}).encode()

    def avoid(self, error: str) -> None:
        """Do without whatever the server's error names, unless the user asked for it."""
        if "max_tokens" in error:
            self._cap_name = "max_completion_tokens"
        if "temperature" in error:
            self._fields.pop("temperature", None)
        if "system" in error.lower():
            self._takes_system = False

    def lift_usual_cap(self) -> None:
        self._cap = self._settings.max_tokens


def _cause(fault: Fault) -> str:
    return fault.cause + " (see --writer-timeout)" * (fault.kind is Kind.SLOW)
