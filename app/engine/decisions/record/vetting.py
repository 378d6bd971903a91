"""Whether a file of outcomes is a fair test of the scores, and what to ask if that is in doubt."""

from dataclasses import replace

import numpy as np
import polars as pl

from app.engine.decisions.record.figures import TrackRecord
from app.engine.decisions.record.ledger import FIRST_SCORE, NEGLIGIBLE
from app.engine.decisions.record.outcomes import CASE, OutcomeTerms, Reading
from app.engine.decisions.record.promises import Horizon, no_is_final
from app.engine.decisions.version import TrainedVersion
from app.engine.explaining.number_formats import counted
from app.engine.features.calendar import calendar_day
from app.engine.stats.measures import Z95
from app.errors import Note, Problem, note, question

# Outcomes that come with the scores are a replay if they have this share of the promised wins,
# and so many times those that are due.
_REPLAYED_SHARE, _TIMES_DUE = 0.2, 3
# A doubt matters if it could account for this share of a record's miss, and for so many wins.
_SHARE_OF_THE_MISS, _FEWEST_WINS = 0.5, 5
_GIVE_ALL = "Give a new export with all of them."


def vetted(
    reading: Reading,
    terms: OutcomeTerms,
    scored: pl.DataFrame,
    version: TrainedVersion,
    horizon: Horizon,
    today: float,
) -> Reading:
    """For an upload, whose sender can be asked."""
    leads = reading.leads.join(scored.select(*FIRST_SCORE), CASE)
    has_had_a_stated_time = terms.as_of and reading.day > today
    is_timed = has_had_a_stated_time and not (horizon.cycle or horizon.is_assumed)
    if not is_timed and _is_a_replay(leads, reading, horizon, today):
        replay = replace(reading, export="replay")
        return replay if _are_still_young(leads, reading, horizon) else _without_ages(replay)
    if terms.missing_means_no is None:
        _ask_if_absent_are_open(reading, version, horizon)
    is_young = reading.day - leads["scored_on"] < horizon.days
    is_unsettled = is_young & (leads["outcome"] == 0)
    are_losses = no_is_final(version.figures) and reading.export != "yeses_only"
    if horizon.is_assumed and not are_losses and is_unsettled.any():
        text = "A no in this file may only mean not yet. How many days does a lead need for a yes?"
        if version.figures.meaning == "churn":
            text = "For how many days does the model give the risk of leaving?"
        remedy = "Answer in `maturity_days`, with 0 if these outcomes are final."
        raise question("maturity_unknown", text, field="maturity_days", remedy=remedy)
    if not (horizon.cycle and leads["silent"].any()):
        return reading
    # Only the winners' ages are known, and to allow for those alone would flatter the model.
    dated = leads.filter(~pl.col("allows_for_age"), outcome=1).drop_nulls("arrived_on")
    ages = (dated["scored_on"] - dated["arrived_on"]).to_numpy()
    if len(ages) and horizon.cycle.share_won(ages - 1).mean() > NEGLIGIBLE:
        finding = (
            "These leads had been waiting for some time when they were first scored, so their "
            "ages matter. Give an export with all of them, the open and the lost ones too."
        )
        raise Problem("ages_unknown", finding, fields=["dataset_id"])
    return _without_ages(reading)


def _without_ages(reading: Reading) -> Reading:
    return replace(reading, leads=reading.leads.with_columns(arrived_on=pl.lit(None, pl.Int64)))


def _is_a_replay(leads: pl.DataFrame, reading: Reading, horizon: Horizon, today: float) -> bool:
    if (leads["scored_on"] < today - 1).any():
        return False
    waits, scores = (reading.day - leads["scored_on"]).to_numpy(), leads["value"].to_numpy()
    shares = horizon.cycle.share_won(waits) if horizon.cycle else waits >= horizon.days
    due = 0.0 if horizon.is_assumed else scores @ shares
    after = (pl.col("closed_on") >= pl.col("scored_on")).fill_null(True) & ~pl.col("shown_closed")
    wins = leads.filter(after, outcome=1).height
    return bool(wins > max(_REPLAYED_SHARE * scores.sum(), _TIMES_DUE * due))


def _are_still_young(leads: pl.DataFrame, reading: Reading, horizon: Horizon) -> bool:
    """Whether a replay's wins are nearer to those due at the leads' ages than to all of them."""
    if not (horizon.cycle and leads["outcome"].has_nulls()):
        return False
    ages = (reading.day - leads["arrived_on"]).fill_null(horizon.longest_days).to_numpy()
    scores = leads["value"].to_numpy()
    return bool(leads["outcome"].sum() < scores @ (1 + horizon.cycle.share_won(ages)) / 2)


def _ask_if_absent_are_open(reading: Reading, version: TrainedVersion, horizon: Horizon) -> None:
    """If many leads never close, the closed ones alone would flatter the model."""
    never_close = horizon.open_counts and version.model.study.stale_after_days
    if reading.export == "closed_only" and never_close:
        text = (
            "This file has no open leads, and many that were scored are not in it. Does that mean "
            "that they have not been won?"
        )
        raise question("open_leads_absent", text, field="missing_means_no", choices=[True, False])


def ask_how_long_a_replay_had(record: TrackRecord, reading: Reading, horizon: Horizon) -> None:
    """Before a replay is held against the model, where the time that it covers could be why."""
    if reading.export != "replay" or record.standing not in ("below", "above"):
        return
    remedy = "Answer in `as_of`."
    if horizon.window:
        has_passed = (reading.day - reading.leads["scored_on"] >= horizon.days).all()
        if has_passed or (reading.dated and record.standing == "above"):
            return
        doubt = f"A score is for {counted(horizon.days, 'day')}"
    else:
        undated = reading.leads.filter(pl.col("outcome").is_null(), pl.col("arrived_on").is_null())
        if not (horizon.cycle and record.standing == "below" and _matters(undated.height, record)):
            return
        doubt = f"{undated.height:,} of the leads are still open"
        remedy += " Or name the leads' dates of arrival in `date_column`."
    text = (
        f"These outcomes came at once with the scores, and differ from the promise. {doubt}, and "
        "nothing shows how much time the outcomes cover. Counting from today, on which day do "
        "they stand?"
    )
    whole = calendar_day(reading.day + np.ceil(horizon.longest_days)).isoformat()
    raise question("time_unknown", text, field="as_of", suggested=whole, remedy=remedy)


def ask_if_chosen_by_outcome(
    record: TrackRecord,
    reading: Reading,
    scored: pl.DataFrame,
    ledger: pl.DataFrame,
    version: TrainedVersion,
    horizon: Horizon,
) -> None:
    """An export without the losers makes any model look too modest, and one without the winners
    makes it look wrong. Either shows in the scores of those who are absent.
    """
    if record.standing not in ("below", "above"):
        return
    if reading.leads["outcome"].is_null().all():
        finding = (
            "Every lead in these outcomes is still open, though many should have closed by now. "
            "They may be an old export, or one of the open leads alone."
        )
        raise Problem("only_open_leads", finding, remedy=_GIVE_ALL, fields=["dataset_id"])
    is_final = (pl.col("outcome") == 0) & no_is_final(version.figures)
    has_had_its_time = pl.col("read_on") - pl.col("scored_on") >= horizon.days
    settled = ledger.filter((pl.col("outcome") == 1) | is_final | has_had_its_time)
    fair = scored.filter(~pl.col("shown_closed"))
    there = fair.join(reading.leads, CASE, "semi")
    peers = fair.join(there, "scored_on", "semi").join(settled, CASE, "anti")
    present, absent = there["value"].to_numpy(), peers.join(there, CASE, "anti")["value"].to_numpy()
    is_below = record.standing == "below"
    if not _matters(len(absent) if is_below else absent.sum(), record):
        return
    error = np.append(present, absent).std() * np.sqrt(1 / len(present) + 1 / len(absent))
    if (absent.mean() - present.mean()) * (1 if is_below else -1) <= Z95 * error:
        return
    one, yes = ("lead", "winners") if record.meaning == "win" else ("customer", "leavers")
    lacks = f"The outcomes lack {counted(len(absent), one)} scored on the same days as the rest"
    remedy = f"{_GIVE_ALL} If this one is a fair part, send `missing_means_no`"
    if is_below:
        text = f"{lacks}, and those have higher scores. Were the {yes} left out?"
        choices, remedy = [False], f"{remedy} as false."
    else:
        text = f"{lacks}, and those have lower scores. Does their absence mean no?"
        choices, remedy = [True, False], f"{remedy} as false, and if absence means no, as true."
    raise question("leads_absent", text, field="missing_means_no", choices=choices, remedy=remedy)


def _matters(wins: float, record: TrackRecord) -> bool:
    return wins >= max(_SHARE_OF_THE_MISS * abs(record.wins - record.expected_wins), _FEWEST_WINS)


def notes_on_absence(reading: Reading, scored: pl.DataFrame, ledger: pl.DataFrame) -> list[Note]:
    """`ledger` has this reading in it."""
    notes = []
    before = scored.filter(pl.col("scored_on") <= reading.day, ~pl.col("shown_closed"))
    if unknown := before.join(ledger, CASE, "anti")["lead_id"].n_unique():
        finding = (
            f"No outcomes have had {counted(unknown, 'id')} that had been scored, so those count "
            "in no figure."
        )
        notes.append(note("outcomes_unknown", finding))
    silent = reading.leads.filter("silent")
    if kept := ledger.filter(outcome=1).join(silent.filter(outcome=0), CASE, "semi").height:
        finding = f"Earlier outcomes had a yes for {kept:,} that the newest lack. They still count."
        remedy = "To take one back, send it with a no."
        notes.append(note("earlier_yeses_kept", finding, remedy=remedy))
    return notes
