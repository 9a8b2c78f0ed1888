"""The base class of the attacks that need no training, and the search that shrinks their flips."""

import math
from abc import abstractmethod
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import accumulate

from attacker.attacks.message import MessageState
from attacker.attacks.state import SharedState
from attacker.core.attack import Attack, Attempt, Candidate, Proposal, Proposals
from attacker.core.limits import Breach, Quality
from attacker.core.scoring import Verdict
from attacker.text.edits import Edit, Edits, apply_edits, edit_rate
from attacker.text.tokens import split_words

CLOSE_ENOUGH = 0.2
"""The bisection ends when no more than this share of the parts could still be saved."""
SAFETY_FACTOR = 1.1
"""The bisection aims for this multiple of the fall in margin that a flip needs."""
FEW_PARTS = 8
"""If no more parts than this remain, each of them is also left out in turn."""


class CheapAttack(Attack):
    """An attack that needs no training. Subclasses provide `rewrite` and `makes`."""

    shrinks = True

    def __init__(self, name: str, shared: SharedState, parts: Sequence["CheapAttack"] = ()) -> None:
        """`parts` are the attacks that this one combines."""
        self.name, self.shared, self.parts = name, shared, parts

    @abstractmethod
    def rewrite(self, attempt: Attempt) -> Proposal | None:
        """Propose as much as the limits allow, since a flip is shrunk later. None gives up."""

    @abstractmethod
    def makes(self, edit: Edit) -> bool:
        """Return whether the edit is of this attack's kind, and leaves the message readable."""

    def has_room(self, text: str, edits: Edits) -> bool:
        """Return whether this attack may change so much of the text."""
        return True

    def propose(self, attempts: Sequence[Attempt]) -> Proposals:
        return {attempt: self._next(attempt) for attempt in attempts}

    def _next(self, attempt: Attempt) -> Proposal | None:
        if attempt.flip is None:
            return None if self.obstacle(attempt.text, attempt.goal) else self.rewrite(attempt)
        return self.smaller(attempt, attempt.flip)

    def smaller(self, attempt: Attempt, flip: Candidate) -> Proposal | None:
        """Propose a rewrite that changes less than the flip does. None settles for the flip."""
        if attempt.state is None:
            attempt.state = _shrink(attempt, flip, self.shared.about(attempt))
        return next(attempt.state, None)

    def observe(self, attempt: Attempt, candidate: Candidate) -> None:
        self.shared.observe(self.name, attempt, candidate)

    def check(self, rewrites: Sequence[tuple[str, Edits]]) -> list[Quality]:
        return [
            Quality(edit_rate(text, apply_edits(text, edits)), breach=self._breach(text, edits))
            for text, edits in rewrites
        ]

    def _breach(self, text: str, edits: Edits) -> Breach | None:
        if self.shared.layout(text).harmed_by(edits):
            return "protected"
        if not all(map(self.makes, edits)):
            return "similarity"
        return None if self.has_room(text, edits) else "edit_rate"


def _shrink(attempt: Attempt, flip: Candidate, message: MessageState) -> Iterator[Proposal | None]:
    """Find the fewest of a flip's strongest parts that still flip, then drop any needless ones.

    A part is one added word or sentence, or the disguise of one word wherever that word stands.
    """
    goal, (parts, gains) = attempt.goal, _ranked_parts(flip.edits, message)

    def ask(kept: Iterable[int]) -> Generator[Proposal | None, None, Verdict]:
        edits = tuple(flip.edits[i] for i in sorted(i for part in kept for i in parts[part]))
        if attempt.is_new(edits):
            yield Proposal(edits)
        verdicts = [each.verdict for each in attempt.candidates if each.edits == edits]
        while not (verdicts and verdicts[-1]):
            yield None  # The rewrite was refused or broke a limit, which ends the search.
        return verdicts[-1]

    def margin_of(verdict: Verdict | None) -> float | None:
        return goal.margin(verdict) if verdict and verdict.exact else None

    low, high = 0, len(parts)
    above, below = margin_of(attempt.before), margin_of(flip.verdict)
    while high - low > max(1, CLOSE_ENOUGH * high):
        size = round(math.sqrt(max(low, 0.5) * high))  # The middle, on a log scale.
        if above is not None and below is not None and above > below:
            falls = [*accumulate(gains[low:high])]
            needed = SAFETY_FACTOR * falls[-1] * above / (above - below)
            size = min(low + 1 + bisect_left(falls, needed), int(high * (1 - CLOSE_ENOUGH)))
        size = min(max(size, low + 1), high - 1)
        verdict = yield from ask(range(size))
        if goal.reached(verdict):
            high, below = size, margin_of(verdict)
        else:
            low, above = size, margin_of(verdict)

    kept, suspects = [*range(high)], range(high - 1 if low else high)
    # The parts that tipped the verdict may be all that counts, as with a list of banned words.
    unmoved = above is None or math.isclose(above, message.margin)
    if low and unmoved and goal.reached((yield from ask(range(low, high)))):
        kept, suspects = [*range(low, high)], range(low, high)
    for part in reversed(suspects):
        if 1 < len(kept) <= FEW_PARTS:
            rest = [other for other in kept if other != part]
            kept = rest if goal.reached((yield from ask(rest))) else kept


def _ranked_parts(edits: Edits, message: MessageState) -> tuple[list[list[int]], list[float]]:
    """Return the indices of each part's edits and its expected gain, best gain per word first."""
    added = list(dict.fromkeys(edit.new for edit in edits if not edit.old))
    weights = dict(zip(added, message.model.prior(added)[0].tolist(), strict=True)) if added else {}
    by_word: dict[int, list[int]] = defaultdict(list)
    parts, word_at = [], message.layout.word_at
    for i, edit in enumerate(edits):
        if edit.old and edit.start in word_at:
            by_word[word_at[edit.start]].append(i)
        else:
            parts.append(([i], -weights.get(edit.new, 0.0), max(1, len(split_words(edit.new)))))
    gains = message.gains()[0].tolist() if by_word else []
    parts += [(indices, gains[word], len(indices)) for word, indices in by_word.items()]
    parts.sort(key=lambda part: -part[1] / part[2])
    least = 1e-9 + 0.01 * max(abs(gain) for _, gain, _ in parts)
    return [indices for indices, _, _ in parts], [max(gain, least) for _, gain, _ in parts]
