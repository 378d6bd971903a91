"""A trained model, judged on another table."""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel, Field

from app.engine.decisions.drift import Drift, drift, spreads_at_like_scores, were_chosen_by_score
from app.engine.decisions.unseen import decided_past, seen_rows
from app.engine.decisions.version import TrainedVersion
from app.engine.families.equation_model import EquationModel
from app.engine.money.economics import Economics
from app.engine.scorecard.table_scores import ReadLeads, read_leads
from app.engine.tables.filters import check_values
from app.engine.tables.selection import RowSelection
from app.engine.tables.table import Table
from app.engine.training.figures import RowsLeftOut, Validation
from app.engine.training.findings import Study
from app.engine.training.history import History
from app.engine.training.judging import judge
from app.engine.training.sample import Sample
from app.engine.training.specification import Specification
from app.engine.training.study.sales_cycle import count_stale_leads, leave_out_unripe
from app.engine.training.validation import scored_by, with_groups
from app.errors import Note, Problem


class Evaluation(BaseModel):
    validation: Validation | None = Field(
        description="Null when the data set has no outcomes that are new to the model, or only "
        "one of the two."
    )
    drift: list[Drift] = Field(description="How far each column has moved since training.")
    rows_left_out: list[RowsLeftOut] = Field(description="The rows not judged, by reason.")
    notes: list[Note] = Field([], description="Why there is no validation, or not to trust it.")


def evaluate(
    version: TrainedVersion, table: Table, spec: Specification, economics: Economics | None = None
) -> Evaluation:
    """`spec` says which rows count and what they weigh, as it does in training."""
    model, past = version.model, version.past()
    found = Evaluation(
        validation=None, drift=[], rows_left_out=[], notes=check_values(table, spec.where)
    )
    leads = read_leads(model, table)
    found.drift = _drift(model, past, table, spec, leads, found.notes)
    if (target := table.find(model.target)) is None or target.missing == table.rows:
        return _unjudged(found, f"The data has no outcomes in a column called '{model.target}'.")
    history = model.read_history(table, model.as_studied(table, spec))
    if not history.used.any():
        found.rows_left_out = history.left_out
        known = f" The model knows {model.positive} as yes and {model.negative} as no."
        return _unjudged(found, "No row with an outcome is left." + known * bool(model.positive))
    history.leave_out(leads.failed, "not_scored", "a value in them cannot be read")
    if not history.used.any():
        raise Problem("no_rows", f"No row can be scored. {leads.errors.drop_nulls()[0]}")
    count_stale_leads(history, model.study)
    leave_out_seen(history, version, found.notes)
    leave_out_unripe(history, model.study)
    found.rows_left_out = history.left_out
    if not history.used.any():
        return _unjudged(found, "No row is left that is new to the model and has its outcome.")
    sample = history.sample(leads.frame.take(np.flatnonzero(history.used)))
    sample = model.expand(grouped(sample, model.study))
    if not sample.frame.rows or np.ptp(sample.outcomes) == 0:
        return _unjudged(found, "All rows have the same outcome.")
    held_out = scored_by(model, sample)
    found.validation = judge(held_out, model.outcome_type, "other_dataset", economics)
    return found


def _drift(
    model: EquationModel,
    past: History | None,
    table: Table,
    spec: Specification,
    leads: ReadLeads,
    notes: list[Note],
) -> list[Drift]:
    """Of all the leads, since those with an outcome may be just the ones who were contacted."""
    rows = RowSelection(table, spec.where)
    if spec.weight_column:
        rows.read_counts(spec.weight_column)
    counts = np.where(rows.used & ~leads.failed, rows.counts, 0.0)
    scores = model.ranking_scores(leads.frame.take(np.flatnonzero(counts)))
    if not len(scores) or not were_chosen_by_score(model, table, scores):
        return drift(model, table, counts)
    if past is None:
        return [Drift(column=name, psi=None, status="selected") for name in model.spreads]
    message = (
        "These leads look chosen by their scores, as a campaign's are. Their drift is measured "
        "against the training leads with such scores."
    )
    notes.append(Note(code="selected_leads", message=message))
    return drift(model, table, counts, spreads_at_like_scores(model, past, scores))


def leave_out_seen(history: History, version: TrainedVersion, notes: list[Note]) -> None:
    if (seen := seen_rows(version, decided_past(version), history.table)) is None:
        message = "The training data is not stored, so any of its rows here flatter the model."
        notes.append(Note(code="past_leads_unknown", message=message))
        return
    history.leave_out(seen, "seen_in_training", "the model learnt from them")
    if not history.used.any():
        message = "The model learnt from all these rows. Its own validation judges it fairly."
        notes.append(Note(code="training_data", message=message))


def grouped(sample: Sample, study: Study) -> Sample:
    """The leads of an account add as little certainty here as they did in training."""
    sample, _ = with_groups(sample, None)
    return replace(sample, copies=np.maximum(sample.copies, study.design_effect))


def _unjudged(found: Evaluation, why: str) -> Evaluation:
    found.notes.append(Note(code="no_outcomes", message=why))
    return found
