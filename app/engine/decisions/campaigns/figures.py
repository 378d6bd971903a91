"""What a campaign promises."""

from typing import Literal, TypeAlias

from pydantic import Field

from app.engine.decisions.groups import Group
from app.engine.decisions.result import DecisionFigures, Described
from app.engine.money.lifetime import Period
from app.engine.roles.outcomes import Meaning

Counts: TypeAlias = Literal["all_wins", "added_wins"]
# Leads that bring no id of their own are given one under this name.
OWN_ID = "leadlift_id"


class Plan(Described):
    targeted: int
    """How many leads are contacted."""
    expected_conversions: float
    """How many wins that should bring, as `counts` counts them."""
    contact_spend: float
    """What contacting them costs."""
    expected_profit: float
    """What that should earn, after all costs."""


class ArmPlan(Plan):
    treatment: str
    """An arm of the model's test."""
    cost: float
    """What it costs for one lead."""
    discount: float = 0.0
    """What it takes off every sale."""


class OwnerPlan(Plan):
    owner: str | None
    """A value of `capacity_by`; null for a blank."""
    leads: int
    """How many of the leads are theirs."""


class GroupWinValue(Group):
    value: float
    """What a win from this group brings."""


class WinValues(Described):
    """What a win was taken to bring, by a valuation's new customer."""

    value: float
    """The average one."""
    value_sd: float
    """How unsure that is, as a standard deviation."""
    column: str | None
    """The column that `groups` go by."""
    groups: list[GroupWinValue]
    """The groups with customers enough for a value of their own."""


class Baselines(Described):
    everybody: Plan
    """Contacting every lead, whatever the limits, with the arm that is best for all."""
    random: Plan
    """Contacting as many leads as the campaign does, picked at random, with the arms that then
    earn most within the budget."""


class CampaignPoint(Described):
    contacted: int
    """How many leads are contacted, best first."""
    expected_profit: float
    """What they should earn."""


class CutOff(CampaignPoint):
    lead_profit: float | None
    """What the model expects from the last lead above the cut-off; null if there is none."""
    limited_by: Literal["profit", "budget", "capacity"]
    """Why the list ends here: no further lead pays, or a limit was reached."""


class Holdout(Described):
    leads: int
    """How many of the chosen leads are not to be contacted. They count in no total."""
    detectable_effect: float | None = None
    """The smallest difference in the share of wins that four in five such tests would show, at
    the 5% level. 0.01 is one point."""
    expected_effect: float | None = None
    """The difference that the promise rests on."""


class MeasuredAnyway(Described):
    """What the control groups of the model's earlier campaigns showed."""

    share: float
    """The share of contacted leads' wins that would have come without a contact."""
    error: float
    """Its standard error for a further campaign."""
    win_rate: float
    """The share of those campaigns' contacted leads who won."""
    campaigns: int
    """How many campaigns had a control group and mature results."""
    control_leads: int
    """How many leads their control groups had."""
    level: float = 1.0
    """The wins of this version's contacted leads over those that its scores promised. The chances
    are multiplied by it. It is 1 unless they differed by more than chance explains."""
    level_error: float = 0.0
    """Its standard error for a further campaign."""


class RetentionFigures(Described):
    period: Period
    """The valuation's period."""
    periods: int
    """How many of them the offer covers."""
    break_even_save_rate: float | None
    """The save rate at which this list earns nothing; with an empty list, at which the first
    customer would pay. Null if not even saving everybody would."""
    expected_leavers: float
    """How many on the list would leave within those periods without the offer."""
    offer_spend: float
    """What the offers that are taken should cost, also for those who would have stayed. It is in
    `expected_profit`, and not in `contact_spend` or the budget."""
    paid_anyway: float
    """What the saved customers would have brought before leaving. No profit counts it."""
    wins_back: bool = False
    """True for an order log. Its leavers are those who would not buy unasked within the
    periods, and the outcome is a purchase in them."""


class Wait(Described):
    """How long after a contact its outcome comes."""

    days: list[float]
    """Days since the contact, for `shares`."""
    shares: list[float]
    """The share of all outcomes that has come by then."""
    measured: bool
    """True for the model's sales cycle. False for a set time, such as an offer's periods."""


class CampaignOutcome(Described):
    """How the campaign's results are read. It outlives the model."""

    id_column: str | None
    """The column by which leads are matched."""
    column: str
    """The model's outcome."""
    positive: list[str | None]
    """Its values that count as yes."""
    negative: list[str | None]
    """Its values that count as no."""
    meaning: Meaning
    """Whether yes is a `win` or a departure, `churn`."""
    wait: Wait | None = None


class CampaignFigures(DecisionFigures):
    counts: Counts | None = None
    """`all_wins` of the contacted leads, or only the `added_wins` that would not have come anyway.
    For a retention offer, a win is a saved customer."""
    counts_message: str | None = None
    """What that means, in words."""
    anyway_share: float | None = None
    """The share of wins that was taken to come without a contact: yours, or the measured one."""
    measured_anyway: MeasuredAnyway | None = None
    """Where that share comes from, if the request gave none."""
    break_even_anyway_share: float | None = None
    """If this share of the list's wins would come without a contact, it earns nothing."""
    suggested_holdout_fraction: float | None = None
    """A control group that would measure what the contact adds, if none has and the list is long
    enough."""
    discount_spend: float | None = None
    """What discounts should cost, also on sales that would have come anyway. It is in
    `expected_profit`, and not in `contact_spend` or the budget."""
    leads: int | None = None
    """How many leads could be contacted: the rows, less those `skipped`."""
    targeted: int | None = None
    """How many are on the contact list, the random sample included."""
    explored: int | None = None
    """How many of those are the random sample."""
    target_fraction: float | None = None
    """`targeted` as a share of `leads`."""
    expected_conversions: float | None = None
    """How many wins the list should bring, as `counts` counts them."""
    expected_conversions_low: float | None = None
    """The low end of the 95% range of conversions."""
    expected_conversions_high: float | None = None
    """The high end of the 95% range of conversions."""
    contact_spend: float | None = None
    """What contacting the list costs."""
    expected_profit: float | None = None
    """What the list should earn, after all costs."""
    expected_profit_low: float | None = None
    """The low end of the 95% range of profit, which allows for luck and for the model's error."""
    expected_profit_high: float | None = None
    """The high end of the 95% range of profit."""
    treatments: list[ArmPlan] | None = None
    """With an uplift model: the list's totals by arm."""
    owners: list[OwnerPlan] | None = None
    """With `capacity_by`: the list's totals for each of its values, those with most leads first."""
    win_values: WinValues | None = None
    retention: RetentionFigures | None = None
    """With a retention offer: what it rests on."""
    holdout: Holdout | None = None
    """With `holdout_fraction`: the control group."""
    outcome: CampaignOutcome | None = None
    baselines: Baselines | None = None
    """What you would get without the model."""
    cut_off: CutOff | None = None
    """Where the best leads end. The random sample comes on top, and a control group comes off."""
    curve: list[CampaignPoint] = Field(default_factory=list)
    """Profit by the number of leads contacted, at about 100 points and at the cut-off."""
