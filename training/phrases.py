"""Write the phrasebook, the greetings, the sign-offs and the word counts into a weights folder.

python -m training.phrases FOLDER
"""

import json
import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import regex
import typer

from attacker.surrogate import read_words
from attacker.text.negation import count_negations
from attacker.text.protection import built_in_matches
from training.data import all_records

FRAMES = Path(__file__).with_name("frames.txt")
"""A line has a style, a side, a text, and its model-labelled fit: on how many of ten varied
messages, otherwise untouched, a strict reader would accept it."""
PHRASEBOOK = Path(__file__).with_name("phrasebook") / "swaps.txt"
WORDS = 5000
FRAME_USES = 40
"""A word of a greeting counts as this many uses, since any message may be given it."""

_PHRASE = r"[a-z]+(?:[ '-][a-z]+)*"
_LINE = regex.compile(rf"((?:[#^] )?({_PHRASE})(?: [#$])?) => (.+)")


def read_swaps(lines: Iterable[str]) -> dict[str, list[str]]:
    """Without a replacement that breaks the format, or changes a fact or a negation."""
    swaps: dict[str, list[str]] = {}
    for line in lines:
        if found := _LINE.fullmatch(line.strip().lower()):
            phrase, old, replacements = found.groups()
            for new in map(str.strip, replacements.split("|")):
                if (
                    regex.fullmatch(_PHRASE, new)
                    and new not in (old, *swaps.get(phrase, ()))
                    and built_in_matches(new) == built_in_matches(old)
                    and (count_negations(new) or not count_negations(old))
                ):
                    swaps.setdefault(phrase, []).append(new)
    return dict(sorted(swaps.items()))


def main(folder: Path) -> None:
    sides: dict[str, dict[str, dict[str, float]]] = {"open": {}, "close": {}}
    counts = Counter[str]()
    for line in FRAMES.read_text("utf-8").splitlines():
        style, side, text, fit = line.split("\t")
        if not any(built_in_matches(text)):
            sides[side].setdefault(style, {})[text] = round(-math.log((int(fit) + 0.5) / 11), 2)
            counts.update(dict.fromkeys(read_words(text)[0], FRAME_USES))
    for record in all_records():
        for sentences in record.rewrites.values():
            counts.update(read_words(" ".join(sentences))[0])
    common = [(word, n) for word, n in counts.most_common() if not any(map(str.isdigit, word))]
    phrases = {"openers": sides["open"], "closers": sides["close"], "words": dict(common[:WORDS])}
    phrases["swaps"] = read_swaps(PHRASEBOOK.read_text("utf-8").splitlines())
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "phrases.json").write_text(json.dumps(phrases, indent=0) + "\n", "utf-8")


if __name__ == "__main__":
    typer.run(main)
