"""A chart as inline SVG. Importing this module imports matplotlib, which is slow."""

import io
import pickle
import secrets
import threading
from calendar import month_abbr
from functools import lru_cache
from typing import Any
from xml.etree import ElementTree

import matplotlib.axis
import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from app.engine.explaining.charts import MUTED, Axis, Chart, Layer
from app.engine.scorecard.reason_numbers import may_be_a_year

_INCHES = (4.4, 2.75)
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.size": 10,
    "axes.labelcolor": "#4b5768",
    "xtick.labelcolor": "#4b5768",
    "ytick.labelcolor": "#4b5768",
    "xtick.color": "#c5cdd8",
    "ytick.major.size": 0,
    "axes.edgecolor": "#c5cdd8",
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.xmargin": 0.02,
    "grid.color": "#dfe5ec",
    "grid.linewidth": 0.6,
}
# Matplotlib's settings and font caches belong to the whole process.
_drawing = threading.Lock()
# Drawing one holds the interpreter for about 70 ms, and a report is opened many times.
_CHARTS_KEPT = 128


def draw(chart: Chart) -> Markup:
    return _drawn(pickle.dumps(chart))


@lru_cache(maxsize=_CHARTS_KEPT)
def _drawn(pickled: bytes) -> Markup:
    """A chart holds arrays, which cannot be the key of a cache. Its bytes can."""
    chart: Chart = pickle.loads(pickled)
    drawn = io.BytesIO()
    # The salt keeps the ids of one chart apart from those of the others on its page.
    with (
        _drawing,
        matplotlib.style.context(["default", _STYLE, {"svg.hashsalt": secrets.token_hex(8)}]),
    ):
        figure = Figure(_INCHES)
        axes = figure.add_subplot()
        for layer in chart.layers:
            _add(axes, layer)
        axes.set(xlim=chart.x.limits, ylim=chart.y.limits)
        _label(axes.xaxis, chart.x)
        _label(axes.yaxis, chart.y)
        figure.tight_layout(pad=0.4)
        figure.set_layout_engine(None)
        figure.savefig(drawn, format="svg", transparent=True)
    return _inline(drawn.getvalue(), chart.title)


def _add(axes: Axes, layer: Layer) -> None:
    x, y, colour = np.asarray(layer.x, float), np.asarray(layer.y, float), layer.colour
    dashes = (0, layer.dashes) if layer.dashes else "solid"
    match layer.shape:
        case "line":
            axes.plot(x, y, color=colour, linestyle=dashes, lw=1.1 if colour == MUTED else 2)
        case "dots":
            axes.plot(x, y, "o", color=colour, markersize=6.5, mec="white", clip_on=False, zorder=4)
        case "cloud":
            axes.plot(x, y, "o", color=colour, markersize=3.2, mew=0, alpha=0.3, zorder=1.5)
        case "bars":
            axes.bar(x[:-1] / 2 + x[1:] / 2, y, 0.86 * np.diff(x), color=colour)
        case "rule":
            axes.axvline(float(x), color=colour, linestyle=dashes, lw=1.1)
        case "band":
            axes.axvspan(x[0], x[1], color=colour, lw=0, zorder=0)


def _label(drawn: matplotlib.axis.Axis, axis: Axis) -> None:
    low, high = drawn.get_view_interval()
    scale, suffix = {"percent": (0.01, "%"), "times": (1, "×")}.get(axis.unit, (1, ""))
    for size, letter in ((1e3, "k"), (1e6, "M"), (1e9, "bn"), (1e12, "tn")):
        if not suffix.endswith(("%", "×")) and high - low >= 5 * size:
            scale, suffix = size, letter
    separator = "" if may_be_a_year((low + high) / 2) and low > 1000 else ","

    def text(value: float, _position: float) -> str:
        if axis.unit == "month":
            year, month = divmod(round(value), 12)
            return f"{month_abbr[month + 1]}\n{year}"
        if abs(value) < 1e-9 * (high - low):
            return "0%" if axis.unit == "percent" else "0"
        return f"{value / scale:{separator}.10g}{suffix}".replace("-", "−")

    drawn.set_label_text(axis.title)
    steps = [1, 2, 3, 6, 10] if axis.unit == "month" else [1, 2, 5, 10]
    drawn.set_major_locator(MaxNLocator(6, steps=steps, integer=axis.unit in ("count", "month")))
    drawn.set_major_formatter(text)


def _inline(document: bytes, title: str) -> Markup:
    """Styles become attributes, since the page's security policy allows no inline style."""
    root = ElementTree.fromstring(document)
    for part in (root.find("{*}metadata"), root.find("{*}defs")):
        if part is not None:
            root.remove(part)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        attributes = {name.rpartition("}")[2]: text for name, text in element.items()}
        for rule in filter(str.strip, attributes.pop("style", "").split(";")):
            name, _, value = rule.partition(":")
            attributes[name.strip()] = value.strip()
        attributes.pop("font-family", None)
        if element.tag == "g":
            attributes.pop("id", None)
        element.attrib = attributes
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": title}
    return Markup(" ".join(ElementTree.tostring(root, encoding="unicode").split()))
