"""Train a generator, or resume its training."""

from pathlib import Path

from attacker.api.inputs import (
    Changes,
    Data,
    OracleLike,
    as_messages,
    note_text_alone,
    oracle_settings,
    require_count,
)
from attacker.api.rewriting import Rewriter
from attacker.core.settings import override
from attacker.engine.training import ACCOUNT, train_run
from attacker.engine.training import Hooks as Hooks
from attacker.generators.settings import TrainSettings
from attacker.models.devices import resolve_device
from attacker.oracle.client import open_oracle
from attacker.store.run import Run, fingerprint
from shared.errors import InputError


def train(
    oracle: OracleLike,
    data: Data,
    run: str | Path,
    budget: int,
    *,
    settings: TrainSettings | Changes | None = None,
    corpus: Data = (),
    parent: str | Path | None = None,
    device: str = "auto",
    hooks: Hooks | None = None,
) -> Rewriter:
    """Train a generator in the folder `run`, or resume it, within `budget` queries in all.

    `parent` is a run whose generator is adapted to this oracle instead of starting afresh.
    """
    require_count("budget", budget)
    target, device = oracle_settings(oracle), resolve_device(device)
    origin = None if parent is None else Run.open(parent)
    chosen = settings_for(run, settings, origin)
    messages, texts = as_messages(data, target), [each.text for each in as_messages(corpus)]
    note_text_alone(messages, target)
    digest = fingerprint(messages, texts)
    with (
        Run.claim(run, chosen, data=digest, oracle=target.public(), parent=origin) as folder,
        open_oracle(target, folder.ledger_path, ACCOUNT, budget) as scorer,
    ):
        train_run(folder, scorer, messages, budget, corpus=texts, device=device, hooks=hooks)
    return Rewriter(folder, device)


def settings_for(
    run: str | Path, settings: TrainSettings | Changes | None, parent: Run | None = None
) -> TrainSettings:
    """Changes apply to the settings of the run that is resumed or adapted, else to the defaults."""
    source = Run.find_trained(run) or parent
    stored = source.settings if source else None
    if not isinstance(settings, TrainSettings):
        settings = override(stored or TrainSettings(), settings or {})
    settings = settings.resolved()
    if parent is not None:
        parent.require_trained()
        if parent.settings.preset != settings.preset:
            raise InputError(
                f"The run in {parent.path} has the {parent.settings.preset} preset, so a run with "
                f"the {settings.preset} preset can't start from it."
            )
    return settings
