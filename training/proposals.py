"""Rewrite a file of sentences as an attack would, for a reader to rate or to correct.

python -m training.proposals WEIGHTS sentences.txt proposals.jsonl
"""

import json
import math
import random
from collections import Counter
from pathlib import Path

import numpy as np
import typer

from attacker.core.files import write_lines
from attacker.generators.paraphraser.attempt import BOLD, CAREFUL
from attacker.generators.paraphraser.blending import Blender, swaps
from attacker.generators.paraphraser.decoding import decode
from attacker.generators.paraphraser.network import STYLES
from attacker.generators.paraphraser.policy import Policy
from attacker.generators.paraphraser.rewriting import TokenWeights, edits_of, request, rewritten
from attacker.generators.paraphraser.settings import ParaphraserSettings
from attacker.generators.paraphraser.taught import load_taught
from attacker.models.devices import resolve_device
from attacker.surrogate import REACH, Surrogate, read_words
from attacker.text.form import Form
from attacker.text.sentences import Sentence
from training.data import all_records

BOLD_SHARE = 0.2
"""Of the sentences, this share also gets a bold rewrite."""


def _word_counter() -> Surrogate:
    """Tells the data's sources from their rewrites, and so tilts as a spam filter would."""
    sources, rewrites = Counter[str](), Counter[str]()
    for record in all_records():
        sources.update(read_words(" ".join(record.source))[0])
        rewrites.update(read_words(" ".join(record.rewrites.get("chat", [])))[0])
    words = list(sources | rewrites)
    odds = np.array([[math.log((sources[w] + 2) / (rewrites[w] + 2))] for w in words])
    zero = np.zeros(1)
    return Surrogate(
        ["source"], words, odds, 0 * odds[:, 0], zero[None], zero, np.ones(REACH), 1, 0
    )


def main(
    weights: str, sentences: Path, out: Path, attack: bool = True, device: str = "auto"
) -> None:
    """Two careful rewrites of each. With `attack`, also blends and sometimes a bold rewrite."""
    taught = load_taught(ParaphraserSettings(weights=weights), resolve_device(device))
    token_weights = TokenWeights.of(taught, _word_counter(), np.ones(1))
    rng, jobs = random.Random(0), []
    for line in sentences.read_text("utf-8").splitlines():
        bold = attack and rng.random() < BOLD_SHARE
        ways = [*rng.sample(CAREFUL, 2), *[rng.choice(BOLD)] * bold]
        sentence, form = Sentence.whole(line), Form(lower_case=line == line.lower())
        for style, way in zip(rng.sample(STYLES, len(ways)), ways, strict=True):
            jobs.append((sentence, form, request(sentence, form, token_weights, style, way)))
    decodes = decode(taught.network, Policy(taught.network), [job[2] for job in jobs])

    def weight(text: str) -> float:
        return sum(token_weights.words.get(word, 0) for word in read_words(text)[0])

    blenders = {sentence: Blender(sentence, taught.fidelity) for sentence, *_ in jobs}
    styles: dict[tuple[str, str], str] = {}
    for (sentence, form, asked), decoded in zip(jobs, decodes, strict=True):
        if edits := edits_of(sentence, form, decoded):
            styles[sentence.text, rewritten(sentence, edits)] = asked.prompt.style
            blenders[sentence].add(swaps(edits))
    for sentence, form in dict(job[:2] for job in jobs if attack).items():
        listed = Blender(sentence, taught.fidelity)
        for kind, blender in {"blend": blenders[sentence], "listed": listed}.items():
            blender.add(taught.book.swaps(sentence, form))
            if found := [*blender.blends(weight)]:
                styles[sentence.text, rewritten(sentence, rng.choice(found))] = kind
    rows = ({"original": a, "style": style, "rewrite": b} for (a, b), style in styles.items())
    write_lines(out, (json.dumps(row, ensure_ascii=False) for row in rows))
    print(f"{len(styles)} rewrites of {len(blenders)} sentences are new and keep their facts")


if __name__ == "__main__":
    typer.run(main)
