"""The survey learns the weights of words by sending the user's passages with a few changed."""

from collections.abc import Iterable, Sequence

import numpy as np

from attacker.core.scoring import Goal
from attacker.surrogate.model import Array, Surrogate
from attacker.text.edits import Edit, apply_edits
from attacker.text.passages import passage_spans
from attacker.text.tokens import tokenize, word_ends

WORDS_TESTED = 5
"""The words changed in one text. More would blur their effects, and fewer waste the query."""
POOL = 6
"""For an oracle with coarse answers, this many texts are drafted for each one that is sent."""
PASSAGES_PER_TEXT = 4
"""This limit keeps a few long messages from making up the whole survey."""
OPTIMISM = 1.5
"""A word's log chance of being tested rises by this for each standard deviation that it helps."""


def survey_sources(messages: Iterable[tuple[str, Goal]]) -> list[tuple[str, Goal]]:
    """Return the distinct passages of the messages, openings first."""
    openings: dict[str, Goal] = {}
    later: dict[str, Goal] = {}
    for text, goal in messages:
        for start, end in passage_spans(text)[:PASSAGES_PER_TEXT]:
            if passage := text[start:end].strip():
                (later if start else openings).setdefault(passage, goal)
    return list((openings | later).items())


def _vary_words(source: str, words: Sequence[str], rng: np.random.Generator) -> str:
    """Put each word in place of a token or before it, or drop the token, with equal chances."""
    tokens, edits = tokenize(source), []
    for index, word in zip(rng.permutation(len(tokens)), words, strict=False):
        token = tokens[index]
        new = (f" {word} ", f" {word} {token.text}", " ")[rng.integers(3)]
        edits.append(Edit(token.start, token.end, token.text, new))
    return " ".join(apply_edits(source, sorted(edits)).split()) or source


def draft_survey(
    surrogate: Surrogate,
    sources: Sequence[tuple[str, Goal]],
    vocabulary: Sequence[str],
    count: int,
    rng: np.random.Generator,
    *,
    demand: Array | None = None,
    coarse: bool = False,
) -> dict[str, str]:
    """Return up to `count` texts that test the lower-case `vocabulary`, each with its source.

    `demand` (vocabulary,) says how often each word could be used. The sources should be scored too.
    A `coarse` oracle (labels, or scores that saturate) tells nothing far from its boundary. It is
    sent sources cut short, with more words changed, and of those the ones predicted nearest.
    """
    if not sources or not vocabulary:
        return {}
    rivals: dict[str, float] = {}
    if len(surrogate.classes) > 2:  # Any rival will do, so each survey looks at another.
        rivals = dict(zip(surrogate.classes, rng.random(len(surrogate.classes)), strict=True))
    goals = dict.fromkeys(goal for _, goal in sources)
    contrasts = {goal: surrogate.contrast(goal, rivals) for goal in goals}
    weights, variance = surrogate.look_up(vocabulary)
    need = variance**2 if demand is None else np.sqrt(demand) * variance**2
    curves = {
        goal: _priorities(need, -weights @ contrast, surrogate.weight_std).cumsum()
        for goal, contrast in contrasts.items()
    }
    drafts, distances = {}, {}
    for index in rng.integers(len(sources), size=count * (POOL if coarse else 1)):
        source, goal = sources[index]
        size = rng.integers(2, 3 * WORDS_TESTED) if coarse else WORDS_TESTED
        chosen = curves[goal].searchsorted(rng.random(size) * curves[goal][-1])
        text = _vary_words(source, [vocabulary[i] for i in chosen], rng)
        if coarse:
            ends = word_ends(text) or [0]
            text = text[: ends[rng.integers(len(ends))]]
            distances[text] = abs(surrogate.evidence(text) @ contrasts[goal])
        drafts[text] = source
    nearest = sorted(drafts, key=lambda text: distances.get(text, 0))
    return {text: drafts[text] for text in nearest[:count]}


def _priorities(need: Array, gains: Array, weight_std: float) -> Array:
    """Return each word's chance of being tested, which is high if it is needed and may help."""
    promise = (gains - np.median(gains)) / (weight_std + 1e-9)
    priorities = need * np.exp(OPTIMISM * promise.clip(-2, 2))
    return np.asarray(priorities / priorities.sum())
