"""What training reports about a model, as the API gives it."""

import math
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BaseModel, Field

from app.engine.roles.outcomes import Meaning
from app.engine.roles.role import Role
from app.engine.stats.maximum_likelihood import Method
from app.engine.stats.measures import Interval
from app.engine.tables.selection import RowSelection
from app.engine.training.findings import Reconciliation, SalesCycle
from app.errors import FINDING, Note

ValidationMethod: TypeAlias = Literal["out_of_fold", "hold_out", "newest_rows", "other_dataset"]
SegmentDesign: TypeAlias = Literal["pooled", "dummies", "separate"]
Figure: TypeAlias = Annotated[
    float | None, AfterValidator(lambda x: x if x is not None and math.isfinite(x) else None)
]


def optional(description: str) -> Any:
    """A field that is null where it does not apply."""
    return Field(None, description=description)


class LeftOut(BaseModel):
    column: str = Field(description="A column that the model does not use.")
    reason: str = Field(description="Such as `leakage`, `identifier`, `constant` or `redundant`.")
    message: str = Field(description="The reason in words, with the evidence.")
    finding: str | None = Field(None, description=FINDING, exclude_if=lambda text: text is None)


class RowsLeftOut(BaseModel):
    reason: str = Field(description="Such as `where`, `blank_outcome`, `open` or `immature`.")
    rows: int = Field(description="How many rows were left out for this reason.")
    message: str = Field(description="The reason in words.")

    @classmethod
    def of(cls, selection: RowSelection) -> list["RowsLeftOut"]:
        causes = [("where", selection.filtered_out, "they do not pass the filter")]
        causes += [(each.reason, len(each.rows), each.why) for each in selection.exclusions]
        return [
            cls(
                reason=reason,
                rows=rows,
                message=f"{rows:,} {'row was' if rows == 1 else 'rows were'} left out: {why}.",
            )
            for reason, rows, why in causes
            if rows
        ]


class Coefficient(BaseModel):
    term: str = Field(
        description="`source=web` is a level against the commonest one. `age@40` is the height of "
        "a tuned curve at that value."
    )
    estimate: float = Field(description="What one more unit adds to the score. Above 0 helps.")
    std_error: Figure = optional("How far the estimate may be off. Null once tuning chose it.")
    p_value: Figure = optional("The chance of so large an estimate if the term did not matter.")
    ci_low: Figure = optional("The low end of the 95% interval.")
    ci_high: Figure = optional("The high end of the 95% interval.")
    odds_ratio: Figure = optional("What one more unit multiplies the odds by, in a logit.")


class Statistics(BaseModel):
    """How well the model fits the rows that it learnt from. Judge it by `validation`."""

    log_likelihood: Figure = Field(description="Higher is a closer fit.")
    aic: Figure = Field(description="Fit, with a charge for each term. Lower is better.")
    bic: Figure = Field(description="Like AIC, with a heavier charge.")
    parameters: float = Field(description="The number of coefficients, less what shrinkage took.")
    pseudo_r2: Figure = optional("McFadden's: 0 is no better than the average, 1 is perfect.")
    r2: Figure = optional("The share of the amount's variation that a linear model explains.")


class Decile(BaseModel):
    decile: int = Field(description="1 is the best-scored tenth of the leads.")
    rows: float = Field(description="How many leads are in it.")
    predicted: float = Field(description="The mean probability or prediction.")
    actual: float = Field(description="The share that really converted, or the mean amount.")
    lift: Figure = Field(description="`actual` as a multiple of that of all leads.")
    cumulative_lift: Figure = Field(description="The lift of this tenth and the better ones.")
    cumulative_gain: Figure = Field(description="The share of all wins reached so far.")


class Calibration(BaseModel):
    """Whether the probabilities can be taken at their word."""

    predicted: float = Field(description="The mean probability or prediction.")
    actual: float = Field(description="The share that really converted, or the mean amount.")
    slope: Figure = optional("1 is right. Below 1, the scores are too sure of themselves.")
    error: float = Field(description="The mean gap between predicted and actual over the tenths.")


class AverageEffect(BaseModel):
    treatment: str = Field(description="An arm of the test.")
    effect: float = Field(
        description="What it adds to the chance of a win, or takes from the risk of leaving, on "
        "average. 0.01 is one point."
    )
    low: float = Field(description="The low end of its 95% interval.")
    high: float = Field(description="The high end of its 95% interval.")


class UpliftPoint(BaseModel):
    fraction: float = Field(description="The share of the leads that is treated, best first.")
    added: float = Field(description="The wins that this adds for every 1,000 leads on the list.")
    added_by_chance_of_a_win: float = Field(description="The same for an ordinary ranking.")


class UpliftValidation(BaseModel):
    """Each held-out lead is given its best arm. Areas and gains are wins for every 1,000 leads."""

    area: float = Field(description="Between the uplift curve and the line of a random choice.")
    area_low: float = Field(description="The low end of the area's 95% interval.")
    area_high: float = Field(description="The high end of the area's 95% interval.")
    area_by_chance_of_a_win: float = Field(
        description="The area if leads are ranked as an ordinary model would: by their chance of "
        "the outcome, treated or not."
    )
    effects: list[AverageEffect] = Field(description="What each arm does for the average lead.")
    gain: float = Field(
        description="What treating just those with an uplift above 0 adds to the best plan that "
        "needs no model: one arm for everybody, or nobody."
    )
    gain_low: float = Field(description="The low end of the gain's 95% interval.")
    gain_high: float = Field(description="The high end of the gain's 95% interval.")
    curve: list[UpliftPoint] = Field(description="The uplift curve, in steps of a twentieth.")


class Validation(BaseModel):
    """How the model did on leads that it had not seen."""

    method: ValidationMethod = Field(
        description="Which rows were held out: each fifth in turn, one random part, the newest, "
        "or another data set."
    )
    rows: float = Field(description="How many leads were judged.")
    verdict: str = Field(description="What the figures mean, in words.")
    auc: Figure = optional("The chance that a winner outscores a loser. 0.5 is a coin toss.")
    auc_low: Figure = optional("The low end of the AUC's 95% interval.")
    auc_high: Figure = optional("The high end of the AUC's 95% interval.")
    log_loss: Figure = optional("The mean surprise at the outcomes. Lower is better.")
    brier: Figure = optional("The mean squared error of the probabilities. Lower is better.")
    rmse: Figure = optional("A linear model's root mean squared error.")
    mae: Figure = optional("A linear model's mean absolute error.")
    r2: Figure = optional("The share of the variation that a linear model predicted.")
    deciles: list[Decile] = Field(description="The leads in tenths, best first.")
    calibration: Calibration
    expected_profit_per_lead: Figure = optional("With `economics`: what targeting should earn.")
    expected_profit_low: Figure = optional("The low end of that profit's 95% interval.")
    expected_profit_high: Figure = optional("The high end of that profit's 95% interval.")
    uplift: UpliftValidation | None = None

    def add_profit(self, profit: Interval) -> None:
        self.expected_profit_per_lead, self.expected_profit_low, self.expected_profit_high = profit
        self.verdict += (
            f" At your costs, targeting {'should' if profit.low > 0 else 'is not shown to'} pay: "
            f"the estimated profit is {profit.value:,.2f} for each lead on the list, contacted or "
            f"not (likely range {profit.low:,.2f} to {profit.high:,.2f})."
        )

    @property
    def ranks_by_chance(self) -> bool:
        """Whether the interval of its ranking reaches that of a coin toss."""
        if self.uplift:
            return self.uplift.area_low <= 0
        return self.auc_low is not None and self.auc_low <= 0.5

    @property
    def is_unreliable(self) -> bool:
        return self.ranks_by_chance or (self.r2 is not None and self.r2 <= 0)


class SegmentFigures(BaseModel):
    value: str = Field(description="The segment.")
    rows: int = Field(description="How many rows it has.")
    own_model: bool = Field(description="False for a thin segment, which the pooled model scores.")
    coefficients: list[Coefficient] = Field([], description="Those of its own model, if any.")
    statistics: Statistics | None = None


class Alternative(Statistics):
    held_out_loss: Figure = Field(description="Held-out log loss, or mean squared error.")


class SegmentComparison(BaseModel):
    """One model for all, one with a term for each segment, and one for each segment."""

    pooled: Alternative
    dummies: Alternative
    separate: Alternative
    p_value: Figure = Field(description="Small if the columns act differently between segments.")
    dummies_p_value: Figure = Field(description="Small if the segments' levels differ.")
    recommended: SegmentDesign = Field(
        description="The richest that both the test and the held-out rows support."
    )


class Driver(BaseModel):
    column: str = Field(description="A column of the model.")
    share: float = Field(description="Its share of the variation in the scores.")


class Figures(BaseModel):
    """All null or empty until the version is ready."""

    method: Method | None = optional(
        "`mle` is maximum likelihood, `firth` its remedy for a group with only one outcome, "
        "`ridge` a fit with shrinkage and `ols` least squares."
    )
    rows_used: int | None = optional("How many rows the model learnt from.")
    rows_left_out: list[RowsLeftOut] = Field([], description="The other rows, by reason.")
    positive: list[str | None] = Field([], description="The outcome values that count as yes.")
    negative: list[str | None] = Field([], description="The outcome values that count as no.")
    meaning: Meaning | None = optional("Whether yes is a `win` or a departure, `churn`.")
    study: list[Note] = Field([], description="What was settled before fitting, in words.")
    roles: list[Role] = Field([], description="What columns were taken for, and why.")
    reconciliations: list[Reconciliation] = Field([], description="The model against plain counts.")
    group_column: str | None = optional("The column whose rows belong together, if any.")
    date_column: str | None = optional("The column that says when each lead came in, if any.")
    close_column: str | None = optional("The column that says when the outcome came, if any.")
    sales_cycle: SalesCycle | None = None
    base_rate: Figure = optional("The share of yes in the rows used, or the mean amount.")
    id_column: str | None = optional("The column that is returned with each score.")
    features: list[str] = Field([], description="The columns that a lead needs for a score.")
    left_out: list[LeftOut] = Field([], description="The columns that it does not use, and why.")
    drivers: list[Driver] = Field([], description="The columns that move the scores, most first.")
    coefficients: list[Coefficient] = Field([], description="The equation, in your data's units.")
    statistics: Statistics | None = None
    validation: Validation | None = None
    segments: list[SegmentFigures] | None = optional("With `segment_by`, largest first.")
    segment_comparison: SegmentComparison | None = None
    notes: list[Note] = Field([], description="What the service decided or noticed.")
