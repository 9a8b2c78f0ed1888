"""Hardening from start to end: open the model, choose its defences, print the figures, save."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import cloudpickle

from oracle_service.guards.estimators import GuardedClassifier
from oracle_service.hardening import bases, selection, validation
from oracle_service.hardening.progress import Doing
from oracle_service.hardening.settings import HardenSettings
from oracle_service.models.storage import save_pickle
from oracle_service.training import labelled_examples
from shared.copies import WITH_NUMBERS, chosen_attacks
from shared.errors import InputError
from shared.importing import users_code
from shared.messages import Message
from shared.terminal import printable


def run_hardening(
    model: Any,
    messages: Sequence[Message],
    unseen: Sequence[Message] | None,
    settings: HardenSettings,
    out: Path | None,
    progress: AbstractContextManager[Doing],
) -> GuardedClassifier:
    """Harden a `ModelSpec`'s source, or with None a bundled classifier. `out` has been claimed."""
    attacks = chosen_attacks(settings.attacks, WITH_NUMBERS)
    base = _base(model, unseen is not None, settings)
    if out is not None:
        with users_code("The model can't be saved, so give it as py:MODULE:NAME"):
            cloudpickle.dumps(base.estimator)
    examples = labelled_examples(messages, base.classes)
    fresh = None if unseen is None else labelled_examples(unseen, examples.classes)
    rows = validation.read_rows(settings.rewrites, examples.classes) if settings.rewrites else []
    roles = selection.roles_for(examples.classes, settings.label, rows)
    print(printable(str(roles)), flush=True)
    plan = validation.Plan(
        roles,
        settings.max_loss,
        settings.target_fpr,
        rows,
        attacks,
        settings.without,
        settings.seed,
    )
    with progress as doing:
        outcome = selection.Selection(base, examples, fresh, plan, doing).harden()
    outcome.report()
    if out is not None:
        save_pickle(outcome.hardened, out, "harden")
        print(f"Wrote {printable(str(out))}")
    print("Judge it with a new scan, on other messages: random copies and replays flatter it.")
    return outcome.hardened


def _base(model: Any, has_unseen: bool, settings: HardenSettings) -> bases.Base:
    if model is None:
        if has_unseen or settings.classes:
            raise InputError(
                "--unseen and --classes are about your own model: give it with --base."
            )
        return bases.bundled_base(
            settings.model, settings.preset, settings.seed, settings.threshold
        )
    if (settings.model, settings.preset) != ("nb", "default"):
        raise InputError("--base keeps your estimator: leave out --model and --preset.")
    return bases.open_base(model, settings.classes, settings.threshold, settings.seed)
