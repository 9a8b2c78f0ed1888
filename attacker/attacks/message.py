"""What the attacks know of one message: where it may be changed, and what was tried on it."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from attacker.core.attack import Attempt, Candidate
from attacker.surrogate import REACH, Array, MessageSurrogate, Surrogate
from attacker.text.edits import Edit, Edits
from attacker.text.protection import ProtectedSpans
from attacker.text.tokens import split_words
from shared.disguises.family import Span, letters, mostly_unspaced, word_spans

SCALE_VARIANCE = 1.0
"""The prior variance of the factor on all weights. A disguise may hide a word only in part."""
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
        self.words, self.places = list(places), list(places.values())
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

    def __init__(self, attempt: Attempt, layout: Layout, surrogate: Surrogate, seed: int) -> None:
        self.layout, self.surrogate = layout, surrogate
        self.goal, self.before = attempt.goal, attempt.before
        self.mail, self.body_start = attempt.mail, attempt.body_start
        self.margin = self.goal.margin(self.before) if self.before else 1.0
        self.rng = np.random.default_rng([seed, zlib.crc32(layout.text.encode("utf-8", "replace"))])
        self.closest: dict[str, Closest] = {}
        """The best rewrite of each attack."""
        self.tried: Counter[str] = Counter()
        """How often each tactic was sent."""
        self.ineffective: set[str | None] = set()
        """The tactics that did not move the score at all."""
        self.times_chosen = np.zeros(len(layout.words))
        """How often each word was disguised by an attack that had no room for all words."""
        self._answers: list[tuple[list[int], float]] = []  # The hidden words, and the margin.
        self._model: MessageSurrogate | None = None
        self._learned = 0  # The number of answers that the model has.
        self._exposure: Array | None = None

    @property
    def model(self) -> MessageSurrogate:
        """The surrogate for this message. It starts afresh when `surrogate` has been replaced."""
        if self._model is None or self._model.surrogate is not self.surrogate:
            self._model = MessageSurrogate(
                self.surrogate, self.layout.text, self.goal, self.before, SCALE_VARIANCE
            )
            self._learned, self._exposure = 0, None
        return self._model

    def observe(self, attack: str, candidate: Candidate, margin: float) -> None:
        """Note the margin that the oracle gave to a rewrite."""
        edits, word_at = candidate.edits, self.layout.word_at
        exact = candidate.verdict is not None and candidate.verdict.exact
        if attack not in self.closest or margin <= self.closest[attack].margin:
            self.closest[attack] = Closest(edits, margin, exact and margin < self.margin - 1e-6)
        if not (exact and self.before and self.before.exact):
            return
        if math.isclose(margin, self.margin, rel_tol=1e-6, abs_tol=1e-8):
            self.ineffective.add(candidate.tactic)
        elif all(edit.old and edit.start in word_at for edit in edits):
            self._answers.append(([word_at[edit.start] for edit in edits], margin))

    def gains(self) -> tuple[Array, Array]:
        """Return the fall in margin from hiding each of `layout.words`, and its standard error."""
        model, layout = self.model, self.layout
        if self._exposure is None:
            model.track(layout.words)
            # A word's position is estimated from the share of the characters before it.
            positions = np.array([*layout.word_at]) * layout.length / max(1, len(layout.text))
            reach = self.surrogate.reach[np.minimum(positions, REACH - 1).astype(int)]
            owners = np.arange(len(layout.words)).repeat(layout.counts)
            self._exposure = np.bincount(owners, np.maximum(reach, MIN_REACH)).astype(float)
        for hidden, margin in self._answers[self._learned :]:
            model.update({layout.words[i]: -self._exposure.item(i) for i in hidden}, margin)
        self._learned = len(self._answers)
        weights, deviations = model.tracked()
        return self._exposure * weights, self._exposure * deviations
