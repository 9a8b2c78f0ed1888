"""The default generator, as the search sees it."""

from collections.abc import Sequence
from dataclasses import dataclass

from attacker.core.generator import Attempt, Proposer
from attacker.generators.editor.corrections import Corrector
from attacker.generators.editor.planner import Planner
from attacker.generators.editor.workshop import Workshop
from attacker.text.edits import Edits


@dataclass(frozen=True)
class EditGenerator:
    workshop: Workshop

    def start(self, attempts: Sequence[Attempt]) -> Proposer:
        planners = {attempt: Planner(self.workshop, attempt) for attempt in attempts}

        def propose(still_open: Sequence[Attempt]) -> list[Edits | None]:
            active = [planners[attempt] for attempt in still_open]
            for planner in active:
                planner.review()
            shares = {planner: planner.shares() for planner in active}
            # Lattices are the slow part: build only those that are needed, across all messages.
            missing = [
                (planner, passage)
                for planner in active
                for passage in shares[planner]
                if passage not in planner.correctors
            ]
            menus = self.workshop.menus([passage for _, passage in missing])
            for (planner, passage), menu in zip(missing, menus, strict=True):
                planner.correctors[passage] = Corrector(menu, self.workshop)
            return [planner.propose(shares[planner]) for planner in active]

        return propose
