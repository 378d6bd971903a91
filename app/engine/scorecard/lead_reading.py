"""One lead's fields as the values that a model reads."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, TypeAlias

from app.engine.features.encodings import CategoryEncoding, Encoding
from app.engine.features.frame import WEEKDAYS, Frame, Source
from app.engine.features.traits import has_trait
from app.engine.scorecard import messages
from app.engine.scorecard.scorecard import Scorecard
from app.engine.tables.values import category_key, name_key, parse_boolean, parse_date, parse_number
from app.errors import Problem

# A number, a yes or no as 1 or 0, a category's key, or None for a blank.
LeadValues: TypeAlias = dict[str, Any]
Reader: TypeAlias = Callable[[Any], Any]

# As alike as a name and the same with one typo in five letters.
_NEAR_MISS = 0.8
# Looking for near misses is slow, so only so many of a lead's unknown fields are looked at.
_MOST_COMPARED = 300
_LONGEST_NAME = 200
# More than any CRM has fields.
_REMEMBERED_NAMES = 2000


class LeadReader:
    def __init__(self, model: Scorecard) -> None:
        self.sources = model.sources
        self._squares = model.squares
        encodings = model.main.recipe.encodings
        self._readers = {
            source.name: _reader(source, encodings.get(source.name)) for source in model.columns
        }
        self._fields = [source.name for source in model.fields]
        self._known = {name_key(name) for name in (*self._fields, *model.other_columns)}
        # An integration sends the same fields each time, so matching them is done once.
        self._cached_match = lru_cache(maxsize=64)(self._match)
        # One that omits its blanks sends another set each time, but of the same names.
        self._key = lru_cache(maxsize=_REMEMBERED_NAMES)(name_key)
        self._near_columns = lru_cache(maxsize=_REMEMBERED_NAMES)(self._find_near_columns)
        self._column_keys = {name: name_key(name) for name in self._fields}
        self._combined_keys = [name_key(each.name) for each in model.fields if each.combined_in]
        self._id_names = [(name, name_key(name)) for name in (model.id_column, "id") if name]

    def read(
        self, lead: Mapping[str, Any], optional: frozenset[str] = frozenset()
    ) -> tuple[Any, LeadValues]:
        """The lead's id and values. An `optional` column may be absent."""
        fields = tuple(lead)
        match = self._cached_match if len(fields) <= _MOST_COMPARED else self._match
        id_field, steps = match(fields, optional)
        try:
            values = {name: read(lead.get(field)) for name, field, read in steps}  # type: ignore[arg-type]
        except ValueError:
            values = {name: self.value(name, lead.get(field)) for name, field, _ in steps}  # type: ignore[arg-type]
        self._squares.settle_lead(values)
        return _as_id(lead.get(id_field)), values  # type: ignore[arg-type]

    def id_of(self, lead: Mapping[str, Any]) -> Any:
        return _as_id(lead.get(self._id_field(self._by_key(tuple(lead)))))  # type: ignore[arg-type]

    def value(self, column: str, value: Any) -> Any:
        try:
            return self._readers[column](value)
        except ValueError as error:
            source = self.sources[column]
            before, after = messages.unreadable_message(source)
            cause = f" ({error})" if source.type == "date" else ""
            detail = f"{before}{str(value)[:60]}{after}{cause}"
            raise Problem("invalid_value", detail, column=source.column) from None

    def column(self, name: str) -> str:
        """The model's column that this name stands for."""
        if found := _fields_for(name, tuple(self.sources)):
            return found[0]
        detail = f"The model does not read '{name}'. Its columns are: {', '.join(self._fields)}."
        remedy = "Its `left_out` says why; to use the column, train with it in `keep`."
        raise Problem(
            "unknown_column", detail, remedy=remedy * (name_key(name) in self._known), column=name
        )

    def read_from(self, field: str) -> list[str]:
        """The model's columns that a lead's field sets: itself, and each trait of a title."""
        key = name_key(field)
        own = [each for each in self.sources.values() if name_key(each.column) == key]
        return [each.name for each in own] if any(e.trait for e in own) else [self.column(field)]

    def frame(self, values: LeadValues, rows: int = 1) -> Frame:
        """The lead, so many times over."""
        columns = {name: self.sources[name].constant(value, rows) for name, value in values.items()}
        return Frame(rows, columns)

    def _by_key(self, fields: Sequence[str]) -> dict[str, list[str]]:
        by_key: dict[str, list[str]] = {}
        for field in fields:
            key = self._key(field) if len(field) < _LONGEST_NAME else name_key(field)
            by_key.setdefault(key, []).append(field)
        return by_key

    def _id_field(self, by_key: Mapping[str, list[str]]) -> str | None:
        for name, key in self._id_names:
            if found := by_key.get(key):
                return name if name in found else found[0]
        return None

    def _find_near_columns(self, key: str) -> list[str]:
        """The keys of the columns that this field may be a typo for."""
        return get_close_matches(key, self._column_keys.values(), cutoff=_NEAR_MISS)

    def _typos(self, by_key: Mapping[str, list[str]]) -> dict[str, str]:
        """By a column's key, a field of the lead that may be meant for it."""
        unknown = [key for key in by_key if key not in self._known and len(key) < _LONGEST_NAME]
        near = ((key, self._near_columns(key)) for key in unknown[:_MOST_COMPARED])
        return {column: by_key[key][0] for key, columns in near for column in columns}

    def _match(
        self, fields: tuple[str, ...], optional: Collection[str]
    ) -> tuple[str | None, list[tuple[str, str | None, Reader]]]:
        by_key = self._by_key(fields)
        typos = None
        steps = []
        for source in self.sources.values():
            name = source.column
            found = by_key.get(self._column_keys[name], [])
            found = [name] if name in found else [f for f in found if f not in self.sources]
            if len(found) > 1:
                detail = f"The fields '{found[0]}' and '{found[1]}' both stand for '{name}'."
                raise Problem("duplicate_field", f"{detail} Send one.", column=name)
            if not found and source.name not in optional and name not in self._squares:
                typos = self._typos(by_key) if typos is None else typos
                if source.combined_in and not any(key in by_key for key in self._combined_keys):
                    raise source.not_combined("missing_field", f"The lead lacks '{name}'.")
                if (typo := typos.get(self._column_keys[name])) or not source.had_blanks:
                    hint = f"Is '{typo}' meant for it?" if typo else "Send null if it is unknown."
                    raise Problem("missing_field", f"The lead lacks '{name}'. {hint}", column=name)
            steps.append((source.name, found[0] if found else None, self._readers[source.name]))
        if steps and not optional and all(field is None for _, field, _ in steps):
            detail = f"The lead has none of the model's fields: {', '.join(self._fields)}."
            raise Problem("missing_field", detail)
        return self._id_field(by_key), steps


def _fields_for(name: str, fields: Sequence[str]) -> list[str]:
    key = name_key(name)
    return [name] if name in fields else [field for field in fields if name_key(field) == key]


def _as_id(value: Any) -> Any:
    usable = isinstance(value, (str, int)) or (isinstance(value, float) and math.isfinite(value))
    return value if usable else None


def _reader(source: Source, encoding: Encoding | None) -> Reader:
    if trait := source.trait:
        return lambda value: has_trait(trait, category_key(value))
    decimal, order = source.decimal, source.date_order
    labels = encoding.labels if isinstance(encoding, CategoryEncoding) else []
    usual_keys = {label: category_key(label) for label in labels}

    def category(value: Any) -> str | None:
        """Most leads spell a value as the training file did."""
        return (type(value) is str and usual_keys.get(value)) or category_key(value)

    def number(value: Any) -> float | None:
        # x − x is 0 only for a finite x.
        if type(value) is float and value - value == 0:
            return value
        return parse_number(value, decimal)

    def yes_or_no(value: Any) -> float | None:
        try:
            flag = parse_boolean(value)
        except ValueError:
            if source.in_digits:
                return parse_number(value, decimal)
            raise
        return None if flag is None else float(flag)

    def weekday(value: Any) -> str | None:
        day = parse_date(value, order)
        return None if day is None else WEEKDAYS[math.floor(day) % 7]

    def time_since(value: Any) -> float | None:
        day = parse_date(value, order)
        return None if day is None else float(source.time_since(day))

    def unless_blank_word(value: Any) -> Any:
        blank = isinstance(value, str) and category_key(value) in source.blank_words
        return None if blank else read(value)

    date = time_since if source.days_a_unit else weekday
    readers: dict[str, Reader] = {"number": number, "boolean": yes_or_no, "date": date}
    read = readers.get(source.type, category)
    return unless_blank_word if source.blank_words else read
