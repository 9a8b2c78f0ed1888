"""The real service and oracle client in this process, around a toy generator."""

import threading
from contextlib import closing, contextmanager, suppress

from attacker.api.serving import AttackService, ServeSettings
from attacker.core.goals import Classes
from attacker.engine.orders import Method
from attacker.oracle.client import open_oracle
from attacker.oracle.settings import OracleSettings
from attacker.service.app import create_app
from tests.engine.toys import CHECKER, EASY, Swapper, filter_spam
from tests.servers import serve_app


class Greedy(Swapper):
    """Computes without end on a text that says "forever", once it has tried `first` rewrites."""

    def __init__(self, first=0):
        super().__init__({"that": "which"}, *Swapper().groups)
        self.first, self.computing, self.ended = first, threading.Event(), threading.Event()

    def start(self, attempts):
        propose = super().start(attempts)

        def never(asked):
            if any("forever" in a.text and len(a.candidates) >= self.first for a in asked):
                self.computing.set()
                try:
                    while True:
                        with suppress(Exception):
                            filter_spam(EASY)
                finally:
                    self.ended.set()
            return propose(asked)

        return never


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
    **settings,
):
    """Yields the service and its address. With `progress`, it is still training."""
    settings, classes = ServeSettings(**settings), Classes(names=names, complete=bool(names))
    target = OracleSettings(url=url, retries=0)
    with (
        open_oracle(target, folder / "ledger", "serve", settings.budget) as oracle,
        closing(AttackService(oracle, settings, classes, messages)) as service,
        serve_app(create_app(service, api_key, lambda: progress)) as base,
    ):
        service.awaits_generator = progress is not None
        if generator is not None:
            service.add_generator(Method(generator, CHECKER))
        yield service, base
