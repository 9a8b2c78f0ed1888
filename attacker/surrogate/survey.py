"""Queries that find out what words are worth: the user's passages with a few words changed."""

from collections.abc import Iterable, Sequence

import numpy as np

from attacker.core.scoring import Goal
from attacker.surrogate.model import Array, Surrogate
from attacker.text.edits import Edit, apply_edits
from attacker.text.passages import passage_spans
from attacker.text.tokens import tokenize, word_ends

WORDS_TESTED = 5
"""In one text. More would blur each word's share of the answer, and fewer waste the query."""
POOL = 6
"""For an oracle with coarse answers, how many texts are drafted for each one that is sent."""
PASSAGES_PER_TEXT = 4
"""So that a few long messages don't make up the whole survey."""
OPTIMISM = 1.5
"""How much more often a word is tested, in log units for each spread that it seems to pull."""


def survey_sources(messages: Iterable[tuple[str, Goal]]) -> list[tuple[str, Goal]]:
    """Distinct passages, openings first. Each is sent alone, so long messages cost no more."""
    openings: dict[str, Goal] = {}
    later: dict[str, Goal] = {}
    for text, goal in messages:
        for start, end in passage_spans(text)[:PASSAGES_PER_TEXT]:
            if passage := text[start:end].strip():
                (later if start else openings).setdefault(passage, goal)
    return list((openings | later).items())


def vary_words(source: str, words: Sequence[str], rng: np.random.Generator) -> str:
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
    """Up to `count` texts that test the lower-case `vocabulary`, each with its source.

    `demand` (vocabulary,) says how often each word could be used. The sources should be scored too.
    A `coarse` oracle (labels, or scores that saturate) tells nothing far from its boundary. It is
    sent sources cut short, with more words changed, and of those the ones predicted nearest.
    """
    if not sources or not vocabulary:
        return {}
    rivals: dict[str, float] = {}
    if len(surrogate.classes) > 2:  # any rival will do, so each survey looks at another
        rivals = dict(zip(surrogate.classes, rng.random(len(surrogate.classes)), strict=True))
    contrasts = {goal: surrogate.contrast(goal, rivals) for goal in {goal for _, goal in sources}}
    weights, doubt = surrogate.look_up(vocabulary)
    need = doubt**2 if demand is None else np.sqrt(demand) * doubt**2
    curves = {
        goal: _priorities(need, -weights @ contrast, surrogate.spread).cumsum()
        for goal, contrast in contrasts.items()
    }
    drafts, distances = {}, {}
    for index in rng.integers(len(sources), size=count * (POOL if coarse else 1)):
        source, goal = sources[index]
        size = rng.integers(2, 3 * WORDS_TESTED) if coarse else WORDS_TESTED
        chosen = curves[goal].searchsorted(rng.random(size) * curves[goal][-1])
        text = vary_words(source, [vocabulary[i] for i in chosen], rng)
        if coarse:
            ends = word_ends(text) or [0]
            text = text[: ends[rng.integers(len(ends))]]
            distances[text] = abs(surrogate.evidence(text) @ contrasts[goal])
        drafts[text] = source
    nearest = sorted(drafts, key=lambda text: distances.get(text, 0))
    return {text: drafts[text] for text in nearest[:count]}


def _priorities(need: Array, pull: Array, spread: float) -> Array:
    """The chance of each word to be tested: high if it is needed, and may pull the right way.
    Words that share a good answer all rise, and are soon told apart."""
    promise = (pull - np.median(pull)) / (spread + 1e-9)
    priorities = need * np.exp(OPTIMISM * promise.clip(-2, 2))
    return np.asarray(priorities / priorities.sum())
