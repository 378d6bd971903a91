"""The query, run by real databases, against the service's own scores."""

import re
import shutil
import sqlite3
from contextlib import closing
from importlib.util import find_spec
from typing import get_args

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlglot
from scipy import special, stats
from sqlglot import exp

from app.engine.features.frame import Frame, Source
from app.engine.features.terms import Factor
from app.engine.features.traits import FREE_MAIL
from app.engine.scorecard.scorecard import INVERSE_MILLS, MAIN
from app.engine.scorecard.scored_file import with_scores
from app.engine.scorecard.sql.expressions import Dialect
from app.engine.scorecard.sql.query import scoring_query
from app.errors import Problem
from tests.support import scorecards
from tests.support.needs import unavailable
from tests.support.scorecards import KINDS, every_kind, levels, new_leads, one_equation
from tests.support.training import fit, prospects, table_of

TYPES = {
    **dict.fromkeys(["visits", "seats", "tenure", "gap", "gap_sq", "demo"], "INTEGER"),
    **dict.fromkeys(["created", "joined"], "DATE"),
    "spend": "DOUBLE PRECISION",
    "tier": "NUMERIC(8, 3)",
    "member": "BOOLEAN",
}
AWKWARD = [
    "select",
    'a "b" `c`',
    "it's 100%_",
    "back\\slash\\",
    "two\nlines",
    "größe 大",
    "*/ x -- /* ${y}",
    "?; :z $1 %s",
]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def literal(self, value):
        if value is None or isinstance(value, bool):
            return {None: "NULL", True: "TRUE", False: "FALSE"}[value]
        return "'" + str(value).replace("'", "''") + "'"

    def scores(self, model, leads, types, table="leads", stored_as="leads"):
        """Columns are text unless `types` says otherwise."""
        leads = pd.DataFrame(leads, dtype=object)
        columns = [f"{quoted(name)} {types.get(name, 'TEXT')}" for name in leads]
        rows = [
            f"({number}, {', '.join(map(self.literal, lead))})"
            for number, lead in enumerate(leads.itertuples(index=False))
        ]
        self.connection.execute(f"DROP TABLE IF EXISTS {stored_as}")
        self.connection.execute(f"CREATE TABLE {stored_as} (n INTEGER, {', '.join(columns)})")
        self.connection.execute(f"INSERT INTO {stored_as} VALUES {', '.join(rows)}")
        cursor = self.connection.execute(scoring_query(model, self.dialect, table, "leads@1"))
        names = [each[0] for each in cursor.description]
        assert names[: 1 + leads.shape[1]] == ["n", *leads]
        found = pd.DataFrame(cursor.fetchall(), columns=names).sort_values("n")
        return found.iloc[:, 1 + leads.shape[1] :]

    def assert_agrees(self, model, leads, types, **names):
        found = self.scores(model, leads, types, **names)
        expected = with_scores(model, scorecards.as_table(leads))
        outputs = [model.value_name, *["uplift", "treatment"] * bool(model.treatments)]
        assert list(found) == [f"leadlift_{name}" for name in (*outputs, *model.follow_ups)]
        for name in found:
            if name == "leadlift_treatment":
                assert list(found[name]) == expected[name].to_list()
            else:
                wanted = pytest.approx(expected[name].to_numpy(), abs=1e-11, rel=1e-11, nan_ok=True)
                assert found[name].to_numpy(float) == wanted
        return found


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgres"])
def database(request):
    if request.param == "postgres":
        url = request.getfixturevalue("postgres").new_database()
        connection = psycopg.connect(url, autocommit=True)
    else:
        connection = {"sqlite": sqlite3, "duckdb": duckdb}[request.param].connect(":memory:")
    if request.param != "sqlite":
        connection.execute("SET TimeZone = 'Pacific/Auckland'")
    with closing(connection):
        yield Database(request.param, connection)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "logit"])
def test_every_kind_of_term_and_odd_value_gets_the_services_score(database, kind):
    found = database.assert_agrees(every_kind()[kind], new_leads(), TYPES)
    assert found.notna().all(axis=None) and found.iloc[:, 0].nunique() > 50


def test_a_trained_model_scores_a_table_that_is_all_text(database):
    leads = prospects(300)
    model = fit(leads, features=["source", "log(spend)", "visits:demo"]).model
    blanks = leads.astype(object).head(4).assign(visits=["", " ", "N/A", None])
    database.assert_agrees(model, pd.concat([leads, blanks]), {})


@pytest.mark.parametrize(
    ("stored", "values"),
    [
        ("BOOLEAN", [True, False, None]),
        ("SMALLINT", [1, 0, None]),
        ("DOUBLE PRECISION", [1.0, 0.0, None]),
        ("NUMERIC(5, 3)", [1, 0, None]),
        ("TEXT", ["Ja ", "NÃO", "-"]),
    ],
)
def test_yes_and_no_may_be_stored_in_any_way(database, stored, values):
    sources = [Source(name="demo", type="boolean")]
    model = one_equation({"demo": [1, 0, 0, 0]}, sources, [Factor("demo")], [0, 2])
    found = database.scores(model, {"demo": values}, {"demo": stored})
    assert list(found.leadlift_probability) == pytest.approx(special.expit([2, 0, 0.5]))


def test_a_cell_that_the_service_refuses_gets_no_score(database):
    odd = new_leads().copy()
    odd.loc[0, "opted"], odd.loc[1, "created"], odd.loc[2, "demo"] = "maybe", "soon", "many"
    found = database.assert_agrees(
        every_kind()["logit"], odd, TYPES | dict.fromkeys(["created", "demo"], "TEXT")
    )
    assert list(found.leadlift_probability.isna()) == [row < 3 for row in range(len(odd))]


def test_sqlite_takes_no_text_for_a_number_that_it_cannot_read():
    model = one_equation({"x": [1, 2, 3]}, [Source(name="x", type="number")], [Factor("x")])
    with closing(sqlite3.connect(":memory:")) as connection:
        leads = {"x": ["1,200", "abc", " 2.50"]}
        found = Database("sqlite", connection).scores(model, leads, {})
        assert list(found.leadlift_probability.isna()) == [True, True, False]
        connection.execute("ALTER TABLE leads RENAME x TO y")
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            connection.execute(scoring_query(model, "sqlite", "leads"))


@pytest.mark.parametrize("stored", ["TIMESTAMP", "TIMESTAMPTZ", "TEXT"])
def test_a_weekday_is_that_in_utc_whatever_the_sessions_zone(database, stored):
    model = one_equation(
        scorecards.past_leads(), [Source(name="created", type="date")], [levels("created")]
    )
    zones = {"TIMESTAMP": [""], "TIMESTAMPTZ": ["+05:30", "-08:00"], "TEXT": ["", "Z", "-08:00"]}
    moments = [f"2026-03-14 {at}{z}" for at in ("00:30:00", "23:30:00") for z in zones[stored]]
    moments += ["2026-03-14 10:30"] * (stored == "TEXT")
    database.assert_agrees(model, {"created": moments}, {"created": stored})


def test_the_probit_and_the_inverse_mills_ratio_hold_their_digits_in_both_tails(database):
    z = np.concatenate([np.linspace(-9, 9, 361), [-1e8, -800, -38, -20, 20, 38, 800, 1e8]])
    sources = [Source(name="z", type="number")]
    frame = Frame(3, {"z": np.array([-1.0, 0, 1]), INVERSE_MILLS: np.array([0.0, 0, 1])})
    equations = {
        name: scorecards.equation(frame, sources, [Factor(column)], [0, 1])
        for name, column in ((MAIN, "z"), ("second_stage", INVERSE_MILLS))
    }
    types = {"z": "DOUBLE PRECISION"}
    probit = scorecards.TwoStages(kind="probit", columns=sources, equations=equations)
    found = database.scores(probit, {"z": z}, types)
    assert list(found.leadlift_probability) == pytest.approx(stats.norm.cdf(z), 1e-11, 1e-150)
    mills = np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))
    assert list(found.leadlift_value_if_won) == pytest.approx(mills, 1e-11, 1e-150)
    logit = scorecards.Scorecard(kind="logit", columns=sources, equations=equations)
    found = database.scores(logit, {"z": z}, types)
    assert list(found.leadlift_probability) == pytest.approx(special.expit(z), 1e-13, 1e-150)


@pytest.fixture(scope="module")
def awkward():
    random = np.random.default_rng(0)
    leads = pd.DataFrame({name: random.choice(AWKWARD, 200) for name in AWKWARD})
    leads.columns = [each.name for each in table_of(leads).columns]
    sources = [Source(name=name, type="category") for name in leads]
    return one_equation(leads, sources, list(map(levels, leads))), leads.head(30)


def test_awkward_names_and_values_stay_text(database, awkward):
    schema = {"postgres": "public"}.get(database.dialect, "main")
    names = {"table": f'{schema}."or.der ""x""; --"', "stored_as": quoted('or.der "x"; --')}
    database.assert_agrees(*awkward, {}, **names)


@pytest.mark.parametrize("dialect", get_args(Dialect))
def test_each_dialect_reads_back_as_one_select_of_the_same_names(dialect, awkward):
    model, leads = awkward
    table = "a`b\\'c"
    names = {name: re.sub(r"[^\w '%:-]", "_", name) for name in leads if dialect == "bigquery"}
    text = scoring_query(model, dialect, f"crm.{table}", "x */ y", names)
    (query,) = sqlglot.parse(text, dialect)
    assert isinstance(query, exp.Select)
    assert {each.name for each in query.find_all(exp.Identifier) if each.quoted} == {
        "crm",
        table,
        *(names.values() or leads),
    }
    texts = {each.this for each in query.find_all(exp.Literal) if each.is_string}
    assert {"it's 100%_", "back\\slash\\", 'a "b" `c`'} <= texts
    assert any("${" in text for text in texts) == (dialect != "spark")


@pytest.mark.parametrize("dialect", ["snowflake", "bigquery", "spark"])
def test_a_warehouses_query_gives_the_same_scores_when_translated_for_duckdb(dialect):
    model, leads = every_kind()["two stages"], new_leads()
    query = sqlglot.transpile(scoring_query(model, dialect, "leads"), dialect, "duckdb")[0]
    with closing(duckdb.connect()) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        expected = Database("duckdb", connection).scores(model, leads, TYPES)
        found = connection.execute(query).df().sort_values("n")[list(expected)]
    assert found.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-11)


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_model_of_more_terms_than_sqlite_may_nest(database):
    random = np.random.default_rng(0)
    sources = [Source(name=name, type="number") for name in "xy"]
    columns = {name: random.normal(size=3) for name in "xy"}
    terms = [Factor("xy"[n % 2], origin=n / 1000) for n in range(1010)]
    model = one_equation(columns, sources, terms, random.normal(0, 0.01, 1 + len(terms)))
    assert len(model.main.contributions.pieces) > 1000
    database.assert_agrees(model, columns, dict.fromkeys(columns, "DOUBLE PRECISION"))


@pytest.mark.parametrize("table", ["", "a..b", "a.b.c.d", '"open', "a\0b", "a\nb"])
def test_what_is_no_tables_name_is_refused(table):
    with pytest.raises(Problem, match="`table` must be"):
        scoring_query(every_kind()["logit"], "postgres", table)


MOMENTS = [
    *("2026-03-14", "2026-03-14 10:30", "2026-03-14T9:30", "2026-03-14T23:59:59.999Z", None, "n/a"),
    *("2026-03-14 23:30:00-08:00", "2026-03-14 23:30-08:00", "2026-03-14 23:30:00 -0800"),
    *("2026-03-14T05:15:00.5+05:30", "2026-03-14 20:45:00-03:30", "2026-03-14 00:30:00+01"),
    *("2026-03-14 23:30:00 UTC", "1969-12-25 10:00:00", "2026-02-30", "2026-03-14 25:00", "soon"),
]


def by_weekday():
    source = Source(name="created", type="date")
    return one_equation(scorecards.past_leads(), [source], [levels("created")])


def services_scores(model, leads):
    scores = with_scores(model, scorecards.as_table(leads))["leadlift_probability"]
    return pytest.approx(scores.to_numpy(), abs=1e-11, nan_ok=True)


def test_bigquery_reads_any_iso_moment_without_the_cast_that_needs_seconds():
    model, leads = by_weekday(), pd.DataFrame({"n": range(len(MOMENTS)), "created": MOMENTS})
    (query,) = sqlglot.parse(scoring_query(model, "bigquery", "leads"), "bigquery")
    assert not any("TIMESTAMP" in cast.to.sql() for cast in query.find_all(exp.Cast))
    with closing(duckdb.connect()) as connection:
        connection.register("leads", leads.astype({"created": object}))
        found = connection.execute(query.sql("duckdb")).df().sort_values("n")
    assert found.leadlift_probability.to_numpy() == services_scores(model, leads)


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    if not (shutil.which("java") and find_spec("pyspark")):
        unavailable("PySpark and Java are not both installed.")
    from pyspark.sql import SparkSession

    settings = {
        "spark.sql.session.timeZone": "Pacific/Auckland",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("spark")),
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    yield session
    session.stop()


def on_spark(spark, model, leads, types):
    def literal(name, value):
        text = "NULL" if value is None else f"CAST(X'{str(value).encode().hex()}' AS STRING)"
        return f"CAST({text} AS {types.get(name, 'STRING').removesuffix(' PRECISION')})"

    rows = [
        f"({number}, {', '.join(literal(*cell) for cell in lead.items())})"
        for number, lead in enumerate(leads.to_dict("records"))
    ]
    table = f"VALUES {', '.join(rows)} AS t(n, {', '.join(leads)})"
    spark.sql(f"CREATE OR REPLACE TEMPORARY VIEW leads AS SELECT * FROM {table}")
    found = sorted(spark.sql(scoring_query(model, "spark", "leads")).collect())
    return np.array([row.leadlift_probability for row in found], float)


@pytest.mark.slow
def test_spark_gives_the_services_scores_in_any_zone(spark):
    model, leads = by_weekday(), pd.DataFrame({"created": MOMENTS, "size": 1}, dtype=object)
    assert on_spark(spark, model, leads, {}) == services_scores(model, leads)
    zoned = pd.DataFrame({"created": ["2026-03-14 23:30:00-08:00", "2026-03-14 23:30:00Z"]})
    assert on_spark(spark, model, zoned, {"created": "TIMESTAMP"}) == services_scores(model, zoned)
    model = every_kind()["two stages"]
    assert on_spark(spark, model, new_leads(), TYPES) == services_scores(model, new_leads())


def test_the_table_may_have_other_names_for_the_columns():
    leads = pd.DataFrame({"Size ($)": [1.0, 2, 5], "mail": ["a@gmail.com", "b@x.example", None]})
    sources = [Source(name="Size ($)", type="number"), scorecards.trait("mail", FREE_MAIL)]
    model = one_equation(leads, sources, [Factor(each.name) for each in sources])
    with closing(duckdb.connect()) as connection:
        connection.register("t", leads.set_axis(["SIZE", "E_MAIL"], axis=1))
        query = scoring_query(model, "duckdb", "t", columns={"size ($)": "SIZE", "mail": "E_MAIL"})
        found = connection.execute(query).df().leadlift_probability
    assert found.to_numpy() == services_scores(model, leads)
    for dialect, columns in [("bigquery", {}), ("duckdb", {"sise": "A"}), ("duckdb", {"mail": ""})]:
        with pytest.raises(Problem) as refusal:
            scoring_query(model, dialect, "t", columns=columns)
        assert (refusal.value.code, refusal.value.fields) == ("invalid_columns", ["columns"])


def test_a_query_is_compact_and_one_that_no_view_can_hold_is_refused():
    random = np.random.default_rng(0)

    def with_a_pair(count):
        values = [f"{number:x>30}" for number in range(count)]
        leads = {name: random.permutation(values * 10) for name in "ab"}
        sources = [Source(name=name, type="category") for name in leads]
        return one_equation(leads, sources, [(levels("a"), levels("b"))])

    assert len(scoring_query(with_a_pair(50), "bigquery", "t")) < 50 * 50 * 50
    with pytest.raises(Problem) as refusal:
        scoring_query(with_a_pair(100), "bigquery", "t")
    assert refusal.value.code == "query_too_long"
