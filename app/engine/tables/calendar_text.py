"""The parts of a written date: its day, its time, or a serial number standing for both."""

import re
import unicodedata
from datetime import date, datetime, timedelta
from functools import cache

# Polars runs this too, so it keeps to the syntax that both engines share.
DAY_THEN_TIME = (
    r"^(.*?)(?:T|,? +(?:(?:at|um|à|às|a las|alle|om) +)?)"
    r"([0-9]{1,2}(?::[0-9]{2}| ?[apAP]\.?[mM]).*)$"
)
# A date with none of these has no time.
SIGNS_OF_A_TIME = (":", "m", "M")
_DAY_THEN_TIME = re.compile(DAY_THEN_TIME)

_YEAR_FIRST = re.compile(r"([0-9]{4})([-/.])([0-9]{1,2})\2([0-9]{1,2})")
_YEAR_LAST = re.compile(r"([0-9]{1,2})([-/.]) ?([0-9]{1,2})\2 ?([0-9]{4}|[0-9]{2})")
_WORD = r"[^\W\d_]{3,12}"
_WEEKDAY = r"(?:(?P<weekday>[^\W\d_]{2,12}(?:-feira)?)(?:\.?, ?|\.? ))?"
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th|er|o|\.)?"
_MONTH = rf"(?P<month>{_WORD})\.?"
_YEAR = r"(?P<year>[0-9]{4}|[0-9]{2})"
_GAP = r"(?: (?:de|del|of) |[-/ ])?"
_WITH_MONTH_NAME = (
    re.compile(rf"{_WEEKDAY}{_DAY}{_GAP}{_MONTH},?{_GAP}{_YEAR}(?: ?[rг]\.)?"),
    re.compile(rf"{_WEEKDAY}{_MONTH}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}"),
    re.compile(rf"(?P<year>[0-9]{{4}})\.?[-/ ]{_MONTH}[-/ ]{_DAY}"),
)
# No name means two months among these. Croatian would: its listopad is not the Polish one.
_LANGUAGES = "en de de_AT fr es it pt nl sv da nb fi pl cs hu ro tr ru uk el id"
# Excel's German March, which the Unicode locale data spells otherwise.
_EXCEL_MONTHS = {"mrz": 3}
_TIME = re.compile(
    r"([0-9]{1,2})(?::([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?)?\s?(?:([ap])\.? ?m\.?|uhr)?"
    r" ?(?:z|utc|gmt)?(?:([-+])([01][0-9]):?([0-5][0-9])?)?"
)
_SERIAL = re.compile(r"[0-9]{5,13}(?:\.[0-9]+)?")
_EPOCH = datetime(1970, 1, 1)
_EXCEL_1970 = 25_569
SECONDS_A_DAY = 86_400


class AmbiguousDateError(ValueError):
    """A date whose day and month could be either way round."""


def split_time(text: str) -> tuple[str, str | None]:
    parts = _DAY_THEN_TIME.fullmatch(text) if ":" in text or "m" in text.lower() else None
    return (parts[1], parts[2]) if parts else (text, None)


def order_shown(day: str) -> str | None:
    """The order that a date proves by itself: `dmy` for 14/03/2026, None for 01/02/2026."""
    parts = _YEAR_LAST.fullmatch(day)
    if parts is None:
        return None
    first, second = int(parts[1]), int(parts[3])
    if second <= 12 < first <= 31:
        return "dmy"
    return "mdy" if first <= 12 < second <= 31 else None


def read_day(text: str, order: str | None) -> float:
    """Whole days since 1970-01-01."""
    if parts := _YEAR_FIRST.fullmatch(text):
        return _days(parts[1], int(parts[3]), int(parts[4]))
    if parts := _YEAR_LAST.fullmatch(text):
        first, second, last = int(parts[1]), int(parts[3]), parts[4]
        if parts[2] == "." and len(text) < 8:
            raise ValueError("a version number, not a date")
        if order == "ymd" and len(last) == 2:
            return _days(parts[1], second, int(last))
        order = order_shown(text) or order
        if order == "dmy":
            return _days(last, second, first)
        days = _days(last, first, second)
        if order == "mdy" or first == second:
            return days
        raise AmbiguousDateError("day and month could be either way round; write it as YYYY-MM-DD")
    plain = _plain(text)
    for pattern in _WITH_MONTH_NAME:
        if parts := pattern.fullmatch(plain):
            month, weekday = _months().get(parts["month"]), parts.groupdict().get("weekday")
            if month and (not weekday or weekday in _weekdays()):
                return _days(parts["year"], month, int(parts["day"]))
    raise ValueError("not a date")


def _plain(text: str) -> str:
    """In lower case and without accents, which exports often lose."""
    lowered = " ".join(text.casefold().split())
    if lowered.isascii():
        return lowered
    letters = unicodedata.normalize("NFKD", lowered)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


@cache
def _months() -> dict[str, int]:
    from babel.dates import get_month_names

    months = {
        _plain(name).rstrip("."): number
        for language in _LANGUAGES.split()
        for width in ("wide", "abbreviated")
        for context in ("format", "stand-alone")
        for number, name in get_month_names(width, context, language).items()
    }
    return months | _EXCEL_MONTHS


@cache
def _weekdays() -> set[str]:
    from babel.dates import get_day_names

    # English also shortens them to Tues and Thurs.
    return {"tues", "weds", "thur", "thurs"} | {
        _plain(name).rstrip(".")
        for language in _LANGUAGES.split()
        for width in ("wide", "abbreviated")
        for name in get_day_names(width, "format", language).values()
    }


def _days(year: str, month: int, day: int) -> float:
    full_year = int(year)
    if len(year) <= 2:
        full_year += 2000 if full_year < 50 else 1900
    return float(date(full_year, month, day).toordinal() - _EPOCH.toordinal())


def read_time(text: str) -> float:
    """A time as a fraction of a day in UTC; a zone can push it below 0 or above 1."""
    parts = _TIME.fullmatch(text.lower())
    if parts is None or int(parts[1]) > (12 if parts[4] else 23):
        raise ValueError("not a time of day")
    hours = int(parts[1])
    if parts[4]:
        hours = hours % 12 + (12 if parts[4] == "p" else 0)
    minutes = hours * 60 + int(parts[2] or 0)
    if parts[5]:
        offset = int(parts[6]) * 60 + int(parts[7] or 0)
        minutes += -offset if parts[5] == "+" else offset
    return (minutes * 60 + float(parts[3] or 0)) / SECONDS_A_DAY


def read_serial(text: str) -> float | None:
    """A date given as a number: Excel's days, YYYYMMDD, or Unix seconds or milliseconds."""
    if not _SERIAL.fullmatch(text):
        return None
    number = float(text)
    if 20_000 <= number < 80_000:
        return number - _EXCEL_1970
    if 19_000_000 <= number < 22_000_000 and number.is_integer():
        return _days(text[:4], int(text[4:6]), int(text[6:8]))
    for per_second in (1, 1000):
        if 3e8 <= number / per_second < 4.2e9:
            days, rest = divmod(number, SECONDS_A_DAY * per_second)
            return days + rest / per_second / SECONDS_A_DAY
    return None


def iso_date(days: float) -> str:
    """The inverse of reading a date, to the second."""
    seconds = round(days * SECONDS_A_DAY)
    try:
        moment = _EPOCH + timedelta(seconds=seconds)
    except OverflowError:  # "Never" is often written as the first or last day, in some zone.
        moment = datetime.max.replace(microsecond=0) if seconds > 0 else datetime.min
    return moment.isoformat().removesuffix("T00:00:00")
