import random
from datetime import UTC, date, datetime
from itertools import product

import numpy as np
import polars as pl
import pytest
from babel.dates import format_date
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.tables import calendar_words, casting
from app.engine.tables.levels import to_levels
from app.engine.tables.values import (
    category_key,
    cell_text,
    name_key,
    parse_boolean,
    parse_date,
    parse_number,
)

NUMBERS = {
    "1234.5": 1234.5, "1.234,56": 1234.56, "1,234.56": 1234.56, "1,5": 1.5, "0,123": 0.123,
    "1 234,5": 1234.5, "1\u00a0234,5": 1234.5, "1'234.50": 1234.5, "12,34,567": 1234567,
    "1.234.567": 1234567, "$1,200.00": 1200, "-$3": -3, "$-3": -3, "12,5 €": 12.5, "EUR 12": 12,
    "12%": 0.12, "12,3 %": 0.123, "(300)": -300, "($1,200.50)": -1200.5, "$(300)": -300,
    "300-": -300, "\u22125": -5, "1,5E+03": 1500, " 7 ": 7, "$ -": 0, "５.５": 5.5,
    '="186.27"': 186.27, "'42": 42, "1000+": 1000, "$1,000.00+": 1000, "50%+": 0.5,
    "123:45:00": 123.75, "-0:30": -0.5, "2 days 01:30:00": 49.5, "-1 day, 23:00:00": -1,
}  # fmt: skip
NOT_NUMBERS = ["abc", "1_000", "inf", "1e999", "1,2,3", "1.2.3", "10-20", "--5", "10²", "A1", "$"]
NOT_NUMBERS += ["1:75", "<50", "✓", "=1+1"]


@pytest.mark.parametrize("decimal", ".,")
def test_a_number_with_one_reading_ignores_the_decimal_mark(decimal):
    assert {text: parse_number(text, decimal) for text in NUMBERS} == NUMBERS


def test_the_decimal_mark_settles_a_number_with_two_readings():
    assert [parse_number(text, ".") for text in ("1.234", "$1,234")] == [1.234, 1234]
    assert [parse_number(text, ",") for text in ("1.234", "1,234", 1.234)] == [1234, 1.234, 1.234]


@pytest.mark.parametrize("value", [*NOT_NUMBERS, float("nan"), 10**400, True, [1], {}], ids=type)
def test_what_is_not_a_number_is_refused(value):
    with pytest.raises(ValueError, match="number"):
        parse_number(value)


@pytest.mark.parametrize("parse", [parse_number, parse_boolean, parse_date])
def test_marks_for_nothing_are_blank_in_a_typed_column(parse):
    assert {parse(mark) for mark in (None, "", " ", "n/a", "N/A", "-", "#N/A", "NULL")} == {None}
    assert {parse(mark) for mark in ("+", "???", "***", "- -", "/", "…", "_", '=""')} == {None}


def test_spellings_of_yes_and_no_agree():
    assert {parse_boolean(yes) for yes in ("Yes", "yes ", "TRUE", "1", 1, 1.0, True)} == {True}
    assert {parse_boolean(no) for no in ("NO", "n", "False", "0.0", 0, False)} == {False}
    with pytest.raises(ValueError, match="yes or no"):
        parse_boolean(2)


def days(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp() / 86_400


def test_dates_agree_with_the_standard_library():
    day = ["2026-03-14", "14.03.2026", "3/14/2026", "14/3/26", "14-Mar-26", "March 14, 2026"]
    day += ["2026/3/14", "Sat, 14 Mar 2026", 46095, "20260314", 1773446400, "1773446400000"]
    assert {parse_date(text) for text in day} == {days(2026, 3, 14)}
    timed = ["3/14/2026 21:05", "3/14/2026, 9:05 PM", "2026-03-14T21:05:00.000Z"]
    for text in [*timed, "2026-03-15T02:35:00+05:30", "2026-03-14 16:05:00 -0500"]:
        assert parse_date(text) == pytest.approx(days(2026, 3, 14, 21, 5), abs=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        *("14 März 2026", "14. Mrz 26", "Samstag, 14. März 2026", "14 mars 2026", "14 MARZO 2026"),
        *("14 de marzo de 2026", "sábado, 14 de março de 2026", "14 maart 2026", "14 marca 2026"),
        *("14 марта 2026 г.", "2026. márc. 14.", "14th of March 2026", "Sat Mar 14 2026"),
    ],
)
def test_months_may_be_named_in_other_languages(text):
    assert parse_date(text) == days(2026, 3, 14)


def test_no_month_s_name_stands_for_another_month_in_another_language():
    for language in calendar_words._LANGUAGES.split():
        for month, width in product(range(1, 13), ("MMM", "MMMM", "LLL", "LLLL")):
            text = format_date(date(2026, month, 3), f"d {width} y", language)
            assert parse_date(text) == days(2026, month, 3), (language, text)
    with pytest.raises(ValueError, match="not a date"):
        parse_date("Flat 3 May 2026")


def test_a_time_needs_no_minutes():
    cells = ["11/1/16 3pm", "Nov 1, 2016 at 3 P.M.", "1. November 2016 um 15:00 Uhr"]
    assert {parse_date(cell, "mdy") for cell in cells} == {days(2016, 11, 1, 15)}
    assert casting.to_dates(pl.Series(cells[:1]), "mdy").values[0] == days(2016, 11, 1, 15)


def test_a_date_with_two_readings_needs_an_order():
    assert parse_date("01/02/2026", "dmy") == days(2026, 2, 1)
    assert parse_date("01/02/2026", "mdy") == days(2026, 1, 2)
    with pytest.raises(ValueError, match="either way round"):
        parse_date("01/02/2026")


def test_a_category_ignores_spelling_but_keeps_digits():
    for same in (
        [10, 10.0, "10", "10.0", "10,0"],
        ["Google", " google ", "GOOGLE", "ｇoogle"],
        ["O'Brien café", "O\u2019Brien\u00a0cafe\u0301"],
        [1.234, "1.234", "1.2340"],
    ):
        assert len(set(map(category_key, same))) == 1
    different = ["01234", "1234", "123456789012345678", 123456789012345679, "1,000", "1", "NA", "-"]
    assert len(set(map(category_key, different)) - {None}) == len(different)


@pytest.mark.parametrize(
    "ids",
    [
        ["0051x000007XyZa", "0051x000007XyZA", "0051x000007xyza"],
        ["a0B5e00000AbCdE", "a0B5e00000ABCDE"],
        ["usr_aB3x9Qk", "usr_ab3x9qK"],
    ],
)
def test_ids_that_differ_by_case_stay_apart(ids):
    assert [category_key(f" {id_} ") for id_ in ids] == ids
    assert sorted(to_levels(pl.Series(ids)).keys) == sorted(ids)


@pytest.mark.parametrize(
    "name", ["LinkedIn", "iPhone15Pro", "Promo2026Spring", "Spring_Sale_2026", "3F2504E0A9C1"]
)
def test_names_with_digits_still_ignore_case(name):
    assert category_key(name) == category_key(name.upper()) == name.lower()


def test_names_agree_across_styles():
    assert name_key("Annual Revenue") == name_key("annual_revenue") == name_key("AnnualRevenue")
    assert name_key("Margin %") != name_key("Margin $")


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.floats(allow_nan=False, allow_infinity=False)
    | st.integers(-999_999, 999_999).map(lambda n: n / 1000)
)
def test_a_typed_number_survives_being_text(number):
    assert parse_number(cell_text(number), ".") == parse_number(cell_text(number), ",") == number


def random_cells():
    rng = random.Random(0)
    pieces = [*"0123456789" * 3, *".,.,-+ e$€%()/:T_", "000", "234", "n/a", "yes", "Ä", "inf", "\t"]
    pieces += [
        "2026-03-14",
        "01/02/26",
        " 9:05",
        " 3pm",
        "aB3x",
        "0051x000007XyZa",
        '="',
        '"',
        "'",
        "Z",
        "\u00a0",
        "İ",
    ]
    cells = ["".join(rng.choices(pieces, k=rng.randint(1, 6))) for _ in range(20_000)]
    return [*cells, *NUMBERS, *NOT_NUMBERS, *(repr(rng.gauss()) for _ in range(500)), None, ""]


@pytest.mark.parametrize(
    ("cast", "parse", "setting"),
    [
        (casting.to_numbers, parse_number, ["."]),
        (casting.to_numbers, parse_number, [","]),
        (casting.to_booleans, parse_boolean, []),
        (casting.to_dates, parse_date, [None]),
        (casting.to_dates, parse_date, ["ymd"]),
    ],
)
def test_a_cell_means_exactly_what_the_single_value_means(cast, parse, setting):
    cells = random_cells()
    expected, unreadable = np.full(len(cells), np.nan), []
    for row, cell in enumerate(cells):
        try:
            expected[row] = parse(cell, *setting)
        except ValueError:
            unreadable.append(row)
    parsed = cast(pl.Series(cells), *setting)
    np.testing.assert_array_equal(parsed.values, expected)
    assert parsed.unreadable.tolist() == unreadable


def test_a_level_is_the_single_value_s_key():
    cells = random_cells()
    levels = to_levels(pl.Series(cells))
    assert [[*levels.keys, None][code] for code in levels.codes] == list(map(category_key, cells))


@pytest.mark.parametrize("first", ["2026-03-14 09:05:07", "2026-03-14T09:05:07.731Z"])
def test_a_column_of_timestamps_means_what_each_one_does_alone(first):
    cells = [first, "2026-03-14T23:59:59", "1969-12-31 23:59:59", "2026-03-14 09:05", None, "n/a"]
    cells += ["2026-02-30 10:00:00", "2026-03-14 24:00:00", "2026-03-14 23:59:60"]
    cells += ["2026-03-14 09:05:07+02:00", "2026-3-4 9:05:07", "14 Mar 2026"]

    def alone(cell):
        try:
            return parse_date(cell)
        except ValueError:
            return None

    read = casting.to_dates(pl.Series(cells), None)
    np.testing.assert_array_equal(read.values, np.array([alone(cell) for cell in cells], float))
    assert read.unreadable.tolist() == [6, 7, 8]
