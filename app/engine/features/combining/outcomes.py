"""Each row's outcome: whether its lead appears in a file after the cut-off, or for how much."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import polars as pl

from app.engine.features.calendar import calendar_day, day_number
from app.engine.features.combining.columns import Columns, compact
from app.engine.features.combining.event_log import (
    moments_of,
    seconds_at,
    stable_order,
    sums_between,
    usable_amounts,
)
from app.engine.features.combining.history.states import ColumnHistory
from app.engine.features.combining.leads import Leads, Snapshots
from app.engine.features.combining.options import Events, OutcomeSource
from app.engine.features.combining.repeats import repeated_events
from app.engine.features.combining.spans import Span, recorded_span
from app.engine.features.combining.times import ALL_TIME, DAY, happened_at, read_days
from app.engine.stats.arrays import Floats, Integers, Mask, sums_by
from app.engine.tables.filters import check_values
from app.engine.tables.note_phrases import counted
from app.engine.tables.origin import OutcomeOrigin
from app.engine.tables.selection import RowSelection
from app.engine.tables.table import Table
from app.errors import Note, note

# An outcome repeats if this share of those who had it did so on several days. In a file of its
# own they must also be so many, since a few leads have a second deal anywhere.
_REPEATING_SHARE = 0.2
_FEWEST_REPEATING = 5
# With more of its dates blank, a file lists every lead and dates only those who converted.
_BLANK_MEANS_NOT_YET = 0.2


@dataclass(frozen=True)
class Occurrences:
    """`moments` are those with a date, sorted. `undated` marks the leads that have another.

    Any `amounts` go with the moments, and `undated_amounts` with the leads.
    """

    options: OutcomeSource
    moments: Integers
    undated: Mask
    span: Span
    notes: list[Note]
    amounts: Floats | None = None
    undated_amounts: Floats | None = None

    def before(self, day: date) -> "Occurrences":
        earlier = seconds_at(self.moments) < day_number(day) * DAY
        amounts = None if self.amounts is None else self.amounts[earlier]
        return replace(self, moments=self.moments[earlier], amounts=amounts)

    def between(self, codes: Integers, start: Integers | int, end: Integers | int) -> Mask:
        return np.less(_search(self, codes, start), _search(self, codes, end))

    def came(self, rows: Snapshots) -> Mask:
        """Whether it came, on a known day, in each row's window."""
        return self.between(rows.codes, *self._window(rows))

    def total(self, rows: Snapshots) -> Floats:
        """The amounts in each row's window."""
        assert self.amounts is not None
        start, end = (_search(self, rows.codes, edge) for edge in self._window(rows))
        order, sums = stable_order(start), np.empty(len(start))
        sums[order] = sums_between(np.append(self.amounts, 0.0), start[order], end[order])
        return sums

    def _window(self, rows: Snapshots) -> tuple[Integers | int, Integers | int]:
        if rows.cut_offs is None:
            return -ALL_TIME, ALL_TIME
        days = self.options.within_days
        return rows.cut_offs, rows.cut_offs + days * DAY if days else ALL_TIME

    def days_until(self, rows: Snapshots) -> Integers:
        """From the cut-off, for the rows in whose window it came."""
        assert rows.cut_offs is not None
        came = self.came(rows)
        first = self.moments[_search(self, rows.codes[came], rows.cut_offs[came])]
        days: Integers = (seconds_at(first) - rows.cut_offs[came]) // DAY
        return days


def read_outcome(
    table: Table, options: OutcomeSource, leads: Leads, *, log: Events | None, needed: bool = True
) -> Occurrences:
    """If it is not `needed` for a column, it may well have none of these leads.

    `log` is the same file, if it is among the logs too.
    """
    id_column, in_a_log = options.id_column or leads.id_column, log is not None
    owners = leads.owners_in(table, id_column, "outcome", "outcome.id_column", needed=needed)
    selection, notes = RowSelection(table, options.where), check_values(table, options.where)
    chosen = selection.used
    if strays := int((chosen & ~owners.among(table.rows)).sum()):
        message = f"{counted(strays, 'row')} of the outcome's file had a blank id, or no lead's."
        notes.append(Note(code="outcomes_no_lead", message=message))
    days, time_column = np.full(table.rows, np.nan), options.time_column
    if time_column:
        parsed = read_days(table, time_column, "outcome.time_column")
        days, blank = parsed.values, np.isnan(parsed.values)
        blank[parsed.unreadable] = False
        if not options.where and blank.mean() >= _BLANK_MEANS_NOT_YET:
            chosen = chosen & ~blank
    priced_by = options.amount_column if needed else None
    if priced_by and log:
        chosen = chosen & ~repeated_events(table, log, id_column, days, chosen, "")[0]
    owners = owners.only(chosen[owners.rows])
    dated = ~np.isnan(days[owners.rows])
    # The place after the last lead's is that of a blank id.
    undated = np.bincount(owners.codes[~dated], minlength=leads.keys.size + 1) > 0
    rows, codes, _ = owners.only(dated)
    seconds, repeats = happened_at(days[rows]), options.repeats
    if repeats is None:
        any_activity = in_a_log and not options.where
        repeats = any_activity or _repeats(codes, seconds, in_a_log=in_a_log)
    found = {
        "time_column": time_column and table.column(time_column).name,
        "repeats": repeats or options.when == "absent",
    }
    span = recorded_span(options, days, rows, codes, leads.starts_by_code)
    moments = moments_of(codes, seconds)
    made = Occurrences(options.model_copy(update=found), np.sort(moments), undated, span, notes)
    if not priced_by:
        return made
    field = "outcome.amount_column"
    numbers = table.numbers(table.column(priced_by, f"`{field}`").name)
    amounts = usable_amounts(selection, priced_by, numbers, notes, field)
    if blanks := int(np.isnan(numbers.values[owners.rows]).sum()):
        message = f"{counted(blanks, 'row')} of the outcome's file had no amount, taken as 0."
        notes.append(Note(code="outcomes_no_amount", message=message))
    return replace(
        made,
        amounts=amounts[rows[stable_order(moments)]],
        undated_amounts=sums_by(owners.codes[~dated], amounts[owners.rows[~dated]], len(undated)),
    )


def leave_out_converted(rows: Snapshots, outcome: Occurrences, *, ever: bool) -> None:
    """Rows for today are of leads that have not converted `ever`, by any day that the file has."""
    if outcome.options.repeats:
        return
    if ever:
        earlier = outcome.between(rows.codes, -ALL_TIME, ALL_TIME) | outcome.undated[rows.codes]
        rows.leave_out(earlier, "already_converted", f"the lead has had '{outcome.options.name}'")
    elif rows.cut_offs is not None:
        why = f"the lead had '{outcome.options.name}' before the cut-off already"
        earlier = outcome.between(rows.codes, -ALL_TIME, rows.cut_offs)
        rows.leave_out(earlier, "already_converted", why)


def add_outcome(
    columns: Columns,
    rows: Snapshots,
    outcome: Occurrences,
    until: float,
    lost: Floats | None,
    histories: Sequence[ColumnHistory],
) -> OutcomeOrigin:
    """It is recorded up to the day `until`. `lost` has the day on which each row's deal was."""
    options, cut_offs = outcome.options, rows.cut_offs
    name, has_days = options.name or "", options.time_column is not None
    dated = present = outcome.came(rows)
    unknown = np.zeros(len(present), bool)
    is_amount, is_timed = outcome.amounts is not None, has_days and cut_offs is not None
    if not is_timed:
        present = present | outcome.undated[rows.codes]
    else:
        why = "the lead is in the outcome's file without a date"
        in_doubt = outcome.undated[rows.codes] & (is_amount | ~present)
        unknown |= _blank(columns, in_doubt, "outcome_undated", why)
    if has_days and cut_offs is not None and options.within_days:
        why = f"its {options.within_days} days run past the file's end, {calendar_day(until - 1)}"
        is_open = cut_offs > (until - options.within_days) * DAY
        unknown |= _blank(columns, is_open, "window_open", why)
    is_yes = present != (options.when == "absent")
    if outcome.undated_amounts is None:
        answers = pl.Series(["no", "yes", None], dtype=pl.Enum(["no", "yes"]))
        columns.add_text(name, answers.gather(np.where(unknown, 2, is_yes)))
    else:
        sums = outcome.total(rows) + outcome.undated_amounts[rows.codes]
        columns.add_numbers({name: compact(np.where(unknown, np.nan, sums))}, measured=False)
    columns.bar(name, "outcome", "It is an outcome, from after the cut-off.")
    columns.notes += [*outcome.notes, _summary(outcome, is_yes[~unknown], cut_offs is not None)]
    close_column = lost_column = None
    final_columns = {}
    if has_days and options.when == "present" and not is_amount:
        close_column = f"{name} date"
        first = _search(outcome, rows.codes, -ALL_TIME if cut_offs is None else cut_offs)
        days = seconds_at(np.append(outcome.moments, 0)[first]) // DAY
        _add_days(
            columns, close_column, np.where(unknown | ~dated, np.nan, days), "the outcome came"
        )
        if lost is not None:
            _add_days(columns, lost_column := f"{name} lost date", lost, "the deal was lost")
        # An amount is often cut, or first typed in, as the deal is signed, which no cut-off sees.
        for each in histories:
            if each.numbers is not None and each.recipe.type == "number":
                final = final_columns[each.name] = f"{each.name} when {name}"
                values = each.numbers[each.at(rows.codes, (days * dated + 1) * DAY).values]
                cells = compact(np.where(unknown | ~dated, np.nan, values))
                columns.add_numbers({final: cells}, measured=False)
                columns.bar(final, "leakage", "It is from the day on which the outcome came.")
    return OutcomeOrigin(
        column=name,
        close_column=close_column,
        within_days=options.within_days,
        is_absence=options.when == "absent",
        repeats=bool(options.repeats),
        is_amount=is_amount,
        lost_column=lost_column,
        final_columns=final_columns,
        watched_until=until if is_timed and np.isfinite(until) else None,
    )


def _add_days(columns: Columns, name: str, days: Floats, what: str) -> None:
    columns.add_days(name, days)
    columns.bar(name, "leakage", f"It says when {what}.")


def _search(outcome: Occurrences, codes: Integers, seconds: Integers | int) -> Integers:
    return np.searchsorted(outcome.moments, moments_of(codes, np.asarray(seconds)))


def _repeats(codes: Integers, seconds: Integers, *, in_a_log: bool) -> bool:
    visits = pl.DataFrame({"lead": codes, "day": seconds // DAY}).unique()
    days_a_lead = np.bincount(visits["lead"].to_numpy())
    several = np.count_nonzero(days_a_lead > 1)
    fewest = max(_REPEATING_SHARE * np.count_nonzero(days_a_lead), 1)
    return bool(several >= (fewest if in_a_log else max(fewest, _FEWEST_REPEATING)))


def _blank(columns: Columns, rows: Mask, code: str, why: str) -> Mask:
    if rows.any():
        message = f"The outcome is blank in {counted(int(rows.sum()), 'row')}: {why}."
        columns.notes.append(Note(code=code, message=message))
    return rows


def _summary(outcome: Occurrences, is_yes: Mask, has_cut_off: bool) -> Note:
    options = outcome.options
    what = f"adds up '{options.amount_column}'" if options.amount_column else "is yes"
    message = f"'{options.name}' {what} in {is_yes.sum():,} of {len(is_yes):,} rows."
    if has_cut_off and options.time_column is None:
        message += " Its file has no dates, so leads who had it before their cut-off are included."
    elif has_cut_off and options.repeats and options.when == "present":
        message += " It comes again and again, so leads who had it before are kept."
    return note("outcome", message, options.name)
