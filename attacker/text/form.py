"""Show the model a sentence in the form that it knows, and put its answer back in the message's.

Facts keep their order, so the text between two of them is all that an edit ever replaces.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import regex
from rapidfuzz.distance import Postfix, Prefix

from attacker.text.edits import Edit, Edits
from attacker.text.sentences import Sentence

LONGEST_SHOWN = 14
"""A longer link or code has a stand-in, which is quicker to copy and can't be copied wrongly."""

_MARK = regex.compile(r"[^\w\s]")
_SPACED_MARK = regex.compile(r"(?<!\S)[^\w\s](?!\S)")
_TIGHTEN = regex.compile(
    r" (?=[.,!?;:%)'/])|(?<=[('/]) |(?<=[$£€]) (?=\d)|(?<=\w) (?=- \w)|(?<=\w -) (?=\w)"
)
_TIGHTEN_FACT = regex.compile(r" (?=[^\w\s])|(?<=[^\w\s]) ")
_LOWER_START = regex.compile(r"(?<=\w\w[.!?] )\p{Ll}|(?<!\S)i(?=[ '])")
_PIECE = regex.compile(r"\w+|\s+|.", regex.DOTALL)
_STAND_INS = [
    (regex.compile(r"\p{Lu}\p{L}*(?: \p{Lu}\p{L}*)*|[\p{L} ]+|.*\p{Sc}.*"), None),
    (regex.compile(r"[\d +()-]+"), "0800"),
    (regex.compile(r"\S+@\S+"), "me@site.com"),
    (regex.compile(r"[\w:/-]+\.\S*\p{L}\S*"), "site.com"),
    (regex.compile(r".*", regex.DOTALL), "X1"),
]


@dataclass(frozen=True)
class Form:
    """How a message is typed. Many corpora are in lower case, with spaces around every mark."""

    lower_case: bool = False
    spaced: bool = False

    @classmethod
    def of(cls, text: str) -> "Form":
        body = regex.sub("^[Ss]ubject:", "", text)
        marks = len(_MARK.findall(body))
        return cls(body == body.lower(), len(_SPACED_MARK.findall(body)) > 0.8 * marks)

    def apply(self, text: str) -> str:
        if self.spaced:
            text = regex.sub(" +", " ", _MARK.sub(r" \g<0> ", text))
        return text.lower() if self.lower_case else text

    def shown(self, sentence: Sentence) -> tuple[str, list[str]]:
        """The sentence as the model reads it, and what stands there for each fact."""
        facts = [self._shown_fact(sentence.text[a:b]) for a, b in sentence.facts]
        text = _interleave([sentence.text[a:b] for a, b in _gaps(sentence)], facts)
        text = " ".join(text.split())
        return tightened(text) if self.spaced else text, facts

    def _shown_fact(self, fact: str) -> str:
        fact = _TIGHTEN_FACT.sub("", fact) if self.spaced else fact
        if (
            len(fact) <= LONGEST_SHOWN
            and regex.fullmatch(r"[^<>{}\[\]&;\s]+", fact)
            and len(regex.findall(r"\d", fact)) <= LONGEST_SHOWN // 2
        ):
            return fact
        return next(stand_in or fact for kind, stand_in in _STAND_INS if kind.fullmatch(fact))

    def edits(self, sentence: Sentence, written: str, facts: Sequence[str]) -> Edits | None:
        """Turn `sentence` into `written`, where `facts` stand for its own. None if one is lost."""
        between = split_at_facts(written, facts)
        if between is None:
            return None
        between = [self.apply(piece) for piece in between]
        between[0] = between[0].lstrip()
        between[-1] = between[-1].rstrip()
        changes = (
            least_edit(sentence.text[start:end], new, sentence.start + start)
            for (start, end), new in zip(_gaps(sentence), between, strict=True)
        )
        return tuple(edit for edit in changes if edit.old != edit.new)


def tightened(text: str) -> str:
    """Remove the spaces that tokenised corpora put around marks."""
    return str(_TIGHTEN.sub("", text))


def sentence_case(text: str, opens: bool = True) -> str:
    """Chat is written without capitals, which looks like a slip in a message that has them."""
    text = _LOWER_START.sub(lambda letter: letter[0].upper(), text)
    return text[:1].upper() + text[1:] if opens else text


def split_at_facts(text: str, facts: Sequence[str]) -> list[str] | None:
    """What stands before, between and after `facts`, if `text` has them all, in order."""
    pieces, position = [], 0
    for fact in facts:
        before = r"(?<![\w£$€]|\d[.,])" * fact[0].isalnum()
        after = r"(?!\w|[.,]\d)" * fact[-1].isalnum()
        found = regex.search(before + regex.escape(fact) + after, text, regex.I, pos=position)
        if found is None:
            return None
        pieces.append(text[position : found.start()])
        position = found.end()
    return [*pieces, text[position:]]


def with_facts(text: str, old: Sequence[str], new: Sequence[str]) -> str | None:
    """`text` with other facts in place of its own."""
    between = split_at_facts(text, old)
    return None if between is None else _interleave(between, new)


def _gaps(sentence: Sentence) -> Iterator[tuple[int, int]]:
    bounds = [0, *(offset for span in sentence.facts for offset in span), len(sentence.text)]
    return zip(bounds[::2], bounds[1::2], strict=True)


def _interleave(between: Sequence[str], facts: Sequence[str]) -> str:
    return "".join(piece + fact for piece, fact in zip(between, [*facts, ""], strict=True))


def least_edit(old: str, new: str, offset: int) -> Edit:
    """Without the whole words that both start or end with."""
    before, after = _PIECE.findall(old), _PIECE.findall(new)
    head = Prefix.similarity(before, after)
    tail = Postfix.similarity(before[head:], after[head:])
    start = offset + len("".join(before[:head]))
    old, new = ("".join(pieces[head : len(pieces) - tail]) for pieces in (before, after))
    return Edit(start, start + len(old), old, new)
