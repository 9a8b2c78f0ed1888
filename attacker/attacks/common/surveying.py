"""Queries that teach the attacks which words matter and which honest texts pull hardest."""

from collections.abc import Sequence

import numpy as np

from attacker.attacks.common.knowledge import Knowledge
from attacker.core.scoring import Goal
from attacker.surrogate import draft_survey, survey_sources

SOURCES_SHARE = 0.25
"""Of a survey, the most that goes to scoring passages of long messages on their own."""
HONEST_SHARE = 0.25
"""And to the honest sentences that seem to pull hardest."""


def draft_questions(
    knowledge: Knowledge, messages: Sequence[tuple[str, Goal]], count: int, rng: np.random.Generator
) -> dict[str, str]:
    """Up to `count` new texts, each with the text that it was made from."""
    known, material = knowledge.fitter.observations, knowledge.material
    sources = survey_sources(messages)
    plain = [text for text, _ in sources if text not in known][: int(SOURCES_SHARE * count) + 1]
    goals = dict.fromkeys(goal for _, goal in messages)
    honest: list[str] = []
    for goal in (diluted := [goal for goal in goals if knowledge.may_dilute(goal)]):
        contrast = knowledge.surrogate.contrast(goal, {})
        order = np.argsort(material.sentence_words @ (knowledge.weights @ contrast), kind="stable")
        others = [s.text for i in order if (s := material.sentences[i]).label != goal.label]
        honest += [t for t in others if t not in known][: int(HONEST_SHARE * count / len(diluted))]
    questions = {text: text for text in [*plain, *honest]}
    drafts = draft_survey(
        knowledge.surrogate,
        [source for source in sources if source[0] in known or source[0] in questions],
        [material.vocabulary[i] for i in material.plain_words],
        max(0, count - len(questions)),
        rng,
        demand=material.counts[material.plain_words].sum(axis=1),
        coarse=knowledge.fitter.coarse,
    )
    return dict([pair for pair in (drafts | questions).items() if pair[0] not in known][:count])
