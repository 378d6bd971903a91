"""A sound model's record holds whatever is sent, and an unsound one's does not."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from app.engine.decisions.record import ledger as ledgers
from app.engine.features.calendar import calendar_day
from app.errors import Problem
from tests.support.model_years import START, Keeper, ModelYear, as_table, first_scores, watch
from tests.support.subscribers import live
from tests.support.training import as_version, fit, table_of

WON = pl.col("status") == "Won"


@pytest.fixture(scope="module")
def year():
    return ModelYear(3, leads_a_day=50, cycle_days=50, win_rate=0.25)


def assert_holds(record, fewest_wins=100):
    assert record.wins >= fewest_wins
    assert record.expected_wins_low <= record.wins <= record.expected_wins_high
    assert record.expected_wins_high < 1.35 * record.expected_wins
    assert record.standing == "in_range"


def causes(record):
    return {each.reason for each in record.skipped}


def refusal(keeper, export, day, **terms):
    with pytest.raises(Problem) as raised:
        keeper.take(as_table(export), day, **terms).vouch()
    return raised.value.code


def test_leads_in_play_count_for_the_time_that_they_have_had(year):
    record = year.keeper().take(year.export(40), 40).record()
    assert_holds(record)
    assert record.wins == year.frame(40).filter(WON).height
    in_the_end = year.wins[(year.days >= 0) & (year.days <= 40)].sum()
    assert record.wins < 0.7 * in_the_end
    assert record.expected_wins + record.expected_wins_later == pytest.approx(in_the_end, rel=0.12)
    for parts in (record.grades, record.months, record.versions):
        assert sum(each.expected_wins for each in parts) == pytest.approx(record.expected_wins)
    assert [each.month for each in record.months] == ["2025-01", "2025-02"]


def test_exports_in_any_order_give_the_ledger_of_the_newest(year):
    keeper = year.keeper()
    for day in (20, 60, 60, 30):
        keeper.take(year.export(day), 60)
    simulated = year.ledger(keeper.scores, 60).select(ledgers.EMPTY.columns)
    assert_frame_equal(keeper.ledger, simulated, check_row_order=False, check_dtypes=False)


def test_an_old_export_is_read_as_of_its_own_day(year):
    assert_holds(year.keeper().take(year.export(40), 90).record())
    assert_holds(year.keeper().take(year.export(90), 90, as_of=year.date(40)).record())


def test_a_backlog_is_judged_by_the_chance_that_it_had_left(year):
    record = year.keeper(since=-365).take(year.export(20, since=-365), 20).record()
    assert_holds(record)
    assert "trained_on" in causes(record)


def test_a_whole_export_that_was_scored_late(year):
    leads = year.export(80)
    scores = first_scores(year.version, leads, np.full(leads.rows, 80))
    later = year.frame(200).head(leads.rows)
    record = Keeper(year.version, scores).take(as_table(later), 200).record()
    assert_holds(record)
    assert causes(record) == {"closed_before_score", "old_when_scored"}

    undated = Keeper(year.version, scores).take(as_table(later.drop("closed")), 200).record()
    assert undated.leads < 0.2 * leads.rows
    assert_holds(undated, fewest_wins=50)

    only_wins = Keeper(year.version, scores).take(
        as_table(later.filter(WON).drop("created")), 200, missing_means_no=True
    )
    assert only_wins.record().leads == 0


def test_exports_of_each_months_wins_add_up(year):
    keeper, first = year.keeper(), year.frame(30).filter(WON)
    assert refusal(keeper, first, 30) == "only_one_outcome"
    assert refusal(keeper, first, 30, missing_means_no=False) == "only_one_outcome"
    keeper.take(as_table(first), 30, missing_means_no=True)
    second = year.frame(60).filter(WON).join(first, "id", "anti")
    record = keeper.take(as_table(second), 60, missing_means_no=True).record()
    assert record.wins == first.height + second.height
    assert_holds(record)
    monthly = year.keeper(every_days=30)
    assert refusal(monthly, year.frame(90).filter(WON), 90, missing_means_no=True) == "ages_unknown"


def test_an_export_of_closed_leads_is_asked_about(year):
    keeper, closed = year.keeper(), year.frame(90).filter(pl.col("status") != "Open")
    assert refusal(keeper, closed, 90) == "open_leads_absent"
    assert_holds(keeper.take(as_table(closed), 90, missing_means_no=True).record())


@pytest.mark.parametrize(
    ("statuses", "code"),
    [
        (["Won", "Open"], "leads_absent"),
        (["Lost", "Open"], "leads_absent"),
        (["Open"], "only_open_leads"),
    ],
)
def test_an_export_that_was_filtered_by_outcome_is_not_held_against_the_model(year, statuses, code):
    assert (
        refusal(year.keeper(), year.frame(90).filter(pl.col("status").is_in(statuses)), 90) == code
    )


def test_a_fair_part_of_the_leads_shows_a_fall_without_a_question(year):
    part = year.frame(120, fall_on=0).gather_every(2)
    assert year.keeper().take(as_table(part), 120).vouch().standing == "below"


def test_a_renamed_outcome_is_asked_about_and_a_column_without_dates_refused(year):
    renamed = year.frame(90).with_columns(pl.col("status").replace("Won", "Onboarded"))
    assert refusal(year.keeper(), renamed, 90) == "ambiguous_outcome"
    assert refusal(year.keeper(), year.frame(90), 90, close_column="source") == "not_a_date_column"


def test_past_leads_that_are_replayed_count_for_the_time_that_they_had(year):
    leads = year.frame(50).drop("closed")
    scores = first_scores(year.version, as_table(leads), np.full(leads.height, 50))
    assert_holds(Keeper(year.version, scores).take(as_table(leads), 50).vouch())
    assert refusal(Keeper(year.version, scores), leads.drop("created"), 50) == "time_unknown"


def test_an_export_of_wins_corrects_the_days_that_it_tells_of_again(year):
    keeper, wins = year.keeper(), year.frame(60).filter(WON).sort("closed")
    for export in (wins, wins.filter(pl.int_range(pl.len()) != 100)):
        keeper.take(as_table(export), 60, missing_means_no=True)
    assert keeper.record().wins == wins.height - 1


def test_without_dates_a_model_waits(year):
    def plain(frame):
        return frame.select("id", "source", "fit", "visits", won=WON.cast(int))

    past = table_of(plain(year.frame(-1, since=-365).head(12_000)).to_dict(as_series=False))
    version = as_version(fit(past, id_column="id"), past)
    scores = first_scores(
        version, year.export(150), year.days[(year.days >= 0) & (year.days <= 150)]
    )
    assert refusal(Keeper(version, scores), plain(year.frame(150)), 150) == "maturity_unknown"
    keeper = Keeper(version, scores, maturity_days=90)
    record = keeper.take(as_table(plain(year.frame(150))), 150).record()
    assert (
        record.leads == (scores["scored_on"] <= START + 60).sum() == scores.height - record.in_play
    )
    assert_holds(record)


def test_a_risk_of_leaving_is_for_one_period():
    random = np.random.default_rng(0)
    plan = random.integers(0, 2, 12_000)
    risks = np.where(plan, 0.02, 0.06)[:, None]
    base = live(random, random.integers(1, 36, len(plan)), risks, plan=plan)
    past = table_of(base.undated.rename(columns={"customer_id": "id"}))
    request = {"tenure_column": "months", "id_column": "id", "leavers_within": "all"}
    version = as_version(fit(past, "churned", **request), past, **request)
    gone = base.table.churned.to_numpy() == 1
    left = np.where(gone, -1, np.floor(30 * random.exponential(-1 / np.log1p(-risks[:, 0]))))
    scores = first_scores(version, past, np.zeros(past.rows, int))

    def export(day, *, dated, left=left):
        rows = pl.DataFrame({"id": past.text("id"), "churned": (left <= day) * 1})
        days = pl.Series(np.where(left <= day, START + left, np.nan), nan_to_null=True)
        rows = rows.with_columns(closed=days.cast(int).cast(pl.Date)) if dated else rows
        return as_table(rows)

    def record(day, *, dated):
        return Keeper(version, scores).take(export(day, dated=dated), day).record()

    assert (record(10, dated=True).leads, record(10, dated=True).in_play) == (0, (~gone).sum())
    assert_holds(record(31, dated=False))
    assert_holds(record(200, dated=True))
    assert causes(record(200, dated=False)) == {"trained_on", "read_too_late"}

    half_entered = export(31, dated=True, left=np.where(np.arange(len(left)) % 2, left, 999))
    keeper = Keeper(version, scores).take(half_entered, 31, as_of=calendar_day(START + 31))
    assert keeper.look() == "below"
    assert_holds(keeper.take(export(60, dated=True), 60).record())
    early = Keeper(version, scores).take(export(10, dated=False), 0, as_of=calendar_day(START + 10))
    assert early.record().standing == "too_early"


def test_a_ranking_that_has_failed_is_caught_though_the_total_holds(year):
    keeper = year.keeper()
    keeper.scores = keeper.scores.with_columns(pl.col("value", "grade").shuffle(seed=1))
    record = keeper.take(year.export(120), 120).record()
    assert record.expected_wins_low <= record.wins <= record.expected_wins_high
    assert record.standing == "below"


def test_an_alarm_opens_once_and_closes_when_the_wins_are_back(year):
    keeper, standings = year.keeper(), []
    for day in range(20, 365, 10):
        fallen = year.ledger(keeper.scores, day, fall_on=100)
        sound = year.ledger(keeper.scores, day)
        is_after = pl.col("closed_on").fill_null(0) >= START + 180
        keeper.ledger = pl.concat([fallen.filter(~is_after), sound.filter(is_after)])
        standings.append(keeper.look())
    assert pl.Series(standings).rle().struct["value"].to_list() == ["in_range", "below", "in_range"]


@pytest.mark.parametrize("seed", range(3))
def test_a_healthy_year_is_quiet_and_a_fall_of_a_third_is_caught(seed):
    year = ModelYear(seed, leads_a_day=40, cycle_days=30 + 20 * seed, win_rate=0.3 - 0.07 * seed)
    furthest, caught = watch(year, looks_every=14)
    assert furthest < 1
    assert caught
