"""Let the taught network practise against random filters, by the product's own policy gradient.

    python -m training.practise WEIGHTS --updates 400

It reads the folder's `taught` and `judge`, and writes its `practised`. A filter is a random weight
for each word, so the network learns to stay sound under pressure, and nothing about any oracle.
"""

import json
import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import typer
from safetensors.torch import load_file

from attacker.generators.paraphraser.judge import Judge
from attacker.generators.paraphraser.network import Network
from attacker.generators.paraphraser.prompts import Weights, can_rewrite, prompt_for, rewritten
from attacker.generators.paraphraser.reinforce import Exercise, Reinforcer, summary
from attacker.generators.paraphraser.settings import ParaphraserSettings
from attacker.models.devices import resolve_device
from attacker.surrogate import read_words
from attacker.text.edits import Edits
from attacker.text.form import Form
from attacker.text.sentences import Sentence
from training import data, fitting

FILTERS = 64


def exercise(sentence: Sentence, form: Form, weights: Weights, rng: random.Random) -> Exercise:
    """A flip needs the sentence to lose as much as its words with positive weights add up to."""

    def weigh(text: str) -> list[float]:
        return [weights.words.get(word, 0.0) for word in read_words(text)[0]]

    def progress(edits: Edits) -> float:
        return (sum(before) - sum(weigh(rewritten(sentence, edits)))) / need

    before = weigh(sentence.text)
    need = 1 + sum(weight for weight in before if weight > 0)
    prompt = prompt_for(sentence, form, weights, rng.uniform(0.3, 1), rng.random())
    return Exercise(sentence, form, weights, prompt, progress)


def main(
    folder: Path, updates: int = 400, batch: int = 16, rate: float = 6e-4, seed: int = 0
) -> None:
    settings, device = ParaphraserSettings(learning_rate=rate), resolve_device("auto")
    taught, rng = load_file(folder / "taught.safetensors"), random.Random(seed)
    network = Network(settings.base_model, device, taught["vocabulary"], taught)
    judge = Judge(settings.entailment_model, device, load_file(folder / "judge.safetensors"))
    words = json.loads((folder / "words.json").read_bytes())
    filters = [Weights.of(network, {w: rng.gauss(0, 1) for w in words}) for _ in range(FILTERS)]
    sentences = [each for each in data.source_sentences() if can_rewrite(each[0])]
    reinforcer, log = Reinforcer(network, judge, settings, seed, {}), defaultdict(list)
    for update in range(updates):
        exercises = [exercise(*s, rng.choice(filters), rng) for s in rng.sample(sentences, batch)]
        groups = reinforcer.sample(exercises)
        kl = reinforcer.update(exercises, groups, min(1, 2 * (1 - update / updates)))
        for name, value in (summary(groups) | {"kl": kl}).items():
            log[name].append(value)
        if update % 20 == 19 or update == updates - 1:
            print(update + 1, *(f"{k} {fmean(v[-20:]):.3f}" for k, v in log.items()), flush=True)
            fitting.save(reinforcer.adapter, folder / "practised.safetensors")


if __name__ == "__main__":
    typer.run(main)
