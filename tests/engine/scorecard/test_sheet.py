"""Scores worked out from nothing but the scorecard's CSV, as its notes tell a person to."""

import csv
import io
import math
import re
from collections import defaultdict
from datetime import UTC, datetime

import numpy as np
import pytest
from scipy.special import ndtr

from app.engine.scorecard.scored_file import with_scores
from app.engine.scorecard.sheet import scorecard_sheet
from app.engine.tables.writing import write_csv
from tests.support.scorecards import KINDS, every_kind, new_leads
from tests.support.training import table_of

FUNCTIONS = {
    "EXP": lambda x: math.exp(min(x, 700)),
    "LN": math.log,
    "NORMAL": lambda z, sum_: ndtr(z) if sum_ else math.exp(-z * z / 2) / math.sqrt(2 * math.pi),
    "TRUE": True,
    "FALSE": False,
}


def read_sheet(model):
    text = b"".join(write_csv([scorecard_sheet(model)], separator=",", decimal="."))
    return list(csv.DictReader(io.StringIO(text.decode("utf-8-sig"))))


def calculate(formula, **names):
    return eval(formula.replace("NORM.S.DIST", "NORMAL").replace("^", "**"), FUNCTIONS | names)


def word(value):
    text = str(value).lstrip("'").removesuffix(".0").casefold()
    return {"sí": "yes", "1": "yes", "true": "yes", "0": "no", "false": "no"}.get(text, text)


def prepared(rows, lead):
    """The lead's values after the rows that say how to read them, and which were blank."""
    values, rare = dict(lead), set()
    for row in (row for row in rows if row["when"] == "is the square of"):
        values[row["column"]] = lead[row["value"]] ** 2
    for row in (row for row in rows if not row["adds"]):
        column, when, given = row["column"], row["when"], row["value"]
        value = values.get(column)
        if when == "is read from" and (text := lead[given]):
            if "Yes at" in row["note"]:
                domains = row["note"].split()
                values[column] = text.partition("@")[2] in domains if "@" in text else None
            else:
                values[column] = column.split("'")[1] in re.findall(r"\w+", text.lower())
        elif when == "is read as":
            values[column] = value and value.strftime("%A")
        elif when.startswith("is its age") and value:
            values[column] = max((datetime.now(UTC).date() - value).days, 0) / float(given)
        elif when == "counts as rare if it is" and word(value) == given:
            rare.add(column)
        elif when == "if blank, counts as" and value is None:
            values[column] = float(given)
        elif when == "repeats every":
            (top,) = (r for r in rows if (r["column"], r["when"]) == (column, "counts as at most"))
            while values[column] > float(top["value"]):
                values[column] -= float(given)
        elif when in ("counts as at least", "counts as at most"):
            values[column] = (max if "least" in when else min)(value, float(given))
    blank = {name for name in values | lead if lead.get(name, values[name]) is None}
    return values, rare, blank | {row["column"] for row in rows if row["column"] not in values}


def weight(condition, siblings, values, rare, blank):
    column, when, given = condition
    value = values.get(column)
    if when == "is at":
        knots = sorted(float(knot) for _, _, knot in siblings)
        return np.interp(value, knots, [knot == float(given) for knot in knots])
    if per_unit := re.fullmatch("per unit (?:of (.*) )?above", when):
        return calculate(per_unit[1] or "x", x=value) - float(given)
    if when == "is anything else":
        others = siblings - {condition}
        return not any(weight(other, others, values, rare, blank) for other in others)
    if when == "has completed":
        return math.floor(value + 0.05) == int(given)
    if when == "is":
        return value is not None and word(value) == word(given)
    return {"always": True, "is blank": column in blank, "is rare": column in rare}[when]


def total(rows, lead):
    reading, parts, result = prepared(rows, lead), defaultdict(list), 0.0
    for row in (row for row in rows if row["adds"]):
        suffixes = [suffix for suffix in ("", "_2", "_3") if row.get(f"when{suffix}")]
        conditions = [(row[f"column{s}"], row[f"when{s}"], row[f"value{s}"]) for s in suffixes]
        parts[row["part"]].append((conditions, float(row["adds"])))
    for part in parts.values():
        weights = {}
        for siblings in map(set, zip(*(conditions for conditions, _ in part), strict=True)):
            weights |= {each: weight(each, siblings, *reading) for each in siblings}
        result += sum(adds * math.prod(map(weights.get, conditions)) for conditions, adds in part)
    return result


def by_hand(sheet, lead):
    equations, outputs = defaultdict(list), {}
    for row in sheet:
        equations[row["equation"]].append(row)
    main = total(equations["main"], lead)
    for rows in equations.values():
        choosers = [row for row in rows if row["when"].startswith("chooses")]
        if choosers and word(lead[choosers[0]["column"]]) != word(choosers[0]["value"]):
            continue
        formulas = {row["column"]: row["value"] for row in rows if row["when"] == "equals"}
        mills = calculate(formulas.pop("inverse_mills", "0"), main=main)
        ((output, formula),) = formulas.items()
        value = calculate(formula, total=total(rows, {**lead, "inverse_mills": mills}), main=main)
        outputs[output] = max(value, outputs.get(output, -1)) if output == "uplift" else value
    return outputs


@pytest.mark.parametrize("kind", KINDS)
def test_the_csv_alone_gives_the_services_scores(kind):
    model, leads = every_kind()[kind], new_leads().head(25).copy()
    leads.loc[3, "channel"], leads.loc[4, "tier"], leads.loc[5, "spend"] = "tv", 7.0, 1e6
    leads.loc[6, "tenure"], leads.loc[7, "seats"], leads.loc[8, "demo"] = 61, None, None
    sheet, expected = read_sheet(model), with_scores(model, table_of(leads)).to_dicts()
    for lead, scored in zip(leads.to_dict("records"), expected, strict=True):
        outputs = by_hand(sheet, lead)
        assert len(outputs) == 1 + bool(model.treatments or model.follow_ups)
        assert outputs == pytest.approx({n: scored[f"leadlift_{n}"] for n in outputs}, abs=1e-10)


def test_a_value_that_looks_like_a_formula_stays_text():
    values = {row["value"] for row in read_sheet(every_kind()["logit"])}
    assert "'=1+1" in values and "=1+1" not in values
