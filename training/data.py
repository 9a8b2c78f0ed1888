"""Read the model-written paraphrases and the model-labelled ratings."""

import json
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import regex

from attacker.text import english
from attacker.text.form import Form, with_facts
from attacker.text.protection import built_in_matches
from attacker.text.sentences import Sentence, split_sentences

FOLDER = Path(__file__).parent
ACCEPTED, FLAWED, GARBLED = 2, 1, 0


@dataclass(frozen=True)
class Record:
    source: list[str]
    rewrites: list[list[str]]
    """Each has as many sentences as the source."""


class Rated(NamedTuple):
    original: str
    rewrite: str
    rating: int
    fix: str | None = None
    """The nearest acceptable rewrite. Where it differs is where the slip is."""


def is_held_out(original: str) -> bool:
    """One sentence in 25 is never trained on, by the network or by the judge."""
    return zlib.crc32(original.encode()) % 25 == 0


def all_records(pattern: str = "*") -> list[Record]:
    """A record is four lines, `S:`, `C:`, `M:` and `P:`, with ` | ` between its sentences."""
    paths = sorted(FOLDER.glob(f"paraphrases/{pattern}.txt"))
    text, records = "\n".join(path.read_text("utf-8") for path in paths), []
    for lines in regex.findall(r"(?m)^S: (.+)\nC: (.+)\nM: (.+)\nP: (.+)$", text):
        source, *rewrites = ([part.strip() for part in line.split(" | ")] for line in lines)
        records.append(Record(source, [each for each in rewrites if len(each) == len(source)]))
    return records


def written_pairs(pattern: str = "*") -> list[Rated]:
    """Return each sentence of the records with each of its paraphrases."""
    return [
        Rated(*pair, ACCEPTED)
        for record in all_records(pattern)
        for rewrite in record.rewrites
        for pair in zip(record.source, rewrite, strict=True)
    ]


def ratings() -> list[list[Rated]]:
    """Return the rated samples of each round, oldest first."""
    return [
        [Rated(**json.loads(line)) for line in path.read_text("utf-8").splitlines()]
        for path in sorted(FOLDER.glob("ratings/*.jsonl"))
    ]


def source_sentences(pattern: str = "*") -> list[tuple[Sentence, Form]]:
    """Return the sentences of messages that have no written paraphrase, each with its form."""
    paths = sorted(FOLDER.glob(f"sources/{pattern}.txt"))
    lines = [line for path in paths for line in path.read_text("utf-8").splitlines()]
    return [(sentence, Form.of(line)) for line in lines for sentence in split_sentences(line)]


def ordinary_words(records: list[Record]) -> list[str]:
    """Those that texts with capitals have in lower case more often than they have as a name."""
    lower, named = Counter[str](), Counter[str]()
    for record in records:
        if all(part == part.lower() for part in record.source):
            continue
        texts = [" ".join(parts) for parts in (record.source, *record.rewrites)]
        for text in texts:
            lower.update(regex.findall(r"(?<![\w./@#-])\p{Ll}+\b(?![.@]\w)", text))
        # A name is in every rewrite. A source's other capitals are emphasis, or open a sentence.
        capitalised = [set(regex.findall(r"\b\p{Lu}\p{L}+\b", text)) for text in texts]
        everywhere = set.intersection(*capitalised)
        named.update(word.lower() for word in everywhere)
        lower.update(word.lower() for word in set.union(*capitalised) - everywhere)
    return sorted(word for word, count in lower.items() if count > named[word])


def as_shown(source: str, rewrite: str) -> tuple[str, str] | None:
    """Return a pair as the network reads and writes it, or None if it loses or moves a fact."""
    source, rewrite = _agree_on_shorthand(source, rewrite)
    sentence, form = Sentence.whole(source), Form.of(source)
    text, stand_ins = form.shown(sentence)
    if built_in_matches(source.lower()) != built_in_matches(rewrite.lower()):
        return None
    target = with_facts(rewrite, [source[a:b] for a, b in sentence.facts], stand_ins)
    if target is None:
        return None
    spaced = form.spaced or Form.of(rewrite).spaced  # A short source may have no mark to tell by.
    return text, Form(spaced=spaced).shown(Sentence(target, 0, ()))[0]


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
