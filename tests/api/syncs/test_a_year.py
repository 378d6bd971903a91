"""A synthetic firm's year on Postgres: one set-up, and then only runs."""

from contextlib import closing

import polars as pl
import pytest

from app.api.syncs.syncs import RUNS_KEPT
from tests.api.syncs.firm import WINDOW, Firm, day, scores_in, table_sync
from tests.api.syncs.leads import start
from tests.support.api import finished, ok
from tests.support.needs import eventually
from tests.support.warehouses import Warehouse

SET_UP = 147  # A Monday, as are the stall's and the renaming's first days.
END = SET_UP + 365
STALL, RENAMED, KILLED, MARKET_TURNS = range(182, 192), 224, 260, 300
RETRAIN_EVERY = 56
# To keep the test short: every fourth morning, and each one around the two faults.
MORNINGS = sorted(
    {*range(END, SET_UP, -4), *range(STALL[0], STALL[-1] + 3), *range(RENAMED, RENAMED + 8)}
)
OF_VERSIONS = {"model_versions", "coefficients", "version_traces"}
OF_RUNS = {"alerts", "crm_runs", "jobs", "job_inputs"}
OF_THE_RECORD = {"audit_entries", "lead_outcomes", "score_log", "track_records"}


def stored(site, own):
    """The rows in each of the service's tables, and the size of each of its files."""
    names = own.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    rows = {name: own.rows(f"SELECT count(*) FROM {name}")[0][0] for (name,) in names}
    return rows, {path: path.stat().st_size for path in site.data_dir.rglob("*.parquet")}


def killed_while_writing(api, sync, worker, warehouse, as_of):
    before = scores_in(warehouse)
    with warehouse.engine.begin() as holder:
        holder.exec_driver_sql("LOCK TABLE scores IN SHARE MODE")
        location = start(api, sync, wait=0, as_of=as_of).headers["Location"]
        eventually(lambda: warehouse.rows("SELECT 1 FROM pg_locks WHERE NOT granted"), 60)
        worker.kill()
    assert scores_in(warehouse).equals(before)
    worker.start()
    return finished(api, location)


@pytest.mark.slow
def test_a_year_needs_one_set_up_and_then_only_runs(install, postgres, warehouse):
    site = install(database_url=postgres.new_database(), sql_hosts=warehouse.host)
    api, worker = site.serve("--no-worker").client, site.worker()
    firm = Firm(days=END + WINDOW, leads_a_day=12, market_turns=MARKET_TURNS)
    renamed = (pl.col("type") == "email_open") & (pl.col("at") >= day(RENAMED))
    new_type = pl.when(renamed).then(pl.lit("newsletter")).otherwise("type").alias("type")
    firm.tables["events"] = firm.tables["events"].with_columns(new_type)
    connection, model = firm.set_up(api, warehouse, SET_UP)
    sync = table_sync(api, connection, model["name"])
    stopped, promoted, scores = {}, [], {}

    with closing(Warehouse(site.settings["database_url"])) as own:
        for today, earlier in zip(MORNINGS, [None, *MORNINGS], strict=False):
            firm.deliver(warehouse, today, without=["events"] if today - 1 in STALL else [])
            request = {"as_of": str(day(today)), "retrain": (END - today) % RETRAIN_EVERY == 0}
            # After three failures, the user looks and finds that the event was renamed.
            request["accept_changes"] = today > RENAMED and {today - 3, earlier} <= {*stopped}
            if today == KILLED:
                result = killed_while_writing(api, sync, worker, warehouse, request["as_of"])
            else:
                result = start(api, sync, **request).json()
            now = scores_in(warehouse)
            if result["status"] == "ready":
                assert result["written"] == now.height > 0 and not result["failed"]
                assert earlier is None or not now.equals(scores[earlier])
                promoted += [today] if (result["retraining"] or {}).get("promoted") else []
            else:
                assert result["code"] == "bad_feed", result
                stopped[today] = {each["code"] for each in result["faults"]}
                assert now.equals(scores[earlier])
            scores[today] = now
            if earlier is None:
                rows_then, files_then = stored(site, own)
                # The job engine keeps its own record of a job for an hour.
                own.execute("UPDATE dbos.workflow_status SET created_at = 0")

        # Each is found once three working days are missing, and no other morning is stopped.
        assert stopped == {
            **{each: {"source_quiet"} for each in range(STALL[3], STALL[-1] + 2)},
            **{each: {"event_type_vanished"} for each in range(RENAMED + 3, RENAMED + 6)},
        }
        rows, files = stored(site, own)
        assert files == files_then and len(files) == rows["datasets"] == 5
        grown = {name for name in rows if rows[name] > rows_then[name]}
        assert grown <= OF_VERSIONS | OF_RUNS | OF_THE_RECORD
        assert rows["model_versions"] == 1 + len(promoted)
        assert len(MORNINGS) > rows["crm_runs"] == RUNS_KEPT
        assert rows["job_inputs"] < rows["jobs"] == rows_then["jobs"] - 1 + RUNS_KEPT
        eventually(
            lambda: not own.rows("SELECT 1 FROM dbos.workflow_status WHERE created_at = 0"), 90
        )

    assert any(MARKET_TURNS < today <= MARKET_TURNS + 2 * RETRAIN_EVERY for today in promoted)
    assert scores[END]["leadlift_version"][0] == f"{model['name']}@{1 + len(promoted)}"

    def promised_and_won(days):
        """By source, over these mornings."""
        won = [
            scores[each].with_columns(won=pl.col("lead_id").is_in(firm.wins_within(each, WINDOW)))
            for each in days
        ]
        leads = pl.concat(each.select("lead_id", "leadlift_probability", "won") for each in won)
        means = leads.join(firm.tables["leads"], on="lead_id").group_by("source").mean()
        return {
            row["source"]: (row["leadlift_probability"], row["won"]) for row in means.to_dicts()
        }

    before, after = (
        promised_and_won(range(RENAMED - 28, RENAMED, 4)),
        promised_and_won(MORNINGS[-8:]),
    )
    assert all(promised == pytest.approx(won, abs=0.06) for promised, won in before.values())
    # A source has some 130 leads in that month, so its share of wins has a standard error of 0.04.
    assert all(promised == pytest.approx(won, abs=0.1) for promised, won in after.values()), after
    assert before["referral"][0] > before["web"][0] and after["referral"][0] < after["web"][0]
    assert ok(api.get(f"/v1/syncs/{sync['id']}"))["last_retraining"]["compared_on"]
