"""What a user can ask of a campaign."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from app.engine.decisions.campaigns.figures import MeasuredAnyway, WinValues
from app.engine.decisions.valuation_terms import ValuationTerms
from app.engine.money.economics import Economics
from app.engine.roles.outcomes import Meaning
from app.engine.tables.filters import Condition, Value


@dataclass(frozen=True)
class Offer:
    """It keeps `save_rate` of those who would leave within `periods`."""

    save_rate: float
    offer_cost: float
    contact_cost: float
    periods: int | None = None


@dataclass(frozen=True, kw_only=True)
class RetentionTerms(Offer):
    valuation: ValuationTerms


@dataclass(frozen=True)
class OptOut:
    """Those with one of these values must not be contacted. None is a blank."""

    column: str
    values: Sequence[Value | None]


@dataclass(frozen=True)
class CampaignTerms:
    """It has `economics` or `retention`. Only `treatment_costs` can do without a contact cost.

    With `measured_anyway`, the `anyway_share` is that one, and as unsure as it.
    """

    economics: Economics | None = None
    where: Sequence[Condition] | None = None
    budget: float | None = None
    capacity: int | None = None
    capacity_by: str | None = None
    win_values: WinValues | None = None
    contribution_column: str | Literal[False] | None = None
    explore_fraction: float = 0.0
    holdout_fraction: float = 0.0
    keep: Sequence[str] = ()
    opt_outs: Sequence[OptOut] | None = None
    ignore_opt_outs: Sequence[str] = ()
    include_closed: bool = False
    anyway_share: float | None = None
    measured_anyway: MeasuredAnyway | None = None
    treatment_costs: Mapping[str, float] | None = None
    discount: float = 0.0
    treatment_discounts: Mapping[str, float] | None = None
    meaning: Meaning | None = None
    has_contact_cost: bool = True
    retention: RetentionTerms | None = None

    @property
    def contact_cost(self) -> float | None:
        return self.economics.contact_cost if self.economics and self.has_contact_cost else None
