"""What the name of a class says about it."""

import re
from collections.abc import Sequence

UNWANTED = re.compile(
    r"spam|junk|phish|scam|fraud|smish|malic|malware|abus|toxic|hate|offens|harass|insult|threat"
    r"|obscen|profan|nsfw|unsafe|harmful|inject|jailbreak|спам|垃圾|迷惑|スパム|스팸"
)
HONEST = re.compile(r"^(?:ham|ok|clean|safe|benign|normal|legit.*)$|^no[nt]|^no[ _-]")
MOST_CLASSES = 12
"""With more, they are topics or intents, even if one is named like `report_fraud`."""


def unwanted_classes(classes: Sequence[str]) -> list[str]:
    """Those that a filter is there to catch, as far as their names tell. Perhaps none."""
    if len(classes) > MOST_CLASSES:
        return []
    others = [name for name in classes if not HONEST.search(name.lower())]
    named = [name for name in others if UNWANTED.search(name.lower())]
    if len(classes) == 2 and len(others) == 1:
        return others
    return named if len(named) < len(classes) else []
