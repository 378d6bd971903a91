"""A model's outputs as one SELECT over the user's table."""

import csv
from collections.abc import Mapping

from sqlglot import exp

from app.engine.scorecard.scorecard import INVERSE_MILLS, MAIN, Scorecard
from app.engine.scorecard.sql.equations import EquationSql
from app.engine.scorecard.sql.expressions import Dialect, Expressions, Sql
from app.engine.scorecard.sql.links import Links
from app.engine.scorecard.sql.reading import NO_WORDS, YES_WORDS, Reading
from app.engine.scorecard.sql.steps import Steps
from app.errors import Problem

# A catalogue, a schema and a table.
_MOST_NAME_PARTS = 3


def scoring_query(model: Scorecard, dialect: Dialect, table: str, version: str = "") -> str:
    """`version` is the model's reference, for a comment."""
    source, steps = _table(table), Steps(dialect)
    outputs = _Outputs(model, Expressions(dialect), steps).by_name()
    query = steps.select(source, {f"leadlift_{name}": value for name, value in outputs.items()})
    if version:
        query.expressions[0].add_comments([f"Scored by the Leadlift model {version}"])
    return query.sql(dialect, pretty=True) + "\n"


class _Outputs:
    def __init__(self, model: Scorecard, sql: Expressions, steps: Steps) -> None:
        self._model, self._sql, self._steps = model, sql, steps
        self._reading, self._links = Reading(model, sql, steps), Links(sql, steps)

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
        return EquationSql(self._model.equations[equation], values, self._sql).score()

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
            "`table` must be a name such as leads, crm.leads or warehouse.crm.leads. Put a part "
            "that has a dot of its own in double quotes.",
        )
    names = [exp.to_identifier(part, quoted=True) for part in reversed(parts)]
    return exp.Table(**dict(zip(("this", "db", "catalog"), names, strict=False)))
