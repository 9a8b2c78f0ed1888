"""Wire formats: the request that asks about some texts, and the part of the reply for each.

A new server is a function from the settings to a `Format`, and a line in `SERVERS`.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import httpx

from attacker.oracle.formats import chat, hugging_face, model_servers, moderations, rspamd
from attacker.oracle.formats.base import Format
from attacker.oracle.formats.base import Unreadable as Unreadable

if TYPE_CHECKING:
    from attacker.oracle.settings import OracleSettings


@dataclass(frozen=True)
class Server:
    build: Callable[[OracleSettings], Format]
    path: str | None = None
    """A pattern for the paths that suggest it. The first server that matches is the default."""
    guessed: bool = False
    """The probe tries it at any path."""
    names_every_class: bool = False


# TEI comes before a Hugging Face endpoint, because it reads the other's batches as single texts.
SERVERS = {
    "native": Server(model_servers.native, guessed=True, names_every_class=True),
    "tei": Server(hugging_face.tei, guessed=True, names_every_class=True),
    "hf": Server(hugging_face.endpoint, guessed=True, names_every_class=True),
    "mlflow": Server(model_servers.mlflow, r"/invocations$", guessed=True),
    "kserve-v1": Server(model_servers.kserve_v1, r":predict$", guessed=True),
    "kserve-v2": Server(model_servers.kserve_v2, r"/v2/models/.+/infer$", guessed=True),
    "triton": Server(model_servers.triton, r"/v2/models/.+/infer$"),
    "moderations": Server(moderations.moderations, r"/moderations$"),
    "chat": Server(chat.chat, r"/chat/completions$"),
    "llama-guard": Server(chat.llama_guard),
    "rspamd": Server(rspamd.rspamd, r"/checkv2$"),
}


def suggested_by(url: str) -> list[str]:
    path = httpx.URL(url).path
    return [name for name, it in SERVERS.items() if it.path and re.search(it.path, path)]


def format_name(settings: OracleSettings) -> str:
    return settings.format or next(iter(suggested_by(settings.url)), "native")


def built_in_format(settings: OracleSettings) -> Format:
    return SERVERS[format_name(settings)].build(settings)
