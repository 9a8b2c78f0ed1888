"""What the attacks know of one message: where it may be changed, and what was tried on it."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from attacker.attacks.moves import Move
from attacker.attacks.tactics import REPEATS, Tactics
from attacker.core.attack import Attempt, Candidate
from attacker.surrogate import REACH, Array, MessageSurrogate, Surrogate
from attacker.text.edits import Edit, Edits
from attacker.text.protection import ProtectedSpans
from attacker.text.tokens import split_words
from shared.disguises.family import Span, letters, mostly_unspaced, word_spans

SCALE_VARIANCE = 1.0
"""The prior variance of the factor on all weights. A disguise may hide a word only in part."""
FAR_ERROR = 0.15
"""An answer's standard error for each unit of its margin. Few oracles are linear far out."""
MIN_REACH = 0.1
"""A word beyond the oracle's reach keeps this factor, in case the estimate of it is wrong."""


class Layout:
    """The words of a text that may be disguised, and the spans that must stay."""

    def __init__(self, text: str, protect: Sequence[str]) -> None:
        self.text, self.protected = text, ProtectedSpans(text, protect)
        self.length, self.spans = len(split_words(text)), word_spans(text)
        self.unspaced = mostly_unspaced(text, self.spans)
        # What is written right against a link or a number becomes a part of it.
        runs = self.protected.runs()
        self._before = {start for start, _ in runs if not text[start].isspace()}
        self._after = {end for _, end in runs if not text[end - 1].isspace()}
        places: dict[str, list[Span]] = defaultdict(list)
        for start, end in self.spans:
            if span := self._free_part(start, end):
                places[text[start:end].lower()].append(span)
        self.plain_words = len(places)
        self.plain_starts = {start for spans in places.values() for start, _ in spans}
        self.numbers = dict.fromkeys(self.protected.numbers())
        """The spans of the numbers and links. They come after the plain words in `words`."""
        numbers: dict[str, list[Span]] = defaultdict(list)
        for start, end in self.numbers:
            numbers[text[start:end].lower()].append((start, end))
        self.words, self.places = [*places, *numbers], [*places.values(), *numbers.values()]
        """The distinct words that may be disguised, in lower case, and the spans of each."""
        self.counts = np.array([*map(len, self.places)], dtype=np.int64)
        self.word_at = {start: i for i, spans in enumerate(self.places) for start, _ in spans}
        """The index in `words` of the word that starts at each offset."""

    def _free_part(self, start: int, end: int) -> Span | None:
        """Return a word's span, less any letter that touches a protected span."""
        if self.protected.covers(start, end):
            return None
        if start in self._after or end in self._before:
            parts = letters(self.text[start:end])
            start += len(parts[0]) * (start in self._after)
            end -= len(parts[-1]) * (end in self._before)
        return (start, end) if start < end else None

    def harmed_by(self, edits: Sequence[Edit]) -> bool:
        """Return whether the edits change a protected span, or put more than a gap against one."""
        return any(
            self.protected.covers(edit.start, edit.end)
            or (edit.start in self._after and (bool(edit.old) or not edit.new[:1].isspace()))
            or (edit.end in self._before and (bool(edit.old) or not edit.new[-1:].isspace()))
            for edit in edits
        )


class Closest(NamedTuple):
    """The rewrite that came nearest to a flip, and whether it lowered the score at all."""

    edits: Edits
    margin: float
    helped: bool


class MessageState:
    """What all attacks have tried on one message, and what the answers say about its words."""

    def __init__(
        self, attempt: Attempt, layout: Layout, surrogate: Surrogate, tactics: Tactics, seed: int
    ) -> None:
        self.layout, self.surrogate, self._tactics = layout, surrogate, tactics
        self.goal, self.before = attempt.goal, attempt.before
        self.mail, self.body_start = attempt.mail, attempt.body_start
        self.margin = self.goal.margin(self.before) if self.before else 1.0
        self.exact = self.before is not None and self.before.exact
        self.rng = np.random.default_rng([seed, zlib.crc32(layout.text.encode("utf-8", "replace"))])
        self.closest: dict[str, Closest] = {}
        """The best rewrite of each attack."""
        self.flips: dict[str, Edits] = {}
        """The latest flip of each attack."""
        self.held: set[Edits] = set()
        """The rewrites that have not flipped it, whichever attack sent them."""
        self.tried: Counter[str] = Counter()
        """How often each tactic was sent."""
        self.ineffective: set[str | None] = set()
        """The tactics that did not move the score at all."""
        self.times_chosen = np.zeros(len(layout.words))
        """How often each word was disguised by an attack that had no room for all words."""
        self.tactic_of: dict[tuple[int, str], str] = {}
        """The tactic that made each edit, by its start and its new text."""
        self._answers: list[tuple[list[Move], float, bool]] = []  # With the margin, and if exact.
        self._model: MessageSurrogate | None = None
        self._strengths = tactics.strengths  # Those that the model has learned with.

    @property
    def model(self) -> MessageSurrogate:
        """The surrogate for this message. It starts afresh when its priors have been replaced."""
        layout, model, strengths = self.layout, self._model, self._tactics.strengths
        if (
            model is None
            or model.surrogate is not self.surrogate
            or self._strengths is not strengths
        ):
            self._model = model = MessageSurrogate(
                self.surrogate, layout.text, self.goal, self.before, SCALE_VARIANCE
            )
            self._strengths, self._learned = strengths, 0
            self._columns = model.columns(layout.words)
            # A word's position is estimated from the share of the characters before it.
            positions = np.array([*layout.word_at]) * layout.length / max(1, len(layout.text))
            reach = self.surrogate.reach[np.minimum(positions, REACH - 1).astype(int)]
            self._reach = dict(zip(layout.word_at, reach.clip(min=MIN_REACH).tolist(), strict=True))
            self._exposure = np.bincount([*layout.word_at.values()], [*self._reach.values()])
        return model

    def moves(self, edits: Iterable[Edit]) -> list[Move]:
        """Split edits into moves. The edits of one word stay together, unless they join words."""
        _, word_at, words = self.model, self.layout.word_at, self.layout.words
        moves: dict[object, Move] = {}
        added = set()
        for n, edit in enumerate(edits):
            tactic = self.tactic_of.get((edit.start, edit.new))
            key: object = n
            if not edit.old:
                terms: tuple[tuple[str, float], ...] = ((edit.new.strip(), 1.0),)
                tactic = REPEATS if edit.new in added else tactic
                added.add(edit.new)
            elif edit.start not in word_at:
                terms = ((edit.old.lower(), -1.0),)
            else:
                terms = ((words[word_at[edit.start]], -self._reach[edit.start]),)
                if edit.old[-1] == " " and edit.end in word_at:
                    terms += ((words[word_at[edit.end]], -self._reach[edit.end]),)
                else:
                    key = terms[0][0]
            cost = Levenshtein.distance(edit.old, edit.new)
            if same := moves.get(key):
                terms, cost = ((terms[0][0], same.terms[0][1] + terms[0][1]),), cost + same.cost
            moves[key] = Move((*same.edits, edit) if same else (edit,), tactic, terms, cost)
        return [move for move in moves.values() if move.cost]

    def observe(self, attack: str, candidate: Candidate, margin: float) -> None:
        """Note the margin that the oracle gave to a rewrite."""
        assert candidate.verdict is not None
        edits, exact = candidate.edits, candidate.verdict.exact
        if attack not in self.closest or margin <= self.closest[attack].margin:
            self.closest[attack] = Closest(edits, margin, exact and margin < self.margin - 1e-6)
        flipped = self.goal.reached(candidate.verdict)
        if flipped:
            self.flips[attack] = edits
        else:
            self.held.add(edits)
        self._tactics.price(moves := self.moves(edits))
        if exact and self.exact:
            change = [term for move in moves for term in move.terms]
            effects = iter(self.model.prior_effects(change))
            expected = [-sum(islice(effects, len(move.terms))) for move in moves]
            self._tactics.measure(moves, expected, self.margin, margin)
        unmoved = exact and math.isclose(margin, self.margin, rel_tol=1e-6, abs_tol=1e-8)
        if unmoved and candidate.tactic:  # That says more of the tactic than of the words.
            self.ineffective.add(candidate.tactic)
        elif exact or flipped or not candidate.tactic:
            self._answers.append((moves, margin, exact))

    def gains(self) -> tuple[Array, Array]:
        """Return the fall in margin from hiding each of `layout.words`, and its standard error."""
        weights, errors = self._posterior()
        return self._exposure * weights[self._columns], self._exposure * errors[self._columns]

    def weigh(self, moves: Sequence[Move]) -> tuple[Array, Array]:
        """Return the fall in margin that each move is expected to make, and its standard error."""
        columns = self.model.columns([term for move in moves for term, _ in move.terms])
        weights, errors = self._posterior()
        counts = np.array([n * self._strengths[m.tactic] for m in moves for _, n in m.terms])
        owners = [i for i, move in enumerate(moves) for _ in move.terms]
        variances = np.bincount(owners, (counts * errors[columns]) ** 2)
        return -np.bincount(owners, counts * weights[columns]).astype(float), np.sqrt(variances)

    def _posterior(self) -> tuple[Array, Array]:
        model = self.model
        for moves, margin, exact in self._answers[self._learned :]:
            change: dict[str, float] = defaultdict(float)
            for move in moves:
                for term, count in move.terms:
                    change[term] += count * self._strengths[move.tactic]
            model.update(change, margin, exact=exact, error=FAR_ERROR * abs(margin) * exact)
        self._learned = len(self._answers)
        return model.tracked()
