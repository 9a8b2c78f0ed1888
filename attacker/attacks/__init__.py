"""The table of attacks. Each attack is one file, and one line in `ATTACKS`."""

from collections.abc import Iterable, Sequence

from attacker.attacks import (
    combined,
    generator,
    invisible,
    lookalikes,
    markup,
    padding,
    splitting,
    stuffing,
    typos,
)
from attacker.attacks.common.attack import AttackEntry, CheapAttack
from attacker.attacks.common.knowledge import Knowledge
from attacker.attacks.generator import GENERATOR
from shared.errors import InputError

__all__ = [
    "ATTACKS",
    "GENERATOR",
    "AttackEntry",
    "CheapAttack",
    "Knowledge",
    "build_attack",
    "choose_attacks",
]

ATTACKS: dict[str, AttackEntry] = {
    GENERATOR: generator.ENTRY,
    "typos": typos.ENTRY,
    "lookalikes": lookalikes.ENTRY,
    "invisible": invisible.ENTRY,
    "splitting": splitting.ENTRY,
    "padding": padding.ENTRY,
    "stuffing": stuffing.ENTRY,
    "markup": markup.ENTRY,
    "combined": combined.ENTRY,
}


def choose_attacks(names: Iterable[str] | None = None, *, raw_mail: bool = False) -> list[str]:
    """Return the named attacks in the table's order, or all that apply and need no training."""
    usable = [n for n, e in ATTACKS.items() if e.build and (raw_mail or not e.needs_raw_mail)]
    if names is None:
        return usable
    wanted = [name.strip().lower() for name in names if name.strip()]
    for name in wanted:
        if name in usable:
            continue
        if name in ATTACKS and ATTACKS[name].needs_raw_mail:
            raise InputError(f"The attack {name!r} needs whole mails: add --mail raw.")
        raise InputError(f"There is no attack {name[:40]!r}. Choose from {', '.join(usable)}.")
    return [name for name in usable if name in wanted]


def build_attack(name: str, knowledge: Knowledge, beside: Sequence[str] = ()) -> CheapAttack:
    """Build an attack. One that combines others takes those `beside` it, or else all of them."""
    entry, parts = ATTACKS[name], []
    assert entry.build is not None, "a trained attack is loaded from its run"
    if entry.combines:
        plain = [other for other in choose_attacks(raw_mail=True) if not ATTACKS[other].combines]
        chosen = [other for other in plain if other in beside] or plain
        parts = [build_attack(other, knowledge) for other in chosen]
    return entry.build(name, knowledge, parts)
