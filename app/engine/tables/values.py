"""What one value means, whether it comes from a file's cell or a lead's field.

Each parser returns None for a blank and raises ValueError for what it cannot read.
"""

import re
import string
import unicodedata
from datetime import timedelta
from math import isfinite

from app.engine.tables.calendar_text import read_moment

# Blank among numbers, dates and yes/no values. In a category they are values like any other.
BLANK_MARKS = frozenset(
    {"", "-", "--", "\u2013", "\u2014", ".", "?", "\\n", "(blank)", "(null)"}
    | {"n/a", "#n/a", "n.a.", "na", "<na>", "nan", "nat", "null", "none", "nil"}
)

# With Unicode's own punctuation. Ticks and currency signs say something, so they are not here.
_PUNCTUATION = frozenset(string.punctuation + " \u2212") - {"$"}

_YES = "1 1.0 1,0 1.00 1,00 yes y true t on ja oui si sí sim wahr vrai verdadero vero waar"
_NO = "0 0.0 0,0 0.00 0,00 no n false f off nein nee non não falsch faux falso onwaar"
BOOLEANS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)

# Not TRY, PHP, RON or COP, which start other things than amounts.
_CODES = (
    "USD EUR GBP CHF JPY CNY INR CAD AUD NZD SEK NOK DKK PLN CZK BRL MXN ZAR SGD HKD AED "
    "KRW IDR THB MYR VND TWD HUF RUB UAH ILS SAR EGP NGN KES CLP ARS"
)
CURRENCY_CODES = tuple(_CODES.split())
CURRENCY = (
    r"(?:(?:US|CA|AU|NZ|HK|MX|[ACRS])?\$|[€£¥₹₩₽₺₪]|zł|Kč|kr\.?|Rs\.?|Fr\."
    rf"|{'|'.join(CURRENCY_CODES)})"
)
_AMOUNT = re.compile(
    rf"(?P<before>[-+]?) ?(?P<unit>{CURRENCY})? ?(?P<open>\()?(?P<after>[-+]?) ?"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9.])?)(?:[eE](?P<power>[-+]?[0-9]{1,3}))?"
    rf"(?(open)\))\+? ?(?:(?P<percent>%)|{CURRENCY})? ?(?P<last>-?)\+?"
)
# Hours, minutes and seconds, as a spreadsheet takes them. Python and pandas put days in front.
_DURATION = re.compile(
    r"(?P<sign>-?)(?:(?P<days>[0-9]{1,6}) days?,? \+?)?(?P<hours>[0-9]{1,8})"
    r":(?P<minutes>[0-5][0-9])(?::(?P<seconds>[0-5][0-9](?:\.[0-9]+)?))?"
)
# Exports write ="007" or '007 so that a spreadsheet keeps the cell as it is.
WRAPPED = r"""^(?:="(.*)"|'([-+0-9].*))$"""
WRAPPER_STARTS = "='"
_WRAPPED = re.compile(WRAPPED)
_ACCOUNTING_ZERO = re.compile(rf"{CURRENCY} ?-|- ?{CURRENCY}")
# Groups of three, or the Indian 12,34,567.
_GROUPED = r"[1-9][0-9]{0,2}(?:(?:G[0-9]{3})+|(?:,[0-9]{2})+,[0-9]{3})"
_DIGITS = {
    ".": re.compile("([0-9]*|" + _GROUPED.replace("G", "[,' ]") + r")(?:\.([0-9]*))?"),
    ",": re.compile(r"([0-9]*|[1-9][0-9]{0,2}(?:[.' ][0-9]{3})+)(?:,([0-9]+))?"),
}
# What word processors and East Asian keyboards make of ASCII, and marks that show as nothing.
_TYPOGRAPHY = str.maketrans(
    "\u2212\u2013\u2014\u2018\u2019\u201c\u201d", "---''\"\"", "\u200b\u200e\u200f\ufeff"
)
_TYPOGRAPHY |= {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
# 1.234 and 1,234: about one, or about a thousand.
TWO_READINGS = r"[1-9][0-9]{0,2}[.,][0-9]{3}"
_TWO_READINGS = re.compile(f"-?{TWO_READINGS}")
# From here on a float prints with an exponent, and no longer holds every whole number.
LARGEST_IN_DIGITS = 1e16
# Ids that count in both cases of the alphabet. Polars runs these patterns too.
SALESFORCE_ID = r"^(?:[0-9][0-9A-Za-z]|[a-z][0-9])[0-9A-Za-z]{4}0[0-9A-Za-z]{8}$"
CHANGE_OF_CASE = r"[a-z][A-Z]"
# Others have a change of case and a digit, but no word: four small letters in a row.
SIGNS_OF_A_TOKEN = (
    CHANGE_OF_CASE,
    r"[0-9]",
    r"^(?:[a-z]+[-_])?(?:[a-z]{0,3}[0-9A-Z]){3,}[a-z]{0,3}$",
)
# Shorter ones are names such as iOS17.
SHORTEST_CASED_ID = 8
_SALESFORCE_ID = re.compile(SALESFORCE_ID)
_SIGNS_OF_A_TOKEN = [re.compile(sign) for sign in SIGNS_OF_A_TOKEN]
_FRACTION = re.compile(r"(-?(?:0|[1-9][0-9]*))[.,]([0-9]+)")
_NOT_NAME = re.compile(r"[\s_\-.,:;/()\[\]?'\"]+")
_LONGEST_VALUE = 400


def is_blank_mark(text: str) -> bool:
    """Whether a trimmed cell stands for no value: a stock word, or punctuation alone."""
    if text[:1].isalnum():
        return text.lower() in BLANK_MARKS
    return text.lower() in BLANK_MARKS or all(
        mark in _PUNCTUATION or unicodedata.category(mark)[0] == "P" for mark in text
    )


def _unwrapped(text: str) -> str:
    wrapped = _WRAPPED.fullmatch(text)
    return (wrapped[1] or wrapped[2] or "").strip() if wrapped else text


def parse_number(value: object, decimal: str = ".") -> float | None:
    """Read 1234.5, 1.234,5, $1,200, 12%, (300), 1000+, or 1:30:00 as hours.

    `decimal` settles only 1,234 and 1.234.
    """
    if isinstance(value, str):
        if decimal == "." or "." not in value:
            try:
                number = float(value)
            except ValueError:
                pass
            else:
                if isfinite(number) and "_" not in value:
                    return number
        return _written_number(value, decimal)
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        raise ValueError("not a number")
    try:
        number = float(value)
    except OverflowError:
        raise ValueError("too large a number") from None
    if not isfinite(number):
        raise ValueError("not a finite number")
    return number


def _written_number(value: str, decimal: str) -> float | None:
    text = " ".join((value if value.isascii() else value.translate(_TYPOGRAPHY)).split())
    text = _unwrapped(text)
    if is_blank_mark(text):
        return None
    bracketed = text[0] == "(" and text[-1] == ")"
    amount = _AMOUNT.fullmatch(text[1:-1] if bracketed else text)
    if amount is None:
        if _ACCOUNTING_ZERO.fullmatch(text):
            return 0.0
        if duration := _DURATION.fullmatch(text):
            return _hours(duration)
        raise ValueError("not a number")
    other = "," if decimal == "." else "."
    digits = _DIGITS[decimal].fullmatch(amount["digits"]) or _DIGITS[other].fullmatch(
        amount["digits"]
    )
    signs = amount["before"] + amount["after"] + amount["last"]
    signs += "-" * (bracketed + bool(amount["open"]))
    if digits is None or len(signs) > 1 or not (digits[1] or digits[2]):
        raise ValueError("not a number")
    # Moving the exponent, not dividing, makes 12.3% the same float as 0.123.
    power = int(amount["power"] or 0) - (2 if amount["percent"] else 0)
    whole = "".join(filter(str.isdigit, digits[1]))
    number = float(f"{signs}{whole}.{digits[2] or 0}e{power}")
    if not isfinite(number):
        raise ValueError("too large a number")
    return number


def _hours(duration: re.Match[str]) -> float:
    minutes = 60 * int(duration["hours"]) + int(duration["minutes"])
    hours = (60 * minutes + float(duration["seconds"] or 0)) / 3600
    if duration["days"]:  # The sign is the days' alone: an hour less than nothing is -1 day, 23:00.
        return 24 * int(duration["sign"] + duration["days"]) + hours
    return -hours if duration["sign"] else hours


def parse_boolean(value: object) -> bool | None:
    """Read yes/no, true/false or 1/0, in any case."""
    if isinstance(value, str):
        text = value.strip().lower()
        if text in BOOLEANS or (text := _unwrapped(text)) in BOOLEANS:
            return BOOLEANS[text]
        if is_blank_mark(text):
            return None
    elif value is None:
        return None
    elif isinstance(value, (int, float)) and value in (0, 1):
        return bool(value)
    raise ValueError("not yes or no")


def parse_date(value: object, order: str | None = None) -> float | None:
    """Days since 1970-01-01 UTC, with the time as the fraction.

    `order` (dmy, mdy or ymd) settles only a date that reads two ways, such as 01/02/2026.
    """
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, (str, int, float)):
        raise ValueError("not a date")
    text = _unwrapped(str(value).strip())
    if is_blank_mark(text):
        return None
    if len(text) > _LONGEST_VALUE:
        raise ValueError("not a date")
    return read_moment(text, order)


def category_key(value: object) -> str | None:
    """The form in which spellings of one value agree: `Yes` and `yes `, 10 and "10.0".

    An id in which case matters keeps it.
    """
    if not isinstance(value, str):
        value = cell_text(value)
        if value is None:
            return None
    if not value.islower() and _is_cased_id(value.strip()):
        return value.strip()
    if not value.isascii():
        value = unicodedata.normalize("NFC", value.translate(_TYPOGRAPHY).casefold())
    key = " ".join(value.lower().split())
    if not key:
        return None
    if key[-1].isdigit():
        fraction = _FRACTION.fullmatch(key)
        if fraction and not _TWO_READINGS.fullmatch(key):
            return f"{fraction[1]}.{fraction[2].rstrip('0')}".rstrip(".")
    return key


def _is_cased_id(text: str) -> bool:
    if len(text) < SHORTEST_CASED_ID:
        return False
    return bool(_SALESFORCE_ID.match(text)) or all(sign.search(text) for sign in _SIGNS_OF_A_TOKEN)


def cell_text(value: object) -> str | None:
    """A typed value as text that reads back as the same value under either decimal mark."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if not isinstance(value, float):
        raise ValueError("not a single value")
    if not isfinite(value):
        raise ValueError("not a finite number")
    if value.is_integer() and abs(value) < LARGEST_IN_DIGITS:
        return str(int(value))
    text = repr(float(value))
    # 1.234 could be taken for a thousand and more; 1.2340 cannot.
    return text + "0" if _TWO_READINGS.fullmatch(text) else text


def duration_text(duration: timedelta) -> str:
    """As a spreadsheet shows it, which `parse_number` reads back."""
    hours, rest = divmod(abs(duration), timedelta(hours=1))
    return f"{'-' * (duration.days < 0)}{hours}{str(rest).removeprefix('0')}"


def name_key(name: str) -> str:
    """The form in which `Annual Revenue`, `annual_revenue` and `AnnualRevenue` agree."""
    folded = unicodedata.normalize("NFKC", name).translate(_TYPOGRAPHY).casefold()
    return _NOT_NAME.sub("", folded) or folded
