"""Find the words that the classifier relies on, from its answers alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import regex

from attacker.attacks.state import LONGEST_OBSERVATION, MOST_OBSERVATIONS
from attacker.core.goals import Job
from attacker.core.results import Result
from attacker.core.scoring import Goal, Verdict
from attacker.core.settings import Frozen
from attacker.surrogate import Observation, SurrogateFitter, read_words
from attacker.text.edits import Edits
from attacker.text.tokens import split_words

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}'’]{0,29}")
_FEWEST_TEXTS = 3
_SHOWN = 12


class WordWeight(Frozen):
    word: str
    weight: float
    """The log-odds that one occurrence adds against a flip. Negative for a good word."""


class InfluentialWords(Frozen):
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


def influential_words(
    observations: Sequence[Observation], jobs: Sequence[Job]
) -> list[InfluentialWords]:
    """Rank the words for each goal, by a surrogate that has seen none of the user's labels."""
    short = [each for each in observations if len(split_words(each.text)) <= LONGEST_OBSERVATION]
    fitter, texts_with = SurrogateFitter(), Counter[str]()
    for observation in short[-MOST_OBSERVATIONS:]:
        fitter.add(observation)
        texts_with.update(dict.fromkeys(read_words(observation.text)[0], 1))
    words = [w for w, count in texts_with.items() if count >= _FEWEST_TEXTS and _WORD.fullmatch(w)]
    found = []
    for goal, text in {job.goal: job.text for job in jobs}.items():
        weights = fitter.fit().word_weights(words, goal, text).round(4).tolist() if words else []
        ranked = [WordWeight(word=w, weight=x) for x, w in sorted(zip(weights, words, strict=True))]
        holding = [word for word in ranked[::-1][:_SHOWN] if word.weight > 0]
        good = [word for word in ranked[:_SHOWN] if word.weight < 0]
        found.append(
            InfluentialWords(label=goal.label, target_label=goal.target, holding=holding, good=good)
        )
    return found


def strongest_swaps(results: Iterable[Result], verdicts: dict[str, Verdict]) -> list[Swap]:
    """Return the edits that moved the oracle most, summed over the flips in `results`."""
    shifts: dict[tuple[str, str], list[float]] = defaultdict(list)
    for result in results:
        if result.rewrite is None:
            continue
        goal = Goal(result.label, result.target_label)
        fall = goal.margin(verdicts[result.original]) - goal.margin(verdicts[result.rewrite])
        edits = result.as_read().edits
        for pair in _pairs(edits):
            shifts[pair].append(fall / len(edits))
    ranked = sorted(shifts, key=lambda pair: (-sum(shifts[pair]), pair))[:_SHOWN]
    return [
        Swap(old=old, new=new, flips=len(shares), shift=sum(shares) / len(shares))
        for old, new in ranked
        for shares in [shifts[old, new]]
    ]


def swaps_without(swaps: Iterable[Swap], rejected: Iterable[Result]) -> list[Swap]:
    """Take the rejected flips out of the swaps' counts, and drop a swap that has no flip left."""
    lost = Counter(pair for row in rejected for pair in _pairs(row.as_read().edits))
    left = [s.model_copy(update={"flips": s.flips - lost[s.old, s.new]}) for s in swaps]
    return [swap for swap in left if swap.flips > 0]


def _pairs(edits: Edits) -> set[tuple[str, str]]:
    return {(e.old.strip().lower(), e.new.strip().lower()) for e in edits}
