"""Bring what an earlier release stored up to today's formats, so that no other code has to.

`migrate_run` and `migrate_audit` take the parsed content of `run.json` and `audit.json`, and
change no file. A damaged file makes them raise KeyError, TypeError or AttributeError.
"""

import shlex
from typing import Any

from attacker.generators.paraphraser.settings import LIMITS as PARAPHRASER_LIMITS
from attacker.oracle.secrets import Secrets, public_name

Stored = dict[str, Any]

_EDITOR_LIMITS = {"max_edit_rate": 0.3, "min_similarity": 0.8}
"""The defaults of the removed `editor` preset. They would rule out nearly every paraphrase."""


def migrate_run(run: Stored) -> Stored:
    """Return the content of a `run.json` of any released version in today's format."""
    if run["version"] == 1:
        run = run | {"version": 2, "first_version": 1, "settings": _name_editor(run["settings"])}
    if run["version"] == 2:
        run = run | {"version": 3, "oracle": _oracle_without_secrets(run["oracle"])}
    return run | {"settings": _without_editor(run["settings"])}


def migrate_audit(audit: Stored) -> Stored:
    """Return the content of an `audit.json` of any released version in today's format."""
    if audit["version"] == 1:
        audit = audit | {"version": 2, "training": _name_editor(audit["training"])}
        # Version 1 recorded a failed re-check of a finished test as if the audit had stopped.
        if audit["stop"] and audit["findings"] and audit["findings"]["finished"]:
            audit |= {"stop": None, "unconfirmed": audit["stop"]["reason"]}
    if audit["version"] == 2:
        audit = _audit_without_secrets(audit) | {"version": 3}
    training = audit["training"]
    if audit["findings"] and audit.get("kind") != "scan" and _uses_removed_settings(training):
        audit = _mark_retired_generator(audit)
    return audit | {"training": _without_editor(training)}


def _name_editor(settings: Stored) -> Stored:
    """Version 1 called the editor `default`."""
    return settings | {"preset": "editor"} if settings["preset"] == "default" else settings


def _uses_removed_settings(settings: Stored) -> bool:
    """The paper preset stored a limit on perplexity too, but never applied it."""
    preset, perplexity = settings["preset"], settings["limits"].get("max_perplexity_ratio")
    return preset == "editor" or (preset == "paraphraser" and perplexity is not None)


def _without_editor(settings: Stored) -> Stored:
    """Drop the editor's settings and its limit, and hand a run of the editor to the paraphraser."""
    settings, limits = _without(settings, "editor"), settings["limits"]
    if settings["preset"] == "editor":
        settings["preset"] = "paraphraser"
        untouched = [name for name, value in _EDITOR_LIMITS.items() if limits[name] == value]
        limits = limits | {name: PARAPHRASER_LIMITS[name] for name in untouched}
    return settings | {"limits": _without(limits, "max_perplexity_ratio")}


def _mark_retired_generator(audit: Stored) -> Stored:
    """Keep a finished test, with the settings that made its rows. Start an unfinished one again."""
    findings, training = audit["findings"], audit["training"]
    if not findings["finished"]:  # Resuming it would mix the rows of two generators.
        return audit | {"findings": None, "plan": None, "round": audit["round"] + 1}
    unused = {"editor", "paraphraser", "paper"} - {training["preset"]}
    if training["judge"] == "autoencoder":
        unused.remove("paper")
    return audit | {"findings": findings | {"retired_generator": _without(training, *unused)}}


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
