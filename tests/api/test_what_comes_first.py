import pytest

from app.engine.explaining.number_formats import money
from tests.support.api import ok, upload
from tests.support.leads import leads_csv


@pytest.mark.parametrize(
    ("address", "gist"),
    [
        ("models/demo", lambda answer: answer["validation"]["verdict"]),
        ("models/demo-purchases", lambda answer: answer["backtest"]["verdict"]),
        ("campaigns/demo-campaign", lambda answer: money(answer["expected_profit"])),
        ("valuations/demo-valuation", lambda answer: money(answer["total_clv"])),
    ],
)
def test_an_answer_begins_with_the_verdict_and_the_reports_link(demo_client, address, gist):
    answer = ok(demo_client.get(f"/v1/{address}"))
    assert list(answer)[:2] == ["verdict", "report_url"]
    assert gist(answer) in answer["verdict"]


def test_a_202_begins_with_what_to_do_next(install):
    client = install().serve("--no-worker").client
    request = {"name": "slow", "dataset_id": upload(client, leads_csv())["id"], "target": "won"}
    answer = ok(client.post("/v1/models?wait=0", json=request), 202)
    assert next(iter(answer)) == "next_step" and "GET /v1/models/slow@1" in answer["next_step"]
    assert "Ask again" in ok(client.get("/v1/models/slow@1"))["next_step"]
    ok(client.post(f"/v1/jobs/{answer['job_id']}/cancel"))
    assert "cancelled" in ok(client.get("/v1/models/slow@1"))["next_step"]
