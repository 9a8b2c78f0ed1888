"""Line charts from matplotlib, as SVG that takes its colours from the page's style sheet."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from markupsafe import Markup

Points = Sequence[tuple[float, float]]

_STYLE = {"svg.fonttype": "none", "font.size": 9, "axes.unicode_minus": False}
_INCHES_WIDE = 4.6
_TEXT_ANCHOR = "text-anchor: "


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    lines: dict[str, Points]
    """By the name of each line's CSS class."""
    shares: str = ""
    """The axes, `x` or `y`, that hold shares. The x axis of any other chart holds counts."""
    inches_high: float = 2.4

    @property
    def svg(self) -> Markup:
        import matplotlib.style  # Slow to import, and only a finished report needs it.
        from matplotlib.figure import Figure
        from matplotlib.ticker import MaxNLocator, PercentFormatter

        with matplotlib.style.context(["default", _STYLE]):  # And not the user's matplotlibrc.
            figure = Figure((_INCHES_WIDE, self.inches_high))
            axes = figure.add_axes(
                (0.11, 0.42 / self.inches_high, 0.85, 0.96 - 0.42 / self.inches_high)
            )
            for name, points in reversed(self.lines.items()):
                x, y = zip(*(points if len(points) > 1 else [*points] * 2), strict=True)
                stairs = "steps-post" if "x" in self.shares else "default"
                axes.plot(x, y, gid=f"line {name}", drawstyle=stairs, clip_on=False)
            axes.update_datalim([(axes.dataLim.x0, 0)])  # Without zero, noise looks like a trend.
            axes.autoscale_view()
            axes.xaxis.set_major_locator(MaxNLocator(5, integer="x" not in self.shares))
            axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
            for name in self.shares:
                getattr(axes, f"{name}axis").set_major_formatter(PercentFormatter(1, decimals=0))
            if "y" in self.shares:
                axes.set_ylim(0, 1)
            axes.set(xlabel=self.x_title, frame_on=False, xmargin=0)
            axes.tick_params(length=0, pad=6)
            axes.grid(axis="y", gid="grid")
            figure.set_frameon(False)
            drawn = io.StringIO()
            figure.savefig(drawn, format="svg")
        return _unstyled(drawn.getvalue())


def _unstyled(document: str) -> Markup:
    """Keep the geometry alone: the page's security policy forbids styles of the SVG's own."""
    source = ElementTree.fromstring(document)
    svg = ElementTree.Element("svg", viewBox=source.attrib["viewBox"])
    for group in source.iterfind(".//{*}g"):
        for path in group.iterfind("{*}path"):
            outline = " ".join(path.attrib["d"].split())
            ElementTree.SubElement(svg, "path", {"class": group.get("id", ""), "d": outline})
        for text in group.iterfind("{*}text"):
            place = {key: text.attrib[key] for key in ("x", "y", "transform") if key in text.attrib}
            anchor = text.attrib["style"].partition(_TEXT_ANCHOR)[2].partition(";")[0] or "start"
            ElementTree.SubElement(svg, "text", place | {"text-anchor": anchor}).text = text.text
    return Markup(ElementTree.tostring(svg, encoding="unicode"))
