"""Line charts as SVG, which takes its colours from the page's style sheet."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from attacker.audit.report.document import TEMPLATES, environment

Points = Sequence[tuple[float, float]]

_WIDTH, _LEFT, _RIGHT = 330, 36, 318
_TOP, _BELOW = 7, 30
"""The room above the plot, and below it for the x axis, in the SVG's units."""
_MORE = 1.15
"""The place of every share above 100%, on an axis that has some."""


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    lines: dict[str, Points]
    """The points of each line, by the name of its CSS class."""
    shares: str = ""
    """The axes, `x` or `y`, that hold shares. Any other x axis holds counts."""
    height: int = 172

    @property
    def svg(self) -> Markup:
        xs, ys = zip(*(point for line in self.lines.values() for point in line), strict=True)
        x = _Axis.around(xs, "x" in self.shares, _LEFT, _RIGHT, least_step=1)
        # The y axis includes zero, since noise would otherwise look like a trend.
        y = _Axis.around([0, *ys], "y" in self.shares, self.height - _BELOW, _TOP)
        template = environment(TEMPLATES).get_template("chart.svg")
        return Markup(template.render(chart=self, width=_WIDTH, x=x, y=y))


def change_chart(lines: Mapping[str, tuple[Points, float]], height: int = Chart.height) -> Chart:
    """Plot what gets through with each change up to 100%, and then with any change at all.

    Each line comes as its `by_change`, and the share that gets through in all.
    """
    return Chart(
        "What gets through, against the change",
        "share of a message's characters changed, at most",
        {name: [*steps, (_MORE, total)] for name, (steps, total) in lines.items()},
        shares="xy",
        height=height,
    )


@dataclass(frozen=True)
class _Axis:
    ticks: dict[float, str]
    """The labels of round values. The first and the last are the ends of the axis."""
    start: float
    end: float

    @classmethod
    def around(
        cls, values: Sequence[float], shares: bool, start: float, end: float, least_step: float = 0
    ) -> "_Axis":
        if shares:
            more = {_MORE: "more"} if _MORE in values else {}
            return cls({n / 4: f"{n / 4:.0%}" for n in range(5)} | more, start, end)
        finite = [*filter(math.isfinite, values)]
        low, high = min(finite), max(finite)
        rough = max((high - low or 1) / 5, least_step)
        power = 10 ** math.floor(math.log10(rough))
        step = next(n * power for n in (1, 2, 5, 10) if n * power >= rough)
        first = math.floor(low / step)
        steps = range(first, max(math.ceil(high / step), first + 1) + 1)
        return cls({n * step: f"{n * step:,.10g}" for n in steps}, start, end)

    def place(self, value: float) -> float:
        """Return the coordinate of a value. One that lies off the axis is put at its end."""
        low, *_, high = self.ticks
        share = min(1, max(0, (value - low) / (high - low)))
        return round(self.start + share * (self.end - self.start), 1)
