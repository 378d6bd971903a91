"""How lifetime value is shared among the customers."""

import math
from itertools import pairwise, product
from typing import Any, Literal

import numpy as np

from app.engine.decisions.valuation_figures import HistogramBar, Quadrant
from app.engine.stats.arrays import Floats, Integers

HISTOGRAM_BARS = 30
_HALVES: tuple[Literal["high", "low"], ...] = ("high", "low")
_QUADRANTS = list(product(_HALVES, _HALVES))
QUADRANT_NAMES = [f"{value}_value_{retention}_retention" for value, retention in _QUADRANTS]


def upper_half_from(values: Floats) -> float:
    """The lowest value of the upper half. Equal values stay together, on the more even side."""
    middle = np.partition(values, len(values) // 2)[len(values) // 2]
    above = values[values > middle]
    with_ties = np.count_nonzero(values >= middle)
    if len(above) and len(values) / 2 - len(above) < with_ties - len(values) / 2:
        return float(above.min())
    return float(middle)


def quadrant_numbers(values: Floats, retention: Floats) -> Integers:
    """Each customer's position in QUADRANT_NAMES."""
    return 2 * (values < upper_half_from(values)) + (retention < upper_half_from(retention))


def summary(clv: Floats, values: Floats, retention: Floats, numbers: Integers) -> dict[str, Any]:
    """The figures that every valuation has. `values` are those of one period."""
    return {
        "customers": len(clv),
        "mean_clv": clv.mean(),
        "median_clv": float(np.median(clv)),
        "total_clv": clv.sum(),
        "top_tenth_share": top_decile_share(clv),
        "quadrants": quadrants(numbers, values, retention, clv),
        "high_value_from": upper_half_from(values),
        "high_retention_from": upper_half_from(retention),
        "histogram": histogram(clv),
    }


def quadrants(numbers: Integers, values: Floats, retention: Floats, clv: Floats) -> list[Quadrant]:
    def mean(figures: Floats) -> float | None:
        return float(figures.mean()) if len(figures) else None

    return [
        Quadrant(
            name=QUADRANT_NAMES[number],
            value=value_half,
            retention=retention_half,
            customers=int(np.count_nonzero(members := numbers == number)),
            mean_value=mean(values[members]),
            mean_retention=mean(retention[members]),
            mean_clv=mean(clv[members]),
            total_clv=clv[members].sum(),
        )
        for number, (value_half, retention_half) in enumerate(_QUADRANTS)
    ]


def top_decile_share(clv: Floats) -> float | None:
    """The customer who straddles the tenth counts in part."""
    if clv.sum() <= 0:
        return None
    tenth = len(clv) / 10
    top = np.sort(clv)[::-1][: math.ceil(tenth)]
    return float((top.sum() - (len(top) - tenth) * top[-1]) / clv.sum())


def histogram(clv: Floats) -> list[HistogramBar]:
    """Equal bars over the middle 98%, the outer two stretched to hold the extremes."""
    low, high = np.quantile(clv, [0.01, 0.99])
    inner = np.unique(np.linspace(low, high, HISTOGRAM_BARS + 1))[1:-1]
    counts, edges = np.histogram(clv, [clv.min(), *inner, clv.max()])
    return [
        HistogramBar(low=start, high=end, customers=count)
        for (start, end), count in zip(pairwise(edges), counts.tolist(), strict=True)
    ]
