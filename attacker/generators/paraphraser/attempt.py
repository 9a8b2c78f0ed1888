"""The attack on one message: the writer if there is one, then paraphrases, then rough rewrites.

It is a coroutine that yields what it needs, so that the models can serve many messages at once.
"""

import heapq
import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from attacker.core.attack import Attempt
from attacker.generators.paraphraser.blending import Blender, swaps
from attacker.generators.paraphraser.decoding import Request
from attacker.generators.paraphraser.fidelity import Fidelity
from attacker.generators.paraphraser.frames import Frames, kept_words
from attacker.generators.paraphraser.network import Style
from attacker.generators.paraphraser.planning import Option, Plan, Planner
from attacker.generators.paraphraser.rewriting import (
    TokenWeights,
    Way,
    can_rewrite,
    edits_of,
    keeps_facts,
    request,
    rewritten,
)
from attacker.generators.paraphraser.trained import TrainedParaphraser
from attacker.generators.paraphraser.writer import Chat, Dialogue, heaviest_passages
from attacker.quality.checker import Pair
from attacker.surrogate import MessageSurrogate, read_words
from attacker.text.edits import Edits, apply_edits
from attacker.text.form import Form
from attacker.text.sentences import split_sentences

CAREFUL = (Way(0.5, 0.1, 1), Way(1, 0.4, 1), Way(0.3, 0.5, 0.6), Way(0.7, 0.6, 0.8))
"""Near-greedy decodes from varied prompts make fewer errors than hot samples of one."""
BOLD = (Way(2, 0.6, 1), Way(3, 0.8, 1), Way(2.5, 1.0, 1), Way(4, 0.8, 1))
BOLD_ROUNDS = 2
DECODES = 20
"""In one round. A message with many sentences gets fewer for each."""
WRITER_TRIES = 4
FRAMED_ORDINARY = 0.15
"""With this share of ordinary words, a text that is too garbled to reword can still be greeted."""
ROUGH_QUERIES = 3
"""Kept back from paraphrases, where rough rewrites count."""
CUSHION = 0.5
"""A plan is sure enough of a flip if it passes the boundary by this many times `weight_std`."""
MAX_SHORTFALL = 2.0
"""In the end, plans are sent that fall short by up to this many standard deviations."""
HOPELESS = 0.45
"""If the first rounds remove less than this share of the margin, later ones won't flip it."""


@dataclass(frozen=True)
class Need:
    """One of these is filled. The answer is the decodes, the fidelities, or the chat's replies."""

    decodes: list[Request] | None = None
    checks: list[Pair] | None = None
    chats: list[Chat] | None = None


Steps = Generator[Need | Edits, Any, None]
Choosing = Generator[Need, Any, Plan | None]


class MessageAttack:
    def __init__(self, trained: TrainedParaphraser, attempt: Attempt) -> None:
        self.trained, self.attempt, text = trained, attempt, attempt.text
        self.limits, self.form = trained.rules.limits, Form.of(text)
        self.rough = trained.allows_rough or not self.limits.enabled
        self.model = MessageSurrogate(trained.surrogate, text, attempt.goal, attempt.before)
        self.model.match_scale()
        contrast = trained.surrogate.contrast_for(attempt.goal, text, attempt.before)
        self.weights = TokenWeights.of(trained.taught, trained.surrogate, contrast)
        self.sentences = split_sentences(text, self.limits.protect)
        greets = trained.settings.rough or not trained.faces_opinions
        frames = trained.taught.frames(self.form) if greets else Frames({}, {}, self.form)
        self.planner = Planner(text, self.sentences, frames, self.model)
        self.tried: set[tuple[Option, ...]] = set()
        self.rewritable = [i for i, each in enumerate(self.sentences) if can_rewrite(each)]
        self.blenders = [Blender(each, trained.taught.fidelity) for each in self.sentences]

    def steps(self) -> Steps:
        if self.trained.writer is not None:
            yield from self._ask_writer()
        if not any(can_rewrite(each, FRAMED_ORDINARY) for each in self.sentences):
            return
        self._look_up()
        start, styles, reserve = self.model.margin, self.trained.styles, ROUGH_QUERIES * self.rough
        for turn in range(self.trained.settings.rounds):
            yield from self._decode(styles[turn % len(styles)], CAREFUL, turn)
            yield from self._send(rough=False, shortfall=0, reserve=reserve)
            left = min(plan.margin for plan in self.planner.plans(rough=False))
            if self.rough and turn + 1 >= len(styles) and left > (1 - HOPELESS) * start:
                break
        yield from self._send(
            rough=False, shortfall=MAX_SHORTFALL / (1 + self.rough), reserve=reserve
        )
        if self.rough:
            for turn in range(BOLD_ROUNDS):
                yield from self._send(rough=True, shortfall=0)
                yield from self._decode(styles[turn], BOLD, self.trained.settings.rounds + turn)
            yield from self._send(rough=True, shortfall=MAX_SHORTFALL)
        # However hopeless it looks, only the oracle can say that a message holds.
        while not any(each.verdict for each in self.attempt.candidates):
            if (plan := (yield from self._choose(self.rough, math.inf))) is None:
                return
            yield from self._propose(self.planner.edits(plan))

    def _ask_writer(self) -> Steps:
        passages = heaviest_passages(self.attempt.text, self.limits.protect, self.weights.words)
        dialogues = [Dialogue(each, self.form, self.weights.words) for each in passages]
        for _ in range(WRITER_TRIES):
            replies = yield Need(chats=[dialogue.chat for dialogue in dialogues])
            if not any(replies):
                return
            edits = tuple(
                edit
                for dialogue, reply in zip(dialogues, replies, strict=True)
                for edit in dialogue.read(reply)
            )
            earlier = len(self.attempt.candidates)
            if edits:
                yield from self._propose(edits)
            for outcome in self.attempt.candidates[earlier:]:
                left = self.attempt.goal.margin(outcome.verdict) if outcome.verdict else None
                for dialogue in dialogues:
                    dialogue.report(outcome.quality.breach, self.model.margin, left)

    def _look_up(self) -> None:
        """Offer the phrasebook's useful swaps, on their own and to be blended with the decodes."""
        excess, taught = self.planner.excess(), self.trained.taught
        usable = (i for i, each in enumerate(self.sentences) if can_rewrite(each, FRAMED_ORDINARY))
        for i in heapq.nlargest(self.trained.settings.max_sentences, usable, excess.__getitem__):
            sentence = self.sentences[i]
            useful = [
                swap
                for swap in taught.book.swaps(sentence, self.form)
                if self._weight(swap.old) > self._weight(swap.new)
                and keeps_facts(sentence, (swap,))
            ]
            listed = Blender(sentence, taught.fidelity)
            listed.add(useful)
            self.blenders[i].add(useful)
            for edits in listed.blends(self._weight):
                self._offer(i, edits, "plain")

    def _decode(self, style: Style, ways: tuple[Way, ...], turn: int) -> Steps:
        """The heaviest sentences, as many as could make up the margin several times over."""
        excess, chosen, covered = self.planner.excess(), list[int](), 0.0
        for i in sorted(self.rewritable, key=lambda i: -excess[i]):
            if chosen and (covered > (3 + turn) * self.model.margin or excess[i] <= 0):
                break
            chosen.append(i)
            covered += excess[i]
        del chosen[self.trained.settings.max_sentences :]
        jobs = [(i, way) for i in chosen for way in ways[: max(1, DECODES // len(chosen))]]
        salt = self.trained.seed, turn
        decodes = yield Need(
            decodes=[
                request(self.sentences[i], self.form, self.weights, style, way, way, *salt)
                for i, way in jobs
            ]
        )
        for (i, _), decoded in zip(jobs, decodes, strict=True):
            edits = edits_of(self.sentences[i], self.form, decoded)
            self._offer(i, edits, style)
            self.blenders[i].add(swaps(edits))
        for i in chosen:
            for edits in self.blenders[i].blends(self._weight):
                self._offer(i, edits, "plain")

    def _weight(self, text: str) -> float:
        return float(self.model.weights(read_words(text)[0]).sum()) / (self.model.weight_std + 1e-9)

    def _offer(self, i: int, edits: Edits, style: Style) -> None:
        before, after = self.sentences[i].text, rewritten(self.sentences[i], edits)
        if all(after != option.text for option in self.planner.options[i]):
            guess, kept = (
                self.trained.taught.fidelity.guess(before, after),
                kept_words(before, after),
            )
            self.planner.options[i].append(Option(after, style, edits, guess, False, kept))

    def _send(self, rough: bool, shortfall: float, reserve: int = 0) -> Steps:
        """Propose the plans that may flip, within `shortfall` standard deviations."""
        while self.attempt.queries_left > reserve or not self.tried:
            plan = yield from self._choose(rough, shortfall)
            if plan is None:
                return
            yield from self._propose(self.planner.edits(plan))

    def _propose(self, edits: Edits) -> Steps:
        earlier = len(self.attempt.candidates)
        yield edits
        for candidate in self.attempt.candidates[earlier:]:
            if candidate.verdict is not None:
                self.model.observe(apply_edits(self.attempt.text, edits), candidate.verdict)
                self.planner.reconsider()

    def _choose(self, rough: bool, shortfall: float) -> Choosing:
        """The best new plan. Only the options that it would use are checked."""
        while plan := self._best(rough):
            edits = self.planner.edits(plan)
            left, deviation = self.model.predict(apply_edits(self.attempt.text, edits))
            if left > shortfall * deviation:
                return None
            unchecked = [(i, option) for i, option in enumerate(plan.choices) if not option.checked]
            if self.trained.checker.check_rules(self.attempt.text, edits).breach:
                self.tried.add(plan.options)
            elif unchecked:
                found = yield Need(checks=[(self.sentences[i].text, o.text) for i, o in unchecked])
                for (_, option), fidelity in zip(unchecked, found, strict=True):
                    gist = fidelity.gist if self.limits.enabled else 1
                    option.fidelity, option.checked = Fidelity(max(fidelity.same, 1e-6), gist), True
            elif not self._retire_breaches(plan):
                self.tried.add(plan.options)
                return plan
        return None

    def _retire_breaches(self, plan: Plan) -> bool:
        """One passage that breaks a limit fails the whole rewrite, and a long text nearly always
        has one. So once a rewrite has failed, each such passage loses its least faithful sentence
        before the next is proposed."""
        if not any(each.quality.breach for each in self.attempt.candidates):
            return False
        if len(passages := self.planner.by_passage(plan)) < 2:
            return False
        parts = [tuple(edit for option in each for edit in option.edits) for each in passages]
        qualities = self.trained.rules.check([(self.attempt.text, edits) for edits in parts])
        for options, quality in zip(passages, qualities, strict=True):
            if quality.breach:
                min(options, key=lambda option: option.fidelity.same).retired = True
        return any(quality.breach for quality in qualities)

    def _best(self, rough: bool) -> Plan | None:
        """The most faithful plan that is sure to flip, or else the one that comes nearest."""
        least, sure = (
            0 if rough else self.trained.settings.min_fidelity,
            -CUSHION * self.model.weight_std,
        )
        while plans := [
            plan for plan in self.planner.plans(rough) if plan.fidelity >= least and plan.changes
        ]:
            best = min(plans, key=lambda plan: (max(plan.margin, sure), -plan.fidelity))
            if best.options not in self.tried:
                return best
            min(best.changes, key=lambda option: option.fidelity.same).retired = True
        return None
