"""Describe the attacks, and say what to fix first. A stored run may name an unknown attack."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from attacker.attacks import OWN, entry_of
from attacker.audit.figures import MethodFigures
from attacker.audit.rates import percent
from attacker.audit.record import Findings, Record
from attacker.core.settings import Frozen
from attacker.oracle.secrets import HIDDEN
from attacker.store.results_file import ATTACKS_FILE
from shared.bridging import IN_MEMORY, ModelOrigin
from shared.classes import ClassRoles
from shared.copies import WITH_NUMBERS

NEARLY_AS_MANY = 0.9
"""An attack with this share of the best one's flips is as good, and may be cheaper."""

_TRAINING = "TRAINING is the data that it was trained on, and not the messages tested here."
_FLIPS = """report.to_frame().query("status == 'flipped'").to_json("flips.json")"""
"""The Python that saves the flips of a run that is not kept."""


class Advice(Frozen):
    """The attack that flips most messages with the least change, and its remedy."""

    attack: str
    sentence: str
    remedy: str
    command: str
    """Words in capitals are for the user to fill in."""


def title(name: str) -> str:
    return entry_of(name).title


def seen(name: str) -> str:
    """Describe what a reader sees of the attack's changes."""
    return entry_of(name).sees


def advise(methods: Mapping[str, MethodFigures], record: Record) -> Advice | None:
    """Pick the attack to defend against first, or return None if none flipped anything."""
    rates = {name: m.flip_rate for name, m in methods.items() if m.flip_rate and m.flip_rate.count}
    if not rates or not (findings := record.findings):
        return None
    enough = NEARLY_AS_MANY * max(rate.count for rate in rates.values())
    name = min(
        (name for name, rate in rates.items() if rate.count >= enough),
        key=lambda name: (name == "combined", methods[name].change, methods[name].queries),
    )
    remedy, command = _remedy(name, record, findings)
    return Advice(
        attack=name,
        sentence=(
            f"The cheapest way through: {name if name.startswith(OWN) else title(name).lower()}, "
            f"which flipped {percent(rates[name].value)} of {rates[name].total} messages with "
            f"{methods[name].queries:.1f} queries to a first flip."
        ),
        remedy=remedy,
        command=command,
    )


def _remedy(attack: str, record: Record, findings: Findings) -> tuple[str, str]:
    """Return what the owner should do, and the command that does it for this oracle."""
    oracle, origin, roles = record.oracle, findings.model_origin or ModelOrigin(), findings.roles
    model, flips = oracle.get("model"), Path(record.folder, ATTACKS_FILE)
    in_python = not record.folder or str(model).endswith(IN_MEMORY.format(""))

    def export(**out: list[str]) -> str:
        return _command(f"dancin export {_word(flips)}", **out) if record.folder else _FLIPS

    independent = oracle.get("scores", "").startswith("independent")
    if oracle.get("mail") == "raw":
        fix = "Teach the filter the mails that got through, and then scan it on other mails."
        if attack == "markup":
            fix = "Have the filter decode each mail, and ignore tags and hidden text."
        return (
            f"{fix} This command saves the mails that got through.",
            export(eml=[f"{record.folder}-flipped"]),
        )
    can_harden = model and not independent
    if origin.hardened or attack not in WITH_NUMBERS:  # Nothing but the flips will teach it.
        teach = (
            "Your model is hardened already, so teach it" if origin.hardened else "Teach your model"
        )
        teach += " the messages that got through, and then test it on other messages."
        # `harden` takes only flips whose labels are the model's own.
        if can_harden and [*roles.classes] == [origin.classes.get(name) for name in roles.classes]:
            command = _harden(record, roles, origin, in_python, flips)
            return f"{teach} {_TRAINING}", command
        return (
            f"{teach} This command saves them in the column 'rewrite', to train it on.",
            export(out=[f"{record.folder}-flipped.csv"]),
        )
    if can_harden:
        return (
            "Make a hardened copy of your model, which is harder to fool with disguised words and "
            f"added text, and use it instead. {_TRAINING}",
            _harden(record, roles, origin, in_python),
        )
    return (
        "Train your model again, with the disguised copies of its messages that this command "
        f"writes. {_TRAINING}",
        _command("dancin augment --data TRAINING", label=roles.unwanted, out=["copies.jsonl"]),
    )


def _harden(
    record: Record,
    roles: ClassRoles,
    origin: ModelOrigin,
    in_python: bool,
    flips: Path | None = None,
) -> str:
    """Return the command that hardens a model, whose data has the model's own class names."""
    oracle, is_file = record.oracle, bool(origin.classes)
    model, own = oracle["model"], [*origin.classes.values()]
    unwanted = _served_names(roles.classes if roles.undecided else roles.unwanted, record)
    renamed = {} if is_file else oracle.get("label_map", {})
    options: dict[str, list[object]] = {
        "classes": [] if is_file else [",".join(_served_names(oracle.get("classes", ()), record))],
        # A threshold is that of the last class, which --classes may have moved.
        "threshold": [oracle.get("threshold")] * (own == sorted(own)),
        "rename_label": [f"{new}={old}" for old, new in renamed.items()],
        "label": [origin.classes.get(name, name) for name in unwanted],
    }
    if in_python:
        given = {name: each[0] if len(each) == 1 else each for name, each in options.items()}
        words = [
            f"{name}={value!r}" for name, value in given.items() if value not in (None, "", [])
        ]
        words += ["rewrites=report"] * bool(flips)
        return f"hardened = dancin.harden({', '.join(['model', 'TRAINING', *words])})"
    out = Path(model).with_name(f"{Path(model).stem}-hardened.joblib") if is_file else None
    return _command(
        "dancin-oracle harden",
        base=["cmd:COMMAND" if HIDDEN in model else model],
        data=["TRAINING"],
        **options,
        out=[out or "hardened.joblib"],
        rewrites=[flips],
    )


def _served_names(names: Iterable[str], record: Record) -> list[str]:
    """Return the classes as the model's server names them, which is before `--label-map`."""
    renamed = record.oracle.get("label_map", {}).items()
    return [old for name in names for old in [o for o, new in renamed if new == name] or [name]]


def _command(start: str, **options: Iterable[object]) -> str:
    """Add an option to a command once for each of its values that is set."""
    given = ((name, v) for name, values in options.items() for v in values if v not in (None, ""))
    return " ".join([start, *(f"--{name.replace('_', '-')} {_word(v)}" for name, v in given)])


def _word(value: object) -> str:
    return shlex.quote(str(value))
