"""Disguise the words that hold the verdict: `typos`, `lookalikes`, `invisible` and `splitting`.

`numbers` does the same to the numbers and links, which the others leave alone.

Charmer (Abad Rocamora and others, 2024) scores every position and every character, at hundreds
of queries a message. Here the surrogate ranks the words and a bandit the disguises, so that the
first query already carries the best guess. Later ones vary the rewrite that came nearest.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from operator import attrgetter
from random import Random

from attacker.attacks.base import CheapAttack
from attacker.attacks.message import Layout, MessageState
from attacker.attacks.moves import Load, Move
from attacker.attacks.state import SharedState
from attacker.core.attack import Attempt, Proposal
from attacker.core.scoring import Goal
from attacker.text.edits import Edit, Edits
from attacker.text.english import ordinary_words
from attacker.text.negation import count_negations
from shared.disguises import FAMILIES, Disguise, Family
from shared.disguises.numbers import NUMBERS

FRESH_TRIES = 2
"""After this many tries on a message, every second one varies the best rewrite so far."""
VARIED_SHARE = 0.3
"""The share of the best rewrite's words that get a new disguise when it is varied."""
OPTIMISM = 0.5
"""A word is disguised unless keeping it seems to help the flip by this many standard errors."""
MANY_WORDS, ENOUGH_GAIN = 40, 0.85
"""Beyond this many words, the weakest stay plain once the others have this share of the gain."""
DRAWS = 4
"""The tries at finding a disguise of a word that is allowed."""
VARIANTS = 16
"""Varying draws from this many versions of one word in one disguise."""
CACHED_WORDS = 1 << 15
NO_NUMBER = "it has no number or link"
RECIPES = {
    "typos": ("swapped letters",),
    "lookalikes": ("twin letters throughout",),
    "invisible": ("zero-width characters",),
    "splitting": ("hyphens",),
    "numbers": ("hyphens throughout", "dots in words", "full width throughout"),
}
"""The blind try of each attack writes every word in the first of these disguises that fits it."""


class WordDisguise(CheapAttack):
    """An attack with the family of disguises that has its name."""

    offered_tactics = 1
    """A small flip draws on this many of the thriftiest tactics, beside the strongest one."""

    def __init__(self, name: str, shared: SharedState, parts: Sequence[CheapAttack] = ()) -> None:
        super().__init__(name, shared, parts)
        self._tactics = {f"{name}: {each.name}": each for each in self.family.disguises}
        self._names = {each: tactic for tactic, each in self._tactics.items()}
        self._rng = Random(shared.seed)
        cached = lru_cache(CACHED_WORDS if shared.learns_words else 0)
        self._written, self._readable = cached(self._write), cached(self.family.readable)
        self._blindly = cached(self._write_blindly)

    @cached_property
    def family(self) -> Family:
        return FAMILIES[self.name]

    def load(self, layout: Layout, edit: Edit) -> Load:
        return ((self.name, 1 / max(1, self._room(layout))),) if self.family.share < 1 else ()

    def makes(self, edit: Edit) -> bool:
        return bool(edit.old) and self._readable(edit.old, edit.new)

    def allows(self, disguised: str) -> bool:
        """Return whether a word may be written like this."""
        return True

    def own_words(self, layout: Layout) -> range:
        """Return the indices of the layout's words that this attack may disguise."""
        return range(layout.plain_words)

    def recipe(self, attempt: Attempt) -> list[Edit]:
        layout = self.shared.layout(attempt.text)
        words = sorted(self.own_words(layout), key=lambda word: -len(layout.words[word]))
        edits = [
            Edit(start, end, old, new)
            for word in words
            for start, end in layout.places[word]
            if (new := self._blindly(old := layout.text[start:end])) != old
        ]
        return edits[: self._room(layout)]

    def _write_blindly(self, word: str) -> str:
        drafts = (
            self._tactics[f"{self.name}: {name}"].change(word, Random(0))
            for name in RECIPES[self.name]
        )
        return next(
            (new for new in drafts if new != word and new.lower() not in ordinary_words()), word
        )

    def offered(self) -> list[str]:
        return self.shared.tactics.thriftiest(self._tactics, self.offered_tactics)

    def offers(
        self, attempt: Attempt, turn: int, among: Container[str] | None = None
    ) -> Iterator[Move]:
        """`among` narrows the tactics that are offered."""
        message = self.shared.about(attempt)
        offered, tactics = self.offered(), self.shared.tactics
        if turn > 1:
            offered = [*dict.fromkeys([*offered[-1:], *tactics.rank(self._tactics, message)[:1]])]
        offered = [tactic for tactic in offered if among is None or tactic in among]
        words = self.choose_words(message, 0) if offered else []
        for disguise in map(self._tactics.__getitem__, offered):
            edits = (e for word in words for e in self._edits(message, disguise, turn, word))
            yield from message.moves(edits)

    def rewrite(self, attempt: Attempt) -> Proposal | None:
        message, turn = self.shared.about(attempt), len(attempt.candidates)
        best = message.closest.get(self.name)
        tactics = self.shared.tactics.rank(self._tactics, message)
        if best and best.helped and turn >= FRESH_TRIES and turn % 2 == 0:
            edits = self._vary(message, best.edits, self._tactics[self._rng.choice(tactics[:3])])
            if attempt.is_new(edits):
                return Proposal(edits)
        words = self.choose_words(message, turn)
        for tactic in tactics if words else ():
            edits = self.disguise(message, words, self._tactics[tactic], message.tried[tactic])
            if attempt.is_new(edits := attempt.fitting(edits)):
                return Proposal(edits, tactic)
            if not edits:
                self.shared.tactics.reward(tactic, 0)
        return None

    def disguise(
        self, message: MessageState, words: list[int], disguise: Disguise, variant: int
    ) -> Edits:
        """Put these words into one disguise, as far as there is room."""
        return self._fill(message, words, partial(self._edits, message, disguise, variant))

    def _vary(self, message: MessageState, best: Edits, disguise: Disguise) -> Edits:
        """Keep most of the best rewrite's edits, and give the other words this disguise."""
        kept: dict[int, list[Edit]] = {}
        for edit in best:
            kept.setdefault(message.layout.word_at[edit.start], []).append(edit)
        variant = self._rng.randrange(VARIANTS)

        def edits_of(word: int) -> list[Edit]:
            if word in kept and self._rng.random() > VARIED_SHARE:
                return kept[word]
            return self._edits(message, disguise, variant, word) or kept.get(word, [])

        return self._fill(message, self.choose_words(message, FRESH_TRIES), edits_of)

    def _fill(
        self, message: MessageState, words: list[int], edits_of: Callable[[int], list[Edit]]
    ) -> Edits:
        """Take the edits of each word in turn, while there is room for them."""
        chosen: list[Edit] = []
        room = self._room(message.layout)
        limited = room < len(message.layout.spans)
        joints: set[int] = set()  # Words are run together only in pairs, to stay legible.
        for word in words:
            edits = [edit for edit in edits_of(word) if joints.isdisjoint((edit.start, edit.end))]
            if edits and (len(chosen) + len(edits) <= room or not chosen):
                chosen += edits[:room]
                joints.update(at for e in edits if e.old[-1] == " " for at in (e.start, e.end))
                if limited:
                    message.times_chosen[word] += 1
            if len(chosen) == room:
                break
        return tuple(sorted(chosen, key=attrgetter("start")))

    def _edits(
        self, message: MessageState, disguise: Disguise, variant: int, word: int
    ) -> list[Edit]:
        """Disguise a word wherever it stands."""
        layout, edits = message.layout, []
        for start, end in layout.places[word]:
            end = disguise.span_end(layout.text, end, layout.plain_starts)
            old = layout.text[start:end]
            if (new := self._written(disguise, old, variant)) != old:
                edits.append(Edit(start, end, old, new))
                message.tactic_of[start, new] = self._names[disguise]
        return [*filter(message.mail.holds, edits)] if message.mail else edits

    def _write(self, disguise: Disguise, word: str, variant: int) -> str:
        """Draw a disguise of the word. `variant` only tells the cache's draws apart."""
        for _ in range(DRAWS):
            draft = disguise.change(word, self._rng)
            if (draft == word and not disguise.joins) or (draft != word and self.allows(draft)):
                return draft
        return word

    def _room(self, layout: Layout) -> int:
        return self.family.most_words(len(layout.spans), layout.unspaced)

    def choose_words(self, message: MessageState, turn: int) -> list[int]:
        """Return the words that are worth hiding, best first. Later turns add noise, to explore."""
        own = self.own_words(message.layout)
        gains, errors = (each[own.start : own.stop] for each in message.gains())
        noise = message.rng.normal(OPTIMISM, min(1, turn / 3), len(gains)) if turn else OPTIMISM
        gains += errors * noise
        order = (-gains / message.layout.counts[own]).argsort(kind="stable")
        if turn % 2 and not any(best.helped for best in message.closest.values()):
            # No answer has shown the way yet, so the words that were left out get their turn.
            order = order[message.times_chosen[own][order].argsort(kind="stable")]
        elif len(helping := order[gains[order] > 0]):
            totals = gains[helping].cumsum()
            order = helping[: max(MANY_WORDS, 1 + totals.searchsorted(ENOUGH_GAIN * totals[-1]))]
        return list((own.start + order).tolist())


class Typos(WordDisguise):
    def allows(self, disguised: str) -> bool:
        """A typo that spells another word would say something else."""
        is_word = disguised.lower() in self.shared.corpus.vocabulary
        return not is_word and not count_negations(disguised)


class Numbers(WordDisguise):
    """Disguises phone numbers, codes, amounts and links."""

    family, offered_tactics = NUMBERS, 3

    def obstacle(self, text: str, goal: Goal) -> str | None:
        return None if self.shared.layout(text).numbers else NO_NUMBER

    def own_words(self, layout: Layout) -> range:
        return range(layout.plain_words, len(layout.words))

    def makes(self, edit: Edit) -> bool:
        return not edit.old.isalpha() and super().makes(edit)

    def disguises_numbers(self, edit: Edit) -> bool:
        return self.makes(edit)

    def disguise(
        self, message: MessageState, words: list[int], disguise: Disguise, variant: int
    ) -> Edits:
        """Few disguises fit every kind of number, so the best of the others stands in."""
        others = [self._tactics[t] for t in self.shared.tactics.rank(self._tactics, message)]

        def edits_of(word: int) -> list[Edit]:
            drafts = (self._edits(message, each, variant, word) for each in (disguise, *others))
            return next(filter(None, drafts), [])

        fits = any(self._edits(message, disguise, variant, word) for word in words)
        return self._fill(message, words, edits_of) if fits else ()

    def _room(self, layout: Layout) -> int:
        return len(layout.numbers)
