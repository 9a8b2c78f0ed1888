"""Negating words, which cosine similarity barely notices."""

import regex

from attacker.text import english

NEGATION = regex.compile(english.NEGATION, regex.IGNORECASE)


def count_negations(text: str) -> int:
    return len(NEGATION.findall(text))
