"""The marks in a request's template, and how they are filled in."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

ONE, ALL, EACH, COUNT = "$text", "$texts", "$each", "$count"
VARIABLE = re.compile(r"\$\{(\w+)\}")
_WITHIN = re.compile(rf"\$text\b|{VARIABLE.pattern}", re.ASCII)


def placeholders(node: Any) -> set[str]:
    """Which of `ONE` and `ALL` the template uses. A list made with `EACH` counts as `ALL`."""
    if isinstance(node, dict) and node.keys() == {EACH}:
        return {ALL} if placeholders(node[EACH]) == {ONE} else set()
    if isinstance(node, dict | list):
        return set().union(*map(placeholders, node.values() if isinstance(node, dict) else node))
    if not isinstance(node, str):
        return set()
    return {ALL} if node == ALL else {match[0] for match in _WITHIN.finditer(node)} & {ONE}


def fill(node: Any, texts: Sequence[str], variables: Mapping[str, str] | None = None) -> Any:
    """A text is never looked at again once it is in place, so none can alter the request."""
    if isinstance(node, dict):
        if node.keys() == {EACH}:
            return [fill(node[EACH], [text], variables) for text in texts]
        return {key: fill(value, texts, variables) for key, value in node.items()}
    if isinstance(node, list):
        return [fill(value, texts, variables) for value in node]
    if node in (ALL, COUNT):
        return texts if node == ALL else len(texts)
    if not isinstance(node, str):
        return node
    known = variables or {}
    return _WITHIN.sub(lambda it: known.get(it[1], it[0]) if it[1] else texts[0], node)
