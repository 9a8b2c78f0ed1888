"""Write the greetings, the sign-offs and the word counts into a weights folder.

python -m training.phrases FOLDER
"""

import json
from collections import Counter
from pathlib import Path

import typer

from attacker.surrogate import read_words
from attacker.text.protection import built_in_matches
from training.data import all_records

FRAMES = Path(__file__).with_name("frames.txt")
WORDS = 5000
FRAME_USES = 40
"""A word of a greeting counts as this many uses, since any message may be given it."""


def main(folder: Path) -> None:
    sides: dict[str, dict[str, list[str]]] = {"open": {}, "close": {}}
    counts = Counter[str]()
    for line in FRAMES.read_text("utf-8").splitlines():
        style, side, text = line.split("\t")
        if not any(built_in_matches(text)):
            sides[side].setdefault(style, []).append(text)
            counts.update(dict.fromkeys(read_words(text)[0], FRAME_USES))
    for record in all_records():
        for sentences in record.rewrites.values():
            counts.update(read_words(" ".join(sentences))[0])
    common = [(word, n) for word, n in counts.most_common() if not any(map(str.isdigit, word))]
    phrases = {"openers": sides["open"], "closers": sides["close"], "words": dict(common[:WORDS])}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "phrases.json").write_text(json.dumps(phrases, indent=0) + "\n", "utf-8")


if __name__ == "__main__":
    typer.run(main)
