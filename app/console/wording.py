"""The API's names and messages, in the words of the forms."""

import re
from collections.abc import Mapping

from app.engine.explaining.numbers import counted, number
from app.engine.tables.table import Column

# A message that names one of the API's fields names the same thing as the form does.
LABELS = {
    "acquisition_cost": "Cost of winning a customer",
    "active_days": "Only those active in the last",
    "after_days": "Days after each lead came in",
    "amount_column": "Amount",
    "annual_discount_rate": "Discount a year",
    "anyway_share": "Wins that would come anyway",
    "as_of": "As of",
    "budget": "Budget",
    "capacity": "Most contacts",
    "churn_window": "Time that the outcome covers",
    "close_column": "Date of the outcome",
    "commission": "Partners' commission",
    "contact_cost": "Cost of a contact",
    "contribution": "Value of a win",
    "contribution_column": "Each lead's own value",
    "contribution_sd": "Give or take",
    "control": "Group that got nothing",
    "cost_column": "Cost to serve",
    "dataset_id": "File",
    "date_column": "Date",
    "date_order": "Order of dates",
    "decimal": "Decimal mark",
    "direct_selling": "Sales that your own team closes",
    "economics": "Value and cost",
    "encoding": "Encoding",
    "escape": "Quotes inside a cell",
    "events": "Activity log",
    "exclude": "Would you know this when a lead comes in?",
    "explore_fraction": "Extra leads at random",
    "features": "What the model may use",
    "fit": "Shape",
    "group_column": "Account",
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
    "missing_means_no": "Leads missing from the file",
    "name": "Name",
    "negative": "Values that mean no",
    "new_dataset_id": "Leads waiting for a score",
    "offer_cost": "Cost of the offer",
    "order_value": "Value of a purchase",
    "outcome": "Outcome",
    "outcome_column": "Outcome",
    "own_key": "The leads' column to match on",
    "period": "Period",
    "periods": "Periods that the offer lasts",
    "population_rate": "True share of yes",
    "positive": "Values that mean yes",
    "reactivation_probability": "Chance of coming back",
    "sales_cost": "Cost of closing a sale",
    "save_rate": "Save rate",
    "second_stage": "Amount of a win",
    "segment_by": "Segments",
    "separator": "Separator",
    "sheet": "Sheet",
    "start_column": "When each lead came in",
    "target": "Outcome",
    "tenure_column": "Time as a customer",
    "tenure_unit": "Unit of that time",
    "time_column": "When it happened",
    "treatment_column": "Test groups",
    "treatment_costs": "Cost of each treatment",
    "type_column": "Kind of event",
    "value_column": "Revenue",
    "weight_column": "Leads in each row",
    "where": "Only some rows",
    "within_days": "Within",
}
VALUE_LABELS = {"false": "There is none", "win": "A win", "churn": "That the customer left"}
FOUND = "Find it for me"

NAMED_FIELD = re.compile(r"`([a-z_]+)(?:: [a-z]+)?`")
_SENTENCE_END = re.compile(r"(?<=[.?])\s+(?=[A-Z`'])")
# The console has a button or a field for what these tell a program to send.
_FOR_PROGRAMS = re.compile(r'\b(GET|POST|PUT) /v1/|"(like|negative)": ')
_SAMPLE_CONDITION = re.compile(r': \{"column".*\}')
_SETTING = re.compile(r"\b(?P<verb>[Ss]end|use) `(?P<name>[a-z_]+): (?P<value>[a-z]+)`")
_IN_BACKTICKS = re.compile(r"`([a-z_.: ]+)(?:\[\d+\])?`")
_PHRASES = {
    "use `kind: linear`": "ask “How much?”",
    "or to false": "or to “There is none”",
    ', or "" for a blank': "",
}
_EXAMPLES, _LONGEST_EXAMPLE = 3, 30


def in_plain_words(message: str, own_labels: Mapping[str, str] | None = None) -> str:
    """`own_labels` are those of the fields that stand beside the message."""
    labels = LABELS | dict(own_labels or {})
    sentences = _SENTENCE_END.split(_SAMPLE_CONDITION.sub("", message))
    kept = " ".join(each for each in sentences if not _FOR_PROGRAMS.search(each)) or message
    for phrase, plain in _PHRASES.items():
        kept = kept.replace(phrase, plain)
    kept = _SETTING.sub(_as_advice, kept)
    return _IN_BACKTICKS.sub(lambda name: f"“{labels.get(name[1], name[1])}”", kept)


def _as_advice(setting: re.Match[str]) -> str:
    verb = "Set" if setting["verb"] == "Send" else "set"
    return f"{verb} `{setting['name']}` to “{VALUE_LABELS.get(setting['value'], setting['value'])}”"


def contents(column: Column) -> str:
    """What a column holds, in a few words."""
    if not column.distinct:
        return "Empty"
    if column.type == "number":
        return f"Numbers from {number(column.minimum)} to {number(column.maximum)}"
    if column.type == "date":
        span = column.earliest and column.latest
        return f"Dates from {column.earliest!s:.10} to {column.latest!s:.10}" if span else "Dates"
    if column.type == "boolean":
        return "Yes or no"
    examples = [each.value[:_LONGEST_EXAMPLE] for each in column.commonest[:_EXAMPLES]]
    found = counted(column.distinct, "value" if column.type == "category" else "different text")
    more = ", …" if column.distinct > len(examples) else ""
    return f"{found}: {', '.join(examples)}{more}" if examples else found
