"""Scorecards built by hand, with random coefficients, so that every kind of term is in them."""

from datetime import date, timedelta
from functools import cache
from typing import ClassVar

import numpy as np
import pandas as pd

from app.engine.features.frame import Frame, Source, read_column
from app.engine.features.recipe import bases_of, learn_recipe
from app.engine.features.squares import Squares
from app.engine.features.terms import Factor
from app.engine.features.traits import FREE_MAIL, trait_name
from app.engine.scorecard.scorecard import (
    INVERSE_MILLS,
    MAIN,
    RANKS,
    Equation,
    Scorecard,
    Segment,
    Treatments,
)
from app.engine.scorecard.spread import learn_spread
from tests.support.training import table_of


class Amounts(Scorecard, frozen=True):
    value_name: ClassVar[str] = "prediction"


class TwoStages(Scorecard, frozen=True):
    follow_ups: ClassVar = {"value_if_won": "second_stage"}


def trait(column, word):
    return Source(name=trait_name(column, word), type="boolean", trait=word, trait_of=column)


def levels(column):
    return Factor(column, "levels")


def curve(column, *knots):
    return Factor(column, "curve", knots=tuple(map(float, knots)))


def as_table(leads):
    """The two shared sets of leads are read only once."""
    for shared in (past_leads, new_leads):
        if leads is shared():
            return _read_once(shared)
    return table_of(leads)


@cache
def _read_once(shared):
    return table_of(shared())


def frame_of(leads, sources):
    table = as_table(leads)
    return Frame(table.rows, {each.name: read_column(table, each)[0] for each in sources})


def equation(frame, sources, terms, coefficients=None, seed=0):
    """Without `coefficients`, each term moves the score by about a third."""
    by_name = {each.name: each for each in sources}
    terms = [term if isinstance(term, tuple) else (term,) for term in terms]
    recipe = learn_recipe(frame, np.ones(frame.rows), by_name, terms, pool_few=True)
    squares = Squares.among(by_name, recipe.encodings)
    recipe = recipe.holding_curved_columns(squares.with_their_columns)
    if coefficients is None:
        coefficients, encoded = (
            np.random.default_rng(seed).normal(0, 0.3, recipe.width),
            recipe.encode(frame),
        )
        for term, span in recipe.spans.items():
            weights = [
                weight
                for _, weight in recipe.entries(term, bases_of([term], encoded))
                if weight is not None
            ]
            coefficients[span] /= max([1.0, *(np.abs(each).mean() for each in weights)])
    return Equation(recipe=recipe, squares=squares, coefficients=list(coefficients))


def scorecard(frame, sources, equations, kind="logit", cls=Scorecard, **fields):
    model = cls(kind=kind, columns=sources, equations=equations, **fields)
    counts = np.ones(frame.rows)
    ranks = np.quantile(model.ranking_scores(frame), (np.arange(RANKS) + 0.5) / RANKS)
    spreads = {each.name: learn_spread(frame.columns[each.name], counts) for each in sources}
    return model.model_copy(update={"ranks": ranks.tolist(), "spreads": spreads})


def one_equation(leads, sources, terms, coefficients=None, **fields):
    frame = frame_of(leads, sources)
    return scorecard(
        frame, sources, {MAIN: equation(frame, sources, terms, coefficients)}, **fields
    )


CHANNELS = ["Web", "Trade Fair", "1\u201310 staff", "Straße", "МОСКВА", "=1+1", "0051x000003AbCd"]
TITLES = ["VP, Sales", "Sales intern", "Geschäftsführer", "svp/marketing", None]
EMAILS = ["ann@gmail.com", "bo@acme.example", "nobody", None]
SOURCES = [
    *(Source(name=name, type="number") for name in ("visits", "spend", "seats", "tenure", "gap")),
    Source(name="gap_sq", type="number", square_of="gap"),
    *(Source(name=name, type="category") for name in ("channel", "tier", "member")),
    Source(name="demo", type="boolean", in_digits=True),
    Source(name="opted", type="boolean"),
    Source(name="created", type="date"),
    Source(name="joined", type="date", days_a_unit=30.4375),
    *(trait("title", word) for word in ("vp", "sales", "geschäftsführer")),
    trait("email", FREE_MAIL),
]
TERMS = [
    *(Factor(name) for name in ("visits", "gap", "gap_sq", "demo", "opted", "joined")),
    *(Factor(each.name) for each in SOURCES if each.trait),
    *map(levels, ("channel", "tier", "member", "created")),
    Factor("spend", "log"),
    Factor("seats", "log1p"),
    Factor("seats", power=3),
    curve("spend", 20, 100, 250.5, 480),
    curve("tenure", 1, 6, 30),
    Factor("tenure", "renewal", origin=12.0, width=2.0, cycle=12.0),
    Factor("tenure", "renewal", origin=12.0, width=1.0),
    (curve("spend", 20, 200, 480), curve("seats", 1, 20, 40)),
    (curve("tenure", 1, 12, 30), levels("channel")),
    (levels("tier"), levels("member")),
    (Factor("demo", origin=0.4), Factor("visits"), levels("tier")),
]


@cache
def past_leads(rows=400):
    random = np.random.default_rng(0)

    def drawn(*values):
        return [values[index] for index in random.integers(len(values), size=rows)]

    def days(most):
        return [date(2025, 6, 1) - timedelta(int(n)) for n in random.integers(most, size=rows)]

    gap = random.integers(-9, 7, rows)
    leads = {
        "visits": pd.array(drawn(0, 1, 2, 3, 5, 8, 15, None), "Int64"),
        "spend": random.uniform(10, 500, rows).round(2),
        "seats": random.integers(0, 50, rows),
        "tenure": random.integers(0, 40, rows),
        "gap": gap,
        "gap_sq": gap**2,
        "channel": [*["radio", "Podcast", "fax"] * 4, *drawn(*CHANNELS, None)[12:]],
        "tier": [7.0, *drawn(1.0, 2.5, 10.0)[1:]],
        "member": drawn(True, False),
        "demo": drawn(0, 1),
        "opted": drawn("Yes", "no", "SÍ", None),
        "created": days(100),
        "joined": days(900),
        "title": drawn(*TITLES),
        "email": drawn(*EMAILS),
    }
    return pd.DataFrame(leads)


@cache
def new_leads():
    """Some ordinary ones, and then one for each odd value."""
    odd = {
        "visits": [2_000_000_000, -4, 400],
        "spend": [None, 0.0, -5.0, 1e300, 250.5],
        "seats": [None, 2_000_000_000],
        "tenure": [None, 12, 13, 14, 24, 39, 48, 49, 1200],
        "gap": [None, 3, 2_000_000_000],
        "gap_sq": [None, 1],
        "channel": ["", "  ", "tv", "RADIO", " trade \t FAIR\n", "1-10 Staff", "STRASSE", "москва"],
        "tier": [None, 7.0],
        "member": [None],
        "demo": [None, 3],
        "opted": ["", " TRUE", "n/a", "0"],
        "created": [None, date(1969, 12, 25)],
        "joined": [None, date(2999, 1, 1)],
        "title": ["", "GESCHÄFTSFÜHRER\u2013VP", "presales", "(vp)"],
        "email": [" Cy@GMAIL.com ", "a@gmail.com.example", "a@b@gmail.com", "@"],
    }
    odd["channel"].append("0051x000003abcd")
    usual = (
        past_leads().head(60).astype(object).where(past_leads().notna(), None).to_dict("records")
    )
    changes = [{name: value} for name, values in odd.items() for value in values]
    changed = [lead | change for lead, change in zip(usual, changes, strict=False)]
    return pd.DataFrame(usual + changed, dtype=object)


@cache
def every_kind():
    """By name, a scorecard of each kind over `past_leads`."""
    frame = frame_of(past_leads(), SOURCES)
    main = equation(frame, SOURCES, TERMS)
    # Each has typical values and levels of its own.
    halves = [frame.slice(0, 200), frame.slice(200, 200)]
    first, second = (
        equation(half, SOURCES, TERMS[::2], seed=1 + n) for n, half in enumerate(halves)
    )
    mills = frame.with_columns({INVERSE_MILLS: np.linspace(0, 3, frame.rows)})
    amount = equation(mills, SOURCES, [Factor("seats"), levels("tier"), Factor(INVERSE_MILLS)])
    arms = Treatments(column="offer", control=None, arms=["10% off", "a 'gift'"], direction=-1)
    by_arm = dict(zip(arms.equations, (first, second), strict=True))
    segments = {"true": Segment(label="TRUE", equation="members")}
    return {
        "logit": scorecard(frame, SOURCES, {MAIN: main}),
        "linear": scorecard(frame, SOURCES, {MAIN: second}, "linear", Amounts),
        "segments": scorecard(
            frame, SOURCES, {MAIN: first, "members": second}, segment_by="member", segments=segments
        ),
        "uplift": scorecard(frame, SOURCES, {MAIN: main, **by_arm}, "probit", treatments=arms),
        "two stages": scorecard(
            frame, SOURCES, {MAIN: first, "second_stage": amount}, "probit", TwoStages
        ),
    }


KINDS = ["logit", "linear", "segments", "uplift", "two stages"]
