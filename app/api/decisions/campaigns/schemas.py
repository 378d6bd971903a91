from dataclasses import fields
from datetime import date, datetime
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from app.api.decisions.examples import CAMPAIGNS
from app.api.decisions.schemas import DecisionAnswer, DecisionRequest
from app.api.economics import Amount, EconomicsInput
from app.engine.decisions.campaigns.figures import CampaignFigures, MeasuredAnyway, WinValues
from app.engine.decisions.campaigns.matching import ResultTerms
from app.engine.decisions.campaigns.results_figures import ResultFigures
from app.engine.decisions.campaigns.terms import CampaignTerms, Offer, OptOut, RetentionTerms
from app.engine.decisions.valuation_terms import ValuationTerms
from app.engine.explaining.number_formats import counted, money, number, percent
from app.engine.money.economics import Economics
from app.engine.roles.outcomes import Meaning
from app.engine.tables.filters import MOST_CONDITIONS, Value
from app.engine.training.specification import Name, Names, OutcomeValues
from app.platform.schemas import Answer, RequestBody
from app.platform.web.examples import shown_as_first

# Monthly offers for over a century, and few enough to work out one by one.
_MOST_OFFER_PERIODS = 1200
_OF_A_SALE = (
    "economics",
    "treatment_costs",
    "treatment_discounts",
    "anyway_share",
    "contribution_column",
    "contribution_from",
)


class CampaignEconomics(EconomicsInput):
    contribution: Amount | None = Field(  # type: ignore[assignment]
        None,
        description="What a new customer brings on average, before the costs below: the margin on "
        "a sale, or a lifetime value. Required unless there is a `contribution_from`.",
    )
    contact_cost: Amount | None = Field(  # type: ignore[assignment]
        None,
        description="The cost of contacting one lead, won or not. Required unless "
        "`treatment_costs` names every arm.",
    )

    discount: Amount = Field(
        0,
        description="What comes off every sale to a contacted lead, also one that would have come "
        "anyway. Give `contribution` before it.",
    )

    def to_economics(self, win_values: WinValues | None = None) -> Economics:
        stated = self.model_dump(exclude={"discount"})
        if win_values:
            stated |= {"contribution": win_values.value, "contribution_sd": win_values.value_sd}
        return Economics(**{**stated, "contact_cost": self.contact_cost or 0.0})


class ContributionFrom(RequestBody):
    valuation_id: str
    """A valuation with a `new_customer`. If it has a `group_by`, each lead gets its group's."""
    margin: Annotated[float, Field(gt=0, le=1)] | None = None
    """The share of that value which is left after costs. You are asked for it if the valuation
    took no cost off."""


class OptOutInput(RequestBody):
    column: Name
    """A column of the list."""
    values: Annotated[list[Value | None], Field(max_length=1000, fail_fast=True)]
    """Those with one of these values must not be contacted. null stands for a blank, and
    `(any date)` for every date. With none, the column stops nobody."""


class RetentionInput(RequestBody):
    valuation_id: str
    """The valuation that says what each customer is worth."""
    save_rate: Annotated[float, Field(ge=0, le=1)]
    """The share of would-be leavers whom the offer keeps, as a fraction. With an order log: the
    share of those who would not buy unasked whom it brings to buy."""
    offer_cost: Amount
    """What the offer costs for each customer who takes it. All who stay do."""
    contact_cost: Amount
    """The cost of contacting one customer."""
    periods: Annotated[int, Field(ge=1, le=_MOST_OFFER_PERIODS)] | None = None
    """For how many of the valuation's periods the offer keeps a customer. Omitted: its
    `churn_window`, or 1 for a tenure model. For an order log, the time in which a customer can
    take the offer, by default a quarter."""

    def offer(self) -> Offer:
        return Offer(self.save_rate, self.offer_cost, self.contact_cost, self.periods)


class CampaignRequest(DecisionRequest):
    model_config = shown_as_first(CAMPAIGNS)

    model: str = ""
    """A model's name for its live version, or `name@3` for one version. With `retention` it can be
    left out, for that of the valuation."""
    dataset_id: str = ""
    """The data set that holds the people, one a row. So too with `retention`."""
    economics: CampaignEconomics | None = None
    """What a contact costs and what a conversion brings."""
    retention: RetentionInput | None = None
    """An offer to customers who may leave, in place of `economics`."""
    treatment_costs: Annotated[dict[str, Amount], Field(max_length=100)] | None = None
    """With an uplift model: what each arm costs for one lead, in place of one contact cost."""
    treatment_discounts: Annotated[dict[str, Amount], Field(max_length=100)] | None = None
    """With an uplift model: what each arm takes off a sale, in place of `economics.discount`."""
    anyway_share: Annotated[float, Field(ge=0, le=1)] | None = None
    """The share of contacted leads' wins that would come without a contact, and do not count.
    Omitted: the share that the control groups of the model's earlier campaigns measured, if any."""
    holdout_fraction: Annotated[float, Field(ge=0, lt=1)] = 0
    """The share of the chosen leads to leave alone, as a control group for the results."""
    budget: Amount | None = None
    """The most to spend on contacts. Sales costs, commission and offers are not counted in it."""
    capacity: Annotated[int, Field(ge=0, le=10**12)] | None = None
    """The most leads that your team can contact."""
    capacity_by: Name | None = None
    """A column, such as the owner. `capacity` then holds for each of its values."""
    contribution_from: ContributionFrom | None = None
    """Take what a win brings from a valuation, in place of `economics.contribution`."""
    contribution_column: str | Literal[False] | None = None
    """A column with each lead's own contribution, or `value_if_won` for the amount that a
    two-stage model predicts. Where it is blank, `economics.contribution` stands in. False says
    that all wins are worth the same."""
    explore_fraction: Annotated[float, Field(ge=0, lt=1)] = 0
    """The share of the contact list to draw at random from below the cut-off, so that the next
    model also learns about leads that this one dislikes. 0.05 is 5%."""
    keep: Names = Field([])
    """Columns whose shift on this list is real, and no sign that they are filled in later."""
    opt_outs: Annotated[list[OptOutInput], Field(max_length=MOST_CONDITIONS)] | None = None
    """Who must not be contacted. Other columns that may concern consent are still obeyed, or
    asked about."""
    meaning: Meaning | None = None
    """Whether the model's yes is a `win` or a departure, `churn`. Give it when you are asked."""
    ignore_opt_outs: Names = Field([])
    """Opt-out columns that do not apply to this channel, such as "Do Not Call" for an e-mail."""
    include_closed: bool = False
    """Also consider leads that are won or lost, or that the model learnt from: for a repeat
    mailing to the same people, or a trial on past leads."""

    @model_validator(mode="after")
    def _is_one_kind_of_campaign(self) -> Self:
        if self.capacity_by and self.capacity is None:
            raise ValueError("`capacity_by` needs a `capacity`")
        if self.retention:
            for name in _OF_A_SALE:
                if getattr(self, name) is not None:
                    raise ValueError(f"`retention` cannot be combined with `{name}`")
        elif not (self.model and self.dataset_id and self.economics):
            raise ValueError("give `model`, `dataset_id` and `economics`, or else `retention`")
        elif (self.economics.contribution is None) == (self.contribution_from is None):
            raise ValueError("give one of `economics.contribution` and `contribution_from`")
        elif self.economics.contact_cost is None and not self.treatment_costs:
            raise ValueError("`economics` need a `contact_cost`")
        return self

    def deal(self, win_values: WinValues | None) -> Economics | Offer:
        if self.retention:
            return self.retention.offer()
        assert self.economics is not None
        return self.economics.to_economics(win_values)

    def terms(
        self,
        valuation: ValuationTerms | None = None,
        win_values: WinValues | None = None,
        measured: MeasuredAnyway | None = None,
    ) -> CampaignTerms:
        """`valuation` is for `retention`, and `win_values` are for `contribution_from`."""
        stated = {field.name: getattr(self, field.name, None) for field in fields(CampaignTerms)}
        stated["opt_outs"] = [OptOut(each.column, each.values) for each in self.opt_outs or ()]
        stated["win_values"] = win_values
        stated["discount"] = self.economics.discount if self.economics else 0.0
        if measured:
            stated |= {"anyway_share": measured.share, "measured_anyway": measured}
        if self.economics:
            stated["economics"] = self.economics.to_economics(win_values)
            stated["has_contact_cost"] = self.economics.contact_cost is not None
        if self.retention and valuation:
            stated["retention"] = RetentionTerms(
                **vars(self.retention.offer()), valuation=valuation
            )
        return CampaignTerms(**stated)  # type: ignore[arg-type]


class OutcomeFile(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"dataset_id": "demo-outcomes"}]})

    dataset_id: str
    """The leads' ids with their outcomes. For a campaign, the control group's are needed too. For a
    model of an order log, the next export of orders will do."""
    outcome_column: Name | None = None
    """The column with the outcome. Omitted: the one that the model learnt."""
    id_column: Name | None = None
    """The column with the ids. Omitted: the model's id column."""
    positive: OutcomeValues | None = None
    """The values that count as yes. Omitted: the model's, or the obvious ones."""
    negative: OutcomeValues | None = None
    """The values that count as no; null stands for a blank."""
    meaning: Meaning | None = None
    """What `positive` says in this file: a `win`, which for a customer is to stay, or `churn`.
    Omitted: as the model learnt it, or as the words say. Otherwise you are asked."""
    missing_means_no: bool | None = None
    """True if the file marks only those with a yes, as an export of won deals does. The others are
    absent from it, or blank."""


class ResultsRequest(OutcomeFile):
    contacted_on: date | None = None
    """When the leads were contacted. Omitted: the day on which the campaign was made."""
    as_of: date | None = None
    """When the outcomes were read. Omitted: today."""

    def terms(self) -> ResultTerms:
        return ResultTerms(**self.model_dump(exclude={"dataset_id"}))


class _VerdictFirst(Answer):
    verdict: str


class ResultsAnswer(ResultFigures, _VerdictFirst):
    dataset_id: str
    """A data set of the leads as they stood, with their group and their outcome. It takes the place
    of the one from earlier results."""
    training: dict[str, str]
    """With a `name`, the request that trains a model on it: with a control group, of uplift."""
    created_at: datetime
    """When the results were worked out."""
    request: ResultsRequest
    """What was asked for."""


class CampaignAnswer(CampaignFigures, DecisionAnswer):
    """The figures are null until `status` is `ready`."""

    subject = "campaign"

    results: ResultsAnswer | None = None
    """The latest results, once outcomes have been sent."""
    request: CampaignRequest
    """What was asked for."""

    @property
    def who(self) -> str:
        of_churn = self.retention or (self.outcome and self.outcome.meaning == "churn")
        return "customer" if of_churn else "lead"

    @property
    def headline(self) -> str:
        if not (self.targeted and self.leads and self.expected_profit is not None):
            return "Contact nobody."
        result = "loss" if self.expected_profit < 0 else "profit"
        said = (
            f"Contact {number(self.targeted)} of {counted(self.leads, self.who)}, for an expected "
            f"{result} of {money(abs(self.expected_profit))}."
        )
        if (
            self.counts == "all_wins"
            and (share := self.break_even_anyway_share)
            and self.contact_spend
        ):
            return f"{said} It stops paying if {percent(share)} of its wins would come anyway."
        return said

    @property
    def risk_of_loss(self) -> str | None:
        may_lose = self.targeted and (self.expected_profit_low or 0) < 0
        return "The range includes a loss, so this campaign may not pay." if may_lose else None

    @model_validator(mode="after")
    def _sum_up(self) -> Self:
        if self.targeted is not None:
            counts = self.counts_message if self.targeted or self.measured_anyway else None
            self.verdict = " ".join(filter(None, (self.headline, self.risk_of_loss, counts)))
        return self
