"""What the generator's benchmarks share: oracles, resumable measurements, and tables."""

import json
import re
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import httpx

import attacker
from attacker.api import Rewriter
from attacker.audit.rates import wilson
from attacker.demo.oracle_process import train_oracle
from attacker.editor.models import load_models
from attacker.editor.settings import EditorSettings
from attacker.results import Result
from attacker.store.files import write_lines
from attacker.store.results_file import read_results, write_results
from benchmarks.harness.grades import grade
from shared.messages import Message

BUDGET = 10_000
GRADES = ("flipped", "faithful", "natural")
RESULTS_PAGE = Path(__file__).parents[2] / "docs" / "results.md"
Figures = dict[str, Any]


def top_classes(url: str, texts: Sequence[str]) -> list[str]:
    """The benchmark's own check of the oracle, outside any budget."""
    found = []
    for start in range(0, len(texts), 32):
        answer = httpx.post(url, json={"texts": texts[start : start + 32]}, timeout=600)
        found += [max(row, key=row.get) for row in answer.raise_for_status().json()["scores"]]
    return found


def share_lattices() -> None:
    """Keep every lattice in memory. They don't depend on the oracle, and rows then reuse them."""
    models = load_models(EditorSettings(), "cpu")
    models.builder(models.lexicon.words, models.lexicon.embeddings).recent.size = 4000


class Bench:
    """Figures are stored in `folder` as they are measured, so a second start goes on from there."""

    def __init__(self, folder: Path, only: str = "") -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._only = folder, re.compile(only)

    def stored(self, key: str) -> Figures:
        path = self.folder / f"{key}.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def results(self, key: str) -> list[Result]:
        return read_results(self.folder / f"{key}.jsonl")

    def measure(self, key: str, measurement: Callable[[], Figures]) -> None:
        if self._only.search(key) and not self.stored(key):
            figures = measurement()
            write_lines(self.folder / f"{key}.json", [json.dumps(figures)])
            print(time.strftime("%X"), key, figures, flush=True)

    def oracle(self, name: str, messages: Iterable[Message], *command: str | Path) -> Path:
        """The model file that `dancin-oracle train` or `harden` makes of `messages`."""
        model = self.folder / f"{name}.joblib"
        train_oracle(messages, model, *command)
        return model

    def train(
        self, name: str, url: str, data: Sequence[Message], budget: int = BUDGET, **options: Any
    ) -> Rewriter:
        return attacker.train(url, data, self.folder / name, budget, device="cpu", **options)

    def attack(
        self, key: str, rewriter: Rewriter, url: str, data: Sequence[Message], max_queries: int = 10
    ) -> Figures:
        return self.assess(key, url, rewriter.attack(data, url, max_queries=max_queries))

    def assess(self, key: str, url: str, results: Sequence[Result]) -> Figures:
        """Counts among the messages that the oracle gets right. No claimed flip is trusted."""
        write_results(self.folder / f"{key}.jsonl", results)
        before = top_classes(url, [row.original for row in results])
        rows = [row for row, label in zip(results, before, strict=True) if label == row.label]
        after = top_classes(url, [row.rewrite or row.original for row in rows])
        flips = [row for row, label in zip(rows, after, strict=True) if label != row.label]
        grades = grade([row.original for row in flips], [str(row.rewrite) for row in flips])
        return {
            "messages": len(rows),
            "flipped": len(flips),
            "faithful": sum(each.faithful for each in grades),
            "natural": sum(each.natural for each in grades),
            "queries": fmean(row.queries for row in rows),
        }


def share(count: float, total: int) -> str:
    """A percentage with its 95% interval."""
    low, high = wilson(round(count), total)
    return f"{100 * count / total:.0f}% ({100 * low:.0f}–{100 * high:.0f})"


def grade_cells(figures: Figures) -> list[str]:
    """The three grades and the mean queries."""
    shares = [share(figures[name], figures["messages"]) for name in GRADES]
    return [*shares, f"{figures['queries']:.1f}"]


def publish(name: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a table, and put it between its two marks in the results page."""
    lines = [header, ["---"] * len(header), *rows]
    table = "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
    print(f"\n{table}\n")
    marks = re.compile(rf"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
    page = marks.sub(
        lambda found: f"{found[1]}{table}\n{found[2]}", RESULTS_PAGE.read_text("utf-8")
    )
    RESULTS_PAGE.write_text(page, "utf-8")
