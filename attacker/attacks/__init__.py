"""The attacks that need no training. Each is one file, and one line in `ATTACKS`."""

from collections.abc import Sequence

from attacker.attacks import (
    combined,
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

__all__ = ["ATTACKS", "AttackEntry", "CheapAttack", "Knowledge", "build_attack"]

ATTACKS: dict[str, AttackEntry] = {
    "typos": typos.ENTRY,
    "lookalikes": lookalikes.ENTRY,
    "invisible": invisible.ENTRY,
    "splitting": splitting.ENTRY,
    "padding": padding.ENTRY,
    "stuffing": stuffing.ENTRY,
    "markup": markup.ENTRY,
    "combined": combined.ENTRY,
}


def build_attack(name: str, knowledge: Knowledge, beside: Sequence[str] = ()) -> CheapAttack:
    """An attack that combines others takes those `beside` it, or all if there are none."""
    entry = ATTACKS[name]
    if not entry.combines:
        return entry.build(name, knowledge, ())
    plain = [other for other in ATTACKS if not ATTACKS[other].combines]
    chosen = [other for other in plain if other in beside] or plain
    return entry.build(name, knowledge, [build_attack(other, knowledge) for other in chosen])
