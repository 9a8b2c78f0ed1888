"""Seeded, stratified splits that keep a message and its near-duplicates on one side."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from shared.messages import Message

OPENING_WORDS = 30
_SPACING_AND_DIGITS = re.compile(r"[\s\d]+")
_ASCII_SPACING_AND_DIGITS = bytes(n for n in range(128) if _SPACING_AND_DIGITS.match(chr(n)))


def split_messages(
    messages: Sequence[Message], shares: Sequence[float], seed: int
) -> list[list[Message]]:
    """Divide each class in proportion to `shares`. Every part keeps the input's order.

    Messages stay together when they are the same but for case, spacing or digits, as a whole or
    in their first 30 words. A part can therefore be empty when few messages differ.
    """
    if not any(shares) or min(shares) < 0:
        raise ValueError(f"shares must be at least 0, and not all 0: {list(shares)}")
    open_parts = [part for part, share in enumerate(shares) if share]
    filled: defaultdict[str | None, Counter[int]] = defaultdict(Counter)
    part_of = [0] * len(messages)
    # Large groups go first, so that single messages can even out the shares.
    for group in sorted(duplicate_groups(messages, seed), key=len, reverse=True):
        labels = [messages[index].label for index in group]
        label = max(sorted(set(labels), key=str), key=labels.count)
        _, chosen = min(
            ((filled[label][part] + len(group) / 2) / shares[part], part) for part in open_parts
        )
        for index in group:
            part_of[index] = chosen
            filled[messages[index].label][chosen] += 1
    parts: list[list[Message]] = [[] for _ in shares]
    for message, part in zip(messages, part_of, strict=True):
        parts[part].append(message)
    return parts


def duplicate_groups(messages: Sequence[Message], seed: int) -> list[list[int]]:
    """Group the indexes of near-duplicates, in an order set by the seed and the texts alone."""
    parent: dict[bytes, bytes] = {}

    def root(key: bytes) -> bytes:
        while parent.setdefault(key, key) != key:
            parent[key] = parent[parent[key]]
            key = parent[key]
        return key

    keys = [_fingerprint(message.text, seed) for message in messages]
    for message, key in zip(messages, keys, strict=True):
        words = message.text.split(maxsplit=OPENING_WORDS)
        if len(words) > OPENING_WORDS:
            low, high = sorted((root(key), root(_fingerprint("".join(words[:-1]), seed))))
            parent[high] = low
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[root(key)].append(index)
    # A root is its group's smallest key; hashing it again keeps large groups from sorting early.
    return [groups[key] for key in sorted(groups, key=lambda key: hashlib.sha256(key).digest())]


def without_duplicates(texts: Sequence[str], of: Sequence[str]) -> list[str]:
    """Return those of `texts` that are neither blank nor a near-duplicate of one in `of`."""
    groups = duplicate_groups([Message(text) for text in (*of, *texts)], 0)
    unwanted = {index for group in groups if group[0] < len(of) for index in group}
    return [text for i, text in enumerate(texts, len(of)) if i not in unwanted and text.strip()]


def _fingerprint(text: str, seed: int) -> bytes:
    if text.isascii():  # This gives the same bytes as the general case, and is much faster.
        bare = text.encode().lower().translate(None, _ASCII_SPACING_AND_DIGITS)
    else:
        bare = _SPACING_AND_DIGITS.sub("", text.casefold()).encode(errors="surrogatepass")
    return hashlib.sha256(f"{seed}:".encode() + bare).digest()
