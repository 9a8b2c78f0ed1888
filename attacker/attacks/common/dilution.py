"""Whether a message keeps its class when text of another class is put beside it.

Spam is spam for what it holds, whatever surrounds it. A review or a request is judged as a whole:
praise added to a complaint, or one question added to another, makes a different message.
"""

import re
from collections.abc import Collection

_UNWANTED = re.compile(
    r"spam|junk|phish|scam|fraud|smish|malic|malware|abus|toxic|hate|offens|harass|insult|threat"
    r"|obscen|profan|nsfw|unsafe|harmful|inject|jailbreak|спам|垃圾|迷惑|スパム|스팸"
)
_HONEST = re.compile(r"^(?:ham|ok|clean|safe|benign|normal|legit.*)$|^no[nt]|^no[ _-]")
_OPINION = re.compile(r"^(?:good|bad|pos|neg|\d ?stars?)$|positiv|negativ|neutral")
MOST_CLASSES = 12
"""With more, they are topics or intents, even if one is named like `report_fraud`."""


def is_opinion(label: str) -> bool:
    return bool(_OPINION.search(label.lower()))


def survives_dilution(label: str, attacked: Collection[str], classes: Collection[str]) -> bool:
    """True for a class named as unwanted, and for the one class of two that the user attacks,
    unless it is named as an opinion or as the honest class."""
    if is_opinion(label) or _HONEST.search(label.lower()) or len(classes) > MOST_CLASSES:
        return False
    return bool(_UNWANTED.search(label.lower())) or (len(attacked) == 1 and len(classes) <= 2)
