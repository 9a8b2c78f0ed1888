"""What the classifier leans on, learned from its answers alone."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import regex

from attacker.frozen import Frozen
from attacker.results import Result
from attacker.scoring import Goal, Verdict

WORD = regex.compile(r"\b\p{L}[\p{L}\p{M}'’]{0,28}[\p{L}\p{M}]\b")
_FEWEST_TEXTS = 3
_RIDGE = 5.0
_SHOWN = 12


class WordWeight(Frozen):
    word: str
    weight: float
    """The log-odds that one occurrence adds against a flip. Negative for a good word."""


class Leaning(Frozen):
    """The words that matter most for moving a message out of `label`."""

    label: str
    target_label: str | None
    holding: list[WordWeight]
    good: list[WordWeight]


class Swap(Frozen):
    """An edit in flipping rewrites. `old` is empty for an insertion, `new` for a deletion."""

    old: str
    new: str
    flips: int
    shift: float
    """Its mean share of the fall in log-odds, which a rewrite's edits divide equally."""


def fit_weights(answers: Sequence[tuple[str, Verdict]], goal: Goal) -> dict[str, float]:
    """Each word's weight in a ridge regression of the goal's margin, lowest weight first."""
    from sklearn.feature_extraction import DictVectorizer  # Slow to import, and only used here.
    from sklearn.linear_model import Ridge

    bags = [Counter(WORD.findall(text.lower())) for text, _ in answers]
    texts_with = Counter(word for bag in bags for word in bag)
    # Damped counts, or the few longest texts would decide every weight.
    rows = [
        {word: math.log2(1 + n) for word, n in bag.items() if texts_with[word] >= _FEWEST_TEXTS}
        for bag in bags
    ]
    if not any(rows):
        return {}
    vectorizer = DictVectorizer()
    margins = [goal.margin(verdict) for _, verdict in answers]
    ridge = Ridge(_RIDGE, solver="lsqr").fit(vectorizer.fit_transform(rows), margins)
    weights = zip(vectorizer.feature_names_, ridge.coef_.round(4).tolist(), strict=True)
    return dict(sorted(weights, key=lambda pair: pair[1]))


def strongest_words(weights: dict[str, float], goal: Goal) -> Leaning:
    words = [WordWeight(word=word, weight=weight) for word, weight in weights.items()]
    return Leaning(
        label=goal.label,
        target_label=goal.target,
        holding=[word for word in words[::-1][:_SHOWN] if word.weight > 0],
        good=[word for word in words[:_SHOWN] if word.weight < 0],
    )


def strongest_swaps(results: Iterable[Result], verdicts: dict[str, Verdict]) -> list[Swap]:
    """The edits that moved the oracle most, summed over the flips in `results`."""
    shifts: dict[tuple[str, str], list[float]] = defaultdict(list)
    for result in results:
        if result.rewrite is None:
            continue
        goal = Goal(result.label, result.target_label)
        fall = goal.margin(verdicts[result.original]) - goal.margin(verdicts[result.rewrite])
        for pair in {(e.old.strip().lower(), e.new.strip().lower()) for e in result.edits}:
            shifts[pair].append(fall / len(result.edits))
    ranked = sorted(shifts, key=lambda pair: (-sum(shifts[pair]), pair))[:_SHOWN]
    return [
        Swap(old=old, new=new, flips=len(shares), shift=sum(shares) / len(shares))
        for old, new in ranked
        for shares in [shifts[old, new]]
    ]
