"""Which general model suits a log: candidates are fitted at cut-offs, and judged on what came.

The judge is the log-likelihood of the next stretch, given each customer's past. It rewards the
right purchases by the right customers at the right time, and no model gains by overfitting. Summed
over the stretches, a difference is a log Bayes factor (Dawid's prequential principle).
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import special

from app.engine.families.purchases.backtest import Replay, learns_enough
from app.engine.families.purchases.general_fit import GeneralFit, Named, fit_purchases, with_spend
from app.engine.families.purchases.order_log import OrderLog
from app.engine.money.purchase_attributes import Attribute, cohorts_of, sizes_of
from app.engine.money.purchase_figures import Addition, Candidate
from app.engine.money.purchase_general import GeneralBuying, Structure
from app.engine.money.purchase_ranges import beyond_chance
from app.engine.money.purchases import Buyers
from app.engine.stats.arrays import Floats, sums_by
from app.engine.stats.attribute_effects import NotConverged
from app.engine.stats.purchase_process import DAYS_A_WEEK
from app.engine.stats.purchase_timing import CALENDAR, DAYS_A_YEAR, fit_clock, fit_stages

# In this order, each is tried on top of those that were kept, and needs so much gain. Were the
# simpler model true, another would lead by 3 in under 1 log of 20 (Ville's inequality). Drifting
# away needs less: where there is none its rate comes out near 0, while missing it inflates a long
# horizon.
_CLEAR = 3
ADDITIONS: dict[Addition, float] = {
    "season": _CLEAR,
    "regular_timing": _CLEAR,
    "drifting_away": 1,
    "trend": _CLEAR,
}
# The first cut-off leaves a third of a short log to learn from. A long log is judged on two years.
_CUT_OFFS, _STRETCHES_IN_A_LOG, _LONGEST_STRETCH_WEEKS = 4, 6, 26
# So many customers settle the choice. With more, every trifle would be clear.
_SAMPLE = 6000
# Half of the months have then come twice, which tells a season from a trend.
_YEARS_FOR_BOTH = 1.5
# How far the misses of single stretches usually lie apart, on a log scale. It counts as one more
# stretch, since a few can agree by chance.
_USUAL_SCATTER = 0.08
_TEXTBOOK = Structure(CALENDAR, 1, [])
Form = frozenset[Addition]


@dataclass(frozen=True)
class Chosen:
    """`buying` is the fit with its corrections. `replays` are the form's at the cut-offs."""

    form: Form
    cut_offs: list[int]
    candidates: list[Candidate]
    fit: GeneralFit
    buying: GeneralBuying
    replays: list[Replay]


class Contest:
    """`features` are the named attributes. Fits are kept, so that a later choice can use them."""

    def __init__(self, log: OrderLog, features: list[Attribute]) -> None:
        self._log, self._features, self._sample = log, features, log.sample(_SAMPLE)
        self.weeks_apart = int(min(log.weeks / _STRETCHES_IN_A_LOG, _LONGEST_STRETCH_WEEKS))
        days = log.as_of - DAYS_A_WEEK * self.weeks_apart * np.arange(_CUT_OFFS, -1, -1)
        found = {day: learns_enough(self._sample, day) for day in days.tolist()}
        self._summaries = {day: summary for day, summary in found.items() if summary}
        self._fits: dict[tuple[object, ...], GeneralFit] = {}
        self._replays: dict[tuple[Form, int], Replay] = {}

    def best_for(self, buyers: Buyers) -> Chosen:
        """Of all the log's `buyers` on one of the cut-offs, or on its last day.

        Only stretches that end by then count, so it knows nothing of later ones.
        """
        day = buyers.today
        stretches = [each for each in pairwise(self._summaries) if each[1] <= day]
        form, candidates = self._choose(stretches)
        cut_offs = [start for start, _ in stretches]
        fit = self._fit(form, self._log, buyers)
        replays = []
        for start, _ in self._fair(form, stretches):
            with suppress(NotConverged):
                replays.append(self._replay(form, start))
        purchases, spend = _corrections(replays, self.weeks_apart)
        best = fit.buying
        corrected = replace(best.structure, purchases_correction=purchases, spend_correction=spend)
        return Chosen(form, cut_offs, candidates, fit, replace(best, structure=corrected), replays)

    def tests_a_season(self, chosen: Chosen) -> bool:
        return any(_years(self._log, day) >= 1 for day in chosen.cut_offs)

    def plausible(self, chosen: Chosen) -> list[Named]:
        """How customers leave weighs on the far future, which a backtest hardly sees.

        So the way that was not chosen has as many of the draws as the evidence leaves it.
        """
        draws, drift = chosen.fit.plausible(), "drifting_away"
        judged = next((each for each in chosen.candidates if each.addition == drift), None)
        if judged is None or judged.gain is None or self._log.as_of not in self._summaries:
            return draws
        for_the_rival = -judged.gain if judged.kept else judged.gain
        share = min(special.expit(for_the_rival - ADDITIONS[judged.addition]), 0.5)
        if count := round(share * len(draws)):
            form, buyers = chosen.form ^ {judged.addition}, self._summaries[self._log.as_of].buyers
            with suppress(NotConverged):
                rival = self._fit(form, self._sample, buyers, chosen.buying.structure)
                draws[:count] = rival.plausible()[:count]
        return draws

    def _choose(self, stretches: list[tuple[int, int]]) -> tuple[Form, list[Candidate]]:
        form, candidates = Form(), list[Candidate]()
        if not stretches:
            return form, candidates
        for addition in ADDITIONS:
            fair = self._fair(form, stretches)
            judged = _judged(
                addition, self._scores(form, fair), self._scores(form | {addition}, fair)
            )
            if addition == "drifting_away" and not judged.kept and judged.gain is not None:
                judged.kept = judged.gain > -_CLEAR and self._drift_will_do(form, stretches[-1][1])
            candidates.append(judged)
            if judged.kept:
                form |= {addition}
        return form, candidates

    def _fair(self, form: Form, stretches: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """A fit that cannot know the season yet takes it for something else, so is no test."""
        knowing = [each for each in stretches if _years(self._log, each[0]) >= 1]
        return knowing if "season" in form else stretches

    def _drift_will_do(self, form: Form, day: int) -> bool:
        """Whether drifting away explains the leavers alone, as well as dropping out does.

        It is then no richer a model, and it promises less. So it is taken unless clearly worse.
        """
        try:
            leave = self._plain(form, day).shows_dropout(self._summaries[day].buyers)
            return leave and self._plain(form | {"drifting_away"}, day).only_drifts
        except NotConverged:
            return False

    def _fit(
        self, form: Form, log: OrderLog, buyers: Buyers, structure: Structure | None = None
    ) -> GeneralFit:
        """With attributes and spend."""
        day, arrivals = buyers.today, buyers.arrivals
        if structure is None:
            cohorts = cohorts_of(arrivals, buyers.histories)
            attributes: list[Attribute] = [*sizes_of(arrivals.amounts), *cohorts, *self._features]
            structure = replace(_timing(log, form, day), attributes=attributes)
        near = self._plain(form, day) if day in self._summaries else None
        fit = fit_purchases(buyers, structure, drifts="drifting_away" in form, near=near)
        return with_spend(fit, buyers) if log.has_amounts else fit

    def _replay(self, form: Form, day: int) -> Replay:
        if (form, day) not in self._replays:
            earlier = self._summaries[day]
            fit = self._fit(form, self._sample, earlier.buyers)
            self._replays[form, day] = Replay(self._sample, earlier, fit.buying)
        return self._replays[form, day]

    def _plain(self, form: Form, day: int) -> GeneralFit:
        """Without attributes. A form that changes nothing at this cut-off is not fitted again."""
        if (form, day) not in self._fits:
            timing, drifts = _timing(self._sample, form, day), "drifting_away" in form
            self._fits[form, day] = self._timed(timing, day, drifts=drifts)
        return self._fits[form, day]

    def _timed(self, timing: Structure, day: int, *, drifts: bool) -> GeneralFit:
        """Every search starts from the textbook's fit."""
        key = (timing.clock, timing.stages, drifts, day)
        if key not in self._fits:
            richer = drifts or timing != _TEXTBOOK
            near = self._timed(_TEXTBOOK, day, drifts=False) if richer else None
            buyers = self._summaries[day].buyers
            self._fits[key] = fit_purchases(buyers, timing, drifts=drifts, near=near)
        return self._fits[key]

    def _scores(self, form: Form, stretches: list[tuple[int, int]]) -> Floats | None:
        """A row for each stretch and a column for each customer, or None if a fit failed."""
        try:
            fits = [self._plain(form, start) for start, _ in stretches]
        except NotConverged:
            return None
        return np.array(
            [self._score(fit, *each) for fit, each in zip(fits, stretches, strict=True)]
        )

    def _score(self, fit: GeneralFit, start: int, end: int) -> Floats:
        buying, gaps = fit.buying, self._sample.gaps.until(end)
        densities = gaps.log_density(buying.clock, fit.structure.stages) * (gaps.ends > start)
        scores = sums_by(gaps.customers, densities, self._sample.customers)
        for sign, day in ((1, end), (-1, start)):
            summary = self._summaries[day]
            scores[summary.numbers] += sign * buying.lives(summary.buyers).log_likelihood()[0]
        return scores


def _years(log: OrderLog, day: int) -> float:
    """A year may lack a few days, as where the shop was closed."""
    return (day - log.start + DAYS_A_WEEK) / DAYS_A_YEAR


def _timing(log: OrderLog, form: Form, day: int) -> Structure:
    """Under a year shows neither a season nor a trend, and it takes longer to tell them apart."""
    gaps, years = log.gaps.until(day), _years(log, day)
    seasonal = "season" in form and years >= 1
    trending = "trend" in form and years >= (_YEARS_FOR_BOTH if seasonal else 1)
    clock = fit_clock(gaps, log.start, day, seasonal=seasonal, trending=trending)
    return Structure(clock, fit_stages(gaps, clock) if "regular_timing" in form else 1, [])


def _judged(addition: Addition, best: Floats | None, scores: Floats | None) -> Candidate:
    """A clear gain is large, is not a few customers' doing, and comes at half the cut-offs."""
    if best is None or scores is None:
        return Candidate(addition=addition, kept=False, gain=None, better_at=0, worse_at=0)
    gains = scores - best
    gain, by_stretch = float(gains.sum()), gains.sum(axis=1)
    better, worse = int((by_stretch > 0).sum()), int((by_stretch < 0).sum())
    own = gains.sum(axis=0)
    # Under the better model, a gain's variance is about twice its size. Twice that is let pass.
    excess = float(np.sqrt(max(len(own) * own.var() - 4 * gain, 0)))
    often = max(worse, 2 if addition == "trend" else 1)  # One step up or down is no trend.
    kept = gain > max(ADDITIONS[addition], excess) and better >= often
    return Candidate(addition=addition, kept=kept, gain=gain, better_at=better, worse_at=worse)


def _corrections(replays: list[Replay], weeks: int) -> tuple[float, float]:
    """For purchases and their size, by each replay's first `weeks`, which do not overlap."""
    purchases, spend = [], []
    for each in replays:
        came, revenue = (each.by_week(part)[:weeks].sum() for part in (each.repeats, each.revenue))
        if came and revenue > 0:
            expected, luck = (
                each.purchases[:weeks].sum(),
                each.by_week(each.revenue**2)[:weeks].sum(),
            )
            purchases.append((came / expected, 1 / came))
            size = each.value[:weeks].sum() / expected
            spend.append((revenue / came / size, max(luck / revenue**2 - 1 / came, 0)))
    return _lasting(purchases), _lasting(spend)


def _lasting(misses: list[tuple[float, float]]) -> float:
    """Of ratios with the variance of their luck: their mean, as far as it is beyond chance."""
    if len(misses) < 2:
        return 1.0
    ratios, luck = np.transpose(misses)
    logs = np.log(ratios)
    scatter = logs.var() + _USUAL_SCATTER**2 / len(logs)
    return float(np.exp(beyond_chance(logs.mean(), max(scatter, luck.mean()) / len(logs))))
