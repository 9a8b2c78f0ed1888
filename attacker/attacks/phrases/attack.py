"""The attack: which messages it applies to, what it sends next, and its limits."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from attacker.attacks.base import CheapAttack
from attacker.attacks.message import Layout
from attacker.attacks.moves import Load
from attacker.attacks.phrases.choices import Choices
from attacker.attacks.phrases.frames import JOINTS, frames_in
from attacker.attacks.phrases.phrasebook import phrasebook
from attacker.core.attack import Attempt, Candidate, Proposal
from attacker.core.limits import Quality
from attacker.core.scoring import Goal
from attacker.quality.checker import QualityChecker
from attacker.surrogate.model import words_in
from attacker.surrogate.opinions import faces_opinions
from attacker.text import english
from attacker.text.edits import Edit, Edits, apply_edits, edit_rate
from attacker.text.form import Form
from attacker.text.passages import changed_passages
from attacker.text.sentences import split_sentences

MIN_ENGLISH = 0.2
"""A text counts as English if this share of its longer words are ordinary English ones."""
CUSHION = 0.5
"""A rewrite aims this far past the boundary, in deviations of a word's weight, for each try."""
HOPELESS = 2.5
"""After a first try, no rewrite is sent that falls short by this many standard deviations."""
NOISES = (0.0, 0.5, 1.0, 1.0)
"""While the best rewrite has been tried, the weights get this much noise, in standard errors."""
FRAME_DEMAND = 0.05
"""A greeting or sign-off that every reader accepts is expected on this share of the texts."""


class Phrases(CheapAttack):
    """Sends the rewrite that is predicted to flip at the least risk of a reader's objection."""

    checker: QualityChecker | None = None
    """A trained run's checker, whose limits on the edit rate and the similarity then apply."""

    def obstacle(self, text: str, goal: Goal) -> str | None:
        layout = self.shared.layout(text)
        return (
            None if _is_english(layout.words[: layout.plain_words]) else "the text is not English"
        )

    def rewrite(self, attempt: Attempt) -> Proposal | None:
        choices, message = self._choices(attempt), self.shared.about(attempt)
        tries = sum(each.edits in choices.risks for each in attempt.candidates if each.verdict)
        for noise in NOISES:
            cushion = CUSHION * (1 + tries) * choices.model.weight_std
            edits, left, deviation = choices.safest(cushion, noise, message.rng)
            if attempt.is_new(edits):
                return None if tries and left > HOPELESS * deviation else self._named(edits)
        return None

    def cut_down(self, attempt: Attempt, proposal: Proposal) -> Proposal:
        """Keep the proposal whole. After one that is too large, `Choices` makes a smaller one."""
        return proposal

    def smaller(self, attempt: Attempt) -> Proposal | None:
        choices, message = self._choices(attempt), self.shared.about(attempt)
        edits, left, _ = choices.safest(CUSHION / 2 * choices.model.weight_std, 0, message.rng)
        smaller = left < 0 and attempt.is_new(edits) and attempt.change(edits) < attempt.to_beat
        return self._named(edits) if smaller else None

    def _choices(self, attempt: Attempt) -> Choices:
        """Return the message's choices, weighed by the latest surrogate and all answers."""
        surrogate, layout = self.shared.surrogate, self.shared.layout(attempt.text)
        choices: Choices = attempt.state or Choices(attempt, layout, self.shared.protect)
        attempt.state = choices
        choices.update(surrogate)
        # A kind greeting changes an opinion's tone, and is out of place on a review.
        choices.framed = not faces_opinions(surrogate, not self.shared.may_dilute(attempt.goal))
        if self.checker and self.checker.limits.enabled and self.checker.limits.max_edit_rate < 1:
            choices.room = min(choices.room, self.checker.limits.max_edit_rate * layout.length)
        return choices

    def _named(self, edits: Edits) -> Proposal:
        kinds = {
            "swaps": any(edit.old.lower() not in ("", edit.new.lower()) for edit in edits),
            "greeting": any(not edit.old and edit.new.endswith(" ") for edit in edits),
            "sign-off": any(not edit.old and not edit.new.endswith(" ") for edit in edits),
        }
        return Proposal(edits, f"{self.name}: {', '.join(kind for kind in kinds if kinds[kind])}")

    def observe(self, attempt: Attempt, candidate: Candidate) -> None:
        """Teach the surrogate. Many bare labels on the same few greetings would mislead it."""
        if candidate.verdict and candidate.verdict.exact and self.shared.learns_words:
            rewrite = apply_edits(attempt.text, candidate.edits)
            self.shared.learn([(rewrite, candidate.verdict)], attempt.text)

    def makes(self, edit: Edit) -> bool:
        return not edit.old or phrasebook().lists(edit.old, edit.new)

    def load(self, layout: Layout, edit: Edit) -> Load:
        """A message gets at most one greeting and one sign-off, and nothing else is added."""
        if edit.old:
            return ()
        frames = frames_in(Form.of(layout.text))
        if edit.new.endswith(" ") and edit.new[:-1] in frames.openers.texts:
            return (("greeting", 1),)
        is_listed = any(edit.new.removeprefix(joint) in frames.closers.texts for joint in JOINTS)
        return (("sign-off", 1 if is_listed else math.inf),)

    def check(self, rewrites: Sequence[tuple[str, Edits]]) -> list[Quality]:
        qualities = super().check(rewrites)
        if self.checker is None:
            return qualities
        limits = self.checker.limits
        for i, (rewrite, quality) in enumerate(zip(rewrites, qualities, strict=True)):
            similarity = min(self.checker.similarity(changed_passages(*rewrite)), default=1.0)
            qualities[i] = quality = replace(quality, similarity=similarity)
            rate = edit_rate(rewrite[0], apply_edits(*rewrite))
            if limits.enabled and min(rate, 1) > limits.max_edit_rate:
                qualities[i] = replace(quality, breach="edit_rate")
            elif limits.enabled and similarity < limits.min_similarity:
                qualities[i] = replace(quality, breach="similarity")
        return qualities


def _is_english(words: Sequence[str]) -> bool:
    """Judge by a text's distinct words. Short ones, such as "in", are words of many languages."""
    if len(english.FOREIGN_WORDS & {*words}) > max(1, len(english.FUNCTION_WORDS & {*words})):
        return False
    longer = [word for word in words if len(word) > 3] or words
    return len(english.ordinary_words() & {*longer}) >= MIN_ENGLISH * max(1, len(longer))


def demand(texts: Sequence[str]) -> dict[str, int]:
    """Return how often the attack could write each word into these texts, commonest first."""
    counts, forms = Counter[str](), Counter[Form]()
    for text in texts:
        forms[form := Form.of(text)] += 1
        for sentence in split_sentences(text):
            counts.update(
                w for swap in phrasebook().swaps(sentence, form) for w in words_in(swap.new)
            )
    for form, count in forms.items():
        frames = frames_in(form)
        for side in (frames.openers, frames.closers):
            for frame, risk in zip(side.texts, side.risks, strict=True):
                uses = math.ceil(FRAME_DEMAND * count * math.exp(-risk))
                counts.update(dict.fromkeys(words_in(frame), uses))
    return dict(counts.most_common())
