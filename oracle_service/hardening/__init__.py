"""Choosing the defences that make a classifier harder to fool, and fitting it with them."""

DEFENCES = {
    "guard": "Guard",
    "backstop": "One-way backstop",
    "readings": "Guesses and windows",
    "copies": "Training on attacked copies",
    "ngrams": "Character n-grams",
    "threshold": "Stricter threshold",
}
"""Each defence's name and title, in the order in which they are tried."""
OPTIONAL_DEFENCES = [name for name in DEFENCES if name != "guard"]
MAX_LOSS = 0.003
"""The default of `--max-loss`."""
