"""Which rows of a list are open deals, on which day, and what each would bring."""

from datetime import date

import numpy as np

from app.engine.decisions.eligible_rows import EligibleRows, with_their_copies
from app.engine.families.equation_model import EquationModel
from app.engine.features.calendar import calendar_day, day_number, newest_day
from app.engine.roles.amounts import is_deal_size
from app.engine.roles.role import Role
from app.engine.stats.arrays import Floats
from app.engine.tables.selection import read_ids
from app.engine.tables.table import Table
from app.engine.training.pipeline.amounts import Priced, priced
from app.engine.training.pipeline.findings import Pipeline, WonAmounts
from app.errors import Problem, note, question


def settle_day(
    model: EquationModel, pipeline: Pipeline, eligible: EligibleRows, as_of: date | None
) -> float:
    """The day at whose start the deals stand. Rows of other days are left out."""
    table, column = eligible.table, pipeline.clock.arrival_column
    if column:
        assert model.study.as_of is not None
        arrived = np.floor(table.dates(column).values)
        newest = np.fmax(newest_day(arrived), day_number(model.study.as_of))
        day = day_number(as_of) if as_of else float(newest) + 1
        eligible.leave_out(arrived > day, "not_yet_created", "The deal comes in on a later day.")
        return day
    cut_offs = np.floor(table.dates(pipeline.clock.cut_off_column or "").values)
    day = day_number(as_of) if as_of else float(np.fmax.reduce(cut_offs, initial=np.nan))
    if not (cut_offs == day).any():
        raise Problem(
            "no_such_cut_off",
            "These deals were not combined as of that day, and the model reads them as they stood.",
            remedy="Leave out `as_of`, or combine them with it.",
            fields=["as_of"],
        )
    why = f"The row shows the deal on another day than {calendar_day(day)}."
    eligible.leave_out(cut_offs != day, "other_cut_off", why)
    return day


def leave_out_closed(
    model: EquationModel, pipeline: Pipeline, eligible: EligibleRows, day: float
) -> None:
    """An outcome that combining made lies after the cut-off, and so closes nothing."""
    table, made = eligible.table, eligible.table.origin and eligible.table.origin.outcome
    ids = read_ids(table, model.id_column)
    if table.find(model.target) and not (made and made.column == model.target):
        outcomes, blank = model.read_outcomes(table)
        closed = np.full(table.rows, np.nan)
        if table.find(column := model.study.close_column or ""):
            closed = np.floor(table.dates(column).values)
        # A closed deal keeps its outcome even if its date is still a plan.
        later = (closed >= day) & (day <= day_number(model.study.as_of or pipeline.today))
        lost = (outcomes == 0) & ((closed < day) | (pipeline.no_is_final & ~blank & ~later))
        for rows, end in (((outcomes == 1) & ~later, "won"), (lost, "lost")):
            why = f"'{model.target}' says that the deal is {end}."
            eligible.leave_out(with_their_copies(rows, ids), f"already_{end}", why)
    eligible.leave_out_repeats(ids)


def find_amounts(eligible: EligibleRows, named: str | bool | None) -> str | None:
    table = eligible.table
    if isinstance(named, str):
        eligible.roles.append(Role.stated("amount", table.column(named).name, "amount_column"))
        return table.column(named).name
    found = [] if named is False else named_as_amounts(table)
    if len(found) > 1:
        text = "Which column says what a deal brings if it is won?"
        raise question("amount_unknown", text, field="amount_column", choices=[*found, False])
    for name in found:
        why = "Its name says so."
        eligible.roles.append(
            Role(role="amount", column=name, evidence=why, certain=True, field="amount_column")
        )
    return found[0] if found else None


def price_deals(
    eligible: EligibleRows, column: str, stated: Floats, chances: Floats, past: WonAmounts | None
) -> Priced:
    """For the rows in use. Without `past` wins to go by, the list's own amounts stand in."""
    known = ~np.isnan(stated)
    if past is None and not known.any():
        raise question(
            "amount_unknown",
            f"'{column}' is blank for every open deal, and the model saw no such amounts. Which "
            "column says what a deal brings if it is won?",
            field="amount_column",
            column=column,
        )
    if past is None:
        typical = float(np.average(stated[known], weights=chances[known] + 1e-300))
        past = WonAmounts(typical=typical, scatter=stated[known].std(), known_while_open=True)
    if blanks := int(np.count_nonzero(past.lacks(stated))):
        finding = (
            f"'{column}' has no amount for {blanks:,} of the deals, so they count as typical "
            f"wins, of {past.typical:,.0f}."
        )
        eligible.notes.append(note("blank_amount", finding, column))
    if past.factor != 1:
        finding = (
            f"Past wins brought {past.factor:.0%} of what their chances and their '{column}' "
            "foretold while they were open, so each deal counts at that share of its amount."
        )
        eligible.notes.append(note("amounts_corrected", finding, column))
    return priced(stated, past)


def named_as_amounts(table: Table) -> list[str]:
    worked_out = table.origin.worked_out if table.origin else []
    numbers = (each.name for each in table.columns if each.type == "number")
    return [name for name in numbers if is_deal_size(name) and name not in worked_out]
