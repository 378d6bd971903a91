"""The customers of an order log as prospects for an offer.

Nobody gives notice here, so the risk p is that a customer will not buy unasked within the offer's
periods, which is also what can be seen afterwards. A contact is worth `p·γ·(V − d) − (1 − p)·d −
f`, as with a contract. V is one purchase if the customer is only slow. If they have gone, it is the
value of one with the same history who is alive.
"""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from app.engine.decisions.buyer_valuation import horizon_in_weeks
from app.engine.decisions.campaigns.figures import CampaignFigures
from app.engine.decisions.campaigns.opt_outs import leave_out_opt_outs
from app.engine.decisions.campaigns.prospects import Contacts, Prospects
from app.engine.decisions.campaigns.retention import describe_offer, income_of
from app.engine.decisions.campaigns.terms import CampaignTerms, RetentionTerms
from app.engine.decisions.eligible_rows import EligibleRows
from app.engine.families.family import Customers, Purchases
from app.engine.money.purchase_ranges import Forecaster, Stakes
from app.engine.money.purchases import Buyers, Buying, Prospect, weeks_in
from app.engine.stats.arrays import Floats
from app.engine.stats.measures import Z95, Interval
from app.engine.tables.selection import read_ids

# A quarter gives most customers who are alive the time to show it.
_USUAL_OFFER_WEEKS = 13


def customers_to_contact(
    terms: CampaignTerms, model: Purchases, customers: Customers
) -> EligibleRows:
    """A customer is the row of their latest purchase. An opt-out on any of their rows holds."""
    table = customers.orders.table
    eligible, log = (
        EligibleRows(table.take(customers.last_rows), terms.where),
        EligibleRows(table, None),
    )
    leave_out_opt_outs(log, read_ids(table, model.id_column), terms)
    for each in log.exclusions:
        refusing = np.isin(customers.last_rows, each.rows)
        eligible.leave_out(refusing, each.reason, each.why, remedy=each.remedy)
    eligible.notes += [*log.notes, *customers.notes]
    eligible.roles += [*customers.roles, *log.roles]
    return eligible


class _Silence(NamedTuple):
    """Each customer's chance of not buying unasked, and the part of it in which they have gone."""

    risks: Floats
    gone: Floats
    prospect: Prospect

    def expect(self, if_gone: Floats, if_slow: Floats) -> Floats:
        """What saving them would bring, times the risk. Whoever is saved buys at least once."""
        return self.gone * np.maximum(if_gone, if_slow) + (self.risks - self.gone) * if_slow

    @property
    def at_stake(self) -> Floats:
        return self.expect(self.prospect.value_if_alive, self.prospect.spend)


class WinBackProspects(Prospects):
    counts = "added_wins"

    def __init__(
        self,
        terms: RetentionTerms,
        forecaster: Forecaster,
        customers: Customers,
        eligible: EligibleRows,
    ) -> None:
        valuation = terms.valuation
        self._terms, self._forecaster, self._weeks = terms, forecaster, horizon_in_weeks(valuation)
        usual = math.ceil(min(_USUAL_OFFER_WEEKS, self._weeks) / weeks_in(1, valuation.period))
        self._periods = terms.periods or usual
        self._offer_weeks = weeks_in(self._periods, valuation.period)
        rows = np.flatnonzero(eligible.used)
        self._buyers = customers.buyers.take(rows)
        everybody = self._silence(forecaster.best, customers.buyers)
        self._risks = everybody.risks[rows]
        at_stake = valuation.worth_of_revenue * everybody.at_stake[rows]
        self._values = at_stake / np.where(self._risks > 0, self._risks, 1)
        self.costs = [terms.contact_cost]
        self.wins = terms.save_rate * self._risks[None]
        self.incomes = income_of(terms, self._risks, self._values)[None]

    def _silence(self, buying: Buying, buyers: Buyers) -> _Silence:
        prospect = buying.prospect(buyers, self._weeks, self._terms.valuation.annual_discount_rate)
        buys = prospect.alive * buying.chance_to_buy(buyers, self._offer_weeks)
        return _Silence(1 - buys, 1 - prospect.alive, prospect)

    def ranges(self, contacts: Contacts) -> tuple[Interval, Interval]:
        leads, terms, forecaster = contacts.leads, self._terms, self._forecaster
        if not len(leads):
            return Interval(0.0, 0.0, 0.0), Interval(0.0, 0.0, 0.0)
        buyers, listed, best = self._buyers.take(leads), [np.arange(len(leads))], forecaster.best
        silence, saved = self._silence(best, buyers), self.wins[0, leads]
        anyway = 1 - silence.risks
        (error,) = forecaster.errors_of_parameters(
            buyers, anyway, listed, lambda each, some: 1 - self._silence(each, some).risks
        )
        # The variance of how many buy unasked, as far as the model is to blame.
        doubt = anyway.sum() ** 2 * (error + forecaster.record.error(self._offer_weeks) ** 2)
        wins = float(saved.sum())
        half_width = Z95 * math.sqrt(saved @ (1 - saved) + terms.save_rate**2 * doubt)
        squares = silence.expect(
            best.squared_value(buyers, silence.prospect, self._weeks), silence.prospect.spend**2
        )
        values = terms.save_rate * silence.at_stake
        (brought,) = forecaster.totals(
            buyers,
            Stakes(values, terms.save_rate * squares - values**2),
            listed,
            self._weeks,
            lambda each, some: terms.save_rate * self._silence(each, some).at_stake,
        )
        takers = anyway + saved
        offers = Z95 * terms.offer_cost * math.sqrt(max(takers @ (1 - takers), 0) + doubt)
        income, unit = float(self.incomes[0, leads].sum()), terms.valuation.worth_of_revenue
        return Interval(wins, max(wins - half_width, 0), wins + half_width), Interval(
            income,
            income - math.hypot(unit * (brought.value - brought.low), offers),
            income + math.hypot(unit * (brought.high - brought.value), offers),
        )

    def rates(self, contacts: Contacts) -> tuple[Floats, Floats]:
        anyway = 1 - self._risks[contacts.leads]
        return anyway + contacts.of(self.wins), anyway

    def columns(self, contacts: Contacts) -> dict[str, Floats | pl.Series]:
        return {
            "churn_probability": self._risks[contacts.leads],
            "value_if_saved": self._values[contacts.leads],
            "purchase_probability": 1 - self._risks[contacts.leads],
        }

    def complete(self, figures: CampaignFigures, contacts: Contacts) -> None:
        terms = self._terms
        offer = describe_offer(figures, terms, self._periods, self._risks, self._values, contacts)
        offer.wins_back = True
