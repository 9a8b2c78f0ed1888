"""Searches that learn nothing across messages. They get the default's edits and its limits."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from attacker.editor.costs import Menu, random_choices
from attacker.editor.slots import Kind, editable_passages
from attacker.editor.workshop import Workshop
from attacker.generator import Attempt, Proposer
from attacker.text.edits import Edit, Edits

Search = Iterator[Edits]


def _proposer(searches: dict[Attempt, Search]) -> Proposer:
    return lambda attempts: [next(searches[attempt], None) for attempt in attempts]


def _menus(shop: Workshop, attempts: Sequence[Attempt]) -> dict[Attempt, Menu]:
    """Of each message's first passage, which in this benchmark is all of it."""
    passages = [next(editable_passages(attempt.text, ())) for attempt in attempts]
    return dict(zip(attempts, shop.menus(passages), strict=True))


@dataclass(frozen=True)
class RandomEdits:
    """Each query tries a new random set of edits."""

    shop: Workshop

    def start(self, attempts: Sequence[Attempt]) -> Proposer:
        return _proposer({a: self._search(menu) for a, menu in _menus(self.shop, attempts).items()})

    def _search(self, menu: Menu) -> Search:
        passage, shop = menu.lattice.passage, self.shop
        rng = np.random.default_rng(zlib.crc32(passage.text.encode()))
        most = int(shop.checker.limits.max_edit_rate * passage.words)
        for _ in count():
            size = int(rng.integers(1, most + 1))
            choices = random_choices(menu.lattice, size, shop.settings.max_strain, rng)
            yield tuple(sorted(menu.edit(choice, shop.lexicon) for choice in choices))


@dataclass(frozen=True)
class GreedySearch:
    """Rank the words by deleting each. Then, in that order, keep each word's best replacement."""

    shop: Workshop
    replacements: int = 8

    def start(self, attempts: Sequence[Attempt]) -> Proposer:
        menus = _menus(self.shop, attempts)
        return _proposer({attempt: self._search(attempt, menus[attempt]) for attempt in attempts})

    def _search(self, attempt: Attempt, menu: Menu) -> Search:
        def margin(edits: Edits) -> float:
            verdict = next((c.verdict for c in attempt.candidates if c.edits == edits), None)
            return attempt.goal.margin(verdict) if verdict else np.inf

        passage, lexicon = menu.lattice.passage, self.shop.lexicon
        options: dict[int, list[Edit]] = {}
        deletions: dict[int, Edits] = {}
        for index, slot in enumerate(passage.slots):
            usable = (menu.strain[index] <= self.shop.settings.max_strain).nonzero()[:, 0].tolist()
            if slot.kind is Kind.DELETE:
                deletions[slot.token] = (passage.edit(slot, ""),)
            if slot.kind is not Kind.INSERT:
                edits = [menu.edit((index, c), lexicon) for c in usable[: self.replacements]]
                options.setdefault(slot.token, []).extend(edits)
        yield from deletions.values()

        assert attempt.before is not None
        kept: Edits = ()
        lowest = attempt.goal.margin(attempt.before)
        for token in sorted(deletions, key=lambda token: margin(deletions[token])):
            tries = [tuple(sorted([*kept, edit])) for edit in options[token]]
            yield from tries
            if tries and margin(best := min(tries, key=margin)) < lowest:
                kept, lowest = best, margin(best)
