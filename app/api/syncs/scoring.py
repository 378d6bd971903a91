"""What a sync writes for each lead or customer, whatever the model's family."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import polars as pl

from app.api.decisions.valuations.schemas import ValuationRequest, ValuationSettings
from app.api.decisions.valuations.service import require_terms, value_table
from app.api.models.scoring.open_leads import open_rows
from app.api.models.stored import LoadedVersion
from app.api.syncs.schemas import SyncSettings
from app.engine.decisions.drift import Drift
from app.engine.decisions.drift_watch import DRIFT_SAMPLE, DriftWatch
from app.engine.decisions.eligible_rows import with_their_copies
from app.engine.decisions.feeds import Reading
from app.engine.decisions.forecasts.chances import chances_today
from app.engine.families.equation_model import EquationModel
from app.engine.features.calendar import day_number, newest_day, today
from app.engine.scorecard.scored_file import score_columns
from app.engine.scorecard.table_scores import read_leads, score_table
from app.engine.stats.arrays import Mask
from app.engine.tables.filters import matching_rows
from app.engine.tables.note_phrases import counted
from app.engine.tables.table import Table
from app.errors import Note, note, question
from app.platform.runtime import Runtime


@dataclass(frozen=True)
class Scored:
    """`rows` has the id, and then the `leadlift_` columns, of those who are open among all `read`.

    `filled` says how many of them have a value in `value_column`, and in the model's own columns.
    `familiar` says for how many of a sample that value is one like those in training.
    """

    rows: pl.DataFrame
    read: int
    value_column: str
    filled: dict[str, int]
    drift: list[Drift] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    familiar: Reading = field(default_factory=Reading)


def crm_parts(version: LoadedVersion | None, *, valued: bool = False) -> list[str]:
    """The few of the `leadlift_` columns that a CRM gets, each in a field of its own."""
    outputs = version.model.outputs if version else set()
    if valued or (version and not version.model.scores_rows):
        return ["clv", "quadrant", "version"]
    if "uplift" in outputs:
        return ["uplift", "treatment", "grade", "reasons", "version"]
    return ["prediction" if "amount" in outputs else "probability", "grade", "reasons", "version"]


def require_suitable(version: LoadedVersion, settings: SyncSettings) -> None:
    if settings.valuation:
        require_terms(_valuation_request(version, settings.valuation, None), version)
    elif not isinstance(version.model, EquationModel):
        raise question(
            "valuation_required",
            f"'{version.name}' predicts {version.model.predicts}. Over how long a time are the "
            "customers to be valued?",
            field="valuation",
            remedy='Give `valuation`, such as {"period": "month", "horizon": 12}.',
        )


def scores_as_of(version: LoadedVersion, table: Table, day: date) -> pl.DataFrame:
    """The `leadlift_` columns of a scored file, with that day's chance for a lead that waits."""
    model = version.scorecard
    scores = chances_today(model, table, score_table(model, table), day)
    columns = score_columns(model, scores).fill_nan(None)
    return columns.with_columns(leadlift_version=pl.lit(version.reference))


def score_all(
    runtime: Runtime,
    version: LoadedVersion,
    settings: SyncSettings,
    table: Table,
    *,
    id_column: str,
    watch: DriftWatch,
    as_of: date,
    heartbeat: Callable[[], None],
) -> Scored:
    version.require_columns(table)
    id_column = table.column(id_column, "`id_column`").name
    # A CRM's records are filtered by their own fields, when they are written.
    wanted = matching_rows(table, settings.where if settings.write_to else None)
    if settings.valuation is None:
        return _scored(version, settings, table, id_column, wanted, as_of, watch)
    table = table if wanted.all() else table.take(wanted)
    request = _valuation_request(version, settings.valuation, _last_day(version, table, as_of))
    result = value_table(
        runtime, request=request, version=version, table=table, progress=lambda _: heartbeat()
    )
    ours = (pl.selectors.by_name(id_column), pl.selectors.starts_with("leadlift_"))
    rows = pl.concat(each.select(ours) for each in result.rows)
    has_id = pl.nth(0).is_not_null()
    valued = rows.filter(has_id, pl.col("leadlift_clv").is_not_null()).fill_nan(None)
    notes = [
        note(f"not_valued_{each.reason}", _with_count(each.rows, each.message))
        for each in result.figures.skipped
    ]
    valued = valued.with_columns(leadlift_version=pl.lit(version.reference))
    filled = {"leadlift_clv": valued.height}
    return Scored(valued, rows.height, "leadlift_clv", filled, notes=notes + result.figures.notes)


def _with_count(rows: int, message: str) -> str:
    """An order log's reasons start with their count already."""
    return message if message[0].isdigit() else f"{counted(rows, 'row')}: {message}"


def _scored(
    version: LoadedVersion,
    settings: SyncSettings,
    table: Table,
    id_column: str,
    among: Mask,
    as_of: date,
    watch: DriftWatch,
) -> Scored:
    model, ids, notes, wanted = version.scorecard, table.text(id_column), [], among
    if outcome := table.find(model.target):
        is_checkbox = outcome.type == "boolean" and not outcome.missing
        is_open = open_rows(version, table, score_lost=settings.score_lost, is_checkbox=is_checkbox)
        is_open |= _closed_since(version, table, as_of)
        wanted = wanted & ~with_their_copies(~is_open, ids)
    if not table.origin and (arrival := table.find(model.study.date_column or "")):
        wanted = wanted & ~(table.dates(arrival.name).values >= day_number(as_of) + 1)
    rows = np.flatnonzero(wanted)
    has_own_id = (ids.gather(rows).is_not_null() & ids.gather(rows).is_first_distinct()).to_numpy()
    if left_out := int(np.count_nonzero(~has_own_id)):
        finding = f"'{id_column}' is blank or repeated in {counted(left_out, 'row')}, left out."
        notes.append(note("no_id_of_its_own", finding, id_column))
    leads = table.take(rows[has_own_id])
    if not leads.rows:
        finding = "None of the leads that were read is open."
        remedy = "If the model learnt from a query of closed ones, give another in `sources.leads`."
        notes.append(note("nobody_open", finding, remedy=remedy))
    scores = scores_as_of(version, leads, as_of)
    value, measured = scores.columns[0], table.origin.measured if table.origin else []
    copied = [each.name for each in model.fields if each.name not in measured]
    filled = {name: leads.as_stored(name).count() for name in copied} | {
        value: scores[value].count()
    }
    sample = leads.take(np.arange(0, leads.rows, 1 + leads.rows // DRIFT_SAMPLE))
    notes += [each for each in table.notes if each["code"] == "conversions_unknown"]
    rows_with_ids = scores.insert_column(0, leads.text(id_column))
    familiar = _familiar(model, sample, copied)
    drivers = version.figures.drivers
    drift = watch.read_export(model, drivers, table, among=among, is_open=wanted, day=as_of)
    return Scored(rows_with_ids, table.rows, value, filled, drift, notes, familiar)


def _closed_since(version: LoadedVersion, table: Table, as_of: date) -> Mask:
    """Leads that were still open on a past day. A close date in the future is only a plan."""
    column = table.find(version.scorecard.study.close_column or "")
    if column is None or version.figures.meaning == "churn":
        return np.zeros(table.rows, bool)
    closed = np.floor(table.dates(column.name).values)
    return (closed > day_number(as_of)) & (closed <= today())


def _familiar(model: EquationModel, leads: Table, columns: Collection[str]) -> Reading:
    frame, lines = read_leads(model, leads).frame, model.lines(model.main)
    streams = {
        f"known:{name}": int(np.count_nonzero(~line.is_unfamiliar(frame.columns[name])))
        for name, line in lines.items()
        if name in columns
    }
    return Reading(rows=leads.rows, streams=streams)


def _last_day(version: LoadedVersion, table: Table, as_of: date) -> date | None:
    """After an order log's newest day, every customer would seem to have stopped buying."""
    if not version.model.reads_orders:
        return None
    days = table.dates(version.model.purchases().date_column).values
    return as_of if day_number(as_of) < newest_day(days) else None


def _valuation_request(
    version: LoadedVersion, settings: ValuationSettings, as_of: date | None
) -> ValuationRequest:
    own = {"model": version.reference, "dataset_id": "", "as_of": as_of}
    return ValuationRequest.model_validate(settings.model_dump() | own)
