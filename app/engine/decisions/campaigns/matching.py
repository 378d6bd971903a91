"""The outcome of each of some listed leads, from a file of ids and outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from app.engine.decisions.campaigns.figures import OWN_ID, CampaignOutcome
from app.engine.decisions.campaigns.results_figures import Matching
from app.engine.families.equation_model import spelt_out
from app.engine.roles.coding import Coding, OutcomeColumn, answer_key
from app.engine.roles.outcomes import OPPOSITE, Meaning, find_direction, is_starting_value
from app.engine.roles.role import Role
from app.engine.stats.arrays import Floats, Mask
from app.engine.tables.selection import read_ids
from app.engine.tables.table import Table
from app.engine.tables.values import cell_text
from app.errors import Problem, ask_later, gathering_questions, question


@dataclass(frozen=True)
class ResultTerms:
    outcome_column: str | None = None
    id_column: str | None = None
    positive: Sequence[object] | None = None
    negative: Sequence[object] | None = None
    meaning: Meaning | None = None
    missing_means_no: bool | None = None
    contacted_on: date | None = None
    as_of: date | None = None


class Matched(NamedTuple):
    """`wins` has for each listed lead 1 if it won or stayed, 0 if not, and NaN if that is unknown.

    `reading` says in a sentence how the file was read, and `roles` say it as data.
    """

    wins: Floats
    ids: Matching
    roles: list[Role]
    reading: str


class OutcomeRows(NamedTuple):
    """For each row of the file, `values` has 1 for its yes, 0 for its no, or NaN.

    `meaning` is that of its yes.
    """

    column: str
    coding: Coding
    values: Floats
    blank: Mask
    meaning: Meaning
    role: Role
    reading: str


def match_outcomes(
    terms: ResultTerms, known: CampaignOutcome, listed: Table, outcomes: Table
) -> Matched:
    with gathering_questions():
        id_columns = find_id_columns(terms, known, listed, outcomes)
        read = read_outcome_rows(terms, known, outcomes)
        if id_columns is not None:
            ids, their_ids = _ids(listed, outcomes, *id_columns)
            values = read.values
            if known.wait and known.wait.measured:
                # The sales cycle says whether to wait. A lead that is still open has not won.
                values[np.isnan(values) & ~read.blank] = float(read.meaning == "churn")
            yes, matching = by_lead(terms, read.column, ids, their_ids, values)
    why = "The settings name it." if terms.id_column else "The contact list has it."
    id_role = Role(role="id", column=their_ids.name, evidence=why, certain=True, field="id_column")
    wins = yes if read.meaning == "win" else 1 - yes
    return Matched(wins, matching, [id_role, read.role], read.reading)


def read_outcome_rows(terms: ResultTerms, known: CampaignOutcome, outcomes: Table) -> OutcomeRows:
    column = OutcomeColumn(outcomes, _outcome_name(terms, known, outcomes))
    is_the_models = outcomes.find(known.column) is outcomes.find(column.name)
    coding = _coding(terms, known, column, outcomes.rows, is_the_models=is_the_models)
    meaning, role = _meaning(terms, known, column.name, coding, is_the_models=is_the_models)
    good, bad = ("a win", "a loss") if known.meaning == "win" else ("staying", "leaving")
    reading = (
        f"'{column.name}' being {spelt_out(coding.positive)} was read as "
        f"{good if meaning == 'win' else bad}."
    )
    values, blank = column.values(coding), column.blank()
    return OutcomeRows(column.name, coding, values, blank, meaning, role, reading)


def by_lead(
    terms: ResultTerms, name: str, ids: pl.Series, their_ids: pl.Series, values: Floats
) -> tuple[Floats, Matching]:
    rows = pl.DataFrame({"id": their_ids, "yes": pl.Series(values, nan_to_null=True)})
    ours = rows.filter(pl.col("id").is_in(ids.drop_nulls().implode()))
    if ours.is_empty():
        finding = (
            f"No '{their_ids.name}' in this data set is the id of one of the leads in question."
        )
        raise Problem("no_matching_ids", finding, fields=["id_column"], column=their_ids.name)
    by_id = ours.group_by("id").agg(pl.col("yes").min(), highest=pl.col("yes").max(), found=True)
    leads = pl.DataFrame({"id": ids}).join(by_id, on="id", how="left", maintain_order="left")
    missing = leads["found"].is_null().to_numpy()
    conflicting = (leads["yes"] != leads["highest"]).fill_null(False).to_numpy()
    yes = np.where(conflicting, np.nan, leads["yes"].to_numpy())
    undecided = np.isnan(yes) & ~missing & ~conflicting
    # Where nobody has a no, a blank or an absent row may be the file's way of saying it.
    only_yes = (yes == 1).any() and 0 not in yes
    silent = (missing | (undecided & only_yes)) & ids.is_not_null().to_numpy()
    if terms.missing_means_no is None and only_yes and silent.any():
        text = (
            f"'{name}' has a yes for {(yes == 1).sum():,} of the leads and a no for "
            f"none. Another {silent.sum():,} have no outcome there. Does that mean no for them?"
        )
        field = "missing_means_no"
        ask_later(
            question("only_one_outcome", text, field=field, column=name, choices=[True, False])
        )
    if terms.missing_means_no:
        yes[silent], undecided = 0.0, undecided & ~silent
    return yes, Matching(
        rows=len(values),
        matched=int((~np.isnan(yes) & ~missing).sum()),
        unknown=len(values) - ours.height,
        repeated=ours.height - by_id.height,
        conflicting=int(conflicting.sum()),
        undecided=int(undecided.sum()),
        missing=int(missing.sum()),
    )


def find_id_columns(
    terms: ResultTerms, known: CampaignOutcome, listed: Table, outcomes: Table
) -> tuple[str, str] | None:
    """Of the list and of the file."""
    both_have_ours = listed.find(OWN_ID) and outcomes.find(OWN_ID)
    theirs = terms.id_column or (OWN_ID if both_have_ours else known.id_column)
    ours = theirs if theirs and listed.find(theirs) else known.id_column
    if theirs and ours and outcomes.find(theirs):
        return ours, outcomes.column(theirs).name
    has = f"The leads' ids are in '{ours}'." if ours else "No id column is known."
    text = f"{has} Which column of this data set has the same ids?"
    names = [column.name for column in outcomes.columns]
    ask_later(question("id_column_required", text, field="id_column", choices=names))
    return None


def _ids(listed: Table, outcomes: Table, ours: str, theirs: str) -> tuple[pl.Series, pl.Series]:
    ids = read_ids(listed, ours)
    if ids.drop_nulls().is_duplicated().any():
        text = f"Several of the campaign's leads share a '{ours}'. Which column tells them apart?"
        raise question("id_column_required", text, field="id_column", column=ours)
    return ids, read_ids(outcomes, theirs).alias(theirs)


def _outcome_name(terms: ResultTerms, known: CampaignOutcome, outcomes: Table) -> str:
    if terms.outcome_column or outcomes.find(known.column):
        return outcomes.column(terms.outcome_column or known.column, "`outcome_column`").name
    text = f"The data set has no '{known.column}'. Which column has the outcome?"
    names = [column.name for column in outcomes.columns]
    raise question("outcome_column_required", text, field="outcome_column", choices=names)


def _coding(
    terms: ResultTerms,
    known: CampaignOutcome,
    column: OutcomeColumn,
    rows: int,
    *,
    is_the_models: bool,
) -> Coding:
    """A short list may well have only one of the two outcomes, which training would refuse."""
    everybody = np.ones(rows, bool)
    yes, no = ([cell_text(x) for x in each or ()] for each in (terms.positive, terms.negative))
    keys = {answer_key(answer) for answer in column.answers(everybody)}
    if yes and (no or keys <= set(map(answer_key, yes))):
        return Coding(yes, no)
    if not (yes or no):
        model = Coding(known.positive, known.negative)
        if is_the_models and keys and _still_holds(model, column):
            return model
        if keys <= {True, False}:
            return Coding(["yes"], ["no"])
        if len(keys) == 1 and is_the_models:
            raise column.question(everybody)
    return column.coding(everybody, terms.positive, terms.negative, "outcome_column")


def _still_holds(coding: Coding, column: OutcomeColumn) -> bool:
    """Where the yes or the no is nowhere, another value may be its new name, and no open lead."""
    values = column.values(coding)
    if 0 in values and 1 in values:
        return True
    others = map(answer_key, column.answers(np.isnan(values)))
    return all(isinstance(key, str) and is_starting_value(key) for key in others)


def _meaning(
    terms: ResultTerms, known: CampaignOutcome, name: str, coding: Coding, *, is_the_models: bool
) -> tuple[Meaning, Role]:
    yes = set(map(answer_key, coding.positive))
    said = find_direction(name, *coding)
    if terms.meaning:
        meaning, evidence = terms.meaning, "The settings say so."
    elif is_the_models and yes <= set(map(answer_key, known.positive)):
        meaning, evidence = known.meaning, "The model learnt it so."
    elif is_the_models and yes <= set(map(answer_key, known.negative)):
        meaning, evidence = OPPOSITE[known.meaning], "The model learnt it so."
    else:
        meaning, evidence = said.meaning or known.meaning, "Its name or its values say so."
        if not said.certain:
            good, bad = ("were won", "were lost") if known.meaning == "win" else ("stayed", "left")
            text = (
                f"Does '{name}' being {spelt_out(coding.positive)} say that they {good}, or "
                f"that they {bad}?"
            )
            remedy = f"Send `meaning` as win if they {good}, and as churn if they {bad}."
            ask_later(
                question(
                    "meaning_unknown",
                    text,
                    field="meaning",
                    column=name,
                    choices=list(OPPOSITE),
                    remedy=remedy,
                )
            )
    role = Role(
        role=meaning,
        column=name,
        values=coding.positive,
        evidence=evidence,
        certain=True,
        field="meaning",
    )
    return meaning, role
