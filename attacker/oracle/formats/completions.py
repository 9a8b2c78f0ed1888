"""Read a chat model's answer in the OpenAI protocol, whether it is an oracle or a writer."""

import json
import re
from typing import Any, NamedTuple

from shared.answers import Unreadable

_THOUGHTS_END = re.compile(r"</(?:think|thinking|thought)>|\[/THINK\]")
_THOUGHTS_START = re.compile(r"\s*(?:<(?:think|thinking|thought)>|\[THINK\])")


class Completion(NamedTuple):
    text: str
    """The answer without the model's thoughts. For a tool call, its arguments as JSON."""
    cut_off: bool
    """Whether the model ran out of tokens."""
    thought: bool
    """Whether finished thoughts were taken out of the text."""


def read_choice(choice: Any) -> Completion:
    """Read one of a reply's `choices`. Raise `Unreadable` if the model refused or failed."""
    message, ending = choice["message"], choice.get("finish_reason")
    if message.get("refusal") or ending == "content_filter":
        raise Unreadable(f"the model refused: {message.get('refusal') or 'content filter'}")
    if ending == "error":
        raise Unreadable("the model failed before the end of its answer")
    content = message.get("content") or ""
    if calls := message.get("tool_calls"):
        arguments = calls[0]["function"]["arguments"]
        content = arguments if isinstance(arguments, str) else json.dumps(arguments)
    elif isinstance(content, list):
        content = "".join(chunk["text"] for chunk in content if chunk["type"] == "text")
    # Some chat templates put the opening tag in the prompt, so only the closing one is certain.
    *thoughts, text = _THOUGHTS_END.split(content)
    cut_off = ending in ("length", "model_length")
    return Completion("" if _THOUGHTS_START.match(text) else text.strip(), cut_off, bool(thoughts))
