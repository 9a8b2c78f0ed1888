"""Detect the three ways in which the paper's training failed (its section 4.3.1)."""

from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import NamedTuple

RECENT_SAMPLES = 100
"""The detectors need this many samples."""


class Sample(NamedTuple):
    source: Sequence[Hashable]
    output: Sequence[Hashable]
    """The rewrite's tokens."""
    flipped: bool
    keeps_meaning: bool


def semantic_divergence(samples: Sequence[Sample]) -> bool:
    """Most rewrites no longer say what their originals said."""
    return fmean(not sample.keeps_meaning for sample in samples) > 0.5


def reward_hacking(samples: Sequence[Sample]) -> bool:
    """Most rewrites fool the oracle by giving up their meaning."""
    return fmean(sample.flipped and not sample.keeps_meaning for sample in samples) > 0.5


def mode_collapse(samples: Sequence[Sample]) -> bool:
    """Rewrites have under half their originals' distinct tokens, or together under a quarter."""
    sources, outputs = [set(s.source) for s in samples], [set(s.output) for s in samples]
    repetitive = 2 * sum(map(len, outputs)) < sum(map(len, sources))
    alike = 4 * len(set().union(*outputs)) < len(set().union(*sources))
    return repetitive or alike


DETECTORS = {
    "semantic divergence": semantic_divergence,
    "reward hacking": reward_hacking,
    "mode collapse": mode_collapse,
}


def detect_failures(samples: Sequence[Sample]) -> list[str]:
    if len(samples) < RECENT_SAMPLES:
        return []
    return [name for name, detector in DETECTORS.items() if detector(samples)]
