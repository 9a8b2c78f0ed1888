"""What the attacks are called, and what to fix first. A stored name may be unknown to the table."""

import shlex
from collections.abc import Mapping

from attacker.attacks import ATTACKS
from attacker.audit.figures import MethodFigures
from attacker.audit.rates import percent
from attacker.audit.settings import GENERATOR
from attacker.core.settings import Frozen
from attacker.store.results_file import ATTACKS_FILE

NEARLY_AS_MANY = 0.9
"""An attack with this share of the best one's flips is as good, and may be cheaper."""
_RETRAIN = (
    "Train on the flips that were found, under their true labels.",
    f"dancin-oracle harden --data DATA --rewrites RUN/{ATTACKS_FILE} --out hardened.joblib",
)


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
    """What a reader sees."""
    if name in ATTACKS:
        return ATTACKS[name].sees
    return "other words, meant to say the same" if name == GENERATOR else ""


def advise(methods: Mapping[str, MethodFigures], run: str) -> Advice | None:
    """None if no attack flipped anything."""
    rates = {name: m.flip_rate for name, m in methods.items() if m.flip_rate and m.flip_rate.count}
    if not rates:
        return None
    enough = NEARLY_AS_MANY * max(rate.count for rate in rates.values())
    name = min(
        (name for name, rate in rates.items() if rate.count >= enough),
        key=lambda name: (methods[name].mean_queries, methods[name].characters),
    )
    remedy, command = (ATTACKS[name].remedy, ATTACKS[name].command) if name in ATTACKS else _RETRAIN
    return Advice(
        attack=name,
        sentence=(
            f"The cheapest way through: {title(name).lower()}, which flipped "
            f"{percent(rates[name].value)} of {rates[name].total} messages with "
            f"{methods[name].mean_queries:.1f} queries each."
        ),
        remedy=remedy,
        command=command.replace("RUN", shlex.quote(run)),
    )
