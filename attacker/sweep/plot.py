"""A sweep's plot: the held-out flip rates, and the training curves that led to them."""

import io
from collections.abc import Sequence
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from attacker.sweep.cells import Outcome
from attacker.sweep.table import Row
from shared.outputs import OutputKind

CURVE_POINTS = 40


SWEEP_PLOT = OutputKind("a sweep's plot", lambda path: b"Matplotlib" in path.read_bytes()[:200])


def render_plot(rows: Sequence[Row]) -> bytes:
    """Draw a PNG in which each row has one colour, and each seed a dot and a line."""
    figure = Figure(figsize=(13, min(60, max(4, 1 + 0.45 * len(rows)))), layout="constrained")
    held_out, flips, reward = figure.subplots(1, 3)
    for index, row in enumerate(rows):
        colour, rates = f"C{index % 10}", row.flip_rates
        if rates:
            held_out.barh(index, np.mean(rates), height=0.6, color=colour, alpha=0.35)
            held_out.plot(rates, [index] * len(rates), "o", color=colour, clip_on=False)
        for outcome in row.outcomes:
            _curve(flips, outcome, "flip_rate", colour)
            _curve(reward, outcome, "reward", colour)
    held_out.set_yticks(range(len(rows)), [fill(row.name, 36) for row in rows], parse_math=False)
    held_out.set(title="Held-out messages flipped", xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    held_out.xaxis.set_major_formatter(PercentFormatter(1))
    flips.set(title="Training samples flipped", xlabel="Queries", ylim=(0, 1.02))
    flips.yaxis.set_major_formatter(PercentFormatter(1))
    reward.set(title="Mean reward of training samples", xlabel="Queries")
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return image.getvalue()


def _curve(axes: Axes, outcome: Outcome, metric: str, colour: str) -> None:
    points = np.array([(row["queries"], row[metric]) for row in outcome.metrics if metric in row])
    if len(points):
        chunks = np.array_split(points, min(CURVE_POINTS, len(points)))
        axes.plot(*np.transpose([chunk.mean(axis=0) for chunk in chunks]), color=colour, lw=1.2)
