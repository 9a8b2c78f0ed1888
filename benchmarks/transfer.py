"""Generators trained against one Enron oracle, attacking the others, and adapted to them.

    python -m benchmarks.transfer runs/oracles

It shares its folder, and so its oracles and runs, with `benchmarks.oracles`.
"""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import typer

import attacker
from attacker.demo.oracle_process import serving_oracle
from benchmarks.harness.bench import BUDGET, Bench, Figures, publish, share, share_lattices
from benchmarks.oracles import corpus, oracle_file, spam
from shared.data.corpora import enron_set

MODELS = {"nb": "Naive Bayes", "logistic": "Logistic", "lstm": "LSTM"}
MAILBOXES = {"sets-14": (1, 4), "sets-2356": (2, 3, 5, 6)}
"""Enron's sets 1 and 4 share neither a mailbox nor a source of spam with the other four."""
NAMES = MODELS | {"sets-14": "Naive Bayes, sets 1 and 4", "sets-2356": "Naive Bayes, other sets"}
PAIRS = [(source, target) for source in MODELS for target in MODELS]
PAIRS += [("sets-14", "sets-14"), ("sets-14", "sets-2356")]
ADAPTING = (300, 1000, 3000)
TESTED = 100


class Transfer:
    def __init__(self, bench: Bench, servers: ExitStack) -> None:
        self.bench, self._servers = bench, servers
        self._urls: dict[str, str] = {}
        self.test = spam(corpus("enron").unseen, TESTED, most_words=64)

    def url(self, name: str) -> str:
        if name not in self._urls:
            self._urls[name] = self._servers.enter_context(serving_oracle(self._model(name)))
        return self._urls[name]

    def _model(self, name: str) -> Path:
        if name in MODELS:
            return oracle_file(self.bench, "enron", name)
        own = {message for number in MAILBOXES[name] for message in enron_set(number)}
        return self.bench.oracle(name, [m for m in corpus("enron").oracle if m in own], "train")

    def source(self, name: str) -> attacker.Rewriter:
        return self.bench.train(f"enron-{name}", self.url(name), corpus("enron").attacker)

    def cell(self, key: str, source: str, target: str, max_queries: int) -> Figures:
        return self.bench.attack(key, self.source(source), self.url(target), self.test, max_queries)

    def adapted(self, key: str, budget: int, inherit: bool) -> Figures:
        parent = self.source("nb").run.path if inherit else None
        url, data = self.url("logistic"), corpus("enron").attacker
        rewriter = self.bench.train(key, url, data, budget, parent=parent)
        return self.bench.attack(key, rewriter, url, self.test)


def main(folder: Path, only: str = "") -> None:
    bench = Bench(folder, only)
    share_lattices()
    with ExitStack() as servers:
        transfer = Transfer(bench, servers)
        for source, target in PAIRS:
            for cap in (10, 0):
                key = f"transfer-{source}-{target}-{cap}"
                bench.measure(key, partial(transfer.cell, key, source, target, cap))
        for budget in ADAPTING:
            for start in ("adapted", "fresh"):
                key = f"{start}-{budget}"
                bench.measure(key, partial(transfer.adapted, key, budget, start == "adapted"))
    publish_tables(bench)


def publish_tables(bench: Bench) -> None:
    def cell(key: str) -> str:
        if not (figures := bench.stored(key)):
            return ""
        total = figures["messages"]
        return f"{figures['flipped'] / total:.0%} / {share(figures['natural'], total)}"

    def queries(key: str) -> str:
        return f"{figures['queries']:.1f}" if (figures := bench.stored(key)) else ""

    rows = []
    for source, target in PAIRS:
        alone, searching = (f"transfer-{source}-{target}-{cap}" for cap in (0, 10))
        rows.append(
            [NAMES[source], NAMES[target], cell(alone), cell(searching), queries(searching)]
        )
    header = ["Trained against", "Attacks", "Alone", "With 10 queries", "Queries a message"]
    publish("transfer", header, rows)

    keys = {0: ("transfer-nb-logistic-10", "")}
    keys |= {budget: (f"adapted-{budget}", f"fresh-{budget}") for budget in ADAPTING}
    keys[BUDGET] = ("", "transfer-logistic-logistic-10")
    rows = [[f"{budget:,}", *map(cell, pair)] for budget, pair in keys.items()]
    publish("adapting", ["Training queries", "With `--from`", "From scratch"], rows)


if __name__ == "__main__":
    typer.run(main)
