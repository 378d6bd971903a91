"""A table's cells as the values that a model reads, whichever type each column has."""

from functools import cache

from sqlglot import exp

from app.engine.features.encodings import CategoryEncoding
from app.engine.features.frame import WEEKDAYS, Source
from app.engine.features.squares import LARGEST_BASE, STALE
from app.engine.features.traits import FREE_MAIL, FREE_MAIL_DOMAINS, WORD_BREAKS
from app.engine.scorecard.scorecard import Scorecard
from app.engine.scorecard.sql.days import day_of, moment_text, today
from app.engine.scorecard.sql.expressions import Expressions, Sql
from app.engine.scorecard.sql.keys import SqlCategoryKeys
from app.engine.scorecard.sql.steps import Steps
from app.engine.tables.values import BLANK_MARKS, BOOLEANS

YES_WORDS = [word for word, flag in BOOLEANS.items() if flag]
NO_WORDS = [word for word, flag in BOOLEANS.items() if not flag]


class SqlCells:
    """`values` has a double or a key for each of the model's columns, with NULL for a blank.

    `faults` counts a row's cells that the service would refuse, where the database does not.
    """

    def __init__(self, model: Scorecard, sql: Expressions, steps: Steps) -> None:
        self._model, self._sql, self._steps, self._keys = (
            model,
            sql,
            steps,
            SqlCategoryKeys(sql, steps),
        )
        self._words = cache(self._spaced_words)
        self._unreadable: list[Sql] = []
        self.values = {source.name: self._read(source) for source in model.columns}
        for square, base in model.squares.root.items():
            self.values[square] = self._settled(square, self.values[base])
        counts = [sql.case([(condition, 1)], 0) for condition in self._unreadable]
        self.faults = steps.let("faults", sql.sum(counts)) if counts else None

    def _read(self, source: Source) -> Sql:
        if source.type == "category":
            return self._category(source.name)
        if source.type == "boolean" and not source.trait:
            return self._yes_or_no(source)
        if source.trait:
            value = self._trait(source.column, source.trait)
        elif source.type == "date":
            value = self._date(source)
        else:
            value = self._number(source)
        return self._steps.let(source.name, value)

    def _category(self, name: str) -> Sql:
        model = self._model
        known, labels = list(model.segments if name == model.segment_by else ()), []
        for equation in model.equations.values():
            if isinstance(encoding := equation.recipe.encodings.get(name), CategoryEncoding):
                known += encoding.codes
                labels += encoding.labels
        if name == model.segment_by:
            labels += [segment.label for segment in model.segments.values()]
        return self._keys.of(name, dict.fromkeys(known), labels)

    def _number(self, source: Source) -> Sql:
        sql, cell = self._sql, self._steps.cell(source.name)
        blank = self._is_blank(source, self._as_text(cell))
        if sql.dialect == "sqlite":
            # It casts any text to a number: 1,200 to 1, and a word to 0.
            numeric = exp.Cast(this=cell, to=exp.Var(this="NUMERIC"))
            self._unreadable.append(sql.but_not(sql.apply(exp.NEQ, numeric, cell), blank))
        return sql.case([(blank, None)], sql.cast(cell, "DOUBLE"))

    def _yes_or_no(self, source: Source) -> Sql:
        sql = self._sql
        key = self._keys.of(source.name, [*YES_WORDS, *NO_WORDS])
        answers = [(sql.is_among(key, YES_WORDS), 1.0), (sql.is_among(key, NO_WORDS), 0.0)]
        if source.in_digits:  # A count that never passed 1 in training.
            is_count = sql.is_in(sql.strip(key, "-.0123456789", "LEADING"), [""])
            count = sql.but_not(is_count, self._is_blank(source, key))
            value = sql.case([*answers, (count, sql.cast(key, "DOUBLE"))])
        else:
            value = sql.case(answers)
        value = self._steps.let(source.name, sql.cast(value, "DOUBLE"))
        self._unreadable.append(sql.but_not(sql.is_null(value), self._is_blank(source, key)))
        return value

    def _date(self, source: Source) -> Sql:
        sql = self._sql
        moment = self._steps.let(source.name, moment_text(sql, self._steps.cell(source.name)))
        day, now = self._steps.let(source.name, day_of(sql, moment)), today(sql)
        blank = self._is_blank(source, sql.call("LOWER", moment))
        self._unreadable.append(sql.but_not(sql.is_null(day), blank))
        if source.days_a_unit:
            since = sql.over(sql.greatest(sql.minus(now, day), 0), source.days_a_unit)
            return sql.case([(sql.is_null(day), None)], since)
        weekday = sql.modulo(day, len(WEEKDAYS))
        return sql.case((sql.apply(exp.EQ, weekday, n), name) for n, name in enumerate(WEEKDAYS))

    def _trait(self, column: str, trait: str) -> Sql:
        sql = self._sql
        if trait == FREE_MAIL:
            address = self._keys.of(column, ())
            at = sql.position("@", address)
            domain = sql.call("SUBSTR", address, sql.sum([at, 1]))
            found = sql.case([(sql.is_in(domain, sorted(FREE_MAIL_DOMAINS)), 1)], 0)
            return sql.cast(sql.case([(sql.apply(exp.GT, at, 0), found)]), "DOUBLE")
        at = sql.position(f" {trait} ", self._words(column))
        return sql.cast(sql.call("SIGN", at), "DOUBLE")

    def _spaced_words(self, column: str) -> Sql:
        """A title with a space on both sides of each word."""
        words = [each.trait for each in self._model.columns if each.trait_of == column]
        # A dash of any length parts two words.
        key = self._keys.of(column, [*filter(None, words), "a-b"])
        spaced = self._keys.replaced(column, key, [(mark, " ") for mark in WORD_BREAKS.strip()])
        return self._steps.let(column, self._sql.joined(" ", spaced, " "))

    def _settled(self, square: str, base: Sql) -> Sql:
        """As `Squares.settle_lead`."""
        sql, given = self._sql, self.values[square]
        held = sql.clip(base, -LARGEST_BASE, LARGEST_BASE)
        exact = sql.times(held, held)
        fresh = sql.apply(
            exp.LTE, sql.call("ABS", sql.minus(given, exact)), sql.times(STALE, exact)
        )
        return self._steps.let(
            square, sql.case([(sql.is_null(base), given), (fresh, given)], exact)
        )

    def _as_text(self, cell: Sql) -> Sql:
        return self._sql.call("LOWER", self._sql.call("TRIM", self._sql.cast(cell, "TEXT")))

    def _is_blank(self, source: Source, text: Sql) -> Sql:
        """NULL for a NULL, which as a condition is no fault and casts to NULL."""
        return self._sql.is_among(text, sorted({*BLANK_MARKS, *source.blank_words}))
