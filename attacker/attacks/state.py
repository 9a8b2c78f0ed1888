"""What the attacks have learned about one oracle. An answer to any of them helps the others."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from attacker.attacks.corpus import Corpus
from attacker.attacks.message import Layout, MessageState
from attacker.attacks.tactics import Tactics
from attacker.core.attack import Attempt, Candidate
from attacker.core.goals import Job
from attacker.core.results import BLIND
from attacker.core.scoring import Goal, Verdict
from attacker.surrogate import Observation, Surrogate, SurrogateFitter, draft_survey, survey_sources
from attacker.text.edits import Edits
from attacker.text.tokens import split_words
from shared.classes import class_roles
from shared.messages import Message

MOST_OBSERVATIONS, LONGEST_OBSERVATION = 4000, 130
"""The texts in a fit, and the words in each. A few long texts would decide every weight."""
REFIT_GROWTH = 0.5
"""The surrogate is fitted again once the answers have grown by this share."""
ERROR_STD = 0.3
"""The surrogate's `error_std` as a share of its `weight_std`. The fit's own estimate is far too
high here, since it includes rewrites that add the same honest text many times."""
MISS_REWARD = 0.5
"""A flip earns its tactic 1, and a miss this much times the share of the way that it went."""
PASSAGES_SHARE, SENTENCES_SHARE = 0.25, 0.25
"""The shares of a survey for unchanged passages of long messages, and for honest sentences."""


class SharedState:
    """The surrogate, the record of the tactics, and the state of each message under attack."""

    def __init__(
        self,
        messages: Sequence[Message],
        attacked: Collection[str],
        *,
        protect: Sequence[str] = (),
        seed: int = 0,
        dilute: bool | None = None,
    ) -> None:
        """Start from the user's messages, labelled in the oracle's spelling.

        `dilute` says whether a message of the `attacked` classes keeps its class beside honest
        text. If it is None, the names of the classes decide.
        """
        self.protect, self.seed = protect, seed
        self.corpus = Corpus(messages, attacked, protect)
        self.fitter = SurrogateFitter([*self.corpus.vocabulary], prior=self.corpus.naive_bayes)
        self.surrogate = self.corpus.naive_bayes or self.fitter.surrogate
        self.learns_words = True
        self._attacked, self._dilute = frozenset(attacked), dilute
        self._classes = {*self.corpus.classes, *attacked}
        self.tactics = Tactics()
        # A message's state lasts only as long as its job, so a service's memory doesn't grow.
        self._messages: WeakKeyDictionary[Job, MessageState] = WeakKeyDictionary()
        self._layouts: WeakValueDictionary[str, Layout] = WeakValueDictionary()

    @classmethod
    def about_jobs(
        cls, jobs: Sequence[Job], honest: Sequence[Message], **options: Any
    ) -> "SharedState":
        """Start from the messages to attack, and from `honest` ones of the other classes."""
        messages = [*(Message(job.text, job.goal.label) for job in jobs), *honest]
        return cls(messages, {job.goal.label for job in jobs}, **options)

    def freeze(self) -> None:
        """Keep no more texts, so that a service's callers teach each other no words.

        This also does the work that the first request would have to wait for.
        """
        self.learns_words = False
        _ = self.corpus.plain_words, self.corpus.sentences

    def may_dilute(self, goal: Goal) -> bool:
        """Return whether a message with this goal keeps its class beside honest text."""
        if self._dilute is not None:
            return self._dilute
        attacked = self._attacked | {goal.label}
        return goal.label in _diluted(attacked | self._classes, attacked)

    def layout(self, text: str) -> Layout:
        if (layout := self._layouts.get(text)) is None:
            layout = self._layouts[text] = Layout(text, self.protect)
        return layout

    def about(self, attempt: Attempt) -> MessageState:
        """Return the state of the attempt's message, with the latest surrogate."""
        if (message := self._messages.get(attempt.job)) is None:
            layout = self.layout(attempt.text)
            message = MessageState(attempt, layout, self.surrogate, self.tactics, self.seed)
            self._messages[attempt.job] = message
        message.surrogate = self.surrogate
        return message

    def observe(self, attack: str, attempt: Attempt, candidate: Candidate) -> None:
        """Learn from a rewrite that the oracle has scored or refused."""
        message, verdict = self.about(attempt), candidate.verdict
        margin = attempt.goal.margin(verdict) if verdict else math.inf
        if tactic := candidate.tactic:
            way = min(1.0, max(0.0, 1 - margin / max(message.margin, 1e-9)))
            self.tactics.reward(tactic, 1 if margin < 0 else MISS_REWARD * way)
            message.tried[tactic] += 1
        if verdict is None:
            return
        message.observe(attack, candidate, margin)
        moved = verdict != attempt.before or not any(edit.old for edit in candidate.edits)
        # Every blind try adds the same long filler, which would swamp the other answers.
        is_informative = message.layout.length <= LONGEST_OBSERVATION and tactic != BLIND
        if moved and self.learns_words and is_informative:
            self.learn([(_without_disguised(attempt.text, candidate.edits), verdict)], attempt.text)

    def learn(self, answers: Iterable[tuple[str, Verdict]], source: str | None = None) -> None:
        """Keep answers for the next fit. `source` is the text that their texts were made from."""
        for text, verdict in answers:
            self._classes.update(verdict.evidence)
            has_room = len(self.fitter.observations) < MOST_OBSERVATIONS
            if has_room and len(split_words(text)) <= LONGEST_OBSERVATION:
                self.fitter.add(Observation(text, source or text, verdict))

    def refit(self, *, now: bool = False) -> None:
        """Fit the surrogate again if enough answers are new, or with `now` if any is."""
        fitter, prior = self.fitter, self.corpus.naive_bayes
        self.tactics.refresh(now)
        if len(fitter.observations) <= fitter.fitted * (1 if now else 1 + REFIT_GROWTH):
            return
        fitted = fitter.fit()
        if fitted.weight_std < 1e-6 or "" in fitted.classes:  # All answers were alike.
            return
        # The answers leave most words untested, and say nothing of a class that was never named.
        if prior is not None:
            fitted = _average(fitted, prior)
        self.surrogate = replace(fitted, error_std=ERROR_STD * fitted.weight_std)

    def draft_survey(
        self, messages: Sequence[tuple[str, Goal]], count: int, rng: np.random.Generator
    ) -> dict[str, str]:
        """Return up to `count` new texts to ask about, each with the text that it was made from.

        They are passages of the messages, the most promising honest sentences, and the survey's
        variants of the passages.
        """
        known, sources = self.fitter.observations, survey_sources(messages)
        texts = [text for text, _ in sources if text not in known]
        texts = texts[: int(PASSAGES_SHARE * count) + 1]
        goals = [*filter(self.may_dilute, dict.fromkeys(goal for _, goal in messages))]
        for goal in goals:
            filler = self.corpus.honest_sentences(goal)
            best = filler.shortlist(self.surrogate, tuple(self.surrogate.contrast(goal, {})))[0]
            sentences = [filler.texts[i] for i in best if filler.texts[i] not in known]
            texts += sentences[: int(SENTENCES_SHARE * count / len(goals))]
        unchanged, words = {text: text for text in texts}, self.corpus.plain_words.texts
        variants = draft_survey(
            self.surrogate,
            [(text, goal) for text, goal in sources if text in known or text in unchanged],
            words,
            max(0, count - len(unchanged)),
            rng,
            demand=self.corpus.frequencies_of(words).sum(axis=1),
            coarse=self.fitter.coarse,
        )
        new = [pair for pair in (variants | unchanged).items() if pair[0] not in known]
        return dict(new[:count])


@lru_cache
def _diluted(classes: frozenset[str], attacked: frozenset[str]) -> tuple[str, ...]:
    return class_roles(classes, attacked).diluted


def _without_disguised(text: str, edits: Edits) -> str:
    """Apply the edits, but leave out each disguised word, as a disguise that works does."""
    pieces, position = [], 0
    for edit in edits:
        pieces += [text[position : edit.start], " " if edit.old else edit.new]
        position = edit.end
    return "".join([*pieces, text[position:]])


def _average(fitted: Surrogate, prior: Surrogate) -> Surrogate:
    """Average the weights of two surrogates, on the scale of the first."""
    classes = list(dict.fromkeys([*fitted.classes, *prior.classes]))
    more = (0, len(classes) - len(fitted.classes))
    weights = np.pad(fitted.weights, ((0, 0), more))
    scale = fitted.weight_std / (prior.weight_std + 1e-9)
    weights[:, [*map(classes.index, prior.classes)]] += scale * prior.look_up(fitted.words)[0]
    return replace(
        fitted,
        classes=classes,
        weights=weights / 2,
        unknown_weights=np.pad(fitted.unknown_weights, ((0, 0), more)) / 2,
        bias=np.pad(fitted.bias, more) / 2,
    )
