"""Ways to write a word so that a reader still sees it and a classifier may not.

The attacks search through them, and hardening trains on random ones.
"""

from collections.abc import Callable
from random import Random

from shared.disguises.family import Disguise, Family, mostly_unspaced, word_spans
from shared.disguises.inserted import INVISIBLE, SPLITTING
from shared.disguises.lookalikes import LOOKALIKES
from shared.disguises.typos import TYPOS

__all__ = ["FAMILIES", "Disguise", "Family", "disguised_copy", "word_spans"]

FAMILIES = {family.name: family for family in (TYPOS, LOOKALIKES, INVISIBLE, SPLITTING)}
MIN_SHARE = 0.15
"""A random copy disguises at least this share of what it may, or it would teach little."""


def disguised_copy(
    text: str,
    family: str,
    seed: int | str,
    protected: Callable[[int, int], bool] = lambda start, end: False,
) -> str:
    """Put a random share of the text's words into one random disguise of the family.

    The same arguments give the same copy. A word stays if `protected(start, end)` holds for it or
    for a character beside it. The text comes back as it is only if no disguise fits any word.
    """
    kind, rng = FAMILIES[family], Random(f"{seed} {family} {text!a}")
    spans = word_spans(text)
    most = kind.most_words(len(spans), mostly_unspaced(text, spans))
    count = max(1, round(rng.uniform(MIN_SHARE, 1) * most))
    free = [(s, e) for s, e in spans if not protected(max(0, s - 1), min(len(text), e + 1))]
    starts = {start for start, _ in free}
    for disguise in rng.sample(kind.disguises, len(kind.disguises)):
        changes = []
        for start, end in rng.sample(free, len(free)):
            stop = disguise.span_end(text, end, starts)
            if (new := disguise.change(text[start:stop], rng)) != text[start:stop]:
                changes.append((start, stop, new))
            if len(changes) == count:
                break
        if changes:
            pieces, position = [], 0
            for start, stop, new in sorted(changes):
                pieces += [text[position:start], new]
                position = stop
            return "".join([*pieces, text[position:]])
    return text
