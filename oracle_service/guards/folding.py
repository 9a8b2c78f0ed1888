"""Undoing the disguises that honest text does not have. It needs no model and no dictionary.

Honest text has something like every disguise: soft hyphens, formulas, initials, and brands with
a Russian ending. So a kind of disguise is undone only in a text that has an unmistakable case of
it, and then throughout.
"""

from collections.abc import Callable

import regex

from oracle_service.guards.alphabets import has_borrowed_letters, restore_letters
from oracle_service.guards.characters import PLAIN, limit_marks
from oracle_service.guards.invisible import has_hidden_characters, remove_invisible
from oracle_service.guards.spelling import has_spelt_word, join_spelt
from shared.words import UNSPACED

_STYLED = regex.compile(
    r"[\p{NFKC_QC=N}\u0250-\u02af\u1d00-\u1d2b\ua730-\ua7af\U0001f130-\U0001f189]"
)
_WIDE = regex.compile(r"\p{Block=Halfwidth_And_Fullwidth_Forms}")
_UNSPACED = regex.compile(rf"[{UNSPACED}\p{{Hangul}}]")
_DECORATIVE = r"[\u24b6-\u24e9\uff21-\uff3a\uff41-\uff5a\U0001d400-\U0001d7ff\U0001f130-\U0001f189]"
# Phonetics, formulas and ordinals have these too, but not as a whole word.
_TECHNICAL = r"[[\p{Lm}\p{Cased}]&&\p{NFKC_QC=N}--\p{Nl}--\p{Katakana}--[\uff70\uff9e\uff9f]]"
_SMALL_CAPITAL = r"[\u0262\u026a\u0274\u0280\u028f\u0299\u029c\u029f\u1d00-\u1d22\ua730\ua731]"
_ITALIC = r"[\u210e\U0001d434-\U0001d467\U0001d6e2-\U0001d71b]"
# Four styled letters that begin a word, or one inside a plain word. Three may be an acronym.
_STYLED_WORD = regex.compile(
    rf"(?<![\p{{L}}\p{{N}}])[{_DECORATIVE}{_TECHNICAL}{_SMALL_CAPITAL}]{{4}}"
    rf"|[a-z][{_DECORATIVE}--{_ITALIC}][a-z]",
    regex.VERSION1,
)


def fold(text: str) -> str:
    """Without invisible characters, styled and borrowed letters, and words that are spelt out.

    Honest text in any script comes back as it is, and so does whatever may be honest.
    """
    if has_hidden_characters(text):
        text = remove_invisible(text)
    if _has_styled_word(text):
        text = _unstyle(text)
    if has_spelt_word(text):
        text = join_spelt(text)
    text = limit_marks(text)
    return restore_letters(text) if has_borrowed_letters(text) else text


def fold_doubtful(text: str, is_word: Callable[[str], bool]) -> str:
    """Also undoes what may be honest. Single letters are joined if `is_word` accepts the result."""
    return restore_letters(limit_marks(join_spelt(_unstyle(remove_invisible(text)), is_word)))


def _has_styled_word(text: str) -> bool:
    if text.isascii():
        return False
    return bool(_STYLED_WORD.search(_WIDE.sub(" ", text) if _UNSPACED.search(text) else text))


def _unstyle(text: str) -> str:
    if text.isascii():
        return text
    wide_is_usual = bool(_UNSPACED.search(text))

    def plain(match: regex.Match) -> str:
        is_emoji = text.startswith("\ufe0f", match.end())
        stays = is_emoji or (wide_is_usual and _WIDE.match(match[0]))
        return str(match[0] if stays else match[0].translate(PLAIN))

    return str(_STYLED.sub(plain, text))
