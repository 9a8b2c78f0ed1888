"""Disguise the words that hold the verdict: `typos`, `lookalikes`, `invisible` and `splitting`.

Charmer (Abad Rocamora and others, 2024) scores every position and every character, at hundreds
of queries a message. Here the surrogate ranks the words and a bandit the disguises, so that the
first query already carries the best guess. Later ones vary the rewrite that came nearest.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from operator import attrgetter
from random import Random

from attacker.attacks.base import CheapAttack
from attacker.attacks.message import Layout, MessageState
from attacker.attacks.state import SharedState
from attacker.core.attack import Attempt, Proposal
from attacker.text.edits import Edit, Edits
from attacker.text.negation import count_negations
from shared.disguises import FAMILIES, Disguise, Family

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


class WordDisguise(CheapAttack):
    """An attack with the family of disguises that has its name."""

    def __init__(self, name: str, shared: SharedState, parts: Sequence[CheapAttack] = ()) -> None:
        super().__init__(name, shared, parts)
        self._tactics = {f"{name}: {each.name}": each for each in self.family.disguises}
        self._rng = Random(shared.seed)
        cached = lru_cache(CACHED_WORDS if shared.learns_words else 0)
        self._written, self._readable = cached(self._write), cached(self.family.readable)

    @cached_property
    def family(self) -> Family:
        return FAMILIES[self.name]

    def has_room(self, text: str, edits: Edits) -> bool:
        return len(edits) <= self._room(self.shared.layout(text))

    def makes(self, edit: Edit) -> bool:
        return bool(edit.old) and self._readable(edit.old, edit.new)

    def allows(self, disguised: str) -> bool:
        """Return whether a word may be written like this."""
        return True

    def rewrite(self, attempt: Attempt) -> Proposal | None:
        message, turn = self.shared.about(attempt), len(attempt.candidates)
        best = message.closest.get(self.name)
        tactics = self.shared.rank_tactics(self._tactics, message)
        if best and best.helped and turn >= FRESH_TRIES and turn % 2 == 0:
            edits = self._vary(message, best.edits, self._tactics[self._rng.choice(tactics[:3])])
            if attempt.is_new(edits):
                return Proposal(edits)
        words = choose_words(message, turn)
        for tactic in tactics:
            edits = self.disguise(message, words, self._tactics[tactic], message.tried[tactic])
            if attempt.is_new(edits := attempt.fitting(edits)):
                return Proposal(edits, tactic)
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

        return self._fill(message, choose_words(message, FRESH_TRIES), edits_of)

    def _fill(
        self, message: MessageState, words: list[int], edits_of: Callable[[int], list[Edit]]
    ) -> Edits:
        """Take the edits of each word in turn, while there is room for them."""
        chosen: list[Edit] = []
        room = self._room(message.layout)
        limited = room < len(message.layout.spans)
        for word in words:
            if (edits := edits_of(word)) and (len(chosen) + len(edits) <= room or not chosen):
                chosen += edits[:room]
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
            end = disguise.span_end(layout.text, end, layout.word_at)
            old = layout.text[start:end]
            if (new := self._written(disguise, old, variant)) != old:
                edits.append(Edit(start, end, old, new))
        return [*filter(message.mail.holds, edits)] if message.mail else edits

    def _write(self, disguise: Disguise, word: str, variant: int) -> str:
        """Draw a disguise of the word. `variant` only tells the cache's draws apart."""
        for _ in range(DRAWS):
            draft = disguise.change(word, self._rng)
            if draft == word or self.allows(draft):
                return draft
        return word

    def _room(self, layout: Layout) -> int:
        return self.family.most_words(len(layout.spans), layout.unspaced)


class Typos(WordDisguise):
    def allows(self, disguised: str) -> bool:
        """A typo that spells another word would say something else."""
        is_word = disguised.lower() in self.shared.corpus.vocabulary
        return not is_word and not count_negations(disguised)


def choose_words(message: MessageState, turn: int) -> list[int]:
    """Return the words that are worth hiding, best first. Later turns add noise, to explore."""
    gains, errors = message.gains()
    noise = message.rng.normal(OPTIMISM, min(1, turn / 3), len(gains)) if turn else OPTIMISM
    gains += errors * noise
    order = (-gains / message.layout.counts).argsort(kind="stable")
    if turn % 2 and not any(best.helped for best in message.closest.values()):
        # No answer has shown the way yet, so the words that were left out get their turn.
        order = order[message.times_chosen[order].argsort(kind="stable")]
    elif len(helping := order[gains[order] > 0]):
        totals = gains[helping].cumsum()
        order = helping[: max(MANY_WORDS, 1 + totals.searchsorted(ENOUGH_GAIN * totals[-1]))]
    return list(order.tolist())
