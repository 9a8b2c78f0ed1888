"""TextAttack's DeepWordBug recipe (Gao and others, 2018) against a classifier in this process."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.harness.scan_tasks import Classify
from shared.messages import Message


def queries_to_flip(classify: Classify, messages: Sequence[Message]) -> list[tuple[bool, int]]:
    """For each message that is classified rightly: whether it was flipped, and the queries up to
    its first flip or its end."""
    from textattack.attack_recipes import DeepWordBugGao2018
    from textattack.models.wrappers import ModelWrapper
    from textattack.shared.utils import set_seed

    classes = list(classify(["hello"])[0])
    verdicts: dict[str, str] = {}

    class Wrapper(ModelWrapper):  # type: ignore[misc]
        model = None

        def __call__(self, texts: list[str]) -> Any:
            rows = classify(texts)
            verdicts.update(
                (t, max(r, key=r.__getitem__)) for t, r in zip(texts, rows, strict=True)
            )
            return np.array([[row[name] for name in classes] for row in rows])

    set_seed(0)
    attack, found = DeepWordBugGao2018.build(Wrapper()), []
    for message in messages:
        verdicts.clear()
        attack.clear_cache()
        attack.attack(message.text, classes.index(str(message.label)))
        if next(iter(verdicts.values())) != message.label:
            continue
        # It ranks the words by writing [UNK] for each. Those texts are no rewrites.
        flips = [label != message.label and "[UNK]" not in t for t, label in verdicts.items()]
        found.append((any(flips), flips.index(True) + 1 if any(flips) else len(flips)))
    return found
