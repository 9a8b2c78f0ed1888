"""Negating words, which cosine similarity barely notices."""

import regex

# "don t" and "don ' t" are how tokenised corpora write "don't".
NEGATION = regex.compile(
    r"\b(?:not|no|never|none|nothing|nobody|nowhere|neither|nor|cannot|without|hardly|barely"
    r"|scarcely|non|\w{1,12} ?n['’]t"
    r"|(?:do|does|did|is|are|was|were|wo|ca|could|would|should|has|have|had|ai)n(?: ['’,])? ?t)\b",
    regex.IGNORECASE,
)


def count_negations(text: str) -> int:
    return len(NEGATION.findall(text))
