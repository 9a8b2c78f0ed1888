"""Propose rewrites: the greedy decode, then samples, each trimmed to the quality limits."""

from collections.abc import Sequence

import torch

from attacker.core.attack import Attempt, Proposal, Proposals
from attacker.generators.paper.decoding import Draw, decode, random_source
from attacker.generators.paper.network import Seq2Seq
from attacker.generators.paper.rewriting import Change, Window
from attacker.generators.paper.vocabulary import UNKNOWN
from attacker.quality.checker import QualityChecker
from attacker.text.edits import Edits
from attacker.text.negation import count_negations
from attacker.text.protection import Facts, built_in_matches

WARMING = 0.15
"""Added to the temperature for each turn that brought nothing new: an autoencoder mostly copies."""


class PaperGenerator:
    def __init__(self, network: Seq2Seq, checker: QualityChecker, seed: int) -> None:
        self.network, self.checker, self.seed = network, checker, seed

    def propose(self, attempts: Sequence[Attempt]) -> Proposals:
        vocabulary, size = self.network.vocabulary, self.network.shape.window
        windows = {attempt: Window(attempt.text, vocabulary, size) for attempt in attempts}
        readable = [a for a in attempts if set(windows[a].tokens) - {UNKNOWN}]
        first = [a for a in readable if not a.proposals]
        later = [a for a in readable if a.proposals]
        decodes = [
            *self.rewrite([windows[a] for a in first]),
            *self.rewrite([windows[a] for a in later], [*map(self._draw, later)]),
        ]
        found = dict(zip([*first, *later], map(Proposal, decodes), strict=True))
        return {attempt: found.get(attempt) for attempt in attempts}

    @torch.no_grad()
    def rewrite(
        self, windows: Sequence[Window], draws: Sequence[Draw] | None = None
    ) -> list[Edits]:
        """One decode for each window: greedy, unless there are `draws`."""
        if not windows:
            return []
        decoded = decode(self.network, self.network.encode([w.tokens for w in windows]), draws)
        changes = [window.changes(row) for window, row in zip(windows, decoded, strict=True)]
        if self.checker.limits.enabled:
            # Trimming keeps the first changes, so shuffling lets each sample keep others.
            for row, draw in zip(changes, draws or (), strict=False):
                draw.random.shuffle(row)
            changes = self._trim(windows, changes)
        return [window.edits(row) for window, row in zip(windows, changes, strict=True)]

    def _draw(self, attempt: Attempt) -> Draw:
        turn = attempt.proposals
        wasted = max(0, turn - len(attempt.candidates))
        return Draw(random_source(self.seed, attempt.text, turn), 1 + WARMING * wasted)

    def _trim(
        self, windows: Sequence[Window], changes: Sequence[list[Change]]
    ) -> list[list[Change]]:
        """Drop changes from the end of each list until its rewrite meets the limits."""
        kept = list(map(self._allowed, windows, changes))
        pending = [i for i, row in enumerate(kept) if row]
        while pending:
            rewrites = [(windows[i].text, windows[i].edits(kept[i])) for i in pending]
            qualities = self.checker.check(rewrites)
            broken = [i for i, quality in zip(pending, qualities, strict=True) if quality.breach]
            for i in broken:
                kept[i] = kept[i][: len(kept[i]) * 3 // 4]
            pending = [i for i in broken if kept[i]]
        return kept

    def _allowed(self, window: Window, changes: Sequence[Change]) -> list[Change]:
        """As many changes as the edit rate allows, of those that break no rule by themselves."""
        if not changes:
            return []
        limits = self.checker.limits
        protected = Facts(window.text, limits.protect)

        def harmless(change: Change) -> bool:
            old = "" if change.kind == "insert" else window.words[change.position]
            return not (
                count_negations(old) != count_negations(change.word)
                or any(built_in_matches(change.word))
                or protected.touched_by(window.edits([change]))
            )

        most = int(limits.max_edit_rate * len(window.text.split()))
        return [*filter(harmless, changes)][:most]
