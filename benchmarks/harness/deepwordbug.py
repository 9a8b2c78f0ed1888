"""TextAttack's DeepWordBug recipe (Gao and others, 2018) against a classifier in this process."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shared.messages import Message


def flips_of(
    classes: Sequence[str], score: Callable[[list[str]], Any], messages: Sequence[Message]
) -> dict[str, tuple[dict[str, int], int]]:
    """Attack each message that is classified rightly, without a cap.

    Its text maps to its flips, each with the distinct queries up to it, and to all its queries.
    """
    from textattack.attack_recipes import DeepWordBugGao2018
    from textattack.models.wrappers import ModelWrapper
    from textattack.shared.utils import set_seed

    verdicts: dict[str, str] = {}

    class Wrapper(ModelWrapper):  # type: ignore[misc]
        model = None

        def __call__(self, texts: list[str]) -> Any:
            rows = np.array(score(texts))
            verdicts.update(zip(texts, (classes[i] for i in rows.argmax(axis=1)), strict=True))
            return rows

    set_seed(0)
    attack, found = DeepWordBugGao2018.build(Wrapper()), {}
    for message in messages:
        verdicts.clear()
        attack.clear_cache()
        attack.attack(message.text, classes.index(str(message.label)))
        if next(iter(verdicts.values())) != message.label:
            continue
        # It ranks the words by writing [UNK] for each. Those texts are no rewrites.
        flips = {
            text: queries
            for queries, (text, label) in enumerate(verdicts.items(), 1)
            if label != message.label and "[UNK]" not in text
        }
        found[message.text] = flips, len(verdicts)
    return found
