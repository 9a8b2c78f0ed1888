"""`GET /`: a page to try the attacker on one message."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from attacker.audit.report.document import render_document
from attacker.audit.report.reveal import REWRITE_FILES
from attacker.service.schemas import Example
from shared.messages import Message

EXAMPLES = 3
EXAMPLE_LENGTHS = range(60, 400)
"""An example has enough characters to attack, and few enough to read at a glance."""
BUILT_IN = (
    "Congratulations! You have won a free holiday for two. Claim your prize today, before this "
    "exclusive offer ends.",
    "Cheap pills online with no prescription. Lowest prices and a money back guarantee, so order "
    "now!",
    "Thanks for the notes. I have moved our meeting to Tuesday, so let me know if that works.",
)
"""Model-written examples, for a service that has no messages of the user's."""

router = APIRouter()


@cache
def _document() -> str:
    return render_document(Path(__file__).parent, "page", connect="'self'", shared=REWRITE_FILES)


@router.get("/", include_in_schema=False)
async def page() -> HTMLResponse:
    """It holds no data and so needs no API key. Its script asks for one when a route does."""
    headers = {"X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff"}
    return HTMLResponse(_document(), headers=headers)


def choose_examples(messages: Sequence[Message], label: str | None) -> list[Example]:
    """Choose messages for the page: first those of the class `label`, then one of each other."""
    by_class: dict[str | None, list[Example]] = defaultdict(list)
    for message in messages:
        if len(message.text) in EXAMPLE_LENGTHS and len(by_class[message.label]) < EXAMPLES:
            by_class[message.label].append(Example(text=message.text, label=message.label))
    attacked = by_class.pop(label, [])[: EXAMPLES - bool(by_class)]
    own = [*attacked, *(examples[0] for examples in by_class.values())]
    return own[:EXAMPLES] or [Example(text=text) for text in BUILT_IN]
