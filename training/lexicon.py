"""Learn which words the paraphrases put for which, and write that into a weights folder.

python -m training.lexicon FOLDER
"""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import typer

from attacker.generators.paraphraser.lexicon import NOTHING, differing
from training.data import all_records

ITERATIONS = 8
SMOOTHING = 0.5
"""Added to each word's uses, so that one that was seen once vouches for little."""
FAINTEST = 0.02
"""A smaller chance is left out of the file."""

Table = dict[str, dict[str, float]]


def translations(pairs: Sequence[tuple[list[str], list[str]]]) -> Table:
    """For each word of a first side, the chances of those of the second: IBM Model 1."""
    links: dict[tuple[str, str], int] = {}
    cells, slots, slot = [], [], 0
    for given, written in pairs:
        for word in written:
            cells += [links.setdefault((each, word), len(links)) for each in (NOTHING, *given)]
            slots += [slot] * (len(given) + 1)
            slot += 1
    cell, owner = np.array(cells), np.unique([each for each, _ in links], return_inverse=True)[1]
    chances = np.ones(len(links))
    for _ in range(ITERATIONS):
        shares = chances[cell] / np.bincount(slots, chances[cell])[slots]
        counts = np.bincount(cell, shares)
        chances = counts / (np.bincount(owner, counts) + SMOOTHING)[owner]
    table: Table = defaultdict(dict)
    for (each, word), chance in zip(links, chances.tolist(), strict=True):
        if chance >= (FAINTEST if each != NOTHING else FAINTEST / 20):
            table[each][word] = round(chance, 3)
    return table


def main(folder: Path) -> None:
    pairs = [
        differing(source, rewrite)
        for record in all_records()
        for rewrites in record.rewrites.values()
        for source, rewrite in zip(record.source, rewrites, strict=True)
    ]
    # Both ways, since a word that can stand for another can mostly be replaced by it too.
    both = [*pairs, *((added, lost) for lost, added in pairs)]
    uses = Counter(word for words, _ in both for word in words)
    folder.mkdir(parents=True, exist_ok=True)
    content = {"chances": translations(both), "uses": uses}
    (folder / "lexicon.json").write_text(json.dumps(content, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    typer.run(main)
