"""Print the corpus for a container that was given no data: enron, or sample without it.

The choice is kept in the working folder, so that a restart goes on with the same messages. The
attacker follows the bundled oracle, which offers its choice and its download at CORPUS_URL.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

import httpx

from shared.data import CorpusUnavailableError, load_messages

CHOICE = Path("default-corpus")


def choose() -> str:
    try:
        load_messages("enron")
    except CorpusUnavailableError as error:
        print(f"Using the model-written sample corpus instead of Enron. {error}", file=sys.stderr)
        return "sample"
    return "enron"


def follow(url: str) -> str | None:
    """Return the oracle's choice. It has none if it was given data, or was not started."""
    try:
        choice = httpx.get(f"{url}/{CHOICE}", trust_env=False).text
    except httpx.HTTPError:
        return None
    if choice not in ("enron", "sample"):
        return None
    print(f"Using the {choice} corpus, as the oracle does.", file=sys.stderr)
    os.environ["DANCIN_DATA_MIRROR"] = url
    with suppress(CorpusUnavailableError):  # `dancin serve` then tries the usual sources.
        load_messages(choice)
    return choice


if __name__ == "__main__":
    if not CHOICE.exists() or not CHOICE.read_text():
        url = os.environ.get("CORPUS_URL")
        CHOICE.write_text((url and follow(url)) or choose())
    print(CHOICE.read_text())
