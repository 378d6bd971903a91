"""What a file can be asked, and the fields that each question needs."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args

from app.console.forms import choices, outcomes
from app.console.forms.fields import Choice, Number, Option
from app.console.forms.form import Form
from app.console.wording import FOUND
from app.engine.money.lifetime import TimeUnit
from app.engine.roles.amounts import is_a_cost
from app.engine.roles.events import names_a_person
from app.engine.roles.names import is_account, is_money
from app.engine.roles.outcomes import Meaning
from app.engine.roles.tenure import is_tenure
from app.engine.tables.table import Table
from app.engine.training.study.randomness import MOST_ARMS

_RECENT = "recent"


class BusinessQuestion(NamedTuple):
    """`add_fields` gives the columns that it has given a part."""

    title: str
    needs: str
    add_fields: Callable[[Form, Table], list[str | None]]


def _who_buys(form: Form, table: Table) -> list[str | None]:
    target = _add_outcome(form, table, "Which column says who bought?", "win")
    if target:
        outcomes.add_meaning(form, target, usual="win")
    hint = "Optional. The model then also predicts what a lead is worth if won."
    amounts = choices.columns(table, "number")
    amount = form.add(Choice("second_stage.target", "Amount of a win", options=amounts, hint=hint))
    return [target, amount]


def _who_leaves(form: Form, table: Table) -> list[str | None]:
    form.set("meaning", "churn")
    target = _add_outcome(form, table, "Which column says who left?", "churn")
    hint = "How long each has stayed, or the day on which they joined. It gives better values."
    options = choices.columns(table, "number", "date")
    field = Choice("tenure_column", options=options, hint=hint)
    if tenure := _add_named(form, field, is_tenure):
        units = [Option(unit, f"{unit.title()}s") for unit in get_args(TimeUnit)]
        form.add(Choice("tenure_unit", options=units, empty=FOUND))
        _add_leavers(form)
    return [target, tenure]


def _add_leavers(form: Form) -> None:
    """The API takes a word or a number in one field, and the form has one for each."""
    if isinstance(span := form.earlier.get("leavers_within"), int | float):
        form.earlier |= {"leavers_within": _RECENT, "leavers_span": span}
    options = [Option("all", "Everybody who ever left"), Option(_RECENT, "Only recent leavers")]
    if form.add(Choice("leavers_within", options=options, empty=FOUND)) == _RECENT:
        field = Number("leavers_span", "How far back they go", hint="In the unit of their time.")
        field.required, field.depends_on = True, ["leavers_within"]
        form.set("leavers_within", form.add(field))
        form.set("leavers_span", None)


def _what_a_contact_adds(form: Form, table: Table) -> list[str | None]:
    target = _add_outcome(form, table, "Which column has the outcome?", "win")
    if target:
        outcomes.add_meaning(form, target, usual=None)
    groups = [c for c in table.columns if 2 <= c.distinct + bool(c.missing) <= MOST_ARMS + 1]
    hint = "The column that says who got what."
    field = Choice("treatment_column", options=choices.described(groups), hint=hint, required=True)
    if (treatment := form.add(field)) and table.find(str(treatment)):
        arms = [arm._replace(value=arm.value or "") for arm in choices.values(table, treatment)]
        form.add(Choice("control", options=arms, empty=FOUND, depends_on=["treatment_column"]))
    return [target, treatment]


def _how_much(form: Form, table: Table) -> list[str | None]:
    form.set("kind", "linear")
    options, label = choices.columns(table, "number"), "Which column has the amount?"
    return [form.add(Choice("target", label, options=options, required=True, in_sight=True))]


def _what_buyers_are_worth(form: Form, table: Table) -> list[str | None]:
    form.set("kind", "purchases")
    customers = choices.columns(table, "text", "category", "number")
    dates, amounts = choices.columns(table, "date"), choices.columns(table, "number")
    day = Choice("date_column", "Day of the order", options=dates, required=True)
    day.default = choices.the_only(dates)
    customer = Choice("id_column", "Customer", options=customers, required=True)
    amount = Choice("amount_column", options=amounts, empty="None: count purchases only")
    return [
        _add_named(form, customer, lambda name: names_a_person(name) or is_account(name)),
        form.add(day),
        _add_named(form, amount, lambda name: is_money(name) and not is_a_cost(name)),
    ]


def _add_named(form: Form, field: Choice, is_its_name: Callable[[str], bool]) -> str | None:
    """The only column of such a name is preselected. An earlier request may have meant none."""
    if not form.earlier:
        field.default = choices.the_only([x for x in field.options if is_its_name(x.label)])
    chosen = form.add(field)
    return None if chosen is None else str(chosen)


def _add_outcome(form: Form, table: Table, label: str, meaning: Meaning) -> str | None:
    options = outcomes.candidates(table)
    hint = "Is it in another file? Then combine the files first."
    field = Choice("target", label, options=options, hint=hint, required=True, in_sight=True)
    field.default = outcomes.evident(table, meaning)
    if (target := form.add(field)) is None:
        return None
    if table.find(str(target)):
        outcomes.add_values(form, table, str(target), of_leaving=meaning == "churn")
    return str(target)


QUESTIONS = {
    "buy": BusinessQuestion("Who will buy?", "From past leads, won and lost.", _who_buys),
    "leave": BusinessQuestion("Who will leave?", "From customers, present and past.", _who_leaves),
    "orders": BusinessQuestion(
        "What are my buyers worth?", "From a log with a row for each order.", _what_buyers_are_worth
    ),
    "test": BusinessQuestion(
        "Whom does a contact win over?",
        "From a test in which a random group got nothing.",
        _what_a_contact_adds,
    ),
    "amount": BusinessQuestion("How much?", "From rows with an amount or a rating.", _how_much),
}


def question_of(request: Mapping[str, Any]) -> str:
    if request.get("kind") in ("purchases", "linear"):
        return "orders" if request["kind"] == "purchases" else "amount"
    if request.get("treatment_column"):
        return "test"
    leaves = request.get("tenure_column") or request.get("meaning") == "churn"
    return "leave" if leaves and not request.get("second_stage") else "buy"
