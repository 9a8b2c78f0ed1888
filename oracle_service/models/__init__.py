"""The classifiers that the oracle can train, store and serve."""

from typing import Literal

Kind = Literal["nb", "logistic", "lstm"]
Preset = Literal["default", "paper"]
