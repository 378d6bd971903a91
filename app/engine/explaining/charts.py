"""What a chart shows, apart from how it is drawn.

Titles and labels go into the page as HTML, where they wrap and are escaped. Only numbers and the
axis titles reach the drawing, so a user's text must never be an axis title.
"""

from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike

MAIN, ACCENT, MUTED, PALE = "#1f5fa8", "#c8551b", "#8592a3", "#eef2f7"
# These stay apart for colour-blind readers; the dashes do the same on a grey printer.
SERIES = [
    (MAIN, ()),
    (ACCENT, (4, 1.5)),
    ("#00896c", (1, 1)),
    ("#b0559a", (5, 1, 1, 1)),
    ("#c79500", (2, 2)),
    ("#333c48", (8, 2)),
]
DASHED = (3, 2)


@dataclass(frozen=True)
class Layer:
    """Bars take their edges as `x`. A rule stands at one `x`, and a band lies between two."""

    shape: Literal["line", "dots", "cloud", "bars", "rule", "band"]
    x: ArrayLike
    y: ArrayLike = ()
    label: str = ""
    colour: str = MAIN
    dashes: tuple[float, ...] = ()


@dataclass(frozen=True)
class Axis:
    """A `month` is counted from January of the year 0."""

    title: str = ""
    unit: Literal["number", "count", "percent", "times", "month"] = "number"
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x: Axis
    y: Axis
    layers: list[Layer]


def reference(x: ArrayLike, y: ArrayLike, label: str) -> Layer:
    return Layer("line", x, y, label, MUTED, DASHED)


def cut_off(x: float, y: float, label: str) -> list[Layer]:
    return [Layer("rule", x, colour=ACCENT), Layer("dots", [x], [y], label, ACCENT)]
