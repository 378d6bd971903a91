"""Which columns a model may use, and why it leaves out the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from app.engine.features.encodings import PRIVATE_BELOW_LEADS
from app.engine.features.frame import Frame, Source, SourceType, Values, is_blank, read_column, take
from app.engine.features.squares import mark_squares
from app.engine.features.terms import Factor, Term, columns_of, parse_term
from app.engine.features.unusable import why_unusable
from app.engine.roles.names import is_code, is_id, is_own_output, is_stock_answer
from app.engine.stats.arrays import Mask
from app.engine.stats.threads import in_parallel
from app.engine.tables.levels import category_keys
from app.engine.tables.table import Column, Levels, Table
from app.engine.training.figures import LeftOut
from app.engine.training.history import History
from app.engine.training.specification import Specification
from app.errors import Note, Problem, with_remedy

# Fewer open leads could all be blank in a column by chance.
_FEWEST_OPEN_LEADS = 20
# A column that is filled in on closing is empty for nearly all open leads, and few closed ones.
_EMPTY_WHILE_OPEN = 0.99
_EMPTY_WHEN_CLOSED = 0.5
# So many rows show whether a column that the model does not read is the id.
_ID_SAMPLE_ROWS = 5000
# A word such as "tbd" stands in for a number. A remark or an address is not kept with a model.
_STAND_IN = r"^[^0-9@]{1,20}$"
_MOST_BLANK_WORDS = 20
_KEEP_REMEDY = "If it is known before the outcome, name it in `keep`."


class Reason(NamedTuple):
    code: str
    message: str


@dataclass(frozen=True)
class Reserved:
    """What a family wants of the columns, besides the features.

    `barred` ones are never features. `inputs` are read for terms that the family makes itself:
    as numbers, or as the time since a date, in units of so many days.
    `further_terms` are read for an equation of its own.
    """

    segment_by: str | None = None
    barred: dict[str, Reason] = field(default_factory=dict)
    inputs: Mapping[str, float | None] = field(default_factory=dict)
    further_terms: Sequence[str] | None = None

    @property
    def always_read(self) -> list[str]:
        return [*filter(None, [self.segment_by]), *self.inputs]


_YOUNG_LOG = Reason(
    "young_log", "It reaches further back than the log did, so it would grow as the log gets older."
)


@dataclass
class ChosenColumns:
    """The columns read for the rows used.

    The user `named` some. Of the others, those that might know the outcome are `open_to_doubt`.
    """

    terms: list[Term] = field(default_factory=list)
    further_terms: list[Term] | None = None
    values: dict[str, Values] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    named: list[str] = field(default_factory=list)
    open_to_doubt: list[str] = field(default_factory=list)
    id_column: str | None = None
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def leave_out(self, column: str, reason: str, finding: str, *, remedy: str = "") -> None:
        if reason == "leakage":
            finding, remedy = f"It gives the outcome away. {finding}", _KEEP_REMEDY
        message, apart = with_remedy(finding, remedy), finding if remedy else None
        self.left_out.append(LeftOut(column=column, reason=reason, message=message, finding=apart))
        self.terms = without_columns(self.terms, [column])
        self.open_to_doubt = [name for name in self.open_to_doubt if name != column]


def without_columns(terms: Sequence[Term], columns: Sequence[str]) -> list[Term]:
    return [term for term in terms if all(factor.column not in columns for factor in term)]


def choose_columns(history: History, spec: Specification, reserved: Reserved) -> ChosenColumns:
    table, origin = history.table, history.table.origin
    choice = ChosenColumns(id_column=spec.id_column or (origin.id_column if origin else None))
    barred = _barred(table, spec) | reserved.barred
    named = _parse(spec.features or [], "`features`", table, barred)
    named += _parse(spec.keep, "`keep`", table, barred)
    choice.terms, choice.named = named, columns_of(named)
    if reserved.further_terms is not None:
        choice.further_terms = _parse(reserved.further_terms, "`second_stage`", table, barred)
    filling = (
        name for name in (origin.still_filling if origin else ()) if name not in choice.named
    )
    set_aside = dict.fromkeys(filling, _YOUNG_LOG) | barred | _set_aside(spec, choice, reserved)
    if spec.features is None:
        choice.terms = [(Factor(column.name),) for column in table.columns]
    for column in columns_of(choice.terms):
        if column in (spec.target, *reserved.inputs):
            choice.terms = without_columns(choice.terms, [column])
        elif column in set_aside:
            choice.leave_out(column, *set_aside[column])
    trusted = {*choice.named, *(origin.measured + origin.rewound if origin else ())}
    choice.open_to_doubt = [name for name in columns_of(choice.terms) if name not in trusted]
    _read(choice, history, reserved)
    _leave_out_unusable(choice, history, spec.target)
    choice.sources = mark_squares(Frame(int(history.used.sum()), choice.values), choice.sources)
    choice.terms = typed_terms(choice.terms, choice, history)
    if origin and not spec.tuned:
        choice.terms = _with_logs(choice, set(origin.measured) - set(choice.named))
    return choice


def _barred(table: Table, spec: Specification) -> dict[str, Reason]:
    own = [column.name for column in table.columns if is_own_output(column.name)]
    barred = dict.fromkeys(own, Reason("earlier_score", "Leadlift wrote it in an earlier run."))
    if table.origin:
        barred |= {name: Reason(*why) for name, why in table.origin.not_features.items()}
    return barred | {spec.target: Reason("outcome", "It is the outcome.")}


def _set_aside(spec: Specification, choice: ChosenColumns, reserved: Reserved) -> dict[str, Reason]:
    unless_named = {
        choice.id_column: Reason("identifier", "It is the id column."),
        spec.date_column or None: Reason("date_column", "It orders the leads for validation."),
        spec.weight_column: Reason("weight_column", "It weighs the rows."),
    }
    reasons = {name: why for name, why in unless_named.items() if name and name not in choice.named}
    if reserved.segment_by:
        reasons[reserved.segment_by] = Reason("segment", "It chooses the segment's model.")
    return reasons | dict.fromkeys(spec.exclude, Reason("excluded", "The settings leave it out."))


def _parse(
    texts: Sequence[str], asked_by: str, table: Table, barred: Mapping[str, Reason]
) -> list[Term]:
    names = {column.name for column in table.columns}
    terms = [
        parse_term(text, names, lambda name: table.column(name, asked_by).name) for text in texts
    ]
    for name in columns_of(terms):
        if name in barred:
            detail = f"'{name}' cannot be a feature. {barred[name].message}"
            raise Problem("invalid_feature", detail, column=name)
    return list({frozenset(term): term for term in terms}.values())


def _read(choice: ChosenColumns, history: History, reserved: Reserved) -> None:
    table, origin, rows = history.table, history.table.origin, np.flatnonzero(history.used)
    names = columns_of(choice.terms + (choice.further_terms or []))
    names += [name for name in reserved.always_read if name not in names]

    def read(name: str) -> tuple[Source, Values, Mask | None, str | None] | Problem:
        column = table.column(name)
        source = Source(
            name=name,
            type=_type_of(column, reserved, guessed=name in choice.open_to_doubt),
            decimal=column.decimal or table.decimal,
            date_order=column.date_order,
            in_digits=column.type == "boolean" and _is_in_digits(table, name),
            days_a_unit=reserved.inputs.get(name),
            combined_in=origin.dataset_id if origin and name in origin.added else None,
        )
        try:
            values, unreadable = read_column(table, source)
        except Problem as problem:
            return problem
        blank, faulty = is_blank(values), None
        if len(unreadable):
            faulty = np.isin(np.arange(table.rows), unreadable) & history.used
        learnt = {
            "had_blanks": bool((blank & history.used).any()),
            "blank_words": () if faulty is None else _blank_words(table, name, faulty),
        }
        source = source.model_copy(update=learnt)
        late = _filled_on_closing(blank, "filled", history)
        if not late and history.open_leads is not None and not isinstance(values, Levels):
            late = _filled_on_closing(blank | (values == 0), "filled and not zero", history)
        return source, values if len(rows) == table.rows else take(values, rows), faulty, late

    for name, result in zip(names, in_parallel(read, names), strict=True):
        if isinstance(result, Problem):
            # A date adds only its weekday, which is not worth stopping for. A number may matter.
            if name not in choice.open_to_doubt or result.code != "ambiguous_date":
                raise result
            choice.leave_out(name, result.code, result.finding)
            continue
        choice.sources[name], choice.values[name], faulty, late = result
        if faulty is not None and faulty.any():
            message = f"'{name}' cannot be read in {history.name_rows(faulty)}, taken as blank."
            choice.notes.append(Note(code="unreadable_values", message=message, column=name))
        if name in choice.open_to_doubt and late:
            choice.leave_out(name, "leakage", late)


def _is_in_digits(table: Table, name: str) -> bool:
    first = table.as_stored(name).drop_nulls().head(1).cast(pl.String)
    return bool(first.str.contains("[01]").all())


def _blank_words(table: Table, name: str, rows: Mask) -> tuple[str, ...]:
    words = category_keys(table.text(name).filter(rows)).drop_nulls().alias("word")
    counts = words.filter(words.str.contains(_STAND_IN)).value_counts().sort("word").rows()
    kept = [word for word, size in counts if size >= PRIVATE_BELOW_LEADS or is_stock_answer(word)]
    return tuple(kept[:_MOST_BLANK_WORDS])


def _type_of(column: Column, reserved: Reserved, *, guessed: bool) -> SourceType:
    if column.name in reserved.inputs:
        return "date" if reserved.inputs[column.name] else "number"
    if column.type == "text" or column.name == reserved.segment_by:
        return "category"
    return (
        "category" if guessed and column.type == "number" and is_code(column.name) else column.type
    )


def _filled_on_closing(empty: Mask, filled: str, history: History) -> str | None:
    waiting, closed = history.open_leads, history.closed
    if waiting is None or waiting.sum() < _FEWEST_OPEN_LEADS:
        return None
    if empty[waiting].mean() < _EMPTY_WHILE_OPEN or empty[closed].mean() > _EMPTY_WHEN_CLOSED:
        return None
    return (
        f"It is {filled} in {(~empty & closed).sum():,} of {closed.sum():,} "
        f"closed leads and in {(~empty & waiting).sum():,} of {waiting.sum():,} open ones, so it "
        "is known only afterwards."
    )


def _leave_out_unusable(choice: ChosenColumns, history: History, target: str) -> None:
    """Leave out what cannot describe a future lead, and find the id."""
    table, doubted = history.table, choice.open_to_doubt
    counts = history.counts[history.used]
    roles = in_parallel(lambda name: why_unusable(name, choice.values[name], counts), doubted)
    judged = dict(zip(doubted, roles, strict=True))
    for name, role in judged.items():
        if role:
            choice.leave_out(name, role.reason, role.message)
    if choice.id_column is None:
        head, used = table.slice(0, _ID_SAMPLE_ROWS), {*columns_of(choice.terms), target}
        counts = np.nan_to_num(history.counts[: head.rows])
        for column in table.columns:
            if column.name not in {*judged, *used} and column.type not in ("boolean", "date"):
                kind: SourceType = "number" if column.type == "number" else "category"
                values, _ = read_column(head, Source(name=column.name, type=kind))
                judged[column.name] = why_unusable(column.name, values, counts)
        ranks = {c.name: role.id_rank for c in table.columns if (role := judged.get(c.name))}
        if any(ranks.values()):
            choice.id_column = found = max(ranks, key=lambda name: ranks[name])
            why = "Its values tell the rows apart."
            history.propose("id", found, why, certain=is_id(found), field="id_column")


def _with_logs(choice: ChosenColumns, measured: set[str]) -> list[Term]:
    """A log's counts and times are skewed, and a plain fit has no curves to follow that."""
    frame = Frame(0, choice.values)
    used = measured & set(columns_of(choice.terms))
    straight = {(Factor(name),) for name in used if not (frame.numbers(name) < 0).any()}
    return [(Factor(t[0].column, "log1p"),) if t in straight else t for t in choice.terms]


def typed_terms(
    terms: Sequence[Term], choice: ChosenColumns, history: History, among: Mask | bool = True
) -> list[Term]:
    def typed(factor: Factor) -> Factor:
        name, kind = factor.column, choice.sources[factor.column].type
        if kind != "number" and factor.bends:
            detail = f"The term {factor.name} needs numbers, but '{name}' is of type {kind}."
            raise Problem("invalid_term", detail, column=name)
        if factor.shape == "log":
            invalid = (history.table.numbers(name).values <= 0) & among
            history.refuse(invalid, "invalid_term", name, f"must be above 0 for {factor.name}")
        return Factor(name, "levels") if kind in ("category", "date") else factor

    return [tuple(map(typed, term)) for term in terms]
