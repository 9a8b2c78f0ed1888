"""Train the judge on the ratings, on written paraphrases, and on damaged copies of those.

python -m training.judge judge.safetensors --steps 3000
"""

import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
import regex
import torch
import typer
from rapidfuzz.distance import Indel
from safetensors.torch import load_file
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import softplus

from attacker.generators.paraphraser.judge import Judge, as_read
from attacker.generators.paraphraser.settings import ParaphraserSettings
from attacker.models.adapter import applied, blank_adapter
from attacker.models.devices import resolve_device
from training import data, fitting
from training.data import ACCEPTED, FLAWED, GARBLED, Rated

RANK, FROZEN_LAYERS, BATCH = 16, 3, 16
CALIBRATING_ROUNDS = 3
"""The latest rounds are most like what the policy now writes."""
FILLERS = """hey,|hi there,|hello,|just so you know,|by the way,|well,|ok so|good news,|oh and|look,
|just to let you know,|we are writing to tell you that|i just wanted to say that|thanks|cheers|lol
|have a nice day|you know|see you soon|thank you|kind regards|hope you're well|that's it|ok?"""
_WORD = regex.compile(r"\w+|[^\w\s]")


class Examples:
    """Draws rated samples, in shuffled passes, and a share of pairs that need no rating."""

    def __init__(self, rated: Sequence[Rated], rated_share: float, seed: int) -> None:
        self.rated, self.rated_share, self.rng = rated, rated_share, random.Random(seed)
        self.written = [e for e in data.written_pairs() if not data.is_held_out(e.original)]
        self.sound = [each for each in rated if each.rating == ACCEPTED]
        self._left: list[Rated] = []

    def __call__(self) -> Rated:
        rng = self.rng
        if rng.random() < self.rated_share:
            self._left = self._left or rng.sample(self.rated, len(self.rated))
            return self._left.pop()
        start = rng.randrange(len(self.written))
        pair = self.written[start]
        if rng.random() < 0.15:  # A writer's edits may span sentences, which are then read as one.
            both = self.written[start : start + 2]
            pair = Rated(
                " ".join(e.original for e in both), " ".join(e.rewrite for e in both), ACCEPTED
            )
        if rng.random() < 0.55:
            return pair
        return self._damaged(rng.choice([pair, rng.choice(self.sound)]))

    def _damaged(self, pair: Rated) -> Rated:
        rng, words = self.rng, pair.rewrite.split()
        other, i = rng.choice(self.written).rewrite.split(), rng.randrange(len(words))
        filler = rng.choice(FILLERS.split("|")).split()
        if rng.random() < 0.15:
            return Rated(pair.original, " ".join(words[: i // 3] + other), GARBLED)
        damaged = rng.choice(
            [
                [*words[:i], rng.choice(other), *words[i + 1 :]],
                [*words[:i], *other[-rng.randint(1, 3) :], *words[i:]],
                [*words[:i], *words[i + rng.randint(3, 6) :]],
                [*words[: i + rng.randint(1, 3)], *words[i:]],
                [*words, *other[: rng.randint(2, 8)]],
                [*filler, *words],
                [*words, *filler],
            ]
        )
        if damaged == words or len(damaged) < 2:
            return pair
        return Rated(pair.original, " ".join(damaged), FLAWED, pair.rewrite)


def slips(pair: Rated) -> list[tuple[int, int]]:
    """Return the spans of the rewrite, as it is read, at which its fix differs."""
    words = [*_WORD.finditer(as_read(pair.rewrite))]
    changes = Indel.editops([word[0] for word in words], _WORD.findall(as_read(pair.fix or "")))
    return [words[min(change.src_pos, len(words) - 1)].span() for change in changes]


def loss_of(judge: Judge, weights: dict[str, Tensor], batch: Sequence[Rated]) -> Tensor:
    """Return the loss on the ratings, plus a penalty on blaming a word that the fix leaves."""
    encoder = judge.encoder
    texts = [[as_read(each.original) for each in batch], [as_read(each.rewrite) for each in batch]]
    found = encoder.tokenize(*texts, return_offsets_mapping=True)
    tokens, real = encoder.pad(found["input_ids"])
    innocent = torch.zeros_like(real)
    for row, pair in enumerate(batch):
        if pair.fix:
            spans = slips(pair)
            for i, (start, end) in enumerate(found["offset_mapping"][row]):
                near = any(start <= b + 1 and a - 1 <= end for a, b in spans)
                innocent[row, i] = found.sequence_ids(row)[i] == 1 and not near
    with applied(encoder.model, weights), encoder.precision():
        states = encoder.model(tokens, real).last_hidden_state
    logits = states.float() @ weights["head.weight"].T + weights["head.bias"]
    odds = logits.masked_fill(~real[..., None], -1e4).logsumexp(1)
    truth = odds.new_tensor([[each.rating < ACCEPTED, each.rating == GARBLED] for each in batch])
    rated = cross_entropy(odds, truth * 0.98 + 0.005, odds.new_tensor([2, 0.8]))
    blame = logits[..., 0].masked_fill(~innocent, -1e4).logsumexp(1)
    return rated + 0.5 * softplus(blame).mean()


def report(judge: Judge, name: str, pairs: Sequence[Rated]) -> None:
    """Print how the judge and the labels agree."""
    chances = [each.accepted for each in judge([(each.original, each.rewrite) for each in pairs])]
    truth = [each.rating == ACCEPTED for each in pairs]
    shares = f"{fmean(truth):.0%} accepted, {fmean(chances):.0%} expected"
    auc = f", AUC {roc_auc_score(truth, chances):.3f}" if len({*truth}) == 2 else ""
    print(f"{name}: {len(pairs)} pairs, {shares}{auc}")


def main(
    out: Path,
    start: Path | None = None,
    steps: int = 3000,
    rate: float = 6e-4,
    first_round: int = 0,
    rated_share: float = 0.75,
    seed: int = 0,
) -> None:
    name, device = ParaphraserSettings().entailment_model, resolve_device("auto")
    rounds = data.ratings()
    rated = [e for rows in rounds[first_round:] for e in rows if not data.is_held_out(e.original)]
    fixes = [Rated(each.original, each.fix, ACCEPTED) for each in rated if each.fix]
    head = {"head.weight": torch.zeros(2, 768), "head.bias": torch.tensor([-3.5, -5.5])}
    judge = Judge(name, device, head)
    weights = {key: each.to(device).requires_grad_() for key, each in head.items()}
    for key, each in blank_adapter(judge.encoder.model, RANK).items():
        if int(key.split(".")[2]) >= FROZEN_LAYERS:
            weights[key] = each
    if start:
        weights = fitting.load(start, device)
        weights.pop("calibration", None)
    draw = Examples([*rated, *fixes[seed % 3 :: 3]], rated_share, seed)
    batches = fitting.batches(draw, lambda each: len(each.original + each.rewrite), BATCH)
    fitting.fit(weights, lambda: loss_of(judge, weights, next(batches)), steps, rate, out)
    weights = load_file(out)
    held = [[each for each in rows if data.is_held_out(each.original)] for rows in rounds]
    judge = Judge(name, device, weights)
    latest = [each for rows in held[-CALIBRATING_ROUNDS:] for each in rows]
    chances = [each.accepted for each in judge([(e.original, e.rewrite) for e in latest])]
    fitted = LogisticRegression().fit(
        -logit(np.clip(chances, 1e-6, 1 - 1e-6))[:, None], [e.rating < ACCEPTED for e in latest]
    )
    weights["calibration"] = torch.tensor([fitted.coef_[0, 0], fitted.intercept_[0]])
    fitting.save(weights, out)
    print("Before calibration, on held-out sentences:")
    for number, rows in [*enumerate(held)][-CALIBRATING_ROUNDS:]:
        report(judge, f"Round {number}", rows)
    written = [each for each in data.written_pairs()[::10] if data.is_held_out(each.original)]
    report(judge, "Written paraphrases", written)


if __name__ == "__main__":
    typer.run(main)
