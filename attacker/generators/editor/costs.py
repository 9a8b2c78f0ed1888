"""Predict what each edit costs in fluency and meaning, so that thousands can be weighed at once.

The predictions only steer the generator. The quality checker measures every rewrite for real.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from attacker.generators.editor.lattice import FEATURES, Lattice
from attacker.generators.editor.lexicon import Lexicon
from attacker.quality.checker import Measure
from attacker.quality.fluency import FluencyModel, Surprisal
from attacker.text.edits import Edit, apply_edits

JOLT = 6.0
"""The extra loss, in nats, from which a single edit trips a reader up."""

Choice = tuple[int, int]
"""A slot and a column of a lattice."""


@dataclass(frozen=True)
class Menu:
    """A lattice with its costs, each (slots, WIDTH)."""

    lattice: Lattice
    loss: Tensor
    """The fluency model's extra loss, in nats."""
    drift: Tensor
    """The fall in the judge's cosine."""
    strain: Tensor
    """The lattice's, and more for an edit that by itself makes the passage much less likely."""

    def edit(self, choice: Choice, lexicon: Lexicon) -> Edit:
        return edit_for(self.lattice, choice, lexicon)


def edit_for(lattice: Lattice, choice: Choice, lexicon: Lexicon) -> Edit:
    passage = lattice.passage
    return passage.edit(passage.slots[choice[0]], lexicon.words[lattice.words[choice]])


def loss_by_edit(before: Surprisal, after: Surprisal, edits: Sequence[Edit]) -> list[float]:
    """Share out a rewrite's extra loss: each edit answers for the text up to the next one."""
    losses, shift = [], 0
    for edit, end in zip(edits, [*(edit.start for edit in edits[1:]), 10**9], strict=True):
        growth = len(edit.new) - len(edit.old)
        new = after.between(edit.start + shift, end + shift + growth)
        losses.append(new - before.between(edit.start, end))
        shift += growth
    return losses


class CostModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.loss, self.drift = (
            nn.Sequential(nn.Linear(FEATURES, 32), nn.SiLU(), nn.Linear(32, 1)) for _ in range(2)
        )

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """From (..., FEATURES) to the loss and the drift of each edit."""
        return 5 * self.loss(features)[..., 0], (self.drift(features)[..., 0] - 4).clamp(
            max=0
        ).exp()

    @torch.no_grad()
    def price(self, lattice: Lattice) -> Menu:
        loss, drift = self(lattice.features())
        return Menu(lattice, loss, drift, lattice.strain + (loss - JOLT).clamp(min=0) / JOLT)

    def calibrate(
        self,
        lattices: Sequence[Lattice],
        lexicon: Lexicon,
        fluency: FluencyModel,
        similarity: Measure,
        max_strain: float,
        rng: np.random.Generator,
    ) -> None:
        """Measure random rewrites of the training passages, and fit. It needs no oracle."""

        def sample(lattice: Lattice, count: int) -> tuple[list[Edit], Tensor]:
            choices = random_choices(lattice, count, max_strain, rng)
            edits = {edit_for(lattice, choice, lexicon): choice for choice in choices}
            rows = torch.tensor([edits[edit] for edit in sorted(edits)]).reshape(-1, 2).long()
            features = [lattice.sites[rows[:, 0]], lattice.fillers[rows[:, 0], rows[:, 1]].float()]
            return sorted(edits), torch.cat(features, dim=1)

        repeats = max(1, 100 // len(lattices))
        dense = [(each, *sample(each, 12)) for each in list(lattices[:160]) * repeats]
        dense = [row for row in dense if row[1]]
        sparse = [
            (each, *sample(each, int(rng.integers(1, 5)))) for each in list(lattices) * 6 * repeats
        ]
        if not dense:
            return
        read = fluency.surprisals(
            [apply_edits(each.passage.text, edits) for each, edits, _ in dense]
        )
        losses = torch.tensor(
            [
                loss
                for (each, edits, _), after in zip(dense, read, strict=True)
                for loss in loss_by_edit(each.surprisal, after, edits)
            ]
        )
        pairs = [(each.passage.text, apply_edits(each.passage.text, e)) for each, e, _ in sparse]
        drifts = (1 - torch.tensor(similarity(pairs))).clamp(min=0)
        owners = torch.tensor([i for i, (_, edits, _) in enumerate(sparse) for _ in edits])
        loss_features, drift_features = (
            torch.cat([r[2] for r in rows]) for rows in (dense, sparse)
        )

        optimizer = torch.optim.AdamW(self.parameters(), lr=0.02, weight_decay=0.1)
        for _ in range(200):
            summed = torch.zeros(len(drifts)).index_add(0, owners, self(drift_features)[1])
            # Poisson deviance: errors grow with the drift, and the fit stays unbiased.
            error = 30 * (summed - drifts * (summed + 1e-4).log()).mean()
            error += ((self(loss_features)[0] - losses) / 5).square().mean()
            optimizer.zero_grad()
            error.backward()
            optimizer.step()


def random_choices(
    lattice: Lattice, count: int, max_strain: float, rng: np.random.Generator
) -> list[Choice]:
    """Up to `count` edits that the generator might make, no two of them side by side."""
    usable = (lattice.strain <= max_strain).numpy()
    choices: list[Choice] = []
    taken: set[int] = set()
    for index in rng.permutation(np.flatnonzero(usable.any(axis=1))).tolist():
        token = lattice.passage.slots[index].token
        if token not in taken and len(choices) < count:
            taken |= {token - 1, token, token + 1}
            choices.append((index, int(rng.choice(np.flatnonzero(usable[index])))))
    return choices
