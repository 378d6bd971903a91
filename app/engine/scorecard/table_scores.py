"""The scorecard's back end for the rows of a table."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from app.engine.features.frame import Frame, Source, Values, is_blank, read_column
from app.engine.scorecard import messages
from app.engine.scorecard.grades import grade_meanings
from app.engine.scorecard.messages import Line
from app.engine.scorecard.reasons import Reasons, reasons_by_equation
from app.engine.scorecard.scorecard import (
    CHUNK_ROWS,
    INVERSE_MILLS,
    MAIN,
    Equation,
    Scorecard,
    rank_between,
)
from app.engine.scorecard.table_reasons import table_reasons
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.stats.links import inverse_mills
from app.engine.stats.threads import in_parallel
from app.engine.tables.table import Table


@dataclass(frozen=True)
class ReadLeads:
    """A table as a model reads it. `errors` is null for a row that can be scored."""

    frame: Frame
    errors: pl.Series

    @property
    def failed(self) -> Mask:
        return self.errors.is_not_null().to_numpy()


@dataclass(frozen=True)
class Scores:
    """A row with an error has NaN or null in all the others but `frame`."""

    frame: Frame
    values: Floats
    percentiles: Floats
    grades: pl.Series
    grade_meanings: pl.Series
    reasons: pl.Series
    notes: pl.Series
    errors: pl.Series
    segments: pl.Series | None
    follow_ups: dict[str, Floats]
    uplifts: Floats | None
    treatments: pl.Series | None


class _Scored(NamedTuple):
    """Each row's `x·b`, and a row of effects on it for each column, if reasons are wanted."""

    scores: Floats
    effects: Floats | None


def read_leads(model: Scorecard, table: Table, optional: Collection[str] = ()) -> ReadLeads:
    """The model's columns by their stored types. An `optional` one that is absent is blank."""

    squares = model.squares

    def read(source: Source) -> tuple[Values, Integers]:
        if (source.name in optional or source.name in squares) and not table.find(source.column):
            return source.constant(None, table.rows), np.zeros(0, int)
        return read_column(table, source)

    errors = pl.repeat(None, table.rows, dtype=pl.String, eager=True)
    results = list(zip(model.columns, in_parallel(read, model.columns), strict=True))
    for source, (_, unreadable) in reversed(results):
        if len(unreadable):
            before, after = messages.unreadable_message(source)
            cells = table.text(source.name).gather(unreadable).str.head(60)
            errors.scatter(unreadable, before + cells + after)
    frame = Frame(table.rows, {source.name: read[0] for source, read in results})
    return ReadLeads(squares.settle_frame(frame), errors)


def score_table(
    model: Scorecard, table: Table, *, reasons: bool = True, arms: Integers | None = None
) -> Scores:
    """`arms` says which treatment each row gets, if it is not the one with the highest uplift."""
    leads = read_leads(model, table)
    frame, failed, ranks = leads.frame, leads.failed, np.array(model.ranks)
    why = reasons_by_equation(model) if reasons else {}
    meanings = pl.Series(grade_meanings(model))
    equation_of = {segment.label: segment.equation for segment in model.segments.values()}

    def score(start: int) -> pl.DataFrame:
        chunk, parts = frame.slice(start, CHUNK_ROWS), []
        for label, equation, rows, part in model.routes(chunk):
            main = _scored(equation, part, explain=reasons)
            scored = _score_part(model, equation, part, main.scores, explain=reasons)
            if model.treatments:
                given = None if arms is None else arms[start : start + CHUNK_ROWS]
                scored = scored.with_columns(**_uplifts(model, part, main, given, why))
            elif main.effects is not None:
                own = why[MAIN if equation is model.main else equation_of[label]]
                sizes = own.sizes(main.scores, main.effects[own.places])
                scored = scored.with_columns(reasons=table_reasons(own, sizes, part))
            parts.append(
                scored.with_columns(row=np.arange(chunk.rows)[rows], segment=pl.lit(label))
            )
        scored = parts[0] if len(parts) == 1 else pl.concat(parts).sort("row")
        scores = scored["score"].to_numpy()
        ranked = scored["uplift"].to_numpy() if model.treatments else scores
        percentiles, grades = rank_between(*_ranks_under(ranks, ranked))
        return scored.with_columns(
            value=model.link.mean(scores),
            percentile=percentiles,
            grade=pl.Series(list(model.grades)).gather(grades),
            grade_meaning=meanings.gather(grades),
        )

    scored = pl.concat(in_parallel(score, range(0, max(table.rows, 1), CHUNK_ROWS)))
    if failed.any():
        scored = scored.select(pl.when(pl.Series(~failed)).then(pl.all()).name.keep())
    return Scores(
        frame=frame,
        values=scored["value"].to_numpy(writable=True),
        percentiles=scored["percentile"].to_numpy(),
        grades=scored["grade"],
        grade_meanings=scored["grade_meaning"],
        reasons=scored["reasons"],
        notes=scored["notes"],
        errors=leads.errors,
        segments=scored["segment"] if model.segment_by else None,
        follow_ups={field: scored[field].to_numpy(writable=True) for field in model.follow_ups},
        uplifts=scored["uplift"].to_numpy() if model.treatments else None,
        treatments=scored["treatment"] if model.treatments else None,
    )


def regraded(model: Scorecard, scores: Scores, values: Floats) -> Scores:
    """With other values, each graded as a score of that size would be. NaN gets no grade."""
    ranks, unscored = model.link.mean(np.array(model.ranks)), np.isnan(values)
    percentiles, grades = rank_between(*_ranks_under(ranks, values))
    places = pl.Series(grades).set(pl.Series(unscored), None)
    return replace(
        scores,
        values=values,
        percentiles=np.where(unscored, np.nan, percentiles),
        grades=pl.Series(list(model.grades)).gather(places),
        grade_meanings=pl.Series(grade_meanings(model)).gather(places),
    )


def _ranks_under(ranks: Floats, scores: Floats) -> tuple[Integers, Integers]:
    below = np.searchsorted(ranks, scores, "left")
    tied = ranks.take(below, mode="clip") == scores
    return below, np.where(
        tied, np.searchsorted(ranks, ranks, "right").take(below, mode="clip"), below
    )


def _scored(equation: Equation, frame: Frame, *, explain: bool) -> _Scored:
    if not frame.rows:
        return _Scored(np.zeros(0), None)
    parts, encoded = equation.contributions, equation.recipe.encode(frame)
    if not explain:
        return _Scored(parts.total(parts.by_column(encoded, frame.rows)), None)
    by_column, effects = parts.with_effects(encoded, frame.rows)
    return _Scored(parts.total(by_column), effects)


def _score_part(
    model: Scorecard, equation: Equation, frame: Frame, scores: Floats, *, explain: bool
) -> pl.DataFrame:
    reasons = notes = pl.repeat(None, frame.rows, dtype=pl.String, eager=True)
    following = {field: model.equations[name] for field, name in model.follow_ups.items()}
    if explain and frame.rows:
        read = (equation, *following.values(), *model.arm_equations)
        lines = [line for each in read for line in model.lines(each).values()]
        standing = [notes.fill_null(note["message"]) for note in model.standing_notes]
        notes = _joined([*standing, *_notes(lines, frame)] or [notes], " ")
    scored = {"score": scores, "reasons": reasons, "notes": notes}
    for field, follow_up in following.items():
        scored[field] = follow_up.scores(frame.with_columns({INVERSE_MILLS: inverse_mills(scores)}))
    return pl.DataFrame(scored)


def _uplifts(
    model: Scorecard, frame: Frame, main: _Scored, arms: Integers | None, why: Mapping[str, Reasons]
) -> dict[str, pl.Series]:
    """Each row's uplift, its treatment and its reasons."""
    assert model.treatments is not None
    by_arm = [_scored(each, frame, explain=bool(why)) for each in model.arm_equations]
    treated = model.link.mean(main.scores + np.array([added.scores for added in by_arm]))
    uplifts = model.uplift(treated, model.link.mean(main.scores))
    arms = uplifts.argmax(axis=0) if arms is None else arms
    reasons = pl.repeat(None, frame.rows, dtype=pl.String, eager=True)
    for arm, (name, added) in enumerate(zip(model.treatments.equations, by_arm, strict=True)):
        rows = np.flatnonzero(arms == arm)
        if main.effects is not None and added.effects is not None and len(rows):
            own = why[name]
            # The last row stands for a column that the main equation lacks.
            on_main = np.vstack([main.effects[:, rows], np.zeros(len(rows))])[own.main_places]
            on_added = added.effects[own.places][:, rows]
            sizes = own.uplift_sizes(main.scores[rows], on_main, added.scores[rows], on_added)
            reasons.scatter(rows, table_reasons(own, sizes, frame.take(rows)))
    return {
        "uplift": pl.Series(uplifts[arms, np.arange(frame.rows)]),
        "treatment": pl.Series(model.treatments.arms).gather(arms),
        "reasons": reasons,
    }


def _notes(lines: list[Line], frame: Frame) -> list[pl.Series]:
    """Two equations may have the same to say of a column, which is then said once."""
    rows_by_message: dict[str, Mask] = {}
    for line in lines:
        values = frame.columns[line.source.name]
        found = [(line.is_unfamiliar(values), line.unfamiliar_note)]
        # A blank where training had blanks is routine, and would bury the notes that matter.
        if not line.source.had_blanks:
            found.append((is_blank(values), line.blank_note))
        for rows, note in found:
            if rows.any():
                rows_by_message[note["message"]] = rows | rows_by_message.get(note["message"], rows)
    return [
        pl.Series([None, message]).gather(rows.astype(np.uint32))
        for message, rows in rows_by_message.items()
    ]


def _joined(parts: list[pl.Series], separator: str) -> pl.Series:
    if len(parts) == 1:
        return parts[0]
    return pl.select(
        pl.concat_str(parts, separator=separator, ignore_nulls=True).replace("", None)
    ).to_series()
