"""Attacked copies of messages, made at random and with no query, to train or to validate on."""

from collections.abc import Callable, Collection, Sequence
from itertools import chain
from random import Random

from shared.disguises import FAMILIES, disguised_copy
from shared.disguises.numbers import NUMBERS, disguised_numbers
from shared.errors import InputError
from shared.messages import Message

DISGUISES = tuple(FAMILIES)
DILUTIONS = ("padding", "stuffing")
COMBINED = "combined"
ATTACKS = (*DISGUISES, *DILUTIONS, COMBINED)
WITH_NUMBERS = (*ATTACKS, NUMBERS.name)
"""The attacks of `harden`. The copies of `augment` keep their links and numbers whole."""
PADDING_SHARE = 0.5
"""Padding adds this many words for each word of the message."""
STUFFING_FACTOR = 3
STUFFING_CHARS = (400, 6_000)
"""Honest text comes to up to `STUFFING_FACTOR` times the message, and within these bounds."""
LINE_WORDS = 8
"""When honest text goes in between, the message stays in lines of this many words."""

Protected = Callable[[int, int], bool]


def chosen_attacks(
    names: str | Sequence[str] | None, known: Sequence[str] = ATTACKS
) -> tuple[str, ...]:
    """Return the attacks that are named in a list or between commas. None means all of them."""
    listed = names.split(",") if isinstance(names, str) else names
    wanted = known if listed is None else [name.strip().lower() for name in listed]
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"There is no attack {unknown[0]!r}. Choose from {', '.join(known)}.")
    return tuple(name for name in known if name in wanted)


class Copier:
    """Makes attacked copies of messages.

    A message of a `diluted` class keeps its class whatever is put beside it, and gets honest text
    added. So does an honest message, from its own class, or length would give the attack away.
    """

    def __init__(
        self,
        messages: Sequence[Message],
        diluted: Collection[str],
        attacks: Sequence[str],
        seed: int,
    ) -> None:
        self._seed, self._diluted = seed, diluted
        self._honest: dict[str | None, list[str]] = {}
        for message in messages:
            if message.label not in diluted and message.text.strip():
                self._honest.setdefault(message.label, []).append(message.text)
        self._any_honest = list(chain.from_iterable(self._honest.values()))
        self._dilutes = bool(diluted and self._honest)
        self.attacks = [name for name in attacks if self._dilutes or name not in DILUTIONS]
        """The attacks that apply to these messages."""

    def copy(
        self, message: Message, attack: str, turn: int = 0, protected: Protected = lambda *_: False
    ) -> str:
        """Return a copy that depends only on the arguments, or the text if the attack can't fit."""
        text, seed = message.text, f"{self._seed} {turn}"
        if attack in FAMILIES:
            return disguised_copy(text, attack, seed, protected)
        rng = Random(f"{seed} {attack} {text!a}")
        if attack == NUMBERS.name:
            return disguised_numbers(text, rng)
        if attack == COMBINED:
            family = rng.choice([name for name in self.attacks if name in FAMILIES] or DISGUISES)
            text = disguised_copy(text, family, f"{seed} {attack}", protected)
            text = disguised_numbers(text, rng) if NUMBERS.name in self.attacks else text
        if not text.strip() or (attack == COMBINED and "stuffing" not in self.attacks):
            return text
        honest = self._honest.get(message.label, self._any_honest)
        if attack == "padding":
            count = 1 + int(PADDING_SHARE * len(text.split()))
            words = _honest_text(honest, len(text), rng).split()
            return " ".join([*rng.choices(words, k=count), text])
        least, most = STUFFING_CHARS
        room = min(max(least, int(rng.uniform(1, STUFFING_FACTOR) * len(text))), most)
        if attack == "stuffing":
            before = rng.choice([0, room // 2, room])
            sides = [_honest_text(honest, size, rng) for size in (before, room - before)]
            return "\n".join(filter(None, [sides[0], text, sides[1]]))
        own = text.split(" ")
        lines = [" ".join(own[at : at + LINE_WORDS]) for at in range(0, len(own), LINE_WORDS)]
        return "\n".join(f"{_honest_text(honest, room // len(lines), rng)}\n{e}" for e in lines)


def _honest_text(honest: Sequence[str], size: int, rng: Random) -> str:
    """Return about `size` characters of honest text, ending with a whole word."""
    text = ""
    while len(text) < size:
        text += f"{rng.choice(honest).strip()[:size]}\n"
    return text[: max(text.rfind(" ", 0, size), size // 2)].strip() or text.strip()
