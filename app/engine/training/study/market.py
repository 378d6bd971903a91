"""Weights under which a history looks as if all its leads had closed, and in today's market.

The fit, the tuning and every figure then need no special case for time.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from app.engine.features.calendar import day_number
from app.engine.stats.arrays import Floats, sums_by
from app.engine.stats.links import LINKS
from app.engine.stats.trend import DailyLevels, Trend, find_trend, rewind
from app.engine.tables.note_phrases import counted
from app.engine.training.findings import Reconciliation
from app.engine.training.history import History
from app.engine.training.pipeline.findings import Market
from app.engine.training.sample import Sample
from app.engine.training.study.pilot import Pilot
from app.engine.training.study.sales_cycle import Timing
from app.errors import ask_later, question

# Time is cut in so many periods of equal size. With fewer distinct ones there is no trend to see.
_PERIODS = 40
_FEWEST_PERIODS = 8
# The newest cohort is tried at so many periods, since the sales cycle is unknown.
_COHORTS = (1, 2, 4, 8)
# Its wins fall away if they are below this share of the expected, and chance cannot explain it.
_FALLEN = 0.8
_BEYOND_CHANCE = 3.5
# The pilot's scores and the weights depend on each other, and settle in so many rounds.
_ROUNDS = 3
# A model scores the leads of the days after its export, so the season of so many days counts.
_COMING_DAYS = 30
# The picture joins periods, so that each dot rests on enough leads.
_PERIODS_A_DOT = 2
# For forecasts, the market is kept week by week, for up to ten years.
_DAYS_A_POINT, _MOST_POINTS = 7, 520


def as_of_today(sample: Sample, timing: Timing, history: History, pilot: Pilot) -> Sample:
    """The sample with its weights. A true rate that the user has stated has the last word."""
    sample = replace(sample.unweighted(), counts=sample.counts * timing.balance)
    calendar, censored = _Calendar.of(timing.days, history), timing.exposure.min() < 1
    weighted, above_today, found = sample, np.zeros(len(timing.days)), None
    for round_ in range(_ROUNDS if calendar or censored else 0):
        scores = pilot.scores(weighted, LINKS["logit"])
        chances = special.expit(scores + above_today)
        weighted = replace(sample, counts=sample.counts * _thinning(sample, timing, chances))
        if calendar and (round_ or not censored):
            levels = calendar.levels(weighted, chances, above_today)
            trend = find_trend(levels)
            if not found:
                _require_clear_cause(history, timing, calendar, weighted, chances, trend)
            found, above_today = (levels, trend), calendar.above_today(trend)
            chances = special.expit(scores + above_today + trend.at(calendar.coming).mean())
            if not (above_today.any() or censored):
                break
        weighted = _at_todays_odds(weighted, chances, above_today)
    weighted = weighted.at_rate(history.population_rate)
    if calendar and found:
        if above_today.any() and history.panel and history.panel.clock.arrival_column:
            history.market = calendar.market(found[1])
        _reconcile_cohorts(history, timing, calendar, sample, weighted, chances, found[1])
        _reconcile_rewind(history, calendar, weighted, *found)
    return weighted


def _thinning(sample: Sample, timing: Timing, chances: Floats) -> Floats:
    """Only a share F of the winners shows yet. These weights leave the same share of the losers.

    A lead has not won with chance `1 − p·F`. A weight of `F·(1 − p) / (1 − p·F)` makes that
    `F·(1 − p)`.
    """
    shown = timing.exposure
    losers = shown * (1 - chances) / np.maximum(1 - chances * shown, 1e-12)
    return np.where((sample.outcomes > 0) | (shown == 1), 1.0, losers)


def _at_todays_odds(sample: Sample, chances: Floats, above_today: Floats) -> Sample:
    """Weighing winners against losers by `e^−δ` moves every lead's log-odds by `−δ`.

    The divisor leaves each kind of lead with the weight that it had.
    """
    if not above_today.any():
        return sample
    odds = np.exp(-above_today)
    weights = np.where(sample.outcomes > 0, odds, 1.0) / (1 - chances + chances * odds)
    return replace(sample, lead_weights=weights / np.average(weights, weights=sample.counts))


class _Calendar:
    """The `days` on which leads came in, each with its period, and the days that are `coming`."""

    def __init__(self, days: Floats, history: History) -> None:
        self._dated = ~np.isnan(days)
        offsets = (days[self._dated] - np.nanmin(days)).astype(int)
        sizes = np.bincount(offsets)
        self._places = (np.cumsum(sizes > 0) - 1)[offsets]
        self.days: Floats = np.nanmin(days) + np.flatnonzero(sizes)
        before = (np.cumsum(sizes) - sizes)[sizes > 0]
        self.periods = np.unique(before * _PERIODS // len(offsets), return_inverse=True)[1]
        self.today = day_number(history.study.as_of) if history.study.as_of else self.days[-1]
        self.coming: Floats = np.linspace(self.today + 1, self.today + _COMING_DAYS, _COMING_DAYS)

    @classmethod
    def of(cls, days: Floats, history: History) -> "_Calendar | None":
        calendar = None if np.isnan(days).all() else cls(days, history)
        return calendar if calendar and calendar.periods[-1] + 1 >= _FEWEST_PERIODS else None

    def by_day(self, values: Floats) -> Floats:
        return sums_by(self._places, values[self._dated])

    def levels(self, sample: Sample, chances: Floats, above_today: Floats) -> DailyLevels:
        """Each day's log-odds, net of the columns, by one Newton step from those assumed so far."""
        counts = sample.informative_counts
        variances = counts * chances * (1 - chances)
        information = np.maximum(self.by_day(variances), 1e-9)
        steps = self.by_day(variances * above_today + counts * (sample.outcomes - chances))
        return DailyLevels(self.days, steps / information, information, self.periods)

    def market(self, trend: Trend) -> Market:
        """A score is for the leads to come. One that is still open came in to another market."""
        days = np.arange(self.today, self.days[0], -_DAYS_A_POINT)[:_MOST_POINTS][::-1]
        above = trend.at(days) - trend.at(self.coming).mean()
        return Market(days=days.tolist(), above_score=above.tolist())

    def above_today(self, trend: Trend) -> Floats:
        """For each lead. One of unknown age is taken to be of the average day."""
        by_day = trend.at(self.days) - trend.at(self.coming).mean()
        if not (trend.moves or trend.has_season):
            return np.zeros(len(self._dated))
        above = np.full(len(self._dated), by_day[self._places].mean())
        above[self._dated] = by_day[self._places]
        return above


def _require_clear_cause(
    history: History,
    timing: Timing,
    calendar: _Calendar,
    sample: Sample,
    chances: Floats,
    trend: Trend,
) -> None:
    """Newer leads that win less may be unripe. And on a date of unknown sense, nothing is newer."""
    column, other = history.study.date_column, "If that is not the day on which each lead came in"
    remedy = (
        "Give the days that a lead needs as `maturity_days`, 0 if outcomes come at once, or the "
        f"share of new leads that you win as `population_rate`. {other}, send `date_column: false`."
    )
    if timing.may_be_unripe and (fall := _fall_of_the_newest(calendar, sample, chances, trend)):
        code = "maturity_unknown"
        text = (
            f"By '{column}', the newest leads have won {fall:.0%} less often than older ones like "
            "them. They may still be in play, or the market may have cooled."
        )
    elif trend.moves and not timing.certain and history.population_rate is None:
        code = "date_meaning_unknown"
        text = (
            f"The share of wins changes with '{column}'. If that is the day on which each lead "
            "came in, the market has moved, and scores should follow the newest leads."
        )
    else:
        return
    text += " How many days does a lead need to reach its outcome?"
    others = ["population_rate", "date_column"]
    ask_later(
        question(
            code, text, field="maturity_days", column=column, remedy=remedy, other_fields=others
        )
    )


def _fall_of_the_newest(
    calendar: _Calendar, sample: Sample, chances: Floats, trend: Trend
) -> float | None:
    """The share of their wins that they lack, if neither chance nor the season explains it."""
    newer = calendar.days[calendar.periods >= calendar.periods[-1] / 2]
    if trend.moves and np.ptp(trend.at(newer) - trend.season_at(newer)) < 1e-9:
        return None  # Whatever changed did so long ago.
    counts = sample.informative_counts
    daily = [
        calendar.by_day(counts * x) for x in (sample.outcomes, chances, chances * (1 - chances))
    ]
    daily[1] *= np.exp(trend.season_at(calendar.days) * daily[2] / np.maximum(daily[1], 1e-9))
    wins, expected, information = (sums_by(calendar.periods, each)[::-1] for each in daily)
    for size in (each for each in _COHORTS if 2 * each <= len(wins)):
        own, variance = wins[:size].sum(), information[:size].sum()
        usual = expected[:size].sum() * wins[size:].sum() / expected[size:].sum()
        variance *= 1 + variance / max(information[size:].sum(), 1e-9)
        if own < _FALLEN * usual and usual - own > _BEYOND_CHANCE * np.sqrt(variance):
            return float(1 - own / usual)
    return None


def _reconcile_cohorts(
    history: History,
    timing: Timing,
    calendar: _Calendar,
    plain: Sample,
    weighted: Sample,
    chances: Floats,
    trend: Trend,
) -> None:
    by_counts, rate = timing.share_won, np.average(weighted.outcomes, weights=weighted.weights)
    message = f"By the counts, {by_counts:.1%} of the leads are won in the end"
    if history.population_rate is not None:
        message += f"; the model rests on the {rate:.1%} that you stated."
    elif trend.moves or trend.has_season:
        code, cause = ("market_moved", "The market has moved") if trend.moves else ("season", "")
        if trend.has_season:
            cause += f"{', and w' if cause else 'W'}ins follow the time of year"
        finding = (
            f"{cause}: leads that won {by_counts:.1%} of the time over the whole file would win "
            f"{rate:.1%} in the {_COMING_DAYS} days after its end. All figures are for those."
        )
        history.find(code, finding, history.study.date_column or history.study.close_column)
        message += f"; the model rests on {rate:.1%}, which is how they win now."
    else:
        message += f", and the model rests on {rate:.1%}."
    dots = calendar.periods // _PERIODS_A_DOT
    leads, days, won, modelled = (
        sums_by(dots, calendar.by_day(plain.counts * each))
        for each in (1, timing.days, plain.outcomes, chances * timing.exposure)
    )
    error = np.sqrt(by_counts * (1 - by_counts) / weighted.informative_counts.sum())
    history.reconciliations.append(
        Reconciliation(
            reference="cohort_table",
            agrees=bool(abs(rate - by_counts) <= _BEYOND_CHANCE * error),
            message=message,
            x_title="Days from the export",
            y_title="Won so far",
            x=(days / leads - calendar.today).tolist(),
            counted=(won / leads).tolist(),
            modelled=(modelled / leads).tolist(),
        )
    )


def _reconcile_rewind(
    history: History, calendar: _Calendar, sample: Sample, levels: DailyLevels, trend: Trend
) -> None:
    found, study = rewind(levels, trend), history.study
    own = trend.error_of_mean(calendar.coming) if trend.moves or trend.has_season else 0.0
    if study.sales_cycle:
        # A rise among leads that are not ripe may only be wins that now come sooner.
        days = calendar.today - np.array([study.sales_cycle.nine_in_ten_days, 0])
        ripe, newest = trend.at(days) - trend.season_at(days)
        own = float(np.hypot(own, max(newest - ripe, 0) / 2))
    known = 0.0 if history.population_rate else np.hypot(study.level_error, own)
    study.level_error = float(np.hypot(known, found.missed))
    rate = np.average(sample.outcomes, weights=sample.weights)
    today = special.logit(rate) - trend.at(calendar.coming).mean()
    came, foreseen = (special.expit(today + each) for each in (found.came, found.foreseen))
    agrees = found.z < _BEYOND_CHANCE
    message = (
        f"Cut off on {counted(len(came), 'earlier day')}"
        f"{' and told of the season' * trend.has_season}, the file foresaw the next leads' "
        f"share of wins to within {100 * np.abs(came - foreseen).mean():.1f} points, which "
        + ("chance explains." if agrees else "is more than chance. Ranges allow for such misses.")
    )
    history.reconciliations.append(
        Reconciliation(
            reference="rewind",
            agrees=agrees,
            message=message,
            x_title="Days from the export",
            y_title="Won, for like leads",
            x=(found.days - calendar.today).tolist(),
            counted=came.tolist(),
            modelled=foreseen.tolist(),
        )
    )
