"""Audit or scan a classifier."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from attacker.api.inputs import Changes, Data, OracleLike, as_messages, oracle_settings
from attacker.api.training import settings_for
from attacker.attacks import GENERATOR, choose_attacks
from attacker.audit import pipeline
from attacker.audit.settings import AuditSettings, Measure
from attacker.audit.summary import Summary
from attacker.core.generator import Progress
from attacker.core.goals import Labels
from attacker.core.settings import override
from attacker.engine.training import Hooks
from attacker.generators.settings import TrainSettings
from attacker.oracle.settings import OracleSettings
from attacker.store.run import Run
from shared.errors import InputError

ATTACK_NAMES = tuple(choose_attacks(raw_mail=True))
Attacks = str | Sequence[str] | None
"""Names, in a list or between commas. None means all."""


def run_scan(
    oracle: OracleLike,
    data: Data,
    run: str | Path,
    budget: int,
    *,
    attacks: Attacks = None,
    fail_above: float | None = None,
    max_false_positives: float | None = None,
    max_queries: int = AuditSettings.model_fields["max_queries"].default,
    max_test: int | None = None,
    label: Labels = None,
    target_label: str | None = None,
    protect: Sequence[str] = (),
    dilute: bool | None = None,
    seed: int = 0,
    progress: Progress = lambda *_: None,
    command: str | None = None,
) -> Summary:
    """Run the attacks that need no training, and write the reports into `run`: `dancin scan`."""
    target = oracle_settings(oracle)
    if (names := _chosen(attacks, target, ignored=())) == ():
        raise InputError(f"A scan needs an attack. Choose from {', '.join(ATTACK_NAMES)}.")
    scope = {"budget": budget, "max_queries": max_queries, "max_test": max_test, "dilute": dilute}
    gating = _thresholds(fail_above=fail_above, max_false_positives=max_false_positives)
    aims = {"label": label, "target_label": target_label, "seed": seed, "limits.protect": protect}
    return pipeline.run_scan(
        target,
        as_messages(data, target),
        Path(run),
        override(AuditSettings(budget=0, attacks=names), scope | gating),
        override(TrainSettings(), aims),
        hooks=Hooks(progress),
        command=command,
    )


def run_audit(
    oracle: OracleLike,
    data: Data,
    run: str | Path,
    budget: int,
    *,
    attacks: Attacks = None,
    fail_above: float | None = None,
    max_false_positives: float | None = None,
    gate: Measure = "any",
    max_queries: int = AuditSettings.model_fields["max_queries"].default,
    max_test: int = AuditSettings.model_fields["max_test"].default,
    dilute: bool | None = None,
    test_data: Data | None = None,
    settings: TrainSettings | Changes | None = None,
    corpus: Data = (),
    parent: str | Path | None = None,
    device: str = "auto",
    hooks: Hooks | None = None,
    command: str | None = None,
) -> Summary:
    """Train, attack held-out messages and write the reports into `run`, as `dancin audit` does.

    `attacks` are those beside the generator. `command` is what the report offers to repeat it.
    """
    target = oracle_settings(oracle)
    names = _chosen(attacks, target, ignored=(GENERATOR,))
    scope: dict[str, Any] = {"budget": budget, "max_queries": max_queries, "max_test": max_test}
    gating = _thresholds(fail_above=fail_above, max_false_positives=max_false_positives)
    return pipeline.run_audit(
        target,
        as_messages(data, target),
        Path(run),
        override(
            AuditSettings(budget=0, attacks=names),
            scope | gating | {"dilute": dilute, "gate": gate},
        ),
        training_settings(run, settings, parent),
        test_messages=None if test_data is None else as_messages(test_data, target),
        corpus=[message.text for message in as_messages(corpus)],
        parent=None if parent is None else Run.open(parent),
        device=device,
        hooks=hooks,
        command=command,
    )


def training_settings(
    run: str | Path, settings: TrainSettings | Changes | None, parent: str | Path | None
) -> TrainSettings:
    """Those that an audit in `run` would train with."""
    return settings_for(run, settings, None if parent is None else Run.open(parent))


def _thresholds(**shares: float | None) -> dict[str, Any]:
    for name, share in shares.items():
        if isinstance(share, int) and share == 1:
            raise InputError(f"{name}=1 is ambiguous: write 0.01 for 1%, or 1.0 for 100%.")
    return shares


def _chosen(
    attacks: Attacks, oracle: OracleSettings, ignored: Sequence[str]
) -> tuple[str, ...] | None:
    if attacks is None:
        return None
    names = attacks.split(",") if isinstance(attacks, str) else attacks
    wanted = [name for name in names if name.strip().lower() not in ignored]
    return tuple(choose_attacks(wanted, raw_mail=oracle.mail == "raw"))
