"""Fit the checker to model-labelled rewrites of the network's own, and write it.

    python -m training.checker WEIGHTS

The ratings are those of `training.proposals` on sentences that the adapter has not seen.
"""

import json
from itertools import compress
from pathlib import Path

import numpy as np
import typer
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler

from attacker.generators.paraphraser.fidelity import ENTAILMENT, Features
from attacker.generators.paraphraser.lexicon import Lexicon
from attacker.generators.paraphraser.network import Network
from attacker.generators.paraphraser.phrasebook import Phrasebook
from attacker.generators.paraphraser.settings import ParaphraserSettings
from attacker.models.devices import resolve_device
from attacker.quality.contradiction import ContradictionModel

RATINGS = Path(__file__).with_name("checker") / "ratings.jsonl"
REGULARISATION = 0.1


def main(weights: Path, device: str = "auto") -> None:
    settings, device = ParaphraserSettings(), resolve_device(device)
    rows = [json.loads(line) for line in RATINGS.read_text("utf-8").splitlines()]
    network = Network(settings.base_model, device)
    network.merge(load_file(weights / "adapter.safetensors"))
    lexicon = Lexicon(**json.loads((weights / "lexicon.json").read_bytes()))
    book = Phrasebook(json.loads((weights / "phrases.json").read_bytes())["swaps"])
    model = ContradictionModel(settings.entailment_model, device)
    measure = Features(network, model, lexicon, book)
    pairs = [(row["original"], row["rewrite"]) for row in rows]
    signs, listed = map(np.array, zip(*(measure.signs(*pair) for pair in pairs), strict=True))
    ratings, groups = (np.array([row[key] for row in rows]) for key in ("rating", "original"))
    for_listed = fit("listed", signs[listed], ratings[listed] == 2, groups[listed])
    features = measure([*compress(pairs, ~listed)])
    signs, ratings, groups = signs[~listed], ratings[~listed], groups[~listed]
    entailment = np.zeros_like(features)
    entailment[:, ENTAILMENT] = features[:, ENTAILMENT]
    fitted = {
        "same": fit("same", features, ratings == 2, groups),
        "gist": fit("gist", features, ratings >= 1, groups),
        "entailed": fit("entailed", entailment, ratings >= 1, groups),
        "guess": fit("guess", signs, ratings == 2, groups),
        "listed": for_listed,
    }
    (weights / "checker.json").write_text(json.dumps(fitted) + "\n")


def fit(name: str, features: np.ndarray, wanted: np.ndarray, groups: np.ndarray) -> list[float]:
    """The coefficients and the intercept. Prints how well it does on sentences left out in turn."""
    scaler, model = StandardScaler(), LogisticRegression(C=REGULARISATION, max_iter=1000)
    scaled = scaler.fit_transform(features)
    options = {"groups": groups, "cv": GroupKFold(5), "method": "predict_proba"}
    chances = cross_val_predict(model, scaled, wanted, **options)[:, 1]
    print(f"{name}: {wanted.mean():.0%} of {len(wanted)}, AUC {roc_auc_score(wanted, chances):.3f}")
    for bar in (0.4, 0.6, 0.8):
        passed = wanted[chances >= bar]
        print(f"  from {bar}: {len(passed)} pass, and {passed.mean():.0%} of them rightly")
    coefficients = model.fit(scaled, wanted).coef_[0] / scaler.scale_
    intercept = model.intercept_[0] - coefficients @ scaler.mean_
    return [round(float(value), 5) for value in (*coefficients, intercept)]


if __name__ == "__main__":
    typer.run(main)
