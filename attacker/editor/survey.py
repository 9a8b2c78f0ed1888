"""Queries that find out what words are worth: training passages with a few words changed."""

from collections.abc import Sequence

import numpy as np

from attacker.editor.lattice import Lattice
from attacker.editor.lexicon import Lexicon
from attacker.editor.slots import Kind, Passage
from attacker.editor.surrogate import Array, Surrogate
from attacker.scoring import Goal
from attacker.text.edits import apply_edits

EDITS = 5
POOL = 6
"""For an oracle with coarse answers, how many texts are drafted for each one that is sent."""


def word_demand(lattices: Sequence[Lattice], size: int, max_strain: float) -> Array:
    """How often each word of the lexicon fits a slot, counting gentle edits for more."""
    demand = np.full(size, 0.01)
    for lattice in lattices:
        written = [slot.kind is not Kind.DELETE for slot in lattice.passage.slots]
        strain = lattice.strain[written].float().numpy()
        usable = strain <= max_strain
        np.add.at(demand, lattice.words[written].numpy()[usable], np.exp(-strain[usable]))
    return demand


def word_priorities(surrogate: Surrogate, demand: Array, contrast: Array) -> Array:
    """The chance of each lexicon word to be tested: high if it often fits, is in doubt, and may
    pull the right way. Words that share a good answer all rise, and are soon told apart."""
    size = len(demand)
    pull, doubt = -surrogate.weights[:size] @ contrast, surrogate.doubt[:size]
    promise = (pull - np.median(pull)) / (surrogate.spread + 1e-9)
    priorities = np.sqrt(demand) * doubt**2 * np.exp(1.5 * promise.clip(-2, 2))
    return np.asarray(priorities / priorities.sum())


def _probe(passage: Passage, words: Sequence[str], rng: np.random.Generator) -> str:
    edits, taken = [], set()
    spare = list(words)
    for index in rng.permutation(len(passage.slots)):
        slot = passage.slots[index]
        if not spare:
            break
        if slot.token not in taken and (slot.kind is not Kind.DELETE or rng.random() < 0.3):
            taken.add(slot.token)
            edits.append(passage.edit(slot, spare.pop()))
    return apply_edits(passage.text, sorted(edits))


def draft_survey(
    passages: Sequence[tuple[Passage, Goal]],
    count: int,
    surrogate: Surrogate,
    lexicon: Lexicon,
    demand: Array,
    coarse: bool,
    rng: np.random.Generator,
) -> dict[str, str]:
    """Up to `count` texts, each with the text of the passage that it was made from.

    A `coarse` oracle (labels, or scores that saturate) tells nothing far from its boundary. It is
    sent passages cut short, with more words changed, and of those the ones predicted nearest.
    """
    contrasts = {goal: surrogate.contrast(goal, {}) for _, goal in passages}
    if len(surrogate.classes) > 2:  # any rival will do, so each survey looks at another
        drawn = dict(zip(surrogate.classes, rng.random(len(surrogate.classes)), strict=True))
        contrasts = {goal: surrogate.contrast(goal, drawn) for goal in contrasts}
    curves = {
        goal: word_priorities(surrogate, demand, contrast).cumsum()
        for goal, contrast in contrasts.items()
    }
    drafts, distances = {}, {}
    for index in rng.integers(len(passages), size=count * (POOL if coarse else 1)):
        passage, goal = passages[index]
        draws = rng.random(rng.integers(2, 3 * EDITS) if coarse else EDITS) * curves[goal][-1]
        text = _probe(passage, [lexicon.words[i] for i in curves[goal].searchsorted(draws)], rng)
        if coarse:
            words = text.split()
            text = " ".join(words[: rng.integers(1, len(words) + 1)])
            distances[text] = abs(surrogate.evidence(text, lexicon) @ contrasts[goal])
        drafts[text] = passage.text
    nearest = sorted(drafts, key=lambda text: distances.get(text, 0))
    return {text: drafts[text] for text in nearest[:count]}
