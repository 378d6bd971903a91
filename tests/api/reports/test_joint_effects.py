import numpy as np
import pandas as pd

from tests.support.api import ok, train, upload
from tests.support.overlap import forms
from tests.support.pages import Report


def test_the_report_draws_a_value_with_the_column_that_comes_with_it(sqlite_client):
    leads = upload(sqlite_client, pd.DataFrame(forms(np.random.default_rng(3))).to_csv(index=False))
    model = train(sqlite_client, leads, "won", features=["form", "source", "x"])
    effects = ok(sqlite_client.post(f"/v1/models/{model['name']}/effects"))["effects"]
    (joint,) = (each["joint"] for each in effects if each["level"] == "partner")
    size, low, high = (100 * joint[x] for x in ("effect", "ci_low", "ci_high"))
    text = Report(sqlite_client.get(model["report_url"])).text
    assert joint["columns"] == ["source"] and low > 0
    assert f"{size:+.1f} {low:+.1f} to {high:+.1f}" in text
