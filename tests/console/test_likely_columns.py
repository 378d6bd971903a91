"""Which columns the training form preselects."""

import pandas as pd
import pytest

from app.console.forms.form import Form
from app.console.views.questions import QUESTIONS
from app.console.visit import Visit
from tests.support.training import table_of

FLAGS, NUMBERS = ["yes", "no"] * 20, list(range(3, 43))
DAYS = [f"2025-03-{day:02}" for day in range(1, 21)] * 2


def preselected(question, columns, earlier=None):
    visit = Visit(None, "token", "admin", "/", "", draft="", uploaded=[])
    form = Form(visit, "", button="", earlier=earlier)
    return QUESTIONS[question].add_fields(form, table_of(pd.DataFrame(columns)))


@pytest.mark.parametrize(
    ("question", "columns", "chosen"),
    [
        ("buy", {"Newsletter": FLAGS, "Purchased": FLAGS}, ["Purchased", None]),
        ("buy", {"Won": FLAGS, "Converted": FLAGS}, [None, None]),
        ("buy", {"Churned": FLAGS}, [None, None]),
        ("leave", {"Won": FLAGS, "Churned": FLAGS, "Age": NUMBERS}, ["Churned", None]),
        ("leave", {"y": FLAGS, "Months active": NUMBERS}, [None, "Months active"]),
        (
            "orders",
            {"Order No": NUMBERS, "Client ID": NUMBERS, "Day": DAYS, "Total": NUMBERS},
            ["Client ID", "Day", "Total"],
        ),
        ("orders", {"Day": DAYS, "Net amount": NUMBERS, "Total": NUMBERS}, [None, "Day", None]),
        ("orders", {"Day": DAYS, "Shipping cost": NUMBERS}, [None, "Day", None]),
    ],
)
def test_a_column_is_preselected_only_if_it_alone_has_such_a_name(question, columns, chosen):
    assert preselected(question, columns) == chosen


def test_training_again_adds_no_column_that_the_version_did_without():
    columns = {"Churned": FLAGS, "Left": FLAGS, "tenure": NUMBERS}
    assert preselected("leave", columns, {"target": "Left"}) == ["Left", None]
