"""Put a message together from the rewrites of its sentences, at the least risk to its meaning."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

from attacker.generators.paraphraser import frames
from attacker.generators.paraphraser.fidelity import Fidelity
from attacker.generators.paraphraser.grading import MIN_GIST
from attacker.generators.paraphraser.network import STYLES
from attacker.surrogate import REACH, MessageSurrogate, read_words
from attacker.text.edits import Edit, Edits
from attacker.text.passages import passage_spans
from attacker.text.sentences import Sentence

PRICES = (0.0, 0.5, 1.5, 3.0, 6.0, 12.0, 25.0, 60.0, math.inf)
"""The prices of log fidelity, in standard deviations of a word's weight. Each gives one plan."""
CLASHES = (0.4, 0.95, math.inf)
"""The best greeting and sign-off that clash at most by each of these are tried."""
MOST_FRAMED = 8
"""With more sentences, only the last bound is."""


@dataclass(eq=False)
class Option:
    """One way to write a sentence, a greeting or a sign-off."""

    text: str
    style: str = "plain"
    edits: Edits = ()
    fidelity: Fidelity = field(default=Fidelity(1, 1))
    checked: bool = True
    """False while `fidelity` is only a hopeful guess. The checker is the slow part."""
    kept: float = 0
    """Its words that count as left in their old register."""
    clash: float = 0
    """Of a greeting or a sign-off."""
    retired: bool = False

    def __post_init__(self) -> None:
        self.words, self.positions = read_words(self.text)
        self.length = len(self.text.split())


@dataclass(frozen=True)
class Plan:
    choices: tuple[Option, ...]
    """One for each sentence."""
    opener: Option
    closer: Option
    margin: float
    """As predicted."""
    fidelity: float

    @property
    def options(self) -> tuple[Option, ...]:
        return (self.opener, *self.choices, self.closer)

    @property
    def changes(self) -> list[Option]:
        frame = [each for each in (self.opener, self.closer) if each.text]
        return [*(choice for choice in self.choices if choice.edits), *frame]


_NOTHING = Option("")


class Planner:
    def __init__(
        self,
        text: str,
        sentences: Sequence[Sentence],
        known: frames.Frames,
        model: MessageSurrogate,
    ) -> None:
        self.text, self.sentences, self._frames, self._model = text, sentences, known, model
        self.options = [[Option(each.text, kept=len(each.text.split()))] for each in sentences]
        """For each sentence. The first leaves it as it is."""
        self._openers, self._closers = (
            [Option(text, style, clash=side[style][text]) for style in side for text in side[style]]
            for side in (known.openers, known.closers)
        )
        self._words = max(1, sum(options[0].length for options in self.options))
        self._body = frames.first_of_body(text, sentences)
        ends = [0, *(sentence.end for sentence in sentences)]
        self._between = [
            len(text[a : b.start].split()) for a, b in zip(ends, sentences, strict=False)
        ]
        self.reconsider()

    def reconsider(self) -> None:
        """Call this after the surrogate has learned something."""
        self._weights: dict[tuple[Option, int], float] = {}
        self._original, end = self._walk((), _NOTHING, math.inf)[1:]
        self._openers.sort(key=lambda opener: self._walk((), opener, math.inf)[1])
        self._closers = sorted(self._closers, key=lambda closer: self._weight(closer, end))

    def excess(self) -> list[float]:
        """For each sentence, the summed weight of its words that stand in the way."""
        found, position = [], 0
        for (original, *_), between in zip(self.options, self._between, strict=True):
            reach = self._model.surrogate.reach[(original.positions + position).clip(max=REACH - 1)]
            found.append(float(reach @ self._model.weights(original.words).clip(min=0)))
            position += between + original.length
        return found

    def plans(self, rough: bool) -> Iterator[Plan]:
        """Unless `rough`, a plan keeps to one register, which `plain` sentences don't disturb."""
        for style in STYLES:
            framings = product(self._best(self._openers, style), self._best(self._closers, style))
            for opener, closer in framings:
                framed, styles = opener.clash + closer.clash, STYLES if rough else (style, "plain")
                clash = (1 - frames.ALWAYS) * framed / self._words
                for price in PRICES:
                    choices, total, end = self._walk(styles, opener, price, clash, rough)
                    margin = self._model.margin + total + self._weight(closer, end) - self._original
                    fidelity = math.prod(choice.fidelity.same for choice in choices)
                    kept = sum(choice.kept for choice in choices) / self._words
                    yield Plan(
                        choices, opener, closer, margin, fidelity * frames.fidelity(framed, kept)
                    )

    def _best(self, phrases: Sequence[Option], style: str) -> list[Option]:
        usable = [each for each in phrases if each.style == style and not each.retired]
        bounds = CLASHES[-1:] if len(self.options) > MOST_FRAMED else CLASHES
        best = (next((each for each in usable if each.clash <= most), _NOTHING) for most in bounds)
        return list(dict.fromkeys([_NOTHING, *best]))

    def edits(self, plan: Plan) -> Edits:
        edits: list[Edit] = []
        for i, (sentence, choice) in enumerate(zip(self.sentences, plan.choices, strict=True)):
            if i == self._body and plan.opener.text:
                edits += frames.greeted(sentence, choice.edits, plan.opener.text)
            else:
                edits += choice.edits
        if plan.closer.text:
            last, ending = self.sentences[-1], plan.choices[-1].text
            is_fact = any(ending.endswith(last.text[a:b]) for a, b in last.facts)
            addition = self._frames.joint(ending, is_fact) + plan.closer.text
            edits.append(Edit(last.end, last.end, "", addition))
        return _joined(edits)

    def by_passage(self, plan: Plan) -> list[list[Option]]:
        """The plan's reworded sentences, in the groups that the quality limits judge together."""
        starts = [start for start, _ in passage_spans(self.text)]
        groups: dict[int, list[Option]] = {}
        for sentence, choice in zip(self.sentences, plan.choices, strict=True):
            if choice.edits:
                groups.setdefault(bisect_right(starts, sentence.start), []).append(choice)
        return [*groups.values()]

    def _walk(
        self,
        styles: Sequence[str],
        opener: Option,
        price: float,
        clash: float = 0,
        rough: bool = False,
    ) -> tuple[tuple[Option, ...], float, int]:
        """The best option for each sentence in turn, their weight, and the position at the end."""
        choices, total, position = [], 0.0, 0
        price *= self._model.weight_std
        for i, (best, *others) in enumerate(self.options):
            position += self._between[i]
            if i == self._body:
                total, position = total + self._weight(opener, position), position + opener.length
            if others and price < math.inf:
                least = self._weight(best, position) + price * clash * best.kept
                for option in others:
                    if option.style in styles and not option.retired:
                        risk = clash * option.kept - math.log(option.fidelity.same)
                        cost = self._weight(option, position) + price * risk
                        if cost < least and (not rough or option.fidelity.gist >= MIN_GIST):
                            best, least = option, cost
            choices.append(best)
            total, position = total + self._weight(best, position), position + best.length
        return tuple(choices), total, position

    def _weight(self, option: Option, position: int) -> float:
        key = option, min(position, REACH - 1)
        if key not in self._weights:
            reach = self._model.surrogate.reach[(option.positions + position).clip(max=REACH - 1)]
            self._weights[key] = float(reach @ self._model.weights(option.words))
        return self._weights[key]


def _joined(edits: Sequence[Edit]) -> Edits:
    """Edits that touch become one, so that their order is never in doubt."""
    joined: list[Edit] = []
    for edit in edits:
        if joined and (last := joined[-1]).end == edit.start:
            joined[-1] = Edit(last.start, edit.end, last.old + edit.old, last.new + edit.new)
        else:
            joined.append(edit)
    return tuple(joined)
