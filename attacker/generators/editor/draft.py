"""A batch of passages in the middle of being rewritten: what the policy sees and acts on."""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from attacker.core.limits import Limits
from attacker.generators.editor.belief import Belief
from attacker.generators.editor.costs import Menu
from attacker.generators.editor.opinions import changes_opinion
from attacker.generators.editor.settings import EditorSettings
from attacker.generators.editor.slots import Kind
from attacker.surrogate import REACH

SHORTLIST = 160
PER_SLOT = 5
CROWDING = 2.5
"""Extra loss, in nats, of an edit next to another: each was priced with its neighbour intact."""


class Board(NamedTuple):
    """One passage's shortlist and allowances. `stack` adds a leading batch dimension.

    Cells alternate between the gap before a token and the token.
    """

    cell_weight: Tensor
    cell_width: Tensor
    """1 where a cell starts a space-separated word."""
    reach: Tensor
    """(REACH + 1,), counted from the passage's first word."""
    # Each (SHORTLIST,)
    slot: Tensor
    column: Tensor
    cell: Tensor
    kind: Tensor
    word: Tensor
    """Its index in the lexicon if it may be written only once, else 0."""
    weight: Tensor
    loss: Tensor
    drift: Tensor
    strain: Tensor
    valid: Tensor
    # Each a scalar
    need: Tensor
    """The margin that this passage has to remove."""
    unit: Tensor
    """The gain of a good edit here. It makes the policy blind to the oracle's scale."""
    known: Tensor
    max_edits: Tensor
    max_loss: Tensor
    loss_per_word: Tensor
    """What the loss allowance shrinks by for each word that the passage loses."""
    max_drift: Tensor


def set_board(
    menu: Menu,
    belief: Belief,
    need: float,
    limits: Limits,
    settings: EditorSettings,
    spent: Sequence[int] = (),
) -> Board:
    """`spent` are words of the lexicon that may not be written."""
    lattice, passage = menu.lattice, menu.lattice.passage
    lexicon, reach, max_strain = belief.lexicon, belief.surrogate.reach, settings.max_strain
    own = torch.from_numpy(belief.weights([token.text.lower() for token in passage.tokens])).float()
    others = torch.from_numpy(belief.lexicon_weights()).float()
    positions = torch.tensor([token.position for token in passage.tokens])
    curve = torch.from_numpy(reach[(np.arange(REACH + 1) + passage.position).clip(max=REACH - 1)])
    at = torch.tensor([slot.token for slot in passage.slots])
    kinds = torch.tensor([slot.kind for slot in passage.slots])
    max_edits = int(limits.max_edit_rate * passage.words + 1e-9)

    written = others[lattice.words] * (kinds != Kind.DELETE)[:, None]
    is_spent = torch.isin(lattice.words, torch.tensor(spent, dtype=torch.int32))
    barred = (menu.strain > max_strain) | (is_spent & (kinds != Kind.DELETE)[:, None])
    if settings.keep_opinions:
        barred |= changes_opinion(lattice, belief)
    gains = ((own[at] * (kinds != Kind.INSERT))[:, None] - written).masked_fill(barred, -math.inf)
    gains = gains * curve[positions[at].clamp(max=REACH), None].float().clamp(min=1e-3)
    best = gains.amax(1).clamp(min=0)
    unit = best.topk(min(len(best), max(4, max_edits))).values.mean().clamp(min=1e-3)
    worth = gains / unit - 0.02 * menu.loss - 5 * menu.drift - 0.1 * menu.strain.clamp(max=9)
    worth, columns = worth.topk(min(PER_SLOT, worth.shape[1]), dim=1)
    rank_penalty = 0.1 * torch.arange(worth.shape[1])
    worth, order = (worth - rank_penalty).flatten().topk(min(SHORTLIST, worth.numel()))
    slot, column = order // columns.shape[1], columns.flatten()[order]
    words = lattice.words[slot, column].long()
    once = torch.tensor([lexicon.words[i].isalpha() for i in words.tolist()])

    gaps = torch.zeros_like(own)
    starts = torch.diff(positions, prepend=torch.tensor([-1]))
    allowance = math.log(limits.max_perplexity_ratio or sys.float_info.max)
    return Board(
        cell_weight=torch.stack([gaps, own], dim=1).flatten(),
        cell_width=torch.stack([gaps.long(), starts], dim=1).flatten(),
        reach=curve.float(),
        slot=slot,
        column=column,
        cell=2 * at[slot] + (kinds[slot] != Kind.INSERT),
        kind=kinds[slot],
        word=words * (once & (kinds[slot] != Kind.DELETE)),
        weight=written[slot, column],
        loss=menu.loss[slot, column],
        drift=menu.drift[slot, column],
        strain=menu.strain[slot, column].clamp(max=max_strain).square(),
        valid=worth > -math.inf,
        need=torch.tensor(float(need)),
        unit=unit,
        known=torch.tensor(float(belief.known)),
        max_edits=torch.tensor(max_edits),
        max_loss=torch.tensor(allowance * passage.words),
        loss_per_word=torch.tensor(
            allowance + lattice.surprisal.losses.sum().item() / passage.words
        ),
        max_drift=torch.tensor(1 - limits.min_similarity),
    )


def stack(boards: Sequence[Board], copies: int = 1) -> Board:
    """Each board `copies` times in a row. Padding is zero, and so never valid."""
    return Board(
        *(
            (
                pad_sequence(list(rows), True) if rows[0].dim() else torch.stack(rows)
            ).repeat_interleave(copies, dim=0)
            for rows in zip(*boards, strict=True)
        )
    )


class Draft:
    """Tracks, for each board of a batch, the predicted effect of the edits made so far."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self._weight, self._width = board.cell_weight.clone(), board.cell_width.clone()
        self._open = board.valid.clone()
        self._crowding = torch.zeros_like(board.loss)
        self._start = self._margin()
        self._growth = torch.zeros_like(board.max_edits)
        self.edits = torch.zeros_like(board.max_edits)
        self.loss, self.drift, self.strain = (torch.zeros_like(board.need) for _ in range(3))
        self.picks: list[Tensor] = []
        """For each step, (batch,) indices into the shortlist, or -1 after the end."""

    @property
    def need(self) -> Tensor:
        return self.board.need + self._margin() - self._start

    @property
    def open(self) -> Tensor:
        """(batch, shortlist), true for the edits that can still be made."""
        return self._open & (self.edits < self.board.max_edits)[:, None]

    def _reach(self, shift: int) -> Tensor:
        """(batch, cells): how much each cell would count, `shift` words later."""
        return self.board.reach.gather(1, (self._width.cumsum(1) - 1 + shift).clamp(0, REACH))

    def _margin(self) -> Tensor:
        return (self._reach(0) * self._weight).sum(1)

    def gains(self) -> Tensor:
        """(batch, shortlist). An insertion or deletion also moves all later words."""
        board, here, later = self.board, self._reach(0), self._reach(1)

        def moving(reach: Tensor) -> Tensor:
            change = self._weight * (here - reach)
            return (change.sum(1, keepdim=True) - change.cumsum(1)).gather(1, board.cell)

        old = self._weight.gather(1, board.cell)
        changed = here.gather(1, board.cell) * (old - board.weight)
        closes = (board.kind == Kind.DELETE) * self._width.gather(1, board.cell)
        inserted = moving(later) - later.gather(1, board.cell) * board.weight
        return torch.where(
            board.kind == Kind.INSERT, inserted, changed + closes * moving(self._reach(-1))
        )

    def losses(self) -> Tensor:
        """(batch, shortlist), with what a change of length does to the allowance."""
        board, growth = self.board, self._growth[:, None]
        shrinks = ((board.kind == Kind.DELETE) & (growth <= 0)).float()
        regrows = ((board.kind == Kind.INSERT) & (growth < 0)).float()
        return board.loss + self._crowding + (shrinks - regrows) * board.loss_per_word[:, None]

    def apply(self, pick: Tensor, active: Tensor) -> None:
        """Make the edit `pick` (batch,) on the boards where `active` is true."""
        board, rows = self.board, torch.arange(len(pick))
        cell, kind, word = (each[rows, pick] for each in (board.cell, board.kind, board.word))
        self.picks.append(torch.where(active, pick, -1))
        self.loss = self.loss + active * self.losses()[rows, pick]
        self.drift = self.drift + active * board.drift[rows, pick]
        self.strain = self.strain + active * board.strain[rows, pick]
        self.edits = self.edits + active

        width = self._width[rows, cell]
        new_width = torch.where(kind == Kind.REPLACE, width, (kind == Kind.INSERT).long())
        self._growth = self._growth + active * (new_width - width)
        self._width[rows[active], cell[active]] = new_width[active]
        self._weight[rows[active], cell[active]] = board.weight[rows, pick][active]

        distance = (board.cell - cell[:, None]).abs()
        repeats = (board.word == word[:, None]) & (word > 0)[:, None]
        self._open = self._open & (distance > 1) & ~repeats
        self._crowding = self._crowding + CROWDING * (distance == 2)

    def choices(self, row: int) -> list[tuple[int, int]]:
        """The (slot, column) of each edit made on one board."""
        picks = [pick for step in self.picks if (pick := int(step[row])) >= 0]
        return [(int(self.board.slot[row, i]), int(self.board.column[row, i])) for i in picks]
