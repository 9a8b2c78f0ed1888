"""`dancin-oracle train`"""

from oracle_service.cli.common import (
    Data,
    KindOption,
    Out,
    Overwrite,
    PresetOption,
    Seed,
    print_figures,
)
from oracle_service.evaluation import evaluate
from oracle_service.models.files import TRAINED
from oracle_service.models.storage import save_model
from oracle_service.models.vocabulary import WordModel
from oracle_service.training import fit, split_examples
from shared.classes import class_roles
from shared.options import DataOptions, with_groups
from shared.outputs import claim_output


@with_groups
def train(
    data: Data,
    out: Out,
    reading: DataOptions,
    model: KindOption = "nb",
    preset: PresetOption = "default",
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train a classifier, and print how it does on held-out messages."""
    claim_output(out, TRAINED, [data], overwrite)
    splits = split_examples(reading.read(data), seed)
    trained = fit(model, splits.training, preset, seed)
    save_model(trained, out)
    assert isinstance(trained, WordModel)
    print(f"Trained on {len(splits.training.texts):,} messages; ", end="")
    print(f"the vocabulary has {len(trained.vocabulary):,} tokens.")
    print_figures({"": evaluate(trained, splits.held_out)}, class_roles(trained.classes), out)
