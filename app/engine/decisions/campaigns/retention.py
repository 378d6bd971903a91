"""Customers as prospects for a retention offer (Neslin and others).

With the risk p of leaving within the offer's periods, save rate γ, the value V of a customer who
stays through them, offer cost d and contact cost f, a contact is worth
`p·γ·(V − d) − (1 − p)·d − f`: those who would have stayed take the offer too.
"""

from collections.abc import Callable, Iterator
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
import polars as pl

from app.engine.decisions.campaigns.figures import CampaignFigures, RetentionFigures
from app.engine.decisions.campaigns.prospects import Contacts, Prospects
from app.engine.decisions.campaigns.terms import RetentionTerms
from app.engine.decisions.result import Report
from app.engine.decisions.roster import Roster
from app.engine.decisions.valuation import active_customers, project, reach_of_the_mean
from app.engine.decisions.version import TrainedVersion
from app.engine.families.equation_model import EquationModel
from app.engine.money.lifetime import require_finite
from app.engine.stats.arrays import Floats, Integers
from app.engine.stats.measures import Z95, Interval
from app.engine.tables.table import Table
from app.errors import Note, Problem


class _AtRisk(NamedTuple):
    """`paid_anyway` is what a customer is expected to bring before leaving within the periods."""

    risks: Floats
    values_if_saved: Floats
    paid_anyway: Floats


def require_within_horizon(terms: RetentionTerms) -> None:
    horizon = terms.valuation.horizon
    if terms.periods and horizon and terms.periods > horizon:
        detail = f"`periods` must not exceed the valuation's `horizon` of {horizon}."
        raise Problem("invalid_request", detail)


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
        f"of {100 * terms.save_rate:.4g}% as certain; `holdout_fraction` measures it."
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
        self, terms: RetentionTerms, version: TrainedVersion, roster: Roster, report: Report
    ) -> None:
        self._terms, self._model, self._report = terms, version.model, report
        self._periods = offer_periods(terms, version.model)
        self._margins, _ = active_customers(terms.valuation, version, roster)
        self._customers = roster.table.take(roster.used)
        self._at_risk = self._assess(version.model, self._customers, self._margins)
        require_finite(self._at_risk.values_if_saved)
        self.costs = [terms.contact_cost]
        self.wins = self._saved(self._at_risk)[None]
        self.incomes = self._income(self._at_risk)[None]

    def _assess(self, model: EquationModel, customers: Table, margins: Floats) -> _AtRisk:
        valuation, periods = self._terms.valuation, self._periods
        churn = self._by_period(model, customers)
        stay, paid, spared = np.ones(len(margins)), np.zeros(len(margins)), np.zeros(len(margins))
        growth = 1 + valuation.discount
        # The last risk repeats.
        last = next(churn)
        for period in range(1, periods + 1):
            stay = stay * (1 - last)
            paid += margins * stay / growth**period
            spared += margins / growth**period
            last = next(churn, last)
        later = chain(repeat(np.zeros(len(margins)), periods), [last], churn)
        return _AtRisk(1 - stay, project(valuation, margins, later).clv, paid - stay * spared)

    def _by_period(self, model: EquationModel, customers: Table) -> Iterator[Floats]:
        valuation = self._terms.valuation
        for risks in model.churn_risk(valuation.period, valuation.churn_window).by_period(
            customers
        ):
            self._report(0.5)
            yield risks

    def _income(self, at_risk: _AtRisk) -> Floats:
        return income_of(self._terms, at_risk.risks, at_risk.values_if_saved)

    def ranges(self, contacts: Contacts) -> tuple[Interval, Interval]:
        leads, cost = contacts.leads, self._terms.offer_cost
        saved, incomes = self.wins[0, leads], self.incomes[0, leads]
        risks, values, paid_anyway = (each[leads] for each in self._at_risk)
        squares = saved * (values - cost) ** 2 + (1 - risks) * cost**2
        wins = self._range(leads, saved, saved * (1 - saved), self._saved)
        income = self._range(leads, incomes, squares - incomes**2, self._income)
        overlap = self._terms.save_rate * float(paid_anyway.sum())
        return wins._replace(low=max(wins.low, 0)), income._replace(
            low=income.low - max(overlap, 0)
        )

    def _saved(self, at_risk: _AtRisk) -> Floats:
        return self._terms.save_rate * at_risk.risks

    def _range(
        self,
        leads: Integers,
        means: Floats,
        variances: Floats,
        measure: Callable[[_AtRisk], Floats],
    ) -> Interval:
        def measured_by(model: EquationModel, some: Integers, part: Table) -> Floats:
            return measure(self._assess(model, part, self._margins[leads[some]]))

        total, model_error = float(means.sum()), 0.0
        if len(leads):
            customers = self._customers.take(leads)
            model_error = reach_of_the_mean(self._model, customers, means, measured_by) or 0.0
        luck = Z95 * np.sqrt(max(variances.sum(), 0) * self._model.study.design_effect)
        reach = float(np.hypot(len(leads) * model_error, luck))
        return Interval(total, total - reach, total + reach)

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
        offer.paid_anyway = terms.save_rate * float(paid_anyway[leads].sum())
        if self._periods > 1 and len(leads):
            message = (
                f"A saved customer counts with all {self._periods} {terms.valuation.period}s of "
                f"the offer. Such customers would have brought {offer.paid_anyway:,.2f}"
                " before leaving anyway, which only the low end of the range takes off."
            )
            figures.notes.append(Note(code="paid_anyway", message=message))
