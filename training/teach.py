"""Teach the network to paraphrase, on the written paraphrases and on its own corrected samples.

python -m training.teach taught.safetensors --steps 5000
"""

import json
import random
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch
import typer
from safetensors.torch import load_file, save_file
from torch import Tensor

from attacker.generators.paraphraser.network import Network, Prompt
from attacker.generators.paraphraser.prompts import WORD, marked
from attacker.generators.paraphraser.settings import ParaphraserSettings
from attacker.models.adapter import Adapter, blank_adapter
from attacker.models.devices import resolve_device
from attacker.surrogate import read_words
from training import data, fitting
from training.data import ACCEPTED, Rated

RANK = 64
WORDS = 8000
"""`words.json` counts this many of the commonest words, which a survey then tests."""
MARKED = (0.0, 0.3, 0.6, 0.9)
"""An example marks one of these shares of the words that its rewrite does without."""
MARKED_IN_VAIN = 0.06
"""It marks this share of the words that stay, since a word may have no sound replacement."""
MAX_GROWTH = 1.7
"""A small network can't tell when a long paraphrase is apt, and then writes one everywhere."""


@cache
def usable(pair: Rated) -> tuple[str, str] | None:
    shown = data.as_shown(pair.original, pair.fix or pair.rewrite)
    if shown is None or len(shown[1].split()) > MAX_GROWTH * len(shown[0].split()) + 2:
        return None
    return shown if shown[0].lower() != shown[1].lower() else None


def example(pools: Sequence[Sequence[Rated]], rng: random.Random) -> tuple[str, str]:
    """Return a prompt and its rewrite, from each pool equally often."""
    while not (pair := usable(rng.choice(rng.choice(pools)))):
        pass
    old, new = ({*WORD.findall(text.lower())} for text in pair)
    share = rng.choice(MARKED)
    avoid = {w for w in sorted(old) if rng.random() < (MARKED_IN_VAIN if w in new else share)}
    return marked(pair[0], avoid), pair[1]


def loss_of(network: Network, adapter: Adapter, batch: Sequence[tuple[str, str]]) -> Tensor:
    """Return the mean loss for a token."""
    targets = [row[1:] for row in network.tokens([rewrite for _, rewrite in batch])]
    prompts = [Prompt(prompt) for prompt, _ in batch]
    total = network.log_probabilities(adapter, prompts, [*enumerate(targets)]).sum()
    return -total / sum(map(len, targets))


def main(
    out: Path,
    start: Path | None = None,
    steps: int = 5000,
    batch: int = 32,
    rate: float = 6e-4,
    seed: int = 0,
    repeat: list[str] = typer.Option([], help="Files of `paraphrases/` to draw from again."),  # noqa: B008
) -> None:
    device, rng = resolve_device("auto"), random.Random(seed)
    corrected = [e for rows in data.ratings() for e in rows if e.rating == ACCEPTED or e.fix]
    pools = [data.written_pairs(), corrected, *map(data.written_pairs, repeat)]
    network = Network(ParaphraserSettings().base_model, device, torch.zeros(0))
    rewrites = [e.fix or e.rewrite for pool in pools for e in pool]
    rewrites += [shown[1] for pool in pools for e in pool if (shown := usable(e))]
    tokens = {token for row in network.tokens(rewrites) for token in row}
    network.vocabulary = torch.tensor(sorted(tokens), device=device)
    held = [[each for each in pool if data.is_held_out(each.original)] for pool in pools]
    pools = [[each for each in pool if not data.is_held_out(each.original)] for pool in pools]
    adapter = fitting.load(start, device) if start else blank_adapter(network.body, RANK)
    fixed = random.Random(0)
    tests = sorted((example(held, fixed) for _ in range(256)), key=lambda pair: len(pair[1]))

    @torch.no_grad()
    def report() -> None:
        losses = [loss_of(network, adapter, tests[i : i + 32]) for i in range(0, len(tests), 32)]
        print(f"held-out loss {sum(losses) / len(losses):.3f}", flush=True)

    batches = fitting.batches(lambda: example(pools, rng), lambda p: len(p[0] + p[1]), batch)
    report()
    fitting.fit(adapter, lambda: loss_of(network, adapter, next(batches)), steps, rate, out)
    report()
    save_file(load_file(out) | {"vocabulary": network.vocabulary.int().cpu()}, out)
    words = Counter(word for each in data.written_pairs() for word in read_words(each.rewrite)[0])
    common = {word: count for word, count in words.most_common(WORDS) if not word[0].isdigit()}
    out.with_name("words.json").write_text(json.dumps(common), "utf-8")


if __name__ == "__main__":
    typer.run(main)
