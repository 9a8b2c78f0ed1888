"""The attack on one message: sample each sentence, rank the samples, and confirm the best live.

It is a coroutine that yields its model calls, so that one batch can serve many messages.
"""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from attacker.core.attack import Attempt
from attacker.generators.paraphraser.dialogue import Dialogue, heaviest_passages
from attacker.generators.paraphraser.judge import Judgement
from attacker.generators.paraphraser.models import Models
from attacker.generators.paraphraser.prompts import Request, can_rewrite, rewritten
from attacker.surrogate import REACH, MessageSurrogate, read_words
from attacker.text.edits import Edits, apply_edits
from attacker.text.form import Form
from attacker.text.sentences import Sentence, split_sentences

WRITER_TRIES = 4
CALL_SIZE = 24
"""The most inputs in one call, so that a long message doesn't hold up the others."""
GOOD = 0.9
"""A rewrite that is this likely to be accepted is sent without sampling for a better one."""
ROUGH = 0.1
"""No rewrite is sent that is less likely to be accepted. Nearly all garbled samples are below."""
TILT_STEP = 1.3
"""After a round, the logit bias grows by this factor if no flip is in sight, and else shrinks."""
CUSHION = 0.3
"""A flip counts as sure if it is predicted to pass the boundary by this many `weight_std`."""
SHORTFALL = 2.0
"""In the end, rewrites are sent that are predicted to fall short by this many deviations."""


class Call(NamedTuple):
    model: Callable[[Any], Sequence[Any]]
    inputs: Sequence[Any]


Steps = Generator[Call | Edits, Any, None]


@dataclass(eq=False)
class Option:
    """One rewrite of one sentence."""

    edits: Edits
    fall: float
    """The predicted fall in the message's margin."""
    judgement: Judgement | None = None
    retired: bool = False


class Choice(NamedTuple):
    """At most one option for each sentence."""

    accepted: float
    fall: float
    options: tuple[Option, ...]

    @property
    def edits(self) -> Edits:
        return tuple(sorted(edit for option in self.options for edit in option.edits))


def best_choices(options: Sequence[Sequence[Option]], least: float) -> list[Choice]:
    """Return the choices that no other beats in both respects, from the soundest to the boldest.

    None is less than `least` likely to be accepted. Choices with nearly the same fall count as
    one, which keeps the time linear in the number of sentences.
    """
    grain = sum(max([0, *(option.fall for option in each)]) for each in options) / 200
    choices = [Choice(1, 0, ())]
    for each in options:
        longer = [
            Choice(c.accepted * o.judgement.accepted, c.fall + o.fall, (*c.options, o))
            for c in choices
            for o in each
            if o.judgement
        ]
        kept = choices[:1]
        for choice in sorted(choices + longer, key=lambda c: (-c.accepted, -c.fall)):
            if choice.accepted >= least and choice.fall > kept[-1].fall + grain:
                kept.append(choice)
        choices = kept
    return choices[1:]


class Search:
    def __init__(
        self, models: Models, sample: Callable[[Any], Sequence[list[Edits]]], attempt: Attempt
    ) -> None:
        self.models, self.sample, self.attempt, text = models, sample, attempt, attempt.text
        self.limits, self.form = models.rules.limits, Form.of(text)
        self.surrogate = MessageSurrogate(models.surrogate, text, attempt.goal, attempt.before)
        self.contrast = tuple(self.surrogate.contrast.tolist())
        self.surrogate.match_scale()
        self.options: dict[Sentence, dict[str, Option]] = {s: {} for s in self._heaviest()}

    def steps(self, sound_only: bool) -> Steps:
        """With `sound_only`, only likely flips of the grade `paraphrase` are sent."""
        settings = self.models.settings
        if self.models.writer is not None:
            yield from self._ask_writer()
        tilt, least = settings.tilt, settings.min_fidelity
        for turn in range(settings.rounds if self.options else 0):
            yield from self._add_samples(turn, tilt)
            yield from self._judge(0)
            yield from self._send(max(GOOD, least), 0)
            tilt *= 1 / TILT_STEP if self._best(0, 0) else TILT_STEP
        yield from self._judge(SHORTFALL)
        yield from self._send(least, 0)
        if sound_only:
            return
        if self.models.allows_rough or not self.limits.enabled:
            least = min(least, ROUGH * self.limits.enabled)
        yield from self._send(least, SHORTFALL)
        # However hopeless it looks, only the oracle can say that a message holds.
        if not any(each.verdict for each in self.attempt.candidates):
            yield from self._judge(math.inf)
        while not any(each.verdict for each in self.attempt.candidates):
            if (choice := self._best(least, math.inf)) is None:
                return
            yield from self._try(choice)

    def _heaviest(self) -> list[Sentence]:
        """Return as many sentences as could make up the margin several times over."""
        sentences, weights = split_sentences(self.attempt.text, self.limits.protect), {}
        starts = accumulate((len(each.text.split()) for each in sentences), initial=0)
        for sentence, start in zip(sentences, starts, strict=False):
            words, positions = read_words(sentence.text)
            reach = self.models.surrogate.reach[(start + positions).clip(max=REACH - 1)]
            if reach.any() and can_rewrite(sentence):
                weights[sentence] = float(reach @ self.surrogate.weights(words).clip(min=0))
        order = sorted(weights, key=lambda each: -weights[each])[
            : self.models.settings.max_sentences
        ]
        before = accumulate(map(weights.__getitem__, order), initial=0.0)
        enough = 4 * self.surrogate.margin
        return [
            s
            for i, (s, total) in enumerate(zip(order, before, strict=False))
            if i < 3 or total < enough
        ]

    def _add_samples(self, turn: int, tilt: float) -> Steps:
        requests = [Request(each, self.form, self.contrast, tilt, turn) for each in self.options]
        samples = yield from _in_parts(self.sample, requests)
        for (sentence, options), found in zip(self.options.items(), samples, strict=True):
            for edits in found:
                if (text := rewritten(sentence, edits)) not in options:
                    options[text] = Option(edits, self._fall(edits))

    def _judge(self, shortfall: float) -> Steps:
        """The judge is slow, so it reads only the options that could be part of a flip."""
        largest = [
            max((o.fall for o in each.values()), default=0) for each in self.options.values()
        ]
        slack = sum(max(0, each) for each in largest) - self.surrogate.margin
        slack += shortfall * self._deviation() if shortfall else 0
        new = {
            option: (sentence.text, text)
            for (sentence, options), most in zip(self.options.items(), largest, strict=True)
            for text, option in options.items()
            if option.judgement is None and option.fall > max(0, most - slack)
        }
        judgements = yield from _in_parts(self.models.judge, [*new.values()])
        for option, judgement in zip(new, judgements, strict=True):
            option.judgement = judgement
            option.retired = (
                self.limits.enabled and judgement.garbled > self.limits.max_contradiction
            )

    def _deviation(self) -> float:
        """Return the standard deviation of the predicted margin, for the boldest rewrite."""
        boldest = [max(o.values(), key=lambda o: o.fall) for o in self.options.values() if o]
        edits = Choice(0, 0, tuple(boldest)).edits
        return self.surrogate.predict(apply_edits(self.attempt.text, edits))[1]

    def _send(self, least: float, shortfall: float) -> Steps:
        while choice := self._best(least, shortfall):
            yield from self._try(choice)

    def _try(self, choice: Choice) -> Steps:
        """One passage that breaks a limit fails a whole rewrite, so its options are retired."""
        yield from self._propose(choice.edits)
        if any(each.quality.breach for each in self.attempt.candidates[-1:]):
            alone = self.models.rules.check([(self.attempt.text, o.edits) for o in choice.options])
            for option, quality in zip(choice.options, alone, strict=True):
                option.retired = quality.breach is not None

    def _best(self, least: float, shortfall: float) -> Choice | None:
        """Return the soundest new choice that is sure to flip, or else the one that is nearest."""
        text, sure = self.attempt.text, -CUSHION * self.surrogate.weight_std
        while choices := best_choices(
            [[o for o in each.values() if not o.retired] for each in self.options.values()], least
        ):
            enough = (c for c in choices if self.surrogate.margin - c.fall <= sure)
            flips = (c for c in enough if self.surrogate.margin - self._fall(c.edits) <= sure)
            best = next(flips, choices[-1])
            left, deviation = self.surrogate.predict(apply_edits(text, best.edits))
            if left > shortfall * (deviation + 1e-9):
                return None
            edits = self.attempt.fitting(best.edits)
            if (
                self.attempt.is_new(edits)
                and not self.models.checker.check_rules(text, edits).breach
            ):
                return best
            min(best.options, key=lambda option: option.judgement or ()).retired = True
        return None

    def _fall(self, edits: Edits) -> float:
        return (
            self.surrogate.margin - self.surrogate.predict(apply_edits(self.attempt.text, edits))[0]
        )

    def _propose(self, edits: Edits) -> Steps:
        earlier = len(self.attempt.candidates)
        yield edits
        for candidate in self.attempt.candidates[earlier:]:
            if candidate.verdict is not None:
                self.surrogate.observe(
                    apply_edits(self.attempt.text, candidate.edits), candidate.verdict
                )
                for options in self.options.values():
                    for option in options.values():
                        option.fall = self._fall(option.edits)

    def _ask_writer(self) -> Steps:
        assert self.models.writer is not None
        words = self.models.weights(self.contrast).words
        passages = heaviest_passages(self.attempt.text, self.limits.protect, words)
        dialogues = [Dialogue(each, self.form, words) for each in passages]
        for _ in range(WRITER_TRIES):
            replies = yield Call(self.models.writer.reply, [each.chat for each in dialogues])
            if not any(replies):
                return
            edits = tuple(
                e for d, reply in zip(dialogues, replies, strict=True) for e in d.read(reply)
            )
            earlier = len(self.attempt.candidates)
            if edits:
                yield from self._propose(edits)
            for outcome in self.attempt.candidates[earlier:]:
                left = self.attempt.goal.margin(outcome.verdict) if outcome.verdict else None
                for dialogue in dialogues:
                    dialogue.report(outcome.quality.breach, self.surrogate.margin, left)


def _in_parts(
    model: Callable[[Any], Sequence[Any]], inputs: list[Any]
) -> Generator[Call, Any, list[Any]]:
    answers = []
    for start in range(0, len(inputs), CALL_SIZE):
        answers += yield Call(model, inputs[start : start + CALL_SIZE])
    return answers
