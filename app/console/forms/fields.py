"""The kinds of field: how each shows a value of a request, and reads it back."""

import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import date
from decimal import Decimal
from hashlib import sha256
from typing import Any, ClassVar, NamedTuple, TypeAlias

from app.api.typed_numbers import read_number, write_number
from app.console.wording import LABELS

Path: TypeAlias = tuple[str | int, ...]

# More than this are easier to find in a list that one can type into.
_MOST_RADIOS = 40


def path_of(name: str | Path) -> Path:
    """`events.0.key` or `events[0].key` is a place in a request. Users' names come as tuples."""
    if isinstance(name, tuple):
        return name
    parts = name.replace("[", ".").replace("]", "").split(".")
    return tuple(int(part) if part.isdecimal() else part for part in parts)


def names_a_file(name: str | Path) -> bool:
    return path_of(name)[-1] in ("dataset_id", "new_dataset_id")


def fingerprint(*things: object) -> str:
    return sha256(repr(things).encode()).hexdigest()[:12]


def encoded(value: Any) -> str:
    """As JSON, a blank, a false and a line break all come back from a browser unchanged."""
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


def decoded(code: str) -> Any:
    try:
        return json.loads(code)
    except (ValueError, RecursionError):
        raise ValueError("Choose from the list.") from None


class Option(NamedTuple):
    value: Any
    label: str
    hint: str = ""

    @property
    def code(self) -> str:
        return encoded(self.value)


@dataclass
class Field:
    """What was entered lapses when one of the fields that it `depends_on` changes.

    A change of file spares a choice that the new file offers too. No browser keeps a `private` one.
    """

    widget: ClassVar[str] = "text"

    name: str | Path
    label: str = ""
    _: KW_ONLY
    hint: str = ""
    required: bool = False
    default: Any = None
    depends_on: Sequence[str | Path] = ()
    private: bool = False
    key: str = field(default="", init=False)
    value: Any = field(default=None, init=False)
    text: str = field(default="", init=False)
    error: str = field(default="", init=False)

    def __post_init__(self) -> None:
        self.path = path_of(self.name)
        self.label = self.label or LABELS[self.api_name]

    @property
    def api_name(self) -> str:
        return next(part for part in reversed(self.path) if isinstance(part, str))

    @property
    def offered(self) -> str:
        """Is posted with the form, to say that the field was on it."""
        return ""

    @property
    def shape(self) -> str:
        """The script replaces a field only if this changes, so that typing is not disturbed."""
        return fingerprint(self.label, self.hint, self.error)

    def show(self, value: Any) -> None:
        self.value, self.text = value, "" if value is None else self.write(value)

    def enter(self, texts: list[str], offered: str) -> None:
        """A `ValueError` tells the user what to write."""
        self.text = texts[0].strip() if texts else ""
        self.value = self.read(self.text) if self.text else None

    def write(self, value: Any) -> str:
        return str(value)

    def read(self, text: str) -> Any:
        return text


class Text(Field):
    pass


class LongText(Field):
    widget = "long_text"


@dataclass
class Secret(Field):
    """No page ever holds its value. A browser may offer a saved one only for `signing_in`."""

    widget = "secret"

    _: KW_ONLY
    private: bool = True
    signing_in: bool = False


class Date(Field):
    widget = "date"

    def read(self, text: str) -> str:
        try:
            return date.fromisoformat(text).isoformat()
        except ValueError:
            raise ValueError("Write the date as year-month-day, such as 2026-03-31.") from None


@dataclass
class Number(Field):
    widget = "number"

    _: KW_ONLY
    unit: str = ""

    @property
    def shape(self) -> str:
        return fingerprint(super().shape, self.unit)

    def write(self, value: Any) -> str:
        return write_number(value)

    def read(self, text: str) -> float | int:
        return read_number(text)


@dataclass
class Percent(Number):
    """People write 10, and the API takes 0.1."""

    _: KW_ONLY
    unit: str = "%"

    def write(self, value: Any) -> str:
        return super().write(100 * Decimal(str(value)))

    def read(self, text: str) -> float:
        value = super().read(text.removesuffix("%").strip())
        if not 0 <= value <= 100:
            raise ValueError("Write a percentage from 0 to 100.")
        return float(Decimal(str(value)) / 100)


@dataclass
class WithOptions(Field):
    _: KW_ONLY
    options: list[Option]

    @property
    def shape(self) -> str:
        return fingerprint(super().shape, self.options)

    def offers(self, codes: Sequence[str]) -> bool:
        return bool(codes) and set(codes) <= {option.code for option in self.options}

    def _offer_also(self, values: Sequence[Any]) -> None:
        """An earlier answer that this file lacks stays in sight, for the service to refuse."""
        known = {option.code for option in self.options}
        added = [Option(each, self._label_of_unlisted(each)) for each in values]
        self.options = self.options + [option for option in added if option.code not in known]

    def _label_of_unlisted(self, value: Any) -> str:
        if names_a_file(self.path):
            return "A file that was deleted, or does not fit here"
        return "(blank)" if value is None else str(value)


@dataclass
class Choice(WithOptions):
    """`empty` says what happens if nothing is chosen."""

    _: KW_ONLY
    empty: str = "None"
    in_sight: bool = False

    @property
    def widget(self) -> str:  # type: ignore[override]
        return "radios" if self.in_sight and len(self.options) <= _MOST_RADIOS else "select"

    def write(self, value: Any) -> str:
        self._offer_also([value])
        return encoded(value)

    def read(self, text: str) -> Any:
        value = decoded(text)
        if not isinstance(value, str | int | float):
            raise ValueError("Choose from the list.")
        self._offer_also([value])
        return value


class Ticks(WithOptions):
    """Its value is the list of what is ticked."""

    widget = "ticks"

    def is_ticked(self, option: Option) -> bool:
        return option.code in map(encoded, self.value or ())

    def show(self, value: Any) -> None:
        self._offer_also(value or ())
        self.value = value or None

    def enter(self, texts: list[str], offered: str) -> None:
        self.show([decoded(text) for text in texts])


class Unticks(Ticks):
    """All are ticked at first. Its value is the list of what is not."""

    @property
    def offered(self) -> str:
        return json.dumps([option.value for option in self.options])

    def is_ticked(self, option: Option) -> bool:
        return option.value not in (self.value or ())

    def show(self, value: Any) -> None:
        self.value = [each.value for each in self.options if each.value in (value or ())] or None

    def enter(self, texts: list[str], offered: str) -> None:
        ticked, shown = set(texts), decoded(offered)
        if not isinstance(shown, list):
            raise ValueError("Choose from the list.")
        self.show([each for each in shown if encoded(each) not in ticked])


@dataclass
class Files(Field):
    """A page cannot fill it in again, so its value is read from the posted form alone."""

    widget = "files"

    _: KW_ONLY
    several: bool = False

    @property
    def shape(self) -> str:
        return "files"  # A new input would have no file.
