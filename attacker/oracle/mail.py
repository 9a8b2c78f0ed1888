"""Texts as mail, and as the bytes of a raw body."""

from typing import Literal

from shared.envelope import as_mail as as_mail

Mail = Literal["text", "raw"]


def as_bytes(text: str, mail: Mail) -> bytes:
    return text.encode("latin-1") if mail == "raw" else text.encode(errors="surrogatepass")


def is_raw(text: str) -> bool:
    """Whether each character stands for a byte."""
    return max(text, default="") <= "\xff"
