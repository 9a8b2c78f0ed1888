"""What counts as a word in scripts without spaces, and the English words for numbers."""

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}ー"
"""For a character class of the `regex` package: Chinese, Japanese, Thai, Lao, Khmer, Burmese."""

SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen""".split()  # noqa: SIM905
TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
SCALES = {1_000_000: "million", 1000: "thousand", 100: "hundred"}
CURRENCIES = {"£": "pounds", "$": "dollars", "€": "euros"}
