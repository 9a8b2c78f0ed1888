"""The real service and oracle client in this process, around a toy generator."""

import threading
import time
from contextlib import closing, contextmanager

from attacker.attacks.generator import GeneratorAttack
from attacker.core.goals import Classes
from attacker.oracle.client import open_oracle
from attacker.oracle.settings import OracleSettings
from attacker.service.app import create_app
from attacker.service.settings import ServeSettings
from attacker.service.state import AttackService
from tests.engine.toys import CHECKER, Swapper
from tests.servers import serve_app


class Greedy(Swapper):
    """Works without end on a text that says "forever", once it has tried `first` rewrites."""

    def __init__(self, first=0):
        super().__init__({"that": "which"}, *Swapper().groups)
        self.first, self.computing, self.endless = first, threading.Event(), []

    def propose(self, attempts):
        if endless := [
            a for a in attempts if "forever" in a.text and len(a.candidates) >= self.first
        ]:
            self.endless = endless
            self.computing.set()
            time.sleep(0.002)
        return super().propose([attempt for attempt in attempts if attempt not in endless])

    @property
    def ended(self):
        return all(attempt.ending for attempt in self.endless)


@contextmanager
def serving(
    url,
    folder,
    *,
    generator,
    names=("ham", "spam"),
    messages=(),
    api_key=None,
    progress=None,
    sending=None,
    **settings,
):
    """Yields the service and its address. With `progress`, it is still training.

    `sending` holds more of the oracle's settings.
    """
    settings, classes = ServeSettings(**settings), Classes(names=names, complete=bool(names))
    target = OracleSettings(url=url, retries=0, **(sending or {}))
    with (
        open_oracle(target, folder / "ledger", "serve", settings.budget) as oracle,
        closing(AttackService(oracle, settings, classes, messages)) as service,
        serve_app(create_app(service, api_key, lambda: progress)) as base,
    ):
        service.awaits_generator = progress is not None
        if generator is not None:
            service.add_generator(GeneratorAttack(generator, CHECKER))
        yield service, base
