"""The console's own words for the API's fields, and for what to do about a finding."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

from markupsafe import Markup
from pydantic import BaseModel

from app.api.datasets.tables import Dataset
from app.api.decisions.tables import Decision
from app.api.reports.pages import finding
from app.engine.explaining.number_formats import counted, number
from app.engine.tables.table import Column
from app.errors import Question

LABELS = {
    "acquisition_cost": "Cost of winning a customer",
    "active_days": "Only those active in the last",
    "after_days": "Days after each lead came in",
    "amount_column": "Amount",
    "annual_discount_rate": "Discount a year",
    "anyway_share": "Wins that would come anyway",
    "as_of": "As of",
    "budget": "Budget",
    "cancelled_statuses": "Statuses of orders that do not count",
    "capacity": "Most contacts",
    "churn_window": "Time that the outcome covers",
    "close_column": "Date of the outcome",
    "commission": "Partners' commission",
    "contacted_on": "Day of the contact",
    "contact_cost": "Cost of a contact",
    "contribution": "Value of a win",
    "contribution_column": "Each lead's own value",
    "contribution_sd": "Give or take",
    "control": "Group that got nothing",
    "cost_column": "Cost to serve",
    "dataset_id": "File",
    "crm": "Kind",
    "date_column": "Date",
    "date_order": "Order of dates",
    "decimal": "Decimal mark",
    "direct_selling": "Sales that your own team closes",
    "discount": "Discount on each sale",
    "economics": "Value and cost",
    "encoding": "Encoding",
    "escape": "Quotes inside a cell",
    "events": "Activity log",
    "every_minutes": "Run it",
    "exclude": "Would you know this when a lead comes in?",
    "explore_fraction": "Extra leads at random",
    "features": "What the model may use",
    "field_prefix": "How the score fields' names begin",
    "fields": "Fields",
    "fit": "Shape",
    "group_column": "Account",
    "guest_ids": "Ids that stand for no one customer",
    "header_row": "Row with the column names",
    "holdout_fraction": "Control group",
    "horizon": "Periods to look ahead",
    "id_column": "Id",
    "ignore_opt_outs": "Opt-outs that do not apply",
    "include_closed": "Past leads",
    "joins": "Table with more details",
    "keep": "Columns that you vouch for",
    "key": "Its column to match on",
    "kind": "Kind of model",
    "leavers_within": "Leavers in the file",
    "margin": "Margin",
    "maturity_days": "Days to reach an outcome",
    "meaning": "What yes means",
    "missing_means_no": "Leads with no outcome in the file",
    "name": "Name",
    "negative": "Values that mean no",
    "new_dataset_id": "Leads waiting for a score",
    "object": "Records",
    "offer_cost": "Cost of the offer",
    "order_value": "Value of a purchase",
    "outcome": "Outcome",
    "outcome_column": "Outcome",
    "own_key": "The leads' column to match on",
    "period": "Period",
    "periods": "Periods that the offer lasts",
    "population_rate": "True share of yes",
    "positive": "Values that mean yes",
    "query": "Query",
    "reactivation_probability": "Chance of coming back",
    "retrain_every_days": "Retrain",
    "sales_cost": "Cost of closing a sale",
    "save_rate": "Save rate",
    "second_stage": "Amount of a win",
    "segment_by": "Segments",
    "separator": "Separator",
    "sheet": "Sheet",
    "start_column": "When each lead came in",
    "strata": "Groups within which the lots were drawn",
    "table": "Table",
    "target": "Outcome",
    "tenure_column": "Time as a customer",
    "tenure_unit": "Unit of that time",
    "time_column": "When it happened",
    "treatment_column": "Test groups",
    "type_column": "Kind of event",
    "value_column": "Revenue",
    "weight_column": "Leads in each row",
    "where": "Only some rows",
    "within_days": "Within",
    "write_to": "Table for the scores",
}
VALUE_LABELS: dict[object, str] = {
    True: "Yes",
    False: "There is none",
    "win": "Something that you want, such as a win",
    "churn": "A loss, such as a customer leaving",
}
CONNECTION_KINDS = {
    "postgresql": "Postgres",
    "mysql": "MySQL or MariaDB",
    "hubspot": "HubSpot",
    "salesforce": "Salesforce",
}
FOUND = "Find it for me"
# What to do here about a finding, by its code. Programs are told by the finding's own remedy.
_ADVICE = {
    "leakage": "If you would know it beforehand, train again and leave it ticked.",
    "dominant_column": "To do so, press “Train again” and untick it.",
    "leads_not_worked": "For yes, keep only those rows under “Only rows where”. For no, untick it.",
    "last_value_suspected": "Untick one that can change, and vouch for one that is fixed.",
    "no_effect": "To use it, train again and vouch for it under “More options”.",
    "not_live": "You can make it live below.",
    "column_taken_back": "“Train again” on that version starts from its settings.",
    "opted_out": "If that is for another channel, set the column aside under “More options”.",
    "one_column": "Upload it again, and give its “Separator” under “How to read them”.",
    "encoding_assumed": "Then upload it again, and give its “Encoding” under “How to read them”.",
    "no_opt_outs": "If one does, make the list again with a filter on it.",
}
_MINUTES_IN = {"week": 7 * 24 * 60, "day": 24 * 60, "hour": 60, "minute": 1}
_MINUTE = timedelta(minutes=1)
_EXAMPLES, _LONGEST_EXAMPLE = 3, 30


def with_advice(said: Mapping[str, Any] | BaseModel) -> Markup:
    """A note, a refusal or the like, as the console tells it."""
    parts = dict(said)
    advice = _ADVICE.get(parts.get("code") or parts.get("reason") or "")
    return finding(parts) + f" {advice}" if advice and parts.get("finding") else finding(parts)


def as_asked(question: Question) -> str:
    return " ".join(filter(None, (question["text"], _ADVICE.get(question["code"]))))


def interval(minutes: int) -> str:
    unit, size = next(each for each in _MINUTES_IN.items() if minutes % each[1] == 0)
    return f"every {unit if minutes == size else counted(minutes // size, unit)}"


def contents(column: Column) -> str:
    """What a column holds, in a few words."""
    if not column.distinct:
        return "Empty"
    if column.type == "number":
        return f"Numbers from {_as_in_a_file(column.minimum)} to {_as_in_a_file(column.maximum)}"
    if column.type == "date":
        span = column.earliest and column.latest
        return f"Dates from {column.earliest!s:.10} to {column.latest!s:.10}" if span else "Dates"
    if column.type == "boolean":
        return "Yes or no"
    examples = [each.value[:_LONGEST_EXAMPLE] for each in column.commonest[:_EXAMPLES]]
    found = counted(column.distinct, "value" if column.type == "category" else "different text")
    more = ", …" if column.distinct > len(examples) else ""
    return f"{found}: {', '.join(examples)}{more}" if examples else found


def moment(time: datetime, *, seconds: bool = False) -> str:
    return f"{time.day} {time:%b %Y, %H:%M{':%S' * seconds}} UTC"


def moment_among(one: Dataset | Decision, others: Iterable[Dataset | Decision]) -> str:
    """When it was made: to the second, if another of its name was made in the same minute."""
    time = one.created_at
    minute = time.replace(second=0, microsecond=0)
    is_twin = (
        each is not one and each.title == one.title and minute <= each.created_at < minute + _MINUTE
        for each in others
    )
    return moment(time, seconds=any(is_twin))


def _as_in_a_file(value: float | None) -> str:
    """With no thousands separator, since it may be a year, an id or a postcode."""
    return number(value).replace(",", "")
