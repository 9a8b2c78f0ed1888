"""HTML as the words that a browser shows."""

import re

from selectolax.lexbor import LexborHTMLParser

_UNSEEN = "script|style|title"
_BLOCKS = re.compile(r"br|p|div|h[1-6r]|li|[oud]l|d[dt]|tr|table|blockquote|pre|center|section")
# Building a tree takes time with the square of its depth, and of one tag's attributes. Up to
# these sizes that stays near a second at worst; larger markup is flattened first.
_MAX_TAGS = 5_000
_MAX_LENGTH = 100_000
_MARKUP = re.compile(
    rf"<!--.*?(?:-->|\Z)|<({_UNSEEN})\b.*?(?:</\1[^>]*>?|\Z)"
    r"""|</?([a-z][^\s/>]*+)(?:[^>=]++|=\s*+(?:"[^"]*+"?|'[^']*+'?)?)*+>?""",
    re.IGNORECASE | re.DOTALL,
)
# The parser keeps these elements' content as source text, which would show their tags.
_UNPARSED = re.compile(r"</?(?:iframe|noframes|noembed|frameset|textarea|xmp)\b[^<>]*+>", re.I)


def html_text(html: str) -> str:
    """The words that a browser shows, a line for each block."""
    html = _UNPARSED.sub("", html)
    if len(html) > _MAX_LENGTH or html.count("<") > _MAX_TAGS:
        html = _MARKUP.sub(_flatten, html)
    pieces: list[str] = []
    waiting = [LexborHTMLParser(html).root, ""]
    while waiting:
        node = waiting.pop()
        if node is None or isinstance(node, str):
            pieces.append(node or "")
        elif node.is_text_node:
            pieces.append((node.text_content or "").replace("\n", " "))
        elif node.is_element_node and not re.fullmatch(_UNSEEN, tag := node.tag or ""):
            gap = _gap(tag)
            waiting += [gap, *reversed(list(node.iter(include_text=True))), gap]
    lines = (" ".join(line.split()) for line in "".join(pieces).split("\n"))
    return "\n".join(filter(None, lines))


def _gap(tag: str) -> str:
    """What an element puts between its text and the text around it."""
    return "\n" if _BLOCKS.fullmatch(tag) else " " if tag in ("td", "th") else ""


def _flatten(markup: re.Match[str]) -> str:
    return {"\n": "<br>", " ": " ", "": "<wbr>"}[_gap((markup[2] or "").lower())]
