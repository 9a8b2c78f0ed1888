"""Read the model-written paraphrases, and turn them into the pairs that the network learns."""

import itertools
import json
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import regex

from attacker.generators.paraphraser.network import STYLES, WORD, Prompt, Style
from attacker.text import english
from attacker.text.form import Form, with_facts
from attacker.text.protection import built_in_matches
from attacker.text.sentences import Sentence

FOLDER = Path(__file__).parent / "paraphrases"
CORRECTIONS = Path(__file__).parent / "corrections"
JOINED = 0.08
"""The share of pairs that also take in the next sentence, as when a cut is missed."""
BACK = 0.12
"""The share that is also learned in reverse, for the checker."""
MARKED = (0.0, 0.5, 0.8, 1.0, 1.0)
"""A pair marks one of these shares of the words that its rewrite does without."""

VAGUE = frozenset({"thing", "things", "thing's", "stuff", "whatever", "whoever", "bit", "bits"})
MOST_GROWTH = 1.6
"""A small model can't tell when a vague word or a long paraphrase is apt, and then writes them
everywhere. So a pair is left out if it brings in such a word, or grows by more than this."""


@dataclass(frozen=True)
class Record:
    source: list[str]
    rewrites: dict[Style, list[str]]
    """Each has as many sentences as the source."""


def read_records(path: Path) -> list[Record]:
    """A record is four lines, `S:`, `C:`, `M:` and `P:`, with ` | ` between its sentences."""
    found = regex.findall(r"(?m)^S: (.+)\nC: (.+)\nM: (.+)\nP: (.+)$", path.read_text("utf-8"))
    records = []
    for lines in found:
        source, *rewrites = ([part.strip() for part in line.split(" | ")] for line in lines)
        aligned = {s: r for s, r in zip(STYLES, rewrites, strict=True) if len(r) == len(source)}
        records.append(Record(source, aligned))
    return records


def all_records() -> list[Record]:
    return [record for path in sorted(FOLDER.glob("*.txt")) for record in read_records(path)]


def corrections() -> list[Record]:
    lines = (path.read_text("utf-8").splitlines() for path in sorted(CORRECTIONS.glob("*.jsonl")))
    rows = map(json.loads, itertools.chain(*lines))
    return [Record([row["original"]], {row["style"]: [row["rewrite"]]}) for row in rows]


def ordinary_words(records: list[Record]) -> list[str]:
    """Those that texts with capitals have in lower case more often than they have as a name."""
    lower, named = Counter[str](), Counter[str]()
    for record in records:
        if all(part == part.lower() for part in record.source):
            continue
        texts = [" ".join(parts) for parts in (record.source, *record.rewrites.values())]
        for text in texts:
            lower.update(regex.findall(r"(?<![\w./@#-])\p{Ll}+\b(?![.@]\w)", text))
        # A name is in every rewrite. A source's other capitals are emphasis, or open a sentence.
        capitalised = [set(regex.findall(r"\b\p{Lu}\p{L}+\b", text)) for text in texts]
        everywhere = set.intersection(*capitalised)
        named.update(word.lower() for word in everywhere)
        lower.update(word.lower() for word in set.union(*capitalised) - everywhere)
    return sorted(word for word, count in lower.items() if count > named[word])


def pairs(records: list[Record], rng: random.Random) -> Iterator[tuple[Prompt, str]]:
    """Only those that keep every fact, in order: the generator has to."""
    for record in records:
        for style, rewrites in record.rewrites.items():
            for i in range(len(rewrites)):
                end = i + 1 + (rng.random() < JOINED)
                pair = _shown(" ".join(record.source[i:end]), " ".join(rewrites[i:end]))
                if pair is None:
                    continue
                source, rewrite = pair
                old, new = (WORD.findall(text.lower()) for text in pair)
                if VAGUE & ({*new} - {*old}) or len(new) > MOST_GROWTH * len(old) + 1:
                    continue
                gone = sorted({*old} - {*new})
                share = rng.choice(MARKED)
                avoid = frozenset(word for word in gone if rng.random() < share)
                yield Prompt(source, style, avoid), rewrite
                if rng.random() < BACK:
                    yield Prompt(rewrite, "back"), source


def _shown(source: str, rewrite: str) -> tuple[str, str] | None:
    source, rewrite = _agree_on_shorthand(source, rewrite)
    sentence, form = Sentence.whole(source), Form.of(source)
    text, stand_ins = form.shown(sentence)
    if built_in_matches(source.lower()) != built_in_matches(rewrite.lower()):
        return None
    target = with_facts(rewrite, [source[a:b] for a, b in sentence.facts], stand_ins)
    if target is None:
        return None
    return text, form.shown(Sentence(target, 0, ()))[0]


def _agree_on_shorthand(source: str, rewrite: str) -> tuple[str, str]:
    """A digit always survives, also where "2" means "to", which the data spells out."""
    for digit, word in english.SHORTHAND.items():
        alone = rf"(?<![\w£$.,:/-]){digit}(?= \S)"
        if regex.search(alone, rewrite):
            continue
        for found in reversed([*regex.finditer(alone, source)]):
            place = found.start() / len(source) * len(rewrite)
            near = [
                each
                for each in regex.finditer(rf"\b{word}\b", rewrite, regex.I)
                if abs(each.start() - place) < 0.2 * len(rewrite)
            ]
            if near:
                rewrite = rewrite[: near[0].start()] + digit + rewrite[near[0].end() :]
            else:
                source = source[: found.start()] + word + source[found.end() :]
    return source, rewrite
