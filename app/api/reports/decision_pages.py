"""The reports on a campaign and on a valuation, from their stored figures alone."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from app.api.decisions.campaigns.schemas import CampaignAnswer
from app.api.decisions.valuations.schemas import ValuationAnswer
from app.api.reports.pages import Report
from app.engine.explaining.charts import (
    ACCENT,
    DASHED,
    PALE,
    SERIES,
    Axis,
    Chart,
    Layer,
    cut_off,
    reference,
)
from app.engine.explaining.drivers import Scale
from app.engine.explaining.number_formats import counted, money


class Behind(NamedTuple):
    """What a decision's page may draw on, beside its figures. `source` names its data set."""

    source: str
    rows: Callable[[], pl.LazyFrame | None]
    shared: bool


def campaign_page(campaign: CampaignAnswer, behind: Behind) -> Report:
    assert campaign.baselines is not None
    plans = (campaign, campaign.baselines.everybody, campaign.baselines.random)
    profits = [0.0, *(plan.expected_profit or 0.0 for plan in plans)]
    return Report.of(
        "campaign",
        campaign=campaign,
        source=behind.source,
        curve=profit_curve(campaign),
        scale=Scale(min(profits), max(profits)),
    )


def valuation_page(valuation: ValuationAnswer, source: str) -> Report:
    return Report.of(
        "valuation",
        valuation=valuation,
        source=source,
        spread=spread_of_value(valuation),
        by_period=value_by_period(valuation),
    )


def profit_curve(campaign: CampaignAnswer) -> Chart:
    assert campaign.baselines is not None and campaign.cut_off is not None
    everybody, end = campaign.baselines.everybody, campaign.cut_off
    contacted = [point.contacted for point in campaign.curve]
    profits = [point.expected_profit for point in campaign.curve]
    label = f"Cut-off at {counted(end.contacted, 'lead')}"
    return Chart(
        "Profit curve",
        "Expected profit as the list grows.",
        Axis("Leads contacted, best first", "count"),
        Axis("Expected profit"),
        [
            Layer("line", contacted, profits, "Best first"),
            reference([0, everybody.targeted], [0, everybody.expected_profit], "At random"),
            *cut_off(end.contacted, end.expected_profit, label),
        ],
    )


def value_by_period(valuation: ValuationAnswer) -> Chart | None:
    periods, period = valuation.periods, valuation.assumptions.period
    if len(periods) < 2:
        return None
    numbers = np.arange(1, len(periods) + 1)
    layers = [Layer("line", numbers, [each.value for each in periods], "Expected")]
    if periods[0].value_low is not None:
        low, high = np.array([(each.value_low, each.value_high) for each in periods]).T
        layers += [reference(numbers, low, "Likely range"), reference(numbers, high, "")]
    caption = f"What today's customers should bring in each {period} from {periods[0].start} on."
    seen = sum(not each.extrapolated for each in periods)
    if seen < len(periods):
        layers.append(Layer("band", [max(seen, 1), len(periods)], colour=PALE))
        caption += f" From {period} {seen + 1} on, which is shaded, it goes beyond the data."
    top = max(float(np.max(each.y, initial=0)) for each in layers)
    bottom = min(float(np.min(each.y, initial=0)) for each in layers)
    axes = (
        Axis(f"{period.title()}s ahead", "count"),
        Axis("Value", limits=(bottom, 1.05 * top or 1)),
    )
    return Chart(f"Value by {period}", caption, *axes, layers)


def spread_of_value(valuation: ValuationAnswer) -> Chart:
    bars = valuation.histogram
    edges = np.array([bars[0].low, *(bar.high for bar in bars)])
    lowest = edges[0].round(2) if edges[-1] >= 1 else edges[0]
    caption = f"Lifetime values run from {money(lowest)} to {money(edges[-1])}."
    if len(bars) > 2:
        width = edges[2] - edges[1]
        edges[[0, -1]] = edges[1] - width, edges[-2] + width
        caption += " The first and last bars also hold everybody beyond them."
    elif edges[0] == edges[-1]:
        edges = edges[0] + np.linspace(-0.05, 0.05, len(edges)) * (abs(edges[0]) or 1)
    layers = [Layer("bars", edges, [bar.customers for bar in bars])]
    marks: list[tuple[str, float | None, str, tuple[float, ...]]] = [
        ("Mean", valuation.mean_clv, ACCENT, ()),
        ("Median", valuation.median_clv, SERIES[5][0], DASHED),
    ]
    if valuation.acquisition:
        marks.append(("Acquisition cost", valuation.acquisition.cost, *SERIES[2]))
    layers += [
        Layer("rule", value, label=f"{name} {money(value)}", colour=colour, dashes=dashes)
        for name, value, colour, dashes in marks
        if value is not None and edges[0] <= value <= edges[-1]
    ]
    axes = Axis("Lifetime value"), Axis("Customers", "count")
    return Chart("The spread of lifetime value", caption, *axes, layers)
