"""`py:MODULE:NAME`: the user's own function from a text to the rewrites to try, in order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import regex

from attacker.attacks import OWN
from attacker.attacks.base import CheapAttack
from attacker.attacks.state import SharedState
from attacker.core.attack import Attack, Attempt, Proposal, Proposals
from attacker.core.limits import Quality
from attacker.mail.alignment import differences
from attacker.text.edits import Edits
from shared.errors import InputError
from shared.importing import imported, users_code

MOST_REWRITES = 1000
"""No more are read for one message, since a function may yield the same ones for ever."""


class OwnAttack(Attack):
    """Sends each rewrite whole, and ends at the first flip. Only the user's own limits apply."""

    def __init__(self, name: str, shared: SharedState, parts: Sequence[CheapAttack] = ()) -> None:
        self.name, self._protect = name, [*map(regex.compile, shared.protect)]
        self._function = imported(name.removeprefix(OWN))

    def propose(self, attempts: Sequence[Attempt]) -> Proposals:
        return {attempt: next(self._proposals(attempt), None) for attempt in attempts}

    def _proposals(self, attempt: Attempt) -> Iterator[Proposal]:
        attempt.state = attempt.state or self._rewrites(attempt.text)
        for rewrite in attempt.state:
            edits = tuple(differences(attempt.text, rewrite))
            is_whole = attempt.is_new(edits) and attempt.fitting(edits) == edits
            if is_whole and not attempt.breach(edits) and not self._harms(attempt.text, rewrite):
                yield Proposal(edits)

    def _rewrites(self, text: str) -> Iterator[str]:
        with users_code(f"The attack {self.name} failed"):
            rewrites = self._function(text)
            if not isinstance(rewrites, Iterable) or isinstance(rewrites, str | bytes | Mapping):
                rewrites = [rewrites]
            for rewrite in islice(rewrites, MOST_REWRITES):
                if not isinstance(rewrite, str):
                    raise InputError(
                        f"The attack {self.name} has to give a list of texts, and gave a "
                        f"{type(rewrite).__name__}."
                    )
                if rewrite.strip():
                    yield rewrite

    def _harms(self, text: str, rewrite: str) -> bool:
        """Return whether the rewrite has lost a match of `--protect`."""
        return any(m[0] not in rewrite for pattern in self._protect for m in pattern.finditer(text))

    def check(self, rewrites: Sequence[tuple[str, Edits]]) -> list[Quality]:
        return [Quality()] * len(rewrites)
