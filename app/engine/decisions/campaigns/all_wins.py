"""Prospects by their chance of a win. The model cannot tell who would have bought anyway."""

from dataclasses import replace

import numpy as np
import polars as pl

from app.engine.decisions.campaigns.anyway import error_for_a_list
from app.engine.decisions.campaigns.figures import CampaignFigures
from app.engine.decisions.campaigns.leads import EligibleLeads
from app.engine.decisions.campaigns.prospects import Contacts, Prospects
from app.engine.decisions.campaigns.terms import CampaignTerms
from app.engine.explaining.number_formats import counted, number
from app.engine.money.forecast import Doubts, ExpectedTotal, HeldOutCalibration
from app.engine.stats.arrays import Floats
from app.engine.stats.held_out import HeldOut
from app.engine.stats.measures import Z95, Interval
from app.engine.stats.survival import chance_while_open
from app.engine.training.findings import Study
from app.errors import Note, note

# A promise that is too high by less than this share is left as the scores have it.
_SLIGHT = 0.03
_TINY = 1e-12


class WinProspects(Prospects):
    """The chances are the model's, unless its list would then promise too much or too little."""

    def __init__(
        self, leads: EligibleLeads, held_out: HeldOut, study: Study, terms: CampaignTerms
    ) -> None:
        anyway_share, self._measured = terms.anyway_share, terms.measured_anyway
        self._leads, self._record, self._study = leads, HeldOutCalibration(held_out), study
        self._anyway_share, self._credited = anyway_share, 1 - (anyway_share or 0)
        # A discount is also given on the wins that the contact is not credited with.
        self._per_win = self._credited * leads.stakes - leads.discount
        self._cause = ""
        level = self._measured.level if self._measured else 1.0
        own = chance_while_open(leads.probabilities, leads.odds_left)
        self._levels = np.minimum(level, 1 / own.clip(_TINY))  # No chance is raised past 1.
        self.counts = "all_wins" if anyway_share is None else "added_wins"
        self.costs = [leads.economics.contact_cost]
        self._go_by(leads.probabilities)

    def _go_by(self, probabilities: Floats) -> None:
        chances = chance_while_open(probabilities, self._leads.odds_left)
        self._chances = np.minimum(chances * self._levels, 1.0)
        self.wins = self._credited * self._chances[None]
        self.incomes = self._chances[None] * self._per_win

    def reconsider(self, contacts: Contacts, spend: float) -> bool:
        """A list is chosen where the model errs upwards, so its own promise runs high."""
        own, income = self._leads.probabilities, self._income(contacts)
        self._first_choice = contacts
        if self._study.shrinkage < 1:
            self._go_by(self._record.shrunk(own, self._study.shrinkage))
            if income.promised - contacts.of(self.incomes).sum() > _SLIGHT * (
                income.promised - spend
            ):
                self._cause = "A list is chosen where the model errs upwards"
            else:
                self._go_by(own)
        if replace(income, promised=contacts.of(self.incomes).sum()).is_refuted:
            self._go_by(self._record.recalibrated(own))
            self._cause = "Held-out leads with such scores did not bear the model out"
        return bool(self._cause)

    def _correction(self, contacts: Contacts) -> Note:
        contacts = contacts if len(contacts.leads) else self._first_choice
        spend = self.costs[0] * len(contacts.leads)
        before, after = self._income(contacts).promised, contacts.of(self.incomes).sum()
        return note(
            "forecast_corrected",
            f"{self._cause}, so the probabilities were corrected. For {len(contacts.leads):,} "
            f"chosen leads that {'lowered' if after < before else 'raised'} the forecast, from "
            f"{before - spend:,.2f} to {after - spend:,.2f}.",
        )

    def ranges(self, contacts: Contacts) -> tuple[Interval, Interval]:
        ones = np.ones(len(contacts.leads))
        wins = self._forecast(
            contacts, self._credited * ones, self._anyway_variance(contacts, ones)
        )
        income = self._income(contacts)
        least = float(self._per_win[contacts.leads].clip(max=0).sum())
        return (
            Interval(wins.corrected, max(wins.low, 0), min(wins.high, len(contacts.leads))),
            Interval(income.corrected, max(income.low, least), income.high),
        )

    def rates(self, contacts: Contacts) -> tuple[Floats, Floats]:
        chances = self._chances[contacts.leads]
        return chances, chances * (1 if self._anyway_share is None else self._anyway_share)

    def columns(self, contacts: Contacts) -> dict[str, Floats | pl.Series]:
        return {"probability": self._chances[contacts.leads]}

    def complete(self, figures: CampaignFigures, contacts: Contacts) -> None:
        if self._cause:
            figures.notes.append(self._correction(contacts))
        given_away = self._leads.discount * float(self._chances[contacts.leads].sum())
        figures.discount_spend = given_away or None
        figures.anyway_share, figures.measured_anyway = self._anyway_share, self._measured
        gross = float(self._chances[contacts.leads] @ self._leads.stakes[contacts.leads])
        if gross > (costs := (figures.contact_spend or 0) + given_away):
            figures.break_even_anyway_share = 1 - costs / gross
        if measured := self._measured:
            low, high = np.clip(measured.share + Z95 * measured.error * np.array([-1, 1]), 0, 1)
            figures.counts_message = (
                f"This leaves out {measured.share:.0%} of the wins, which would come without a "
                f"contact (likely range {low:.0%} to {high:.0%}). That was measured by "
                f"{number(measured.control_leads)} leads left alone as a control group, in "
                f"{counted(measured.campaigns, 'earlier campaign')} of this model. The ranges "
                "allow for its error."
            )
            if measured.level != 1:
                figures.counts_message += (
                    f" Contacted leads won {measured.level:.2f} times as often as this version's "
                    "scores promised, and the chances go by that."
                )
            finding = (
                "The share of wins that come anyway was measured. It holds for a like contact."
            )
            remedy = "For another kind of contact, give an `anyway_share`; 0 counts every win."
            figures.notes.append(note("anyway_share_measured", finding, remedy=remedy))
        elif self._anyway_share is None:
            figures.counts_message = (
                "This counts all wins of contacted leads, also those that would have come without "
                "a contact. Only a control group shows how many those are."
            )
            remedy = "`anyway_share` discounts them, and `holdout_fraction` measures them."
            finding = "No share of the wins was taken to come without a contact."
            figures.notes.append(note("all_wins_counted", finding, remedy=remedy))
        else:
            figures.counts_message = (
                f"This leaves out {100 * self._anyway_share:.4g}% of the wins, which you expect "
                "without a contact. The ranges take that share as certain."
            )

    def _income(self, contacts: Contacts) -> ExpectedTotal:
        variance = self._leads.variance_of_stakes(contacts.leads, contacts.of(self.wins))
        variance += self._anyway_variance(contacts, self._leads.stakes[contacts.leads])
        return self._forecast(contacts, self._per_win[contacts.leads], variance)

    def _anyway_variance(self, contacts: Contacts, stakes: Floats) -> float:
        """A measured share's error moves all wins together. Which of them are added is luck."""
        if self._measured is None or not len(stakes):
            return 0.0
        measured, chances = self._measured, self._chances[contacts.leads]
        share, error = measured.share, error_for_a_list(measured, float(chances.mean()))
        error = np.hypot(error, (1 - share) * measured.level_error / measured.level)
        return float((error * chances @ stakes) ** 2 + share * (1 - share) * chances @ stakes**2)

    def _forecast(self, contacts: Contacts, stakes: Floats, variance: float = 0.0) -> ExpectedTotal:
        leads, study = self._leads, self._study
        odds_left = leads.odds_left[contacts.leads]
        doubts = Doubts(odds_left, study.design_effect, study.level_error, variance)
        probabilities = leads.probabilities[contacts.leads]
        return self._record.forecast(probabilities, stakes * self._levels[contacts.leads], doubts)
