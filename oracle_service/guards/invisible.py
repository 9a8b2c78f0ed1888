"""Invisible characters: those that a script needs, those that typesetting adds, and the rest."""

import regex

from oracle_service.guards.characters import RIGHT_TO_LEFT

_EMOJI = r"\p{Extended_Pictographic}"
_JOINING = r"[\p{Joining_Type=D}\p{Joining_Type=R}\p{ccc=9}]"
_BLANK = r"\u3164\uffa0\u2800"
_UNSEEN = r"\p{Default_Ignorable_Code_Point}\u2800\x00-\x08\x0e-\x1a\x7f"
_NEEDED = "|".join(
    [
        r"(?<=\U0001f3f4)[\U000e0020-\U000e007e]{2,7}\U000e007f",  # The flag of a region
        r"(?<=\p{Emoji})(?<![0-9#*])[\ufe0e\ufe0f]|(?<=[0-9#*])\ufe0f(?=\u20e3)",
        rf"(?<=[{_EMOJI}\p{{Emoji_Modifier}}\ufe0f])\u200d(?={_EMOJI})",
        rf"(?<={_JOINING}\p{{M}}?)[\u200c\u200d]",  # Spelling, in Persian and in India's scripts
        rf"(?<={RIGHT_TO_LEFT}\P{{L}}{{0,3}})\p{{Bidi_Control}}(?!\p{{L}})",
        rf"(?<!\p{{L}})\p{{Bidi_Control}}(?=\P{{L}}{{0,3}}{RIGHT_TO_LEFT})",
        # It ends a word of Thai or Khmer.
        rf"(?<=\p{{Line_Break=Complex_Context}}(?:(?!\u200b)[{_UNSEEN}])?)\u200b",
        r"(?<=\p{Mongolian})[\u180b-\u180f]",
    ]
)
_CASED = r"[[\p{Lu}\p{Ll}]--\p{Emoji}]"
_CASELESS = rf"[[\p{{Lo}}\p{{Mc}}\p{{Mn}}]--\p{{Script=Inherited}}--[{_UNSEEN}]]"
_CONSONANT = "[b-df-hj-np-tv-xzB-DF-HJ-NP-TV-XZ]"
_USUAL = "|".join(
    [
        # A name or a number that software has set apart from the direction of its sentence
        r"[\u202a\u202b\u2066-\u2068]{1,4}+[\u200e\u200f]?\P{Bidi_Control}*+[\u202c\u2069]++",
        # A soft hyphen ends a syllable, and consonants alone make none before a vowel.
        rf"(?<!(?:^|\P{{L}}){_CONSONANT}{{1,3}})\u00ad|\u00ad(?![aeiouAEIOU])",
        r"(?<=f)\u200c(?=[fhiklt])",  # German breaks a ligature between the parts of a compound.
        r"(?<=\p{Ll})\u200b(?=\p{Lu})",  # A long name in code may wrap.
        r"(?<=\p{Han})[\ufe00-\ufe02\U000e0100-\U000e011f]",  # A variant glyph, as in surnames
        # Most scripts without case shape, break and order their words with these.
        rf"(?<={_CASELESS})(?<![\p{{Han}}\p{{Hangul}}])"
        r"[\u00ad\u034f\u180b-\u180f\u200b-\u200f\u061c\u2060\ufe00]++",
        # Japanese is given places to wrap between its phrases.
        r"[\u200b\u2060](?:(?=[\p{Hiragana}\p{Katakana}])|(?<=\p{Hiragana}.{1,9}))",
        r"[\u115f\u1160\u3164]{1,2}(?=\p{Hangul})",
    ]
)
_HAS_UNSEEN = regex.compile(f"[{_UNSEEN}]")
_INVISIBLE = regex.compile(rf"(?=[{_UNSEEN}])(?:({_NEEDED})|([{_BLANK}])|.)")
_HIDDEN = regex.compile(
    rf"(?=[{_UNSEEN}])(?:{_USUAL}|(?<={_CASED})([{_UNSEEN}]++)(?={_CASED})"
    rf"|(?<={_CASELESS})([{_UNSEEN}]++)(?={_CASELESS}))",
    regex.VERSION1,
)


def has_hidden_characters(text: str) -> bool:
    """Whether a word has an invisible character inside it that honest writing doesn't put there."""
    return _has_unseen(text) and any(match.lastindex for match in _HIDDEN.finditer(text))


def remove_invisible(text: str) -> str:
    """Keeps those that emoji and scripts need. Blanks that count as letters become spaces."""
    if not _has_unseen(text):
        return text
    return str(_INVISIBLE.sub(lambda match: match[1] or " " * bool(match[2]), text))


def _has_unseen(text: str) -> bool:
    return not (text.isascii() and text.isprintable()) and bool(_HAS_UNSEEN.search(text))
