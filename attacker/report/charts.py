"""The geometry of line charts. The template draws them as inline SVG."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Points = Sequence[tuple[float, float]]
Ticks = list[tuple[float, str]]

WIDTH = 360
LEFT, RIGHT, TOP, BELOW = 44, WIDTH - 18, 10, 38


@dataclass(frozen=True)
class Axis:
    """From `low` to `high`, with ticks at round numbers."""

    low: float
    high: float
    step: float
    label: Callable[[float], str]

    @classmethod
    def around(
        cls,
        values: Sequence[float],
        label: Callable[[float], str] = "{:,.6g}".format,
        *,
        least_step: float = 0.001,
    ) -> "Axis":
        low, high = min(values), max(values)
        rough = max((high - low) / 5, least_step)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * n for n in (1, 2, 5, 10) if power * n >= rough * 0.999)
        first = math.floor(round(low / step, 6))
        last = max(math.ceil(round(high / step, 6)), first + 1)
        return cls(first * step, last * step, step, label)

    def place(self, value: float, start: float, end: float) -> float:
        return round(start + (end - start) * (value - self.low) / (self.high - self.low), 1)

    def ticks(self, start: float, end: float) -> Ticks:
        count = round((self.high - self.low) / self.step)
        values = (round(self.low + n * self.step, 9) + 0.0 for n in range(count + 1))
        return [(self.place(value, start, end), self.label(value)) for value in values]


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    lines: Mapping[str, Points]
    x: Axis
    y: Axis
    height: int = 210
    width, left, right = WIDTH, LEFT, RIGHT

    @property
    def x_ticks(self) -> Ticks:
        return self.x.ticks(LEFT, RIGHT)

    @property
    def y_ticks(self) -> Ticks:
        return self.y.ticks(self.height - BELOW, TOP)

    def placed(self, line: str) -> Points:
        return [
            (self.x.place(x, LEFT, RIGHT), self.y.place(y, self.height - BELOW, TOP))
            for x, y in self.lines[line]
        ]


def staircase(points: Points, end: float) -> Points:
    """A cumulative share from zero: level between its points, and on to `end`."""
    stairs, level = [(0.0, 0.0)], 0.0
    for x, y in points:
        stairs += [(x, level), (x, y)]
        level = y
    return [*stairs, (end, level)]
