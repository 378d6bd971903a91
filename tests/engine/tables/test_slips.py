import pytest

from app.engine.tables.typos import meant_by

NAMES = ["monthlycharges", "customermonthlycharges", "won", "annualrevenue", "churn"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("monthlycharge", ["monthlycharges"]),
        ("montlychargs", ["monthlycharges"]),
        ("anualrevenu", ["annualrevenue"]),
        ("wno", ["won"]),
        ("churned", ["churn"]),
        ("monthlycost", []),
        ("customermonthlycost", []),
        ("ton", []),
    ],
)
def test_only_a_slip_of_spelling_gets_a_suggestion(written, meant):
    assert meant_by(written, NAMES) == meant
