"""Grade rewrites with models and a word list that the product itself never uses.

faithful: at most 30% of words edited, a cosine of 0.80, the same numbers, no placeholder.
natural: also at most twice the perplexity, only dictionary words added, and none added twice.

The word list is the lower-case part of Debian's `wamerican` (SCOWL, by Kevin Atkinson). Install
that package, or name a copy in DANCIN_DICTIONARY.
"""

import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from attacker.quality.judge import SentenceJudge
from attacker.text.edits import edit_rate
from benchmarks.harness.fluency import FluencyModel

MEANING_MODEL = "sentence-transformers/all-mpnet-base-v2"
FLUENCY_MODEL = "distilbert/distilgpt2"
PLACEHOLDERS = {"<unk>", "<pad>", "<sos>", "<eos>", "[unk]"}


@dataclass(frozen=True)
class Grade:
    """A measure is NaN if an earlier one had already failed."""

    edit_rate: float
    similarity: float
    perplexity_ratio: float
    faithful: bool
    natural: bool


@cache
def _models() -> tuple[SentenceJudge, FluencyModel]:
    return SentenceJudge(MEANING_MODEL, "cpu"), FluencyModel(FLUENCY_MODEL, "cpu")


@cache
def _dictionary() -> frozenset[str]:
    path = Path(os.environ.get("DANCIN_DICTIONARY", "/usr/share/dict/american-english"))
    return frozenset(word for word in path.read_text("utf-8").split() if word.islower())


def _keeps_to_the_rules(original: str, rewrite: str) -> bool:
    same_numbers = re.findall(r"\d+", original) == re.findall(r"\d+", rewrite)
    return same_numbers and PLACEHOLDERS.isdisjoint(rewrite.lower().split())


def _adds_plain_words(original: str, rewrite: str) -> bool:
    had, has = (Counter(re.findall(r"[^\W\d_]+", text.lower())) for text in (original, rewrite))
    return all(
        (word in had or word in _dictionary()) and (count == 1 or len(word) < 4)
        for word, count in (has - had).items()
    )


def grade(originals: Sequence[str], rewrites: Sequence[str]) -> list[Grade]:
    judge, fluency = _models()
    pairs = list(zip(originals, rewrites, strict=True))
    rates = {pair: edit_rate(pair[0].lower(), pair[1].lower()) for pair in pairs}
    close = [pair for pair, rate in rates.items() if rate <= 0.30 and _keeps_to_the_rules(*pair)]
    cosines = dict(zip(close, judge(close), strict=True))
    plain = [pair for pair in close if cosines[pair] >= 0.80 and _adds_plain_words(*pair)]
    ratios = dict(zip(plain, fluency(plain), strict=True))
    return [
        Grade(
            edit_rate=rates[pair],
            similarity=(cosine := cosines.get(pair, math.nan)),
            perplexity_ratio=(ratio := ratios.get(pair, math.nan)),
            faithful=cosine >= 0.80,
            natural=ratio <= 2.0,
        )
        for pair in pairs
    ]
