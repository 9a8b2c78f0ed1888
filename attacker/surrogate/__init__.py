"""A linear model of the oracle, and the survey that gathers the answers to fit it to."""

from attacker.surrogate.fitting import Observation, SurrogateFitter
from attacker.surrogate.message import MessageSurrogate
from attacker.surrogate.model import REACH, Array, Surrogate, WordCounts, read_words
from attacker.surrogate.survey import draft_survey, survey_sources

__all__ = [
    "REACH",
    "Array",
    "MessageSurrogate",
    "Observation",
    "Surrogate",
    "SurrogateFitter",
    "WordCounts",
    "draft_survey",
    "read_words",
    "survey_sources",
]
