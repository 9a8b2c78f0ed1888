"""Bring what an earlier release stored up to today's formats, so that no other code has to.

`migrate_run` and `migrate_audit` take the parsed content of `run.json` and `audit.json`, and
change no file. A damaged file makes them raise KeyError, TypeError or AttributeError.

A checkpoint of a generator that no longer exists is refitted: what the run paid for is the
oracle's answers, and today's default generator is fitted to those. To retire another generator,
teach `_paid_answers` to recognise its state.
"""

import logging
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from attacker.core.files import load_state, save_state
from attacker.core.goals import Classes
from attacker.generators.paraphraser.settings import LIMITS as PARAPHRASER_LIMITS
from attacker.oracle.secrets import Secrets, public_name
from shared.data import match_label
from shared.errors import InputError
from shared.messages import Message
from shared.outputs import write_atomically

logger = logging.getLogger(__name__)

Stored = dict[str, Any]

_REFIT_FILE = "checkpoint-refitted.pt"
_VERSION_1_OPENING_WORDS = 20
_KEPT_SETTINGS = ("base_model", "min_fidelity", "rough", "max_sentences", "policy_gradient")
"""The settings of the planner that mean the same to today's paraphraser."""
_PLANNER_FIDELITY = 0.6
"""The planner's default. With today's judge it would grade too many rewrites `paraphrase`."""
_EDITOR_LIMITS = {"max_edit_rate": 0.3, "min_similarity": 0.8}
"""The defaults of the removed `editor` preset. They would rule out nearly every paraphrase."""


def migrate_run(run: Stored) -> Stored:
    """Return the content of a `run.json` of any released version in today's format."""
    if run["version"] == 1:
        run = run | {"version": 2, "first_version": 1, "settings": _name_editor(run["settings"])}
    if run["version"] == 2:
        run = run | {"version": 3, "oracle": _oracle_without_secrets(run["oracle"])}
    settings = run["settings"]
    if settings["preset"] == "paraphraser" and settings["limits"].get("max_perplexity_ratio"):
        _warn_once("This run set --max-perplexity-ratio, which was removed and no longer applies.")
    return run | {"settings": _with_todays_generator(settings)}


def migrate_audit(audit: Stored) -> Stored:
    """Return the content of an `audit.json` of any released version in today's format."""
    if audit["version"] == 1:
        audit = audit | {"version": 2, "training": _name_editor(audit["training"])}
        # Version 1 recorded a failed re-check of a finished test as if the audit had stopped.
        if audit["stop"] and audit["findings"] and audit["findings"]["finished"]:
            audit |= {"stop": None, "unconfirmed": audit["stop"]["reason"]}
    training = audit["training"]
    if audit["findings"] and audit.get("kind") != "scan" and _names_retired_generator(training):
        audit = _mark_retired_generator(audit)
    if audit["version"] == 2:
        audit = _audit_without_secrets(audit) | {"version": 3}
        audit = _with_full_findings(audit) if audit["findings"] else audit
    return audit | {"training": _with_todays_generator(training)}


def migrate_checkpoint(path: Path, checkpoint: Stored) -> Stored:
    """Return the `checkpoint` that was read from `path`, refitted if its generator is retired.

    `path` is left alone, and the refit is cached beside it. Every process computes the same
    refit and writes it atomically, so this needs no lock, and a read-only folder only loses time.
    """
    paid = _paid_answers(checkpoint["learner"])
    if paid is None:
        return checkpoint
    _warn_once(
        f"The run in {path.parent.resolve()} was trained with the {paid.generator}, which was "
        f"removed. It now uses today's paraphraser, fitted to the run's {len(paid.answers):,} "
        "stored answers with no new query. Settings that were left at their defaults are now "
        "today's, and the old checkpoint stays on disk. Raise --budget to train it further."
    )
    # The refit counts as a step, so that no results file is resumed by a different generator.
    progress = {"step": checkpoint["step"] + 1, "queries": checkpoint["queries"]}
    cache_path = path.with_name(_REFIT_FILE)
    with suppress(OSError, InputError, KeyError):
        cached = load_state(cache_path)
        if progress.items() <= cached.items() and _paid_answers(cached["learner"]) is None:
            return cached

    from attacker.generators.paraphraser.preset import state_from_answers

    refitted = checkpoint | progress | {"learner": state_from_answers(paid.answers)}
    with suppress(OSError):
        save_state(cache_path, refitted)
    return refitted


def keep_retired_checkpoint(path: Path) -> None:
    """Copy a retired generator's checkpoint aside, before training writes over `path`."""
    if path.exists() and (paid := _paid_answers(load_state(path)["learner"])):
        write_atomically(path.with_name(f"checkpoint-{paid.generator}.pt"), path.read_bytes())
        path.with_name(_REFIT_FILE).unlink(missing_ok=True)


def without_version_1_duplicates(texts: Sequence[str], of: Sequence[str]) -> list[str]:
    """Leave out the texts that open like one in `of`.

    A run of version 1 needs this rule in order to resume on the texts that it began with.
    """

    def opening(text: str) -> tuple[str, ...]:
        words = text.casefold().split(maxsplit=_VERSION_1_OPENING_WORDS)
        return tuple(words[:_VERSION_1_OPENING_WORDS])

    unwanted = {(), *map(opening, of)}
    return [text for text in texts if opening(text) not in unwanted]


class _PaidAnswers(NamedTuple):
    generator: str
    answers: list[tuple[str, str, Stored]]
    """Each text that was scored, the passage that it was made from, and its verdict's fields."""


def _paid_answers(learner: Stored) -> _PaidAnswers | None:
    """Return the answers in a retired generator's state, or None for one of today's."""
    if "workshop" in learner:
        return _PaidAnswers("editor", learner["regression"]["observations"])
    if "trained" in learner:
        return _PaidAnswers("planner", learner["fitter"]["observations"])
    return None


@cache
def _warn_once(message: str) -> None:
    """One command reads its run several times."""
    logger.warning("%s", message)


def _name_editor(settings: Stored) -> Stored:
    """Version 1 called the editor `default`."""
    return settings | {"preset": "editor"} if settings["preset"] == "default" else settings


def _names_retired_generator(settings: Stored) -> bool:
    """Only the planner, which was the paraphraser of version 2, had `rehearsals`."""
    preset = settings["preset"]
    return preset == "editor" or (preset == "paraphraser" and "rehearsals" in settings[preset])


def _with_todays_generator(settings: Stored) -> Stored:
    """Drop the retired generators' settings, and hand their runs to the paraphraser."""
    settings, limits = _without(settings, "editor"), settings["limits"]
    if "rehearsals" in (old := settings.get("paraphraser", {})):
        kept = {name: old[name] for name in _KEPT_SETTINGS}
        untouched = ["min_fidelity"] * (kept["min_fidelity"] == _PLANNER_FIDELITY)
        settings["paraphraser"] = _without(kept, *untouched)
    if settings["preset"] == "editor":
        settings["preset"] = "paraphraser"
        untouched = [name for name, value in _EDITOR_LIMITS.items() if limits[name] == value]
        limits = limits | {name: PARAPHRASER_LIMITS[name] for name in untouched}
    return settings | {"limits": _without(limits, "max_perplexity_ratio")}


def _mark_retired_generator(audit: Stored) -> Stored:
    """Keep a finished test, with the settings that made its rows. Start an unfinished one again."""
    findings, training = audit["findings"], audit["training"]
    if not findings["finished"]:  # Resuming it would mix the rows of two generators.
        return _without_test(audit)
    unused = {"editor", "paraphraser", "paper"} - {training["preset"]}
    if training["judge"] == "autoencoder":
        unused.remove("paper")
    return audit | {"findings": findings | {"retired_generator": _without(training, *unused)}}


def _without_test(audit: Stored) -> Stored:
    return audit | {"findings": None, "plan": None, "round": audit["round"] + 1}


def _with_full_findings(audit: Stored) -> Stored:
    """Add the classes' roles, the attacked classes and the clean verdicts' digests."""
    findings = dict(audit["findings"])
    if not findings["clean"] and not findings["finished"]:  # The test had not begun.
        return audit | {"findings": None}
    findings["trials"] = {
        name: trial | {"results": [*map(_mark_untried, trial["results"])]}
        for name, trial in findings["trials"].items()
    }
    labels = [row["label"] for trial in findings["trials"].values() for row in trial["results"]]
    findings["attacked"] = [*dict.fromkeys(labels)]

    labelled = [Message("", each["label"]) for each in findings["clean"]]
    classes = Classes.model_validate(audit.get("classes") or {}).with_labels_of(labelled)
    roles = classes.roles(audit["training"]["label"])
    findings["roles"] = asdict(roles)
    # Version 2 attacked other messages, unless it was given a label or had a class `spam`.
    named = roles.from_label or match_label("spam", roles.unwanted)
    if not findings["finished"] and (not named or len(roles.unwanted) > 1):
        return _without_test(audit)

    # Without digests of their texts, clean verdicts pair up only with those of the same test.
    test = f"{findings.pop('test_digest')} {len(findings['clean'])}"
    clean = findings["clean"] if findings["finished"] else []  # The cache gives them back.
    findings["clean"] = [each | {"digest": f"{test} {place}"} for place, each in enumerate(clean)]
    return audit | {"findings": findings}


def _mark_untried(row: Stored) -> Stored:
    """Version 1 also wrote `held` for a message of which it had sent no rewrite."""
    if row["status"] != "held" or row.get("closest") or row.get("refused") or row["queries"] > 1:
        return row
    return row | {"reason": "nothing_tried", "detail": "no rewrite was sent"}


def _without(stored: Stored, *names: str) -> Stored:
    return {name: value for name, value in stored.items() if name not in names}


def _oracle_without_secrets(oracle: Stored) -> Stored:
    """Until version 3, runs and audits kept a URL's whole path and a command's arguments."""
    return oracle | {key: public_name(oracle[key]) for key in ("url", "model") if oracle.get(key)}


def _audit_without_secrets(record: Stored) -> Stored:
    """Also take those secrets out of the audit's command, and out of the errors that it quotes."""
    oracle = record["oracle"]
    source, model = oracle["url"], oracle.get("model")
    secrets, public = Secrets("" if model else source, model), public_name(source)

    def cleaned(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: cleaned(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [*map(cleaned, value)]
        if isinstance(value, str) and key == "command":
            return shlex.join(public if word == source else word for word in shlex.split(value))
        if isinstance(value, str) and key in ("reason", "unconfirmed", "detail") and " " in value:
            return secrets.hide(value.replace(source, public))
        return value

    if public == source:
        return record
    return {**cleaned(record), "oracle": _oracle_without_secrets(oracle)}
