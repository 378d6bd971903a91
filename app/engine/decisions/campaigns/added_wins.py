"""Prospects by what each arm of a randomised test would add to their chance."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from app.engine.decisions.campaigns.figures import CampaignFigures
from app.engine.decisions.campaigns.leads import EligibleLeads
from app.engine.decisions.campaigns.prospects import Contacts, Prospects
from app.engine.decisions.campaigns.terms import CampaignTerms
from app.engine.families.equation_model import EquationModel
from app.engine.money.uplift_forecast import UpliftRecord
from app.engine.roles.coding import answer_key
from app.engine.scorecard.messages import listed
from app.engine.scorecard.scorecard import Treatments
from app.engine.stats.arrays import Floats
from app.engine.stats.held_out import HeldOut
from app.engine.stats.measures import Interval
from app.engine.stats.survival import chance_while_open
from app.engine.stats.uplift import HeldOutTest
from app.errors import Note, Problem

# A promise that held-out leads move by this share is worth a note.
_NOTABLE_CORRECTION = 0.1


def arm_terms(treatments: Treatments, terms: CampaignTerms) -> tuple[list[float], list[float]]:
    """Each arm's cost for one lead, and its discount on one sale."""
    costs = _by_arm(treatments, terms.treatment_costs, terms.contact_cost, "treatment_costs")
    discounts = _by_arm(
        treatments, terms.treatment_discounts, terms.discount, "treatment_discounts"
    )
    return costs, discounts


def _by_arm(
    treatments: Treatments, stated: Mapping[str, float] | None, usual: float | None, field: str
) -> list[float]:
    """`usual` serves the arms that have no amount of their own."""
    amounts: dict[object, float | None] = {answer_key(arm): usual for arm in treatments.arms}
    known = f"The model's arms are {listed(treatments.arms, len(treatments.arms))}."
    for arm, amount in (stated or {}).items():
        if answer_key(arm) in amounts:
            amounts[answer_key(arm)] = amount
        elif amount or answer_key(arm) != answer_key(treatments.control):
            detail = f"`{field}` names '{arm}'. {known} The control costs nothing."
            raise Problem("unknown_treatment", detail)
    if None in amounts.values():
        detail = f"Give each arm a cost in `{field}`, or the rest a `contact_cost`. {known}"
        raise Problem("treatment_cost_required", detail)
    return [amount or 0.0 for amount in amounts.values()]


class UpliftProspects(Prospects):
    """A contact brings `uplift·B − k·p`, with the stake B, the discount k, and the chance p of a
    sale to a treated lead: those who would have bought anyway get the discount too.
    """

    counts = "added_wins"

    def __init__(
        self,
        leads: EligibleLeads,
        model: EquationModel,
        held_out: HeldOut,
        costs: list[float],
        discounts: list[float],
    ) -> None:
        assert model.treatments is not None
        self._leads, self._treatments = leads, model.treatments
        direction = model.treatments.direction
        self._design_effect = model.study.design_effect
        self._record = UpliftRecord(HeldOutTest(held_out, direction))
        self.costs, self.arm_names = costs, model.treatments.arms
        chances, odds_left = model.chances_by_arm(leads.frame), leads.odds_left
        self._predicted = model.uplift(chances[1:], chances[0])
        treated = chances[0] + direction * self._record.calibrated(self._predicted)
        self._untreated = chance_while_open(chances[0], odds_left)
        self._treated = chance_while_open(treated.clip(0, 1), odds_left)
        # The slope of `chance_while_open`: how much of an uplift a lead of this age has left.
        self._left = odds_left / np.maximum(1 - chances[0] * (1 - odds_left), 1e-9) ** 2
        self.wins = model.uplift(self._treated, self._untreated)
        # Among customers, the sale is to one who stays.
        sales = self._treated if direction > 0 else 1 - self._treated
        self._discounts, self._given_away = discounts, np.array(discounts)[:, None] * sales
        self.incomes = self.wins * leads.stakes - self._given_away

    def ranges(self, contacts: Contacts) -> tuple[Interval, Interval]:
        leads, predicted = contacts.leads, contacts.of(self._predicted)
        luck = self._design_effect * sum(rate * (1 - rate) for rate in self.rates(contacts))

        def total(stakes: Floats, variance: float = 0.0) -> Interval:
            variance += float(np.sum(stakes**2 * luck))
            exposed = stakes * self._left[leads]
            return self._record.forecast(contacts.arms, predicted, exposed, variance)

        doubt = self._leads.variance_of_stakes(leads, contacts.of(self.wins))
        # The control's chance is unsure at the whole stake, so the discount narrows nothing.
        gross, given_away = total(self._leads.stakes[leads], doubt), contacts.of(self._given_away)
        return total(np.ones(len(leads))), Interval(*(end - given_away.sum() for end in gross))

    def rates(self, contacts: Contacts) -> tuple[Floats, Floats]:
        return contacts.of(self._treated), self._untreated[contacts.leads]

    def columns(self, contacts: Contacts) -> dict[str, Floats | pl.Series]:
        return {
            "treatment": pl.Series(self.arm_names).gather(contacts.arms),
            "uplift": contacts.of(self.wins),
            "probability": self._untreated[contacts.leads],
        }

    def complete(self, figures: CampaignFigures, contacts: Contacts) -> None:
        wins = self._treatments.word_for_wins
        figures.counts_message = (
            f"This counts only the {wins} that a contact adds, as the test measured them."
        )
        for arm, discount in zip(figures.treatments or (), self._discounts, strict=True):
            arm.discount = discount
        figures.discount_spend = float(contacts.of(self._given_away).sum()) or None
        own = float(contacts.of(self._predicted) @ self._left[contacts.leads])
        promised = float(contacts.of(self.wins).sum())
        if abs(own - promised) > _NOTABLE_CORRECTION * abs(own):
            message = (
                f"By the model's own scores this list would add {own:,.1f} {wins}. Its uplifts "
                f"and totals were {'lowered' if promised < own else 'raised'} to what held-out "
                f"leads with such scores gained: {promised:,.1f}."
            )
            figures.notes.append(Note(code="forecast_corrected", message=message))
