"""Messages for the page to offer: a few of the user's own, or else model-written ones."""

from collections import defaultdict
from collections.abc import Sequence

from attacker.service.schemas import Example
from shared.messages import Message

COUNT = 3
LENGTHS = range(60, 400)
"""In characters: enough to attack, and little enough to read at a glance."""
BUILT_IN = (
    "Congratulations! You have won a free holiday for two. Claim your prize today, before this "
    "exclusive offer ends.",
    "Cheap pills online with no prescription. Lowest prices and a money back guarantee, so order "
    "now!",
    "Thanks for the notes. I have moved our meeting to Tuesday, so let me know if that works.",
)


def choose_examples(messages: Sequence[Message], label: str | None) -> list[Example]:
    """Those of the class `label` come first, and then one of each other class."""
    by_class: dict[str | None, list[Example]] = defaultdict(list)
    for message in messages:
        if len(message.text) in LENGTHS and len(by_class[message.label]) < COUNT:
            by_class[message.label].append(Example(text=message.text, label=message.label))
    attacked = by_class.pop(label, [])[: COUNT - bool(by_class)]
    own = [*attacked, *(examples[0] for examples in by_class.values())]
    return own[:COUNT] or [Example(text=text) for text in BUILT_IN]
