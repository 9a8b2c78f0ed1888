"""Fitting models like the user's, each with a *recipe*: the defences that change the fitting."""

import logging
from dataclasses import replace
from functools import cache
from typing import Any

from oracle_service.guards.folding import fold
from oracle_service.hardening.bases import Base
from oracle_service.hardening.progress import Doing
from oracle_service.hardening.validation import Fold, Plan
from oracle_service.models.base import Examples
from shared.copies import DISGUISES, Copier
from shared.errors import InputError

REFITTING = frozenset({"copies", "ngrams"})

log = logging.getLogger(__name__)


class Twins:
    """Fits each twin once, however many defences are tried on it."""

    def __init__(self, base: Base, plan: Plan, doing: Doing) -> None:
        self._base, self._doing = base, doing
        # Folding leaves nothing of invisible characters to learn from.
        attacks = [name for name in plan.attacks if name in DISGUISES and name != "invisible"]
        self._copier = Copier((), (), attacks, plan.seed)
        self._copies: dict[str, str] = {}
        self._fitted = cache(self._fit)

    def can_stand_in(self, first: Fold) -> bool:
        """Whether a twin can be judged in the model's place. If not, a warning says why."""
        if self._base.fit is None:
            return False
        try:
            reason = self._base.why_unlike(self.plain(first.training), first.texts)
        except InputError as error:
            if self._base.estimator is None:
                raise
            reason = str(error)
        if reason:
            log.warning("The model stays as it is. %s", reason)
        return not reason

    def plain(self, examples: Examples) -> Any:
        return self._fitted(examples, None, frozenset())

    def defended(self, examples: Examples, rewrites: Examples, recipe: frozenset[str]) -> Any:
        return self._fitted(examples, rewrites if rewrites.texts else None, recipe)

    def _fit(self, examples: Examples, rewrites: Examples | None, recipe: frozenset[str]) -> Any:
        fit = self._base.fit_with_ngrams if "ngrams" in recipe else self._base.fit
        assert fit
        more = [rewrites] if rewrites else []
        if "copies" in recipe and self._copier.attacks:
            more.append(self._copies_of(examples))
        if more:  # They are folded, as the guard will fold them.
            examples = sum(more, examples)
            examples = replace(examples, texts=list(map(fold, examples.texts)))
        self._doing(f"Fitting the model on {len(examples.texts):,} texts")
        return fit(examples)

    def _copies_of(self, examples: Examples) -> Examples:
        """Disguise every message of every class, or the model would learn that a typo is spam."""
        attacks = self._copier.attacks
        for message in examples.messages():
            if message.text not in self._copies:
                attack = attacks[len(self._copies) % len(attacks)]
                self._copies[message.text] = self._copier.copy(message, attack)
        return replace(examples, texts=[self._copies[text] for text in examples.texts])
