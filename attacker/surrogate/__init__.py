"""What the oracle's answers say about it, and the survey that asks. It needs no pretrained model.

fitter = SurrogateFitter(vocabulary, corpus=texts)
sources = survey_sources(zip(texts, goals))
fitter.ask(oracle, {text: text for text, _ in sources})
for _ in range(rounds):
    surrogate = fitter.fit()
    fitter.ask(oracle, draft_survey(surrogate, sources, vocabulary, 200, rng))
fitter.fit().margin(text, goal)
"""

from attacker.surrogate.fitting import Observation, SurrogateFitter
from attacker.surrogate.message import MessageSurrogate
from attacker.surrogate.model import REACH, Array, Surrogate, read_words
from attacker.surrogate.survey import draft_survey, survey_sources

__all__ = [
    "REACH",
    "Array",
    "MessageSurrogate",
    "Observation",
    "Surrogate",
    "SurrogateFitter",
    "draft_survey",
    "read_words",
    "survey_sources",
]
