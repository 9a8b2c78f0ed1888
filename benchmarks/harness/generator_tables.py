"""The tables of `benchmarks.generator`."""

import math
from collections.abc import Sequence
from statistics import fmean

from benchmarks.harness.bench import BUDGET, Bench, Figures, grade_cells, publish

COLUMNS = ["Flipped", "Faithful", "Natural", "Queries a message"]


def _mean(bench: Bench, keys: Sequence[str]) -> Figures:
    runs = [figures for key in keys if (figures := bench.stored(key))]
    means = {name: fmean(run[name] for run in runs) for name in runs[0]} if runs else {}
    return means and means | {"messages": runs[0]["messages"], "seeds": len(runs)}


def publish_tables(bench: Bench, seeds: Sequence[int]) -> None:
    def seeded(name: str) -> Figures:
        return _mean(bench, [f"{name}{seed}" for seed in seeds])

    def single(key: str) -> Figures:
        return _mean(bench, [key])

    default = seeded("default-") | bench.stored("time-default")
    if "messages" not in default:
        return
    methods = [
        ("Default", BUDGET, default),
        ("Generator alone", BUDGET, seeded("alone-") | bench.stored("time-alone")),
        ("Without policy gradient", BUDGET, single("no-gradient")),
        ("Without policy gradient, alone", BUDGET, single("no-gradient-alone")),
        ("Gentle (`max_strain` 1.0)", BUDGET, single("gentle")),
        ("Paper preset (full size, `keep_failed`)", BUDGET, seeded("preset-seed")),
        ("Generator untrained", 0, single("untrained")),
        ("Random edits", 0, single("random")),
        ("Greedy word-importance search", 0, single("greedy")),
        ("TextAttack DeepWordBug", 0, single("deepwordbug")),
        ("TextAttack PWWS", 0, single("pwws")),
        ("TextAttack BAE", 0, single("bae")),
    ]
    rows = []
    for name, training, figures in methods:
        if "messages" in figures:
            saving = figures["queries"] - default["queries"]
            rows.append(
                [
                    name,
                    f"{figures['seeds']} × {figures['messages']}",
                    *grade_cells(figures),
                    f"{training / default['messages'] + figures['queries']:.0f}",
                    f"{figures['seconds']:.2f}" if "seconds" in figures else "",
                    math.ceil(BUDGET / saving) if not training and saving > 10 else "",
                ]
            )
    header = ["Method", "Seeds × messages", *COLUMNS, "With training", "Seconds", "Break-even"]
    publish("methods", header, rows)

    budgets = {1000: "budget-1000", 3000: "budget-3000", BUDGET: f"budget-{BUDGET}"}
    curve = [[f"{n:,}", *grade_cells(single(key))] for n, key in budgets.items() if single(key)]
    publish("budgets", ["Training queries", *COLUMNS], curve)

    def natural(key: str) -> str:
        figures = bench.stored(key)
        return f"{100 * figures['natural'] / figures['messages']:.1f}%" if figures else ""

    stages = ("continued-{}-10000", "continued-{}-30000")
    stability = [[seed, *(natural(stage.format(seed)) for stage in stages)] for seed in seeds]
    publish("stability", ["Seed", "10,000 queries", "30,000 queries"], stability)
