"""What the attacks know of one message: where it may be changed, and what was tried on it."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from attacker.attacks.moves import Move
from attacker.attacks.tactics import REPEATS, Tactics
from attacker.core.attack import Attempt, Candidate
from attacker.core.results import BLIND
from attacker.surrogate import REACH, Array, MessageSurrogate, Surrogate
from attacker.text.edits import Edit, Edits
from attacker.text.protection import ProtectedSpans
from attacker.text.tokens import split_words
from shared.disguises.family import Span, letters, mostly_unspaced, word_spans

SCALE_VARIANCE = 1.0
"""The prior variance of the factor on all weights. A disguise may hide a word only in part."""
FAR_ERROR = 0.15
"""An answer's standard error for each unit of its margin. Few oracles are linear far out."""
MOST_REPLAYED = 8
"""A fresh model learns from this many of the earlier answers, those nearest to a flip."""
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
        self._flips: dict[str, tuple[int, Edits]] = {}  # Each attack's latest, with its cost.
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
        self.chosen: tuple[Edits, list[Move]] = (), []
        """The latest rewrite that was made of moves, so that it need not be split again."""
        self._answers: list[tuple[list[Move], float, bool]] = []  # With the margin, and if exact.
        self._model: MessageSurrogate | None = None
        self.strengths = tactics.strengths
        """The strengths of the tactics with which the model has learned."""

    @property
    def model(self) -> MessageSurrogate:
        """The surrogate for this message. It starts afresh when its priors have been replaced."""
        layout, model, strengths = self.layout, self._model, self._tactics.strengths
        if (
            model is None
            or model.surrogate is not self.surrogate
            or self.strengths is not strengths
        ):
            self._model = model = MessageSurrogate(
                self.surrogate, layout.text, self.goal, self.before, SCALE_VARIANCE
            )
            self.strengths, self._learned = strengths, 0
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
        groups: dict[object, list[Edit]] = {}
        for n, edit in enumerate(edits):
            whole = edit.old and edit.old[-1] != " " and edit.start in word_at
            groups.setdefault(words[word_at[edit.start]] if whole else n, []).append(edit)
        moves, added, reach = [], set(), self._reach
        for group in groups.values():
            edit = group[0]
            tactic, cost, exposure = self.tactic_of.get((edit.start, edit.new)), 0, 0.0
            for each in group:
                cost += Levenshtein.distance(each.old, each.new)
                exposure += reach.get(each.start, 1)
            terms: tuple[tuple[str, float], ...]
            if not edit.old:
                terms, tactic = ((edit.new.strip(), 1),), REPEATS if edit.new in added else tactic
                added.add(edit.new)
            elif edit.start in word_at:
                terms = ((words[word_at[edit.start]], -exposure),)
                if edit.old[-1] == " " and edit.end in word_at:
                    terms += ((words[word_at[edit.end]], -reach[edit.end]),)
            else:
                terms = ((edit.old.lower(), -1),)
            if cost:
                moves.append(Move(tuple(group), tactic, terms, cost))
        return moves

    def observe(self, attack: str, candidate: Candidate, margin: float) -> None:
        """Note the margin that the oracle gave to a rewrite."""
        assert candidate.verdict is not None
        edits, exact = candidate.edits, candidate.verdict.exact
        if attack not in self.closest or margin <= self.closest[attack].margin:
            self.closest[attack] = Closest(edits, margin, exact and margin < self.margin - 1e-6)
        flipped = self.goal.reached(candidate.verdict)
        if not flipped:
            self.held.add(edits)
        if candidate.tactic == BLIND:  # It changes everything at once, and so teaches little.
            return
        self._tactics.price(
            moves := self.chosen[1] if edits == self.chosen[0] else self.moves(edits)
        )
        if flipped:
            self._flips[attack] = sum(move.cost for move in moves), edits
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
        weights, errors = self.posterior()
        return self._exposure * weights[self._columns], self._exposure * errors[self._columns]

    def smallest_flip(self, attacks: Iterable[str]) -> Edits:
        """Return the smallest of these attacks' latest flips, other than by a blind recipe."""
        flips = (self._flips[name] for name in attacks if name in self._flips)
        return min(flips, key=itemgetter(0), default=(0, ()))[1]

    def posterior(self) -> tuple[Array, Array]:
        """Return the corrected weights of the model's terms, and their standard errors."""
        model, new = self.model, self._answers[self._learned :]
        if len(new) > MOST_REPLAYED and self.exact:
            new = sorted(new, key=lambda answer: -abs(answer[1]))[-MOST_REPLAYED:]
        for moves, margin, exact in new:
            change: dict[str, float] = defaultdict(float)
            for move in moves:
                for term, count in move.terms:
                    change[term] += count * self.strengths[move.tactic]
            model.update(change, margin, exact=exact, error=FAR_ERROR * abs(margin) * exact)
        self._learned = len(self._answers)
        return model.tracked()
