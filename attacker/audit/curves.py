"""The training metrics that the report plots."""

from collections import defaultdict
from statistics import fmean

from attacker.store.run import Run

CURVE_POINTS = 80
_CURVES = ("flip_rate", "similarity", "kl", "entropy")


def training_curves(run: Run) -> dict[str, list[tuple[float, float]]]:
    """The plotted metrics, as means over neighbouring steps if there are many."""
    series: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for row in run.metrics():
        for name, value in row.items():
            if (name.startswith("reward") or name in _CURVES) and isinstance(value, int | float):
                series[name].append((float(str(row["queries"])), value))
    curves = {}
    for name in sorted(series, key=lambda name: (name in _CURVES, name)):
        points = series[name]
        size = -(-len(points) // CURVE_POINTS)
        groups = [points[start : start + size] for start in range(0, len(points), size)]
        curves[name] = [(group[-1][0], fmean(y for _, y in group)) for group in groups]
    return curves
