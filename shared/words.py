"""What counts as a word, also in scripts that put no spaces between words."""

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}ー"
"""For a character class of the `regex` package: Chinese, Japanese, Thai, Lao, Khmer, Burmese."""
