"""All that the text handling knows of English. Another language needs a file like this one."""

from functools import cache
from pathlib import Path

WORD_LIST = Path(__file__).with_name("english_words.txt")


@cache
def ordinary_words() -> frozenset[str]:
    """Return common lower-case words, without names. `training/words.py` writes the list."""
    return _words(WORD_LIST.read_text("utf-8"))


def _words(words: str) -> frozenset[str]:
    return frozenset(words.split())


# "don t" and "don ' t" are how tokenised corpora write "don't".
NEGATION = (
    r"\b(?:not|no|never|none|nothing|nobody|nowhere|neither|nor|cannot|without|hardly|barely"
    r"|scarcely|non|\w{1,12} ?n['’]t"
    r"|(?:do|does|did|is|are|was|were|wo|ca|could|would|should|has|have|had|ai)n(?: ['’,])? ?t)\b"
)

NUMBER_WORDS = _words(
    """zero two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
    hundred thousand million billion trillion dozen"""
)
"""The list leaves out "one", which is a pronoun as often as a number."""
UNITS = r"percent|dollars?|euros?|pounds?|pence|cents?|usd|eur|gbp"

SENDING = r"te?xt(?:ing)?|reply(?:ing)?|rply|send(?:ing)?|sms|type|quot(?:e|ing)|enter|say|respond"
"""Verbs that introduce a keyword for the reader to send."""
BEFORE_KEYWORD = r"us|me|back|with|the|word|keyword|code"
"""What may stand between such a verb and its keyword."""
KEYWORD_NOUNS = r"code|keyword|word|password"
STOCK_KEYWORDS = r"stop|yes|end|unsubscribe|remove|help"
"""Words that count as keywords even in lower case."""
NOT_KEYWORDS = _words("now free it us me back to for and or on the this a an today asap msg msgs")
TO, OR = r"to|2", r"or"
TAKES_AN = r"(?!uni|us[eu]|uti|eu|one\b|once)[aeiou]|hour|hono|honest|heir|(?:sms|mms)\b"
SHORTHAND = {"2": "to", "4": "for"}

FOREIGN_WORDS = _words(
    """de la le les des du et est vous votre pour une sur el los las del que para por con una tu su
    il di che sul tuo não com você seu der das und ist sie ihr ihre im ein eine mit für zu jetzt het
    een van je voor op och att för på jest się ve bir"""
)
"""Common words of languages that share much of their vocabulary with English."""

GREETINGS = (
    r"hi+|hiya|he+y+a?|h[ae]llo+|yo|howdy|dear|greetings|good (?:morning|afternoon|evening|day)"
)
SIGN_OFFS = (
    r"thanks|thank you|thanx|regards|sincerely|cheers|best wishes|(?:good)?bye|take care|xx+"
)
COURTESIES = ("hope", "thank", "sorry", "apolog", "well", "just")
"""What a greeting and a sign-off should not both say."""

BULK_CLASSES = _words("spam junk phishing smishing scam advert promotion")
"""Names of classes that a message stays in, however clumsily it is reworded."""

FUNCTION_WORDS = _words(
    """a an the and or but if of to in on at by for from with as is are was were be been has have
    had do does did will would can could i you your we our us it its they them their he she his her
    me my this that these those there here not no so up out all any what how why when who now"""
)
"""Words that carry no topic and no opinion."""
