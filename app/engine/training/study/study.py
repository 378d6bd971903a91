"""The study's questions in their order, from a history to the columns and the sample to fit."""

from dataclasses import replace

from app.engine.features.frame import Frame
from app.engine.features.terms import columns_of
from app.engine.tables.table import Table
from app.engine.training.columns import (
    ChosenColumns,
    Reason,
    Reserved,
    choose_columns,
    without_columns,
)
from app.engine.training.history import History
from app.engine.training.sample import Sample
from app.engine.training.screening import Screen
from app.engine.training.specification import Specification
from app.engine.training.study.accounts import (
    find_group_column,
    find_snapshots,
    is_snapshot_id,
    set_group_column_aside,
    with_accounts,
)
from app.engine.training.study.cut_offs import respect_cut_offs
from app.engine.training.study.dates import confirm_arrival_date, find_arrival_date
from app.engine.training.study.late_columns import WaitingLeads, still_waiting
from app.engine.training.study.market import as_of_today
from app.engine.training.study.odd_rows import set_imports_aside, set_unworked_aside
from app.engine.training.study.pilot import Pilot
from app.engine.training.study.precedence import order_terms
from app.engine.training.study.sales_cycle import study_sales_cycle
from app.engine.training.trait_columns import add_traits
from app.errors import question


def study_history(
    history: History,
    spec: Specification,
    screen: Screen,
    reserved: Reserved,
    new_leads: Table | None,
    max_terms: int,
) -> tuple[ChosenColumns, Sample]:
    history.require_rows()
    respect_cut_offs(history, spec)
    if history.is_of_sales or spec.maturity_days:
        find_arrival_date(history, spec)
    if spec.maturity_days and history.dates is None:
        text = "To leave out the young leads: which column says when each lead came in?"
        raise question("date_column_required", text, field="date_column")
    history.require_rows()
    timing = None
    if history.is_of_sales:
        set_unworked_aside(history, spec)
        set_imports_aside(history)
        timing = study_sales_cycle(history, spec)
    else:
        confirm_arrival_date(history, spec, None)
    used = history.used
    screen.outcome.require_enough(history.outcomes[used], find_snapshots(history), spec.target)

    choice = choose_columns(history, spec, reserved)
    add_traits(choice, history, reserved)
    new_leads = new_leads and still_waiting(new_leads, history, spec.target)
    if history.study.close_column in choice.open_to_doubt:
        why = Reason("leakage", "It says when the outcome came.")
        choice.leave_out(history.study.close_column, *why)
    named = find_group_column(history, spec, choice, new_leads)
    sample = history.sample(Frame(int(used.sum()), choice.values))
    suspects = screen.leaks(sample, choice.open_to_doubt)
    waiting = WaitingLeads(sample, history, choice, new_leads)
    held = waiting.settle(suspects, spec.target)

    unfair = [*held, named.column or ""] if named else list(held)
    pilot = Pilot(replace(choice, terms=without_columns(choice.terms, unfair)), max_terms)
    if grouped := with_accounts(sample, named, history, spec, screen.outcome, pilot):
        sample = grouped
        if named and not is_snapshot_id(history, named.column):
            set_group_column_aside(named, spec, choice)
            held.pop(named.column or "", None)
        # A few accounts that all lost look like a leak until they are counted as a few.
        doubted = [name for name in suspects if name in held]
        for column in set(doubted) - set(screen.leaks(sample, doubted)):
            del held[column]
    if history.is_of_sales:
        held |= waiting.changed_by_the_outcome([*held, history.study.group_column or ""])
    waiting.reconcile(held)
    for column, evidence in held.items():
        choice.leave_out(column, "leakage", evidence)
    order_terms(choice, sample.frame, spec.keep, history.study.group_column)

    needed = columns_of(choice.terms + (choice.further_terms or []))
    frame = sample.frame.only([*needed, *reserved.always_read, *history.extras])
    sample = replace(sample, frame=frame)
    if timing:
        sample = as_of_today(sample, timing, history, Pilot(choice, max_terms))
    return choice, sample
