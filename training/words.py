"""Write the list of ordinary English words, by which a capitalised one is told from a name.

python -m training.words
"""

from attacker.text.english import WORD_LIST
from training.data import all_records, ordinary_words

if __name__ == "__main__":
    WORD_LIST.write_text("".join(f"{word}\n" for word in ordinary_words(all_records())), "utf-8")
