"""Which messages each step trains on."""

import math
from collections.abc import Mapping, Sequence

from attacker.generators.paper.decoding import random_source
from attacker.generators.paper.settings import PaperSettings

FIRST_SHARE = 0.1


def easiest_first(margins: Mapping[int, float], share: float) -> list[int]:
    """The `share` of the messages with the lowest margins, lowest first."""
    return sorted(margins, key=margins.__getitem__)[: max(1, int(share * len(margins)))]


def open_share(epoch: float, curriculum_epochs: int) -> float:
    """The share of the messages, from the easiest, that training may draw on by `epoch`."""
    if epoch >= curriculum_epochs:
        return 1.0
    return FIRST_SHARE + (1 - FIRST_SHARE) * epoch / curriculum_epochs


def steps_per_epoch(messages: Sequence[int], settings: PaperSettings) -> int:
    return math.ceil(len(messages) / settings.batch_size)


def batch_at(step: int, messages: Sequence[int], settings: PaperSettings, seed: int) -> list[int]:
    """`messages` are easiest first under a curriculum. After it, an epoch visits each once."""
    size, steps = settings.batch_size, steps_per_epoch(messages, settings)
    share = open_share(step / steps, settings.curriculum_epochs)
    if share < 1:
        pool = messages[: max(size, int(share * len(messages)))]
        return [int(i) for i in random_source(seed, "pool", step).permutation(pool)[:size]]
    epoch, index = divmod(step, steps)
    order = random_source(seed, "order", epoch).permutation(messages)
    return [int(i) for i in order[index * size : (index + 1) * size]]
