"""The editor's part in the survey: which words it needs, and where it would write them."""

from collections.abc import Sequence

import numpy as np

from attacker.generators.editor.lattice import Lattice
from attacker.generators.editor.slots import Kind, Passage
from attacker.surrogate import Array
from attacker.text.edits import apply_edits


def word_demand(lattices: Sequence[Lattice], size: int, max_strain: float) -> Array:
    """How often each word of the lexicon fits a slot, counting gentle edits for more."""
    demand = np.full(size, 0.01)
    for lattice in lattices:
        written = [slot.kind is not Kind.DELETE for slot in lattice.passage.slots]
        strain = lattice.strain[written].float().numpy()
        usable = strain <= max_strain
        np.add.at(demand, lattice.words[written].numpy()[usable], np.exp(-strain[usable]))
    return demand


def fill_slots(passage: Passage, words: Sequence[str], rng: np.random.Generator) -> str:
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
