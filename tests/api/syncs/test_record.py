"""A run logs the scores that changed, and finds their outcomes in its own source."""

from tests.api.syncs.firm import WINDOW, Firm, day, scores_in, table_sync
from tests.api.syncs.leads import (
    each_crm_on_one_database,
    new_sync,
    open_leads,
    prospects,
    run,
    stage_model,
)
from tests.support.api import ok


@each_crm_on_one_database
def test_a_crm_has_the_outcomes_of_the_leads_that_it_was_given_scores_for(service, crm):
    api, closed = service.client, prospects(60, seed=1)
    ids, model = crm.load([*open_leads(60), *prospects(10, seed=2)]), stage_model(api)
    sync, crm.rejected = new_sync(api, crm, model), {ids[1]}

    def scores(lead_id):
        return ok(api.get(f"/v1/models/{model}/scores", params={"id": lead_id}))["items"]

    run(api, sync, dry_run=True)
    assert scores(ids[0]) == []
    run(api, sync)
    crm.edit(ids[2], size=0.5)
    run(api, sync, full=True)
    assert [len(scores(ids[place])) for place in (0, 1, 2, 65)] == [1, 0, 2, 0]
    assert ok(api.get(f"/v1/models/{model}/track-record"))["in_play"] == 59

    for lead_id, lead in zip(ids, closed, strict=False):
        crm.edit(lead_id, stage=lead["stage"])
    run(api, sync)
    record = ok(api.get(f"/v1/models/{model}/track-record"))
    del closed[1]
    assert (record["leads"], record["wins"]) == (59, sum(x["stage"] == "won" for x in closed))


def test_an_outcome_that_combining_made_is_read_from_the_deals(api, warehouse):
    first, firm = 112, Firm(days=160)
    connection, model = firm.set_up(api, warehouse, first)
    sync = table_sync(api, connection, model["name"])
    run(api, sync, as_of=str(day(first)))
    scored = scores_in(warehouse)
    firm.deliver(warehouse, first + 35)
    run(api, sync, as_of=str(day(first + 35)))

    record = ok(api.get(f"/v1/models/{model['name']}/track-record"))
    assert record["leads"] == scored.height
    assert record["wins"] == len(firm.wins_within(first, WINDOW) & set(scored["lead_id"].cast(int)))
    assert abs(record["expected_wins"] - scored["leadlift_probability"].sum()) < 0.01
