"""Describe the attacks, and say what to fix first. A stored run may name an unknown attack."""

import shlex
from collections.abc import Mapping

from attacker.attacks import ATTACKS, GENERATOR
from attacker.audit.figures import MethodFigures
from attacker.audit.rates import percent
from attacker.core.settings import Frozen

NEARLY_AS_MANY = 0.9
"""An attack with this share of the best one's flips is as good, and may be cheaper."""


class Advice(Frozen):
    """The attack that flips most messages at the least cost, and its remedy."""

    attack: str
    sentence: str
    remedy: str
    command: str
    """Words in capitals are for the user to fill in."""


def title(name: str) -> str:
    return ATTACKS[name].title if name in ATTACKS else name.capitalize()


def seen(name: str) -> str:
    """Describe what a reader sees of the attack's changes."""
    return ATTACKS[name].sees if name in ATTACKS else ""


def advise(methods: Mapping[str, MethodFigures], run: str) -> Advice | None:
    """Pick the attack to defend against first, or return None if none flipped anything."""
    rates = {name: m.flip_rate for name, m in methods.items() if m.flip_rate and m.flip_rate.count}
    if not rates:
        return None
    enough = NEARLY_AS_MANY * max(rate.count for rate in rates.values())
    name = min(
        (name for name, rate in rates.items() if rate.count >= enough),
        key=lambda name: (methods[name].mean_queries, methods[name].characters),
    )
    entry = ATTACKS.get(name, ATTACKS[GENERATOR])
    return Advice(
        attack=name,
        sentence=(
            f"The cheapest way through: {title(name).lower()}, which flipped "
            f"{percent(rates[name].value)} of {rates[name].total} messages with "
            f"{methods[name].mean_queries:.1f} queries each."
        ),
        remedy=entry.remedy,
        command=entry.command.replace("RUN", shlex.quote(run)),
    )
