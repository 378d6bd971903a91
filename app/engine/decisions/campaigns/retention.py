"""Customers as prospects for a retention offer (Neslin and others).

With the risk p of leaving within the offer's periods, save rate γ, offer cost d and contact cost f,
a contact is worth `γ·(V_kept − V) − d·(1 − p + p·γ) − f`. V is a customer's value as it is, and
V_kept with no risk during those periods. Those who would have stayed take the offer too.

The value if saved is `(V_kept − V) / p`: what keeping a leaver adds to what they would have paid.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from app.engine.decisions.campaigns.figures import CampaignFigures, RetentionFigures
from app.engine.decisions.campaigns.prospects import Contacts, Prospects
from app.engine.decisions.campaigns.terms import RetentionTerms
from app.engine.decisions.eligible_rows import EligibleRows
from app.engine.decisions.model_error import half_widths_of_means
from app.engine.decisions.result import OnProgress
from app.engine.decisions.valuation import active_customers
from app.engine.decisions.version import TrainedVersion
from app.engine.families.equation_model import EquationModel
from app.engine.features.frame import Frame
from app.engine.money.lifetime import require_finite
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.measures import Z95, Interval
from app.errors import Problem

# Keeps the powers of `_with_the_saved` within the precision of a float.
_LEAST_SPREAD = 1e-4
_NEGLIGIBLE = 1e-7


class _AtRisk(NamedTuple):
    """`paid_anyway` is what one who leaves within the periods is expected to bring all the same."""

    risks: Floats
    values_if_saved: Floats
    paid_anyway: Floats


def require_within_horizon(terms: RetentionTerms) -> None:
    horizon = terms.valuation.horizon
    if terms.periods and horizon and terms.periods > horizon:
        finding = f"The offer covers more than the valuation's horizon of {horizon}."
        remedy = "`periods` must not exceed the valuation's `horizon`."
        raise Problem("invalid_request", finding, remedy=remedy, fields=["periods"])


def income_of(terms: RetentionTerms, risks: Floats, values_if_saved: Floats) -> Floats:
    """What a contact brings, before its own cost."""
    cost = terms.offer_cost
    return risks * terms.save_rate * (values_if_saved - cost) - (1 - risks) * cost


def describe_offer(
    figures: CampaignFigures,
    terms: RetentionTerms,
    periods: int,
    risks: Floats,
    values_if_saved: Floats,
    contacts: Contacts,
) -> RetentionFigures:
    leads = contacts.leads
    to_gain = risks * (values_if_saved - terms.offer_cost)
    to_cover = (1 - risks) * terms.offer_cost + terms.contact_cost
    if len(leads):
        to_gain, to_cover = to_gain[leads].sum(keepdims=True), to_cover[leads].sum(keepdims=True)
    possible = (to_gain > 0) & (to_gain >= to_cover)
    rates = to_cover[possible] / to_gain[possible]
    figures.retention = RetentionFigures(
        period=terms.valuation.period,
        periods=periods,
        break_even_save_rate=rates.min() if len(rates) else None,
        expected_leavers=risks[leads].sum(),
        offer_spend=terms.offer_cost * (1 - risks[leads] * (1 - terms.save_rate)).sum(),
        paid_anyway=0.0,
    )
    figures.counts_message = (
        "This counts only the customers whom the offer saves. The ranges take your save rate "
        f"of {100 * terms.save_rate:.4g}% as certain; a control group measures it."
    )
    return figures.retention


def offer_periods(terms: RetentionTerms, model: EquationModel) -> int:
    """Unless they are stated, those that the valuation's own churn probability covers."""
    require_within_horizon(terms)
    valuation = terms.valuation
    window = model.churn_risk(valuation.period, valuation.churn_window).window
    usual = max(round(window or 1), 1)
    return terms.periods or min(usual, valuation.horizon or usual)


class RetentionProspects(Prospects):
    counts = "added_wins"

    def __init__(
        self,
        terms: RetentionTerms,
        version: TrainedVersion,
        eligible: EligibleRows,
        progress: OnProgress,
    ) -> None:
        self._terms, self._model, self._progress = terms, version.model, progress
        self._periods = offer_periods(terms, version.model)
        self._margins, _ = active_customers(terms.valuation, version, eligible)
        risk = version.model.churn_risk(terms.valuation.period, terms.valuation.churn_window)
        self._customers = risk.read(eligible.table.take(eligible.used))
        self._at_risk = self._assess(version.model, self._customers, self._margins)
        self.costs = [terms.contact_cost]
        self.wins = self._saved(self._at_risk)[None]
        self.incomes = self._income(self._at_risk)[None]

    def _assess(
        self, model: EquationModel, customers: Frame, margins: Floats, *, unseen: bool = True
    ) -> _AtRisk:
        """Without `unseen` differences in loyalty, a saved customer is like one who stayed."""
        valuation, periods = self._terms.valuation, self._periods
        risk = model.churn_risk(valuation.period, valuation.churn_window)
        churn = self._reporting(risk.by_period(customers))
        stay, spared = np.ones(len(margins)), np.zeros(2 * len(margins))
        spread = unseen * risk.unseen_spread(customers)

        def side_by_side() -> Iterator[Floats]:
            """The risks as they are, of those who stay through the offer, and of the saved."""
            # The last risk repeats.
            last = next(churn)
            for _ in range(periods):
                stay[:] *= 1 - last
                yield np.append(last, spared)
                last = next(churn, last)
            for own, saved in _with_the_saved(chain([last], churn), stay, spread):
                yield np.concatenate([own, own, saved])

        values = valuation.project(np.tile(margins, 3), side_by_side()).clv.reshape(3, -1)
        require_finite(values[1])
        as_it_is, if_staying, if_saved = values
        anyway = (as_it_is - stay * if_staying) / (1 - stay).clip(_NEGLIGIBLE)
        return _AtRisk(1 - stay, if_saved - anyway, anyway)

    def _reporting(self, churn: Iterator[Floats]) -> Iterator[Floats]:
        for risks in churn:
            self._progress(0.5)
            yield risks

    def _income(self, at_risk: _AtRisk) -> Floats:
        return income_of(self._terms, at_risk.risks, at_risk.values_if_saved)

    def ranges(self, contacts: Contacts) -> tuple[Interval, Interval]:
        leads, cost = contacts.leads, self._terms.offer_cost
        saved, incomes = self.wins[0, leads], self.incomes[0, leads]
        risks, values, _ = (each[leads] for each in self._at_risk)
        squares = saved * (values - cost) ** 2 + (1 - risks) * cost**2
        wins = self._range(leads, saved, saved * (1 - saved), self._saved)
        income = self._range(leads, incomes, squares - incomes**2, self._income)
        if len(leads):
            # Counts cannot tell unseen loyalty from loyalty that grows, which the saved would gain.
            chosen = self._customers.take(leads)
            grown = self._assess(self._model, chosen, self._margins[leads], unseen=False)
            more = max(self._income(grown).sum() - income.value, 0)
            income = income._replace(high=income.value + np.hypot(income.high - income.value, more))
        return wins._replace(low=max(wins.low, 0)), income

    def _saved(self, at_risk: _AtRisk) -> Floats:
        return self._terms.save_rate * at_risk.risks

    def _range(
        self,
        leads: Integers,
        means: Floats,
        variances: Floats,
        measure: Callable[[_AtRisk], Floats],
    ) -> Interval:
        def measured_by(model: EquationModel, some: Integers, part: Frame) -> Floats:
            return measure(self._assess(model, part, self._margins[leads[some]]))

        total, model_error = float(means.sum()), 0.0
        if len(leads):
            customers = self._customers.take(leads)
            model_error = half_widths_of_means(self._model, customers, means, measured_by)[0] or 0.0
        luck = Z95 * np.sqrt(max(variances.sum(), 0) * self._model.study.design_effect)
        half_width = float(np.hypot(len(leads) * model_error, luck))
        return Interval(total, total - half_width, total + half_width)

    def rates(self, contacts: Contacts) -> tuple[Floats, Floats]:
        risks = self._at_risk.risks[contacts.leads]
        return risks * (1 - self._terms.save_rate), risks

    def columns(self, contacts: Contacts) -> dict[str, Floats | pl.Series]:
        risks, values, _ = (each[contacts.leads] for each in self._at_risk)
        return {"churn_probability": risks, "value_if_saved": values}

    def complete(self, figures: CampaignFigures, contacts: Contacts) -> None:
        terms, leads = self._terms, contacts.leads
        risks, values, paid_anyway = self._at_risk
        offer = describe_offer(figures, terms, self._periods, risks, values, contacts)
        offer.paid_anyway = float(self.wins[0, leads] @ paid_anyway[leads])


def _with_the_saved(
    churn: Iterator[Floats], stay: Floats, spread: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """The risks of those who `stay` through the offer, each with that of one who would not have.

    Let unseen risk be a gamma factor of variance v. With survival S(k) from today, S(k)^−v − 1 is
    v times the cumulative hazard, from which the offer takes that of its P periods. A customer who
    is kept in any case so survives with `K(k) = S(k)·(1 − (1 − S(P)^v)·(S(k)/S(P))^v)^(−1/v)`,
    and a saved leaver with `(K(k) − S(k)) / (1 − S(P))`.
    """
    if not spread.any():
        yield from ((risks, risks) for risks in churn)
        return
    spread, stay = spread.clip(_LEAST_SPREAD), stay.clip(_NEGLIGIBLE, 1 - _NEGLIGIBLE)
    stayers, before = np.ones(len(stay)), np.ones(len(stay))
    for risks in churn:
        stayers = stayers * (1 - risks)
        lift = (1 - (1 - stay**spread) * stayers**spread) ** (-1 / spread)
        saved = stayers * stay * (lift - 1) / (1 - stay)
        yield (
            risks,
            np.where(before > _NEGLIGIBLE, 1 - saved / before.clip(_NEGLIGIBLE), risks).clip(
                risks, 1
            ),
        )
        before = saved
