"""A model's outputs as one SELECT over the user's table."""

import csv
from collections.abc import Mapping

from sqlglot import exp

from app.engine.scorecard.messages import listed
from app.engine.scorecard.scorecard import INVERSE_MILLS, MAIN, Scorecard
from app.engine.scorecard.sql.cells import NO_WORDS, YES_WORDS, SqlCells
from app.engine.scorecard.sql.equations import EquationSql
from app.engine.scorecard.sql.expressions import Dialect, Expressions, Sql
from app.engine.scorecard.sql.links import SqlLinks
from app.engine.scorecard.sql.steps import Steps
from app.engine.tables.note_phrases import quoted
from app.engine.tables.values import name_key
from app.errors import Problem

# A catalogue, a schema and a table.
_MOST_NAME_PARTS = 3
# Nobody reads a longer query, and indenting it would take several times the room.
_LONGEST_TO_READ = 10_000
# From the vendors' manuals.
_LONGEST_QUERY: dict[Dialect, tuple[int, str]] = {
    "bigquery": (256 * 1024, "a view in BigQuery"),
    "snowflake": (1_000_000, "a statement in Snowflake"),
}
_NOT_IN_BIGQUERY = frozenset('!"$()*,./;?@[\\]^`{}~')


def scoring_query(
    model: Scorecard,
    dialect: Dialect,
    table: str,
    version: str = "",
    columns: Mapping[str, str] | None = None,
) -> str:
    """`version` is the model's reference, for a comment. `columns` has the table's own names."""
    source, steps = _table(table), Steps(dialect, _names_in_table(model, dialect, columns or {}))
    outputs = _Outputs(model, Expressions(dialect), steps).by_name()
    query = steps.select(source, {f"leadlift_{name}": value for name, value in outputs.items()})
    comments = [f"Scored by the Leadlift model {version}"] * bool(version)
    encodings = (e for each in model.equations.values() for e in each.recipe.encodings.values())
    if any(each.kind == "category" and each.hides_values for each in encodings):
        comments.append("Its rare values are not listed, and score as average here")
    query.expressions[0].add_comments(comments)
    text = query.sql(dialect) + "\n"
    if len(text) < _LONGEST_TO_READ:
        return query.sql(dialect, pretty=True) + "\n"
    limit, of_what = _LONGEST_QUERY.get(dialect, (len(text), ""))
    if len(text) > limit:
        raise Problem(
            "query_too_long",
            f"The query has {len(text):,} characters, and {of_what} may have {limit:,}. Train a "
            "model with fewer columns or a plain fit, or score a file here.",
        )
    return text


def _names_in_table(model: Scorecard, dialect: Dialect, given: Mapping[str, str]) -> dict[str, str]:
    """A map may also have columns of the training data that this version does not read."""
    names = {source.column: source.column for source in model.columns}
    by_key = {name_key(name): name for name in (*model.other_columns, *names)}
    for name, renamed in given.items():
        if (column := name if name in names else by_key.get(name_key(name))) is None:
            raise _invalid_columns(
                f"The model has no column '{name}'. It reads {listed([*names])}."
            )
        if not renamed or "\0" in renamed:
            raise _invalid_columns(f"The table's name for '{name}' is not a name.")
        if column in names:
            names[column] = renamed
    forbidden = [name for name in names.values() if not _NOT_IN_BIGQUERY.isdisjoint(name)]
    if dialect == "bigquery" and forbidden:
        raise _invalid_columns(
            f"BigQuery allows no column to be named {listed([*map(quoted, forbidden)])}. Say what "
            "your table calls each."
        )
    return names


def _invalid_columns(finding: str) -> Problem:
    remedy = """`columns` takes a map such as {"Revenue ($)": "revenue"}."""
    return Problem("invalid_columns", finding, remedy=remedy, fields=["columns"])


class _Outputs:
    def __init__(self, model: Scorecard, sql: Expressions, steps: Steps) -> None:
        self._model, self._sql, self._steps = model, sql, steps
        self._reading, self._links = SqlCells(model, sql, steps), SqlLinks(sql, steps)

    def by_name(self) -> dict[str, Sql]:
        """Under the names that a score has. A row that cannot be read gets NULL in each."""
        model, sql, steps, values = self._model, self._sql, self._steps, self._reading.values
        score = steps.let("score", sql.case(self._by_segment(), self._score(MAIN, values)))
        outputs = {model.value_name: self._links.mean(model.kind, score)}
        if model.treatments:
            outputs |= self._best_arm(score, steps.let("untreated", outputs[model.value_name]))
        for field, equation in model.follow_ups.items():
            mills = steps.let(INVERSE_MILLS, self._links.inverse_mills(score))
            outputs[field] = self._score(equation, {**values, INVERSE_MILLS: mills})
        if (faults := self._reading.faults) is None:
            return outputs
        readable = sql.apply(exp.EQ, faults, 0)
        return {name: sql.case([(readable, value)]) for name, value in outputs.items()}

    def _score(self, equation: str, values: Mapping[str, Sql]) -> Sql:
        return EquationSql(self._model.equations[equation], values, self._sql, self._steps).score()

    def _by_segment(self) -> list[tuple[Sql, Sql]]:
        model, values = self._model, self._reading.values
        if model.segment_by is None:
            return []
        spellings = dict.fromkeys([*model.segments, *YES_WORDS, *NO_WORDS])
        branches = []
        for segment in model.segments.values():
            keys = [key for key in spellings if model.segment_of(key) == segment]
            is_in_segment = self._sql.is_in(values[model.segment_by], keys)
            branches.append((is_in_segment, self._score(segment.equation, values)))
        return branches

    def _best_arm(self, score: Sql, untreated: Sql) -> dict[str, Sql]:
        model, sql, steps = self._model, self._sql, self._steps
        assert model.treatments is not None
        uplifts = []
        for equation in model.treatments.equations:
            added = self._score(equation, self._reading.values)
            treated = self._links.mean(model.kind, steps.let(equation, sql.sum([score, added])))
            better, worse = (treated, untreated)[:: model.treatments.direction]
            uplifts.append(steps.let("uplift", sql.minus(better, worse)))
        best = sql.greatest(*uplifts) if len(uplifts) > 1 else uplifts[0]
        arms = zip(uplifts, model.treatments.arms, strict=True)
        treatment = sql.case((sql.apply(exp.EQ, uplift, best), arm) for uplift, arm in arms)
        return {"uplift": best, "treatment": treatment}


def _table(name: str) -> exp.Table:
    """Dots part a name, except within double quotes."""
    try:
        parts = next(csv.reader([name], delimiter=".", strict=True))
    except csv.Error:
        parts = []
    if not 0 < len(parts) <= _MOST_NAME_PARTS or not all(parts) or not name.isprintable():
        raise Problem(
            "invalid_table",
            "The table needs a name such as leads, crm.leads or warehouse.crm.leads. Put a part "
            "that has a dot of its own in double quotes.",
            remedy="`table` must be such a name.",
            fields=["table"],
        )
    names = [exp.to_identifier(part, quoted=True) for part in reversed(parts)]
    return exp.Table(**dict(zip(("this", "db", "catalog"), names, strict=False)))
