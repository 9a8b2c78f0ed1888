"""Print the corpus for a container that was given no data: enron, or sample without it.

The choice is kept in the working folder, so that a restart goes on with the same messages.
"""

import sys
from pathlib import Path

from shared.data import CorpusUnavailableError, load_messages


def choose() -> str:
    try:
        load_messages("enron")
    except CorpusUnavailableError as error:
        print(f"Using the model-written sample corpus instead of Enron. {error}", file=sys.stderr)
        return "sample"
    return "enron"


if __name__ == "__main__":
    choice = Path("default-corpus")
    if not choice.exists() or not choice.read_text():
        choice.write_text(choose())
    print(choice.read_text())
