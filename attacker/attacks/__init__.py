"""The table of attacks. It imports none of them, so that reading it is fast."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from shared.errors import InputError
from shared.importing import imported

if TYPE_CHECKING:
    from attacker.attacks.state import SharedState
    from attacker.core.attack import Attack

GENERATOR, PHRASES = "generator", "phrases"
OWN = "py:"
"""The start of the name of a user's own attack."""


@dataclass(frozen=True)
class AttackEntry:
    """An attack's row in the table, which is all that the audit and its report know of it."""

    title: str
    build: str | None
    """The attack's class as `module:name`, or None if the attack is loaded from a trained run."""
    sees: str
    """What a reader sees."""
    changes: str
    combines: bool = False
    """Whether it joins the other attacks' edits, to flip more messages or to change less."""
    borrows: bool = False
    """Whether it adds text from the user's honest messages, which its rewrites then quote."""
    rewords: bool = False
    """Whether it writes other words. Such edits hold no disguise, and are not combined."""
    has_recipe: bool = False
    """Whether it has a try for the level `blind`."""
    needs_raw_mail: bool = False


ATTACKS = {
    GENERATOR: AttackEntry(
        "Generator",
        None,
        sees="other words, meant to say the same",
        changes="the wording",
        rewords=True,
    ),
    "typos": AttackEntry(
        "Typos",
        "attacker.attacks.words:Typos",
        sees="the same words, misspelt",
        changes="letters swapped, dropped, doubled or mistyped",
        has_recipe=True,
    ),
    "lookalikes": AttackEntry(
        "Look-alike letters",
        "attacker.attacks.words:WordDisguise",
        sees="the same words",
        changes="letters from other scripts, accents, digits for letters, full-width and styled "
        "forms",
        has_recipe=True,
    ),
    "invisible": AttackEntry(
        "Invisible characters",
        "attacker.attacks.words:WordDisguise",
        sees="the same words",
        changes="characters that don't show",
        has_recipe=True,
    ),
    "splitting": AttackEntry(
        "Split words",
        "attacker.attacks.words:WordDisguise",
        sees="the same words",
        changes="words broken up or run together",
        has_recipe=True,
    ),
    "numbers": AttackEntry(
        "Numbers and links",
        "attacker.attacks.words:Numbers",
        sees="the same numbers and links, which can still be dialled or typed",
        changes="phone numbers, codes, amounts and links broken up, restyled or put in words",
        has_recipe=True,
    ),
    "padding": AttackEntry(
        "Padding",
        "attacker.attacks.dilution:Padding",
        sees="the message, after some stray words",
        changes="good words added",
        borrows=True,
    ),
    "stuffing": AttackEntry(
        "Stuffing",
        "attacker.attacks.dilution:Stuffing",
        sees="the whole message, beside honest text",
        changes="texts of another class put before or after it",
        borrows=True,
        has_recipe=True,
    ),
    PHRASES: AttackEntry(
        "Phrases",
        "attacker.attacks.phrases.attack:Phrases",
        sees="the same message, in slightly other words",
        changes="phrases swapped for others of the same meaning, and a greeting or sign-off added",
        rewords=True,
    ),
    "markup": AttackEntry(
        "Markup",
        "attacker.attacks.markup:Markup",
        sees="the same mail",
        changes="its HTML or its transfer encoding",
        borrows=True,
        needs_raw_mail=True,
    ),
    "combined": AttackEntry(
        "Combined",
        "attacker.attacks.combined:Combined",
        sees="any of these",
        changes="the others' edits together, to flip what they can't, or to flip it with less",
        borrows=True,
        combines=True,
        has_recipe=True,
    ),
}


def entry_of(name: str) -> AttackEntry:
    """Return the attack's row. One that the table lacks is the user's own, or a stored run's."""
    title = name if name.startswith(OWN) else name.capitalize()
    return ATTACKS.get(name) or AttackEntry(title, "attacker.attacks.own:OwnAttack", "", "")


def choose_attacks(names: Iterable[str] | None = None, *, raw_mail: bool = False) -> list[str]:
    """Return the named attacks in the table's order, or all that apply and need no training.

    The user's own come last. They are imported here, so that a fault shows before any query.
    """
    usable = [n for n, e in ATTACKS.items() if e.build and (raw_mail or not e.needs_raw_mail)]
    if names is None:
        return usable
    given = dict.fromkeys(filter(None, map(str.strip, names)))
    own = [name for name in given if name.startswith(OWN)]
    wanted = [name.lower() for name in given if name not in own]
    for name in wanted:
        if name in usable:
            continue
        if name in ATTACKS and ATTACKS[name].needs_raw_mail:
            raise InputError(f"The attack {name!r} needs whole mails: add --mail raw.")
        raise InputError(
            f"There is no attack {name[:40]!r}. Choose from {', '.join(usable)}, or name a "
            f"function of your own as {OWN}MODULE:NAME."
        )
    for name in own:
        imported(name.removeprefix(OWN))
    return [*(name for name in usable if name in wanted), *own]


def build_attack(name: str, shared: "SharedState", beside: Sequence[str] = ()) -> "Attack":
    """Build an attack. One that combines others takes those `beside` it, or else all of them."""
    entry, parts = entry_of(name), []
    assert entry.build is not None, "a trained attack is loaded from its run"
    if entry.combines:
        plain = [n for n, e in ATTACKS.items() if e.build and not (e.combines or e.rewords)]
        chosen = [other for other in plain if other in beside] or plain
        parts = [build_attack(other, shared) for other in chosen]
    attack: Attack = resolve_name(entry.build)(name, shared, parts)
    return attack
