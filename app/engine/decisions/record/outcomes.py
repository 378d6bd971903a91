"""What an export says of the leads that were scored.

Days are numbers. An `outcome` is 1 for the model's yes, 0 for its no, and null while it is open.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from app.engine.decisions.campaigns.figures import CampaignOutcome
from app.engine.decisions.campaigns.matching import (
    OutcomeRows,
    ResultTerms,
    by_lead,
    find_id_columns,
    read_outcome_rows,
)
from app.engine.families.equation_model import EquationModel
from app.engine.features.calendar import day_number, newest_day
from app.engine.features.combining.recipe import CombinationRecipe
from app.engine.roles.coding import AnswerColumn
from app.engine.roles.dates import is_closing
from app.engine.roles.outcomes import says_lost
from app.engine.roles.role import Role
from app.engine.stats.arrays import Floats
from app.engine.tables.filters import matching_rows
from app.engine.tables.selection import read_ids
from app.engine.tables.table import Column, Table
from app.errors import Problem, gathering_questions, require_answers

# A `replay` came with the scores, so its leads are past ones, whose time began earlier.
Export: TypeAlias = Literal["whole", "closed_only", "yeses_only", "replay"]

# The columns that tell one promise from another.
CASE = ("lead_id", "scored_on")

# An export without open leads lacks them if it lacks more than this share of the scored ones.
_MOST_ABSENT = 0.1
# A file of events can begin with so many days without any.
_QUIET_DAYS = 7
# So many of a file's dates may be wrong by mistake.
_MOST_TYPOS = 10


@dataclass(frozen=True)
class OutcomeTerms(ResultTerms):
    date_column: str | Literal[False] | None = None
    close_column: str | Literal[False] | None = None


@dataclass(frozen=True)
class Reading:
    """`leads` has `lead_id`, `scored_on`, `outcome`, `arrived_on`, `closed_on` and `silent`, which
    marks an outcome that follows from absence. If the file is `dated`, it says when outcomes came.
    """

    leads: pl.DataFrame
    day: int
    dated: bool
    export: Export
    roles: list[Role]


class _Dates(NamedTuple):
    days: Floats
    roles: list[Role]


def read_outcomes(
    terms: OutcomeTerms,
    model: EquationModel,
    recipe: CombinationRecipe | None,
    scored: pl.DataFrame,
    table: Table,
    exported_by: float,
) -> Reading:
    """`scored` has each `lead_id` with the day it was `scored_on`, or with several."""
    if not terms.outcome_column and recipe and holds_events(model, recipe, table):
        return _read_events(terms, recipe, scored, table, exported_by)
    return _read_statuses(terms, model, scored, table, exported_by)


def holds_events(model: EquationModel, recipe: CombinationRecipe, table: Table) -> bool:
    """Whether it is like the file of deals or orders from which the model's outcome was made."""
    made = recipe.outcome
    if made is None or made.name != model.target or table.find(model.target):
        return False
    # A lead's events under the id of its contact would be missed.
    return not recipe.column_of("contact_id_column") and all(map(table.find, made.columns_read))


def known_outcome(model: EquationModel) -> CampaignOutcome:
    return CampaignOutcome(
        id_column=model.id_column or "id",
        column=model.target,
        positive=model.positive,
        negative=model.negative,
        meaning="churn" if "churn_risk" in model.outputs else "win",
    )


def _read_statuses(
    terms: OutcomeTerms,
    model: EquationModel,
    scored: pl.DataFrame,
    table: Table,
    exported_by: float,
) -> Reading:
    known = known_outcome(model)
    listed_ids = scored["lead_id"].unique(maintain_order=True)
    listed = as_list(known.id_column or "", listed_ids)
    with gathering_questions():
        id_columns = find_id_columns(terms, known, listed, table)
        read = read_outcome_rows(terms, known, table)
        require_answers()
        assert id_columns is not None
        values = read.values if read.meaning == known.meaning else 1 - read.values
        closed = _close_dates(terms, model, table, read.column)
        arrived = _arrival_dates(terms, model, table)
        rows = _by_id(table, id_columns[1], values, read, arrived.days, closed.days)
        # An open lead shows that the file has more than the yeses.
        said = rows["outcome"].fill_null(pl.select(pl.when(rows["open"]).then(0)).to_series())
        ids = rows["lead_id"].alias(id_columns[1])
        yes, _ = by_lead(terms, read.column, listed_ids, ids, said.cast(float).to_numpy())
    leads = scored.select("lead_id", "scored_on").join(
        rows, "lead_id", "left", maintain_order="left"
    )
    if not terms.missing_means_no and 0 not in yes and np.isnan(yes).any() and 1 in yes:
        finding = f"'{read.column}' has only yeses, which say nothing without the other leads."
        remedy = "Give an export with them too, or send `missing_means_no` as true."
        fields = ["missing_means_no"]
        raise Problem("only_one_outcome", finding, remedy=remedy, fields=fields, column=read.column)
    absent = pl.col("open").is_null()
    silent = absent if terms.missing_means_no else pl.lit(False)
    if terms.missing_means_no:
        unsaid = pl.col("outcome").is_null() & ~pl.col("open").fill_null(False)
        leads = leads.with_columns(pl.when(unsaid).then(0).otherwise("outcome").alias("outcome"))
    day = _day_read(terms, exported_by, arrived.days, closed.days[values == 1])
    won = leads.filter(outcome=1)["closed_on"].drop_nulls().to_numpy()
    if not terms.as_of and (won > exported_by + 1).sum() > max(len(won) / 2, _MOST_TYPOS):
        day = int(won.max())  # As in a rehearsal. So many later dates are no plans and no typos.
    export: Export = "yeses_only" if terms.missing_means_no else "whole"
    if export == "whole" and known.meaning == "win" and _lacks_open_leads(leads, read):
        export = "closed_only"
    why = "The settings name it." if terms.id_column else "The model knows its leads by it."
    role = Role(role="id", column=id_columns[1], evidence=why, certain=True, field="id_column")
    reading = Reading(
        leads.with_columns(silent=silent).filter(silent | ~absent).drop("open"),
        day,
        dated=bool(closed.roles),
        export=export,
        roles=[role, read.role, *arrived.roles, *closed.roles],
    )
    return _as_it_stood(reading) if terms.as_of else reading


def as_list(column: str, ids: pl.Series) -> Table:
    return Table.of_cells([ids], [Column(name=column)])


def _by_id(
    table: Table, column: str, values: Floats, read: OutcomeRows, arrived: Floats, closed: Floats
) -> pl.DataFrame:
    """A lead with several rows, as with several deals, has won if any has."""
    ids = read_ids(table, column)
    if table.origin and table.origin.as_of_column and ids.is_duplicated().any():
        finding = (
            "This data set has its leads at several cut-offs. Give the file of outcomes itself."
        )
        raise Problem("several_cut_offs", finding, fields=["dataset_id"])
    rows = pl.DataFrame(
        {
            "lead_id": ids,
            "outcome": values,
            "open": np.isnan(values) & ~read.blank,
            "arrived_on": arrived,
            "closed_on": np.where(np.isnan(values), np.nan, closed),  # An open lead's is a plan.
        },
        nan_to_null=True,
    ).cast({"outcome": pl.Int64, "arrived_on": pl.Int64, "closed_on": pl.Int64})
    standing = pl.col("outcome").replace(1, 2).fill_null(1)
    best_first = rows.drop_nulls("lead_id").sort(-standing, "closed_on", nulls_last=True)
    return best_first.unique("lead_id", keep="first")


def _close_dates(terms: OutcomeTerms, model: EquationModel, table: Table, outcome: str) -> _Dates:
    dates = [each.name for each in table.columns if each.type == "date"]
    named = [name for name in dates if is_closing(name)]
    usual = outcome if outcome in dates else model.study.close_column
    guess = named[0] if len(named) == 1 else None
    return _dates(table, "close_date", "close_column", terms.close_column, usual, guess)


def _arrival_dates(terms: OutcomeTerms, model: EquationModel, table: Table) -> _Dates:
    return _dates(table, "arrival_date", "date_column", terms.date_column, model.study.date_column)


def _dates(
    table: Table,
    role: str,
    field: str,
    stated: str | Literal[False] | None,
    usual: str | None,
    guess: str | None = None,
) -> _Dates:
    if stated:
        name, why = table.column(stated, f"`{field}`").name, "The settings name it."
    elif stated is None and (found := table.find(usual or "")):
        name, why = found.name, "The model learnt it so."
    elif stated is None and guess:
        name, why = guess, "Its name says so."
    else:
        return _Dates(np.full(table.rows, np.nan), [])
    made = Role(role=role, column=name, evidence=why, certain=True, field=field)
    days = np.floor(table.dates(name).values)
    if np.isnan(days).all() and not AnswerColumn(table, name).blank().all():
        remedy = f"Name another in `{field}`, or send false for none."
        finding = f"'{name}' holds no dates."
        raise Problem("not_a_date_column", finding, remedy=remedy, fields=[field], column=name)
    return _Dates(days, [made])


def _day_read(terms: OutcomeTerms, exported_by: float, arrived: Floats, won: Floats) -> int:
    """An export is often older than its upload, which only the dates of its wins can show."""
    if terms.as_of:
        return int(day_number(terms.as_of))
    if np.isnan(won).all():
        return int(exported_by)
    return int(min(exported_by, newest_day(arrived, won)))


def _as_it_stood(reading: Reading) -> Reading:
    known = (pl.col("closed_on") <= reading.day).fill_null(True)
    leads = reading.leads.with_columns(pl.when(known).then(pl.col("outcome", "closed_on")))
    return replace(reading, leads=leads)


def _lacks_open_leads(leads: pl.DataFrame, read: OutcomeRows) -> bool:
    """Its noes are losses, and many who were scored on the same days as its own are not in it."""
    is_there, noes = pl.col("open").is_not_null(), leads.filter(outcome=0)["closed_on"]
    are_losses = any(map(says_lost, filter(None, read.coding.negative)))
    if np.isnan(read.values).any() or not (are_losses or noes.null_count() < len(noes) / 2):
        return False
    peers = leads.filter(is_there.any().over("scored_on"))
    return peers["open"].null_count() > _MOST_ABSENT * peers.height


def _read_events(
    terms: OutcomeTerms,
    recipe: CombinationRecipe,
    scored: pl.DataFrame,
    table: Table,
    exported_by: float,
) -> Reading:
    made = recipe.outcome
    assert made is not None
    column = table.column(
        terms.id_column or made.id_column or recipe.id_column or "id", "`id_column`"
    )
    dates = _dates(table, "close_date", "close_column", terms.close_column, made.time_column)
    chosen, days = matching_rows(table, made.where), dates.days
    if dates.roles and not made.where:
        chosen = chosen & ~np.isnan(days)  # It lists every lead, and dates those who converted.
    ids = read_ids(table, column.name)
    if not ids.is_in(scored["lead_id"].implode()).any():
        finding = f"No '{column.name}' in this data set is the id of a lead that was scored."
        raise Problem("no_matching_ids", finding, fields=["id_column"], column=column.name)
    day = _day_read(terms, exported_by, days, days)
    events = pl.DataFrame({"lead_id": ids, "closed_on": days}, nan_to_null=True)
    events = events.filter(chosen & ~(days > day)).join(scored, "lead_id")
    if made.repeats:
        events = events.filter((pl.col("closed_on") >= pl.col("scored_on")).fill_null(True))
    first = events.group_by(CASE).agg(pl.col("closed_on").min().cast(pl.Int64), silent=False)
    begins = np.fmin.reduce(days, initial=np.inf) - _QUIET_DAYS if dates.roles else -np.inf
    leads = scored.filter(pl.col("scored_on") >= begins).join(first, CASE, "left")
    silent, in_time = pl.col("silent").fill_null(True), pl.lit(True)
    if made.within_days:
        in_time = (pl.col("closed_on") < pl.col("scored_on") + made.within_days).fill_null(True)
    came = ~silent & in_time
    leads = leads.select(
        *CASE,
        outcome=(came != (made.when == "absent")).cast(pl.Int64),
        arrived_on=pl.lit(None, pl.Int64),
        closed_on=pl.when(came).then("closed_on"),
        silent=~came,
    )
    why = "The model's outcome was made from such a file."
    role = Role(role="id", column=column.name, evidence=why, certain=True, field="id_column")
    return Reading(leads, day, bool(dates.roles), "yeses_only", [role, *dates.roles])
