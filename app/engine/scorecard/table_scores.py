"""The scorecard's back end for the rows of a table."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from app.engine.features.encodings import Filled
from app.engine.features.frame import Frame, Source, Values, is_blank, read_column
from app.engine.features.recipe import Encoded
from app.engine.scorecard import wording
from app.engine.scorecard.scorecard import (
    CHUNK_ROWS,
    INVERSE_MILLS,
    Equation,
    Scorecard,
    rank_between,
)
from app.engine.scorecard.wording import Line
from app.engine.stats.arrays import Floats, Integers, Mask
from app.engine.stats.links import inverse_mills
from app.engine.stats.threads import in_parallel
from app.engine.tables.table import Table


@dataclass(frozen=True)
class Leads:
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
    reasons: pl.Series
    notes: pl.Series
    errors: pl.Series
    segments: pl.Series | None
    follow_ups: dict[str, Floats]
    uplifts: Floats | None
    treatments: pl.Series | None


def read_leads(model: Scorecard, table: Table, optional: Collection[str] = ()) -> Leads:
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
            before, after = wording.unreadable_message(source)
            cells = table.text(source.name).gather(unreadable).str.head(60)
            errors.scatter(unreadable, before + cells + after)
    frame = Frame(table.rows, {source.name: read[0] for source, read in results})
    return Leads(squares.settle_frame(frame), errors)


def score_table(
    model: Scorecard, table: Table, *, reasons: bool = True, arms: Integers | None = None
) -> Scores:
    """`arms` says which treatment each row gets, if it is not the one with the highest uplift."""
    leads = read_leads(model, table)
    frame, failed, ranks = leads.frame, leads.failed, np.array(model.ranks)

    def score(start: int) -> pl.DataFrame:
        chunk, parts = frame.slice(start, CHUNK_ROWS), []
        for label, equation, rows, part in model.routes(chunk):
            scored = _score_part(model, equation, part, explain=reasons)
            if model.treatments:
                given = None if arms is None else arms[start : start + CHUNK_ROWS]
                scored = _with_uplift(model, part, scored, given, explain=reasons)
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
        )

    scored = pl.concat(in_parallel(score, range(0, max(table.rows, 1), CHUNK_ROWS)))
    if failed.any():
        scored = scored.select(pl.when(pl.Series(~failed)).then(pl.all()).name.keep())
    return Scores(
        frame=frame,
        values=scored["value"].to_numpy(writable=True),
        percentiles=scored["percentile"].to_numpy(),
        grades=scored["grade"],
        reasons=scored["reasons"],
        notes=scored["notes"],
        errors=leads.errors,
        segments=scored["segment"] if model.segment_by else None,
        follow_ups={field: scored[field].to_numpy(writable=True) for field in model.follow_ups},
        uplifts=scored["uplift"].to_numpy() if model.treatments else None,
        treatments=scored["treatment"] if model.treatments else None,
    )


def _ranks_under(ranks: Floats, scores: Floats) -> tuple[Integers, Integers]:
    below = np.searchsorted(ranks, scores, "left")
    tied = ranks.take(below, mode="clip") == scores
    return below, np.where(
        tied, np.searchsorted(ranks, ranks, "right").take(below, mode="clip"), below
    )


def _score_part(
    model: Scorecard, equation: Equation, frame: Frame, *, explain: bool
) -> pl.DataFrame:
    scores, reasons = _explained(model, equation, frame, explain=explain and not model.treatments)
    notes = pl.repeat(None, frame.rows, dtype=pl.String, eager=True)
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


def _explained(
    model: Scorecard, equation: Equation, frame: Frame, *, explain: bool
) -> tuple[Floats, pl.Series]:
    """Each row's `x·b`, and its reasons."""
    reasons = pl.repeat(None, frame.rows, dtype=pl.String, eager=True)
    if not frame.rows:
        return np.zeros(0), reasons
    encoded = equation.recipe.encode(frame)
    by_column = equation.contributions.by_column(encoded, frame.rows)
    if explain and len(by_column):
        telling = by_column * np.array(model.gives_reason(equation))[:, None]
        reasons = _reasons(equation, model.lines(equation), encoded, telling)
    return equation.contributions.total(by_column), reasons


def _with_uplift(
    model: Scorecard, frame: Frame, scored: pl.DataFrame, arms: Integers | None, *, explain: bool
) -> pl.DataFrame:
    assert model.treatments is not None
    by_arm = [_explained(model, each, frame, explain=explain) for each in model.arm_equations]
    scores, rows = scored["score"].to_numpy(), np.arange(frame.rows)
    treated = model.link.mean(scores + np.array([added for added, _ in by_arm]))
    uplifts = model.uplift(treated, model.link.mean(scores))
    arms = uplifts.argmax(axis=0) if arms is None else arms
    return scored.with_columns(
        uplift=uplifts[arms, rows],
        treatment=pl.Series(model.treatments.arms).gather(arms),
        reasons=pl.concat([reasons for _, reasons in by_arm]).gather(arms * frame.rows + rows),
    )


def _reasons(
    equation: Equation, lines: dict[str, Line], encoded: Encoded, by_column: Floats
) -> pl.Series:
    phrases: list[str | None] = [None]
    choices = np.empty(by_column.shape, np.int32)
    for choice, name, contribution in zip(
        choices, equation.contributions.columns, by_column, strict=True
    ):
        state = encoded[name]
        if isinstance(state, Filled):
            typical = equation.recipe.number(name).typical
            at_typical = wording.TYPICAL * (state.values == typical).view(np.int8)
            state = (state.values > typical).view(np.int8) + at_typical + state.blank
        choice[:] = 2 * state + (contribution > 0)
        choice += len(phrases)
        phrases += lines[name].reasons
    texts, strengths = pl.Series(phrases, dtype=pl.String), np.abs(by_column.T, order="C")
    rows, strongest = np.arange(len(strengths)), []
    for _ in range(wording.REASONS):
        column = strengths.argmax(axis=1)
        strongest.append(texts.gather(choices[column, rows] * (strengths[rows, column] > 0)))
        strengths[rows, column] = 0
    return _joined(strongest, "; ")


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
