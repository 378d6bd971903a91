"""Tuning's steps: columns, then curves, then strong pairs, fewer knots, and the weak pairs."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, TypeAlias

from app.engine.features.recipe import Recipe, is_dense
from app.engine.features.terms import Factor, Term, columns_of
from app.engine.stats.links import Link
from app.engine.stats.relevance import Kind
from app.engine.training.sample import Sample
from app.engine.training.tuning.final_fit import Tuned, final_fit
from app.engine.training.tuning.proposals import thinned
from app.engine.training.tuning.search import CandidateFit, Entrant, Search
from app.engine.training.tuning.weak_pairs import (
    Screened,
    WeakPairs,
    fit_weak_pairs,
    screen_weak_pairs,
)

Step: TypeAlias = Literal["column", "curve", "pair"]

# Columns are offered again for as long as a round is at least half taken up. So many rounds can
# fill a model to the usual limit of terms.
_COLUMN_ROUNDS = 6
# Each round of pairs looks at what the last one left, until one takes off less than this share of
# the loss.
_PAIR_ROUNDS = 5
_WORTH_ANOTHER_ROUND = 0.01
# Fewer events cannot show a pair that the rounds would miss.
_EVENTS_FOR_WEAK_PAIRS = 500
# Nobody reads a weak pair by itself, so it pays these shares of a pair's price and of a cell's.
_WEAK_PRICE_SHARES = (0.1, 0.07)
# Nor are its cells in any Hessian, so a model with any may be this many times the limit of terms.
# At the usual limit, the SQL then still fits a view in BigQuery.
_WIDTH_WITH_WEAK_PAIRS = 2
# A round offers about so many new coefficients, since its time grows with their square.
_OFFERED = 400
# Bounds the memory of the fit of all rows: its rows times its entries a row.
_MOST_ENTRIES = 1.5e8
# What a term must add to the log-likelihood of new rows, to be worth a reader's time.
_PRICES: dict[Step, float] = {"column": 0.1, "curve": 0.3, "pair": 0.5}
# And each of its coefficients: this much, or in a large file this share of the loss with no terms.
_PRICE_A_COEFFICIENT = 0.01
_SHARE_A_COEFFICIENT = 1e-5
# A term that failed its cheap test counts as this much of a useless one. The tests of curves and
# pairs miss many, and pairs that share a column fail together.
_FAILED_COUNTS: dict[Step, float] = {"column": 1.0, "curve": 0.0, "pair": 0.1}
# A term that must stay gets at least this: a prior standard deviation of a tenth of a unit.
_LEAST_IF_REQUIRED = 0.01
# With this share of its degrees of freedom left, a fit has not been shrunk to speak of.
_UNSHRUNK_SHARE = 0.9


class Tuning:
    """Made, it has chosen the columns. Of the recipe's terms, only the `required` stay in any case.

    Logarithms, curves and pairs are made of the `flexible` columns only. An `overlapping` column
    is never redundant: a title's words may determine each other so far, and not in the next title.
    """

    def __init__(
        self,
        sample: Sample,
        recipe: Recipe,
        link: Link,
        *,
        required: Collection[Term],
        flexible: Sequence[str],
        max_terms: int,
        overlapping: Collection[str] = (),
    ) -> None:
        self._sample, self._recipe, self._link, self._max_terms = sample, recipe, link, max_terms
        self._search = search = Search(sample, recipe, link)
        self._required = dict.fromkeys(required, _LEAST_IF_REQUIRED)
        self._kinds = {step: Kind() for step in _PRICES}
        self._best, self._newest = search.without_terms(), list[Term]()
        # What a treatment changes is a sliver of the loss, however much it matters.
        share = 0.0 if sample.baseline else _SHARE_A_COEFFICIENT
        self._price_a_coefficient = max(_PRICE_A_COEFFICIENT, share * self._best.loss)
        offered = self._most_telling(recipe.terms)
        self._is_exact = offered == recipe.terms and search.fit_exactly(offered)
        self.redundant = search.redundant([t for t in offered if t[0].column not in overlapping])
        self._plain = [term for term in recipe.terms if term not in self.redundant]
        usable = set(columns_of(self._plain))
        self._flexible = [name for name in flexible if name in usable]
        self._choose_columns([term for term in offered if term not in self.redundant])
        # The first round took every lead for an average one, and knew nothing of their odds.
        for _ in range(_COLUMN_ROUNDS - 1):
            before = self._best.recipe.width
            self._choose_columns(self._most_telling(self._plain))
            if self._best.recipe.width < before + _OFFERED / 2:
                break

    @property
    def columns(self) -> list[str]:
        return columns_of(self._best.recipe.terms)

    def finish(self, *, intervals: bool, weak_pairs: bool) -> Tuned | None:
        """None if the plain fit does as well. On a baseline there is no plain one."""
        search, proposals = self._search, self._search.proposals
        if self._is_exact:
            return None
        curves = proposals.curves(self._flexible, search.residuals(self._best))
        self._try(curves, "curve", len(self._flexible))
        weak = self._add_pairs(weak_pairs=weak_pairs)
        best = weak.others if weak else self._with_fewer_knots()
        if self._is_plain(best) and not (self._sample.baseline or weak):
            return None
        return final_fit(self._sample, best, weak, self._link, intervals=intervals)

    def _add_pairs(self, *, weak_pairs: bool) -> WeakPairs | None:
        """A few at a time while a few stand out, and then all the others at once."""
        search = self._search
        weak_pairs &= search.events >= _EVENTS_FOR_WEAK_PAIRS and not self._sample.baseline
        for rounds_left in reversed(range(_PAIR_ROUNDS)):
            before, residuals = self._best, search.residuals(self._best)
            columns = self._by_strength()
            pairs, tested = search.proposals.pairs(columns, before.recipe.terms, residuals)
            self._try(pairs, "pair", tested)
            goes_on = rounds_left and self._best.loss < (1 - _WORTH_ANOTHER_ROUND) * before.loss
            # Of many weak pairs, one shows by itself. So a file with none is spared the screen.
            if weak_pairs and any(len(term) > 1 for term in self._best.variances):
                screened = screen_weak_pairs(search, self._best, self._by_strength())
                if screened and not (goes_on and screened.is_led_by_few):
                    if weak := self._fit_weak_pairs(screened):
                        return weak
                    weak_pairs = False
            if not goes_on:
                break
        return None

    def _fit_weak_pairs(self, screened: Screened) -> WeakPairs | None:
        search, best = self._search, self._best
        of_a_pair, of_a_cell = _WEAK_PRICE_SHARES
        prices = of_a_pair * _PRICES["pair"], of_a_cell * self._price_a_coefficient
        # Weak pairs average out, so without a term of its own a column's effect would be a sure 0.
        own = {term[0].column for term in best.recipe.terms if len(term) == 1}
        lacking = {side.factor.column for side in screened.sides} - own
        further = [t for t in self._plain if len(t) == 1 and t[0].column in lacking]
        fit = self._with_fewer_knots(self._affordable(best.recipe.terms, further))
        room = _WIDTH_WITH_WEAK_PAIRS * self._max_terms - fit.recipe.width
        return fit_weak_pairs(search, fit, screened, prices, room)

    def _most_telling(self, terms: list[Term]) -> list[Term]:
        """Of more terms than a round can take, those whose columns explain most of what is left."""
        if sum(map(self._width, terms)) <= min(_OFFERED, self._max_terms - 1):
            return terms
        kept = [term for term in terms if term in self._required or term in self._best.variances]
        others = [term for term in terms if term not in kept]
        residuals = self._search.residuals(self._best)
        evidence = self._search.proposals.by_evidence(columns_of(others), residuals)
        likely = [term for term in others if evidence[term[0].column] > 0]
        likely.sort(key=lambda term: -evidence[term[0].column])
        chosen = {*kept, *self._affordable(kept, likely)}
        return [term for term in terms if term in chosen]

    def _choose_columns(self, terms: list[Term]) -> None:
        straight = [name for name in self._flexible if (Factor(name),) in terms]
        logs = [log for name in straight for log in self._search.proposals.logarithm(name)]
        terms = list(dict.fromkeys([*self._best.recipe.terms, *terms]))
        terms += self._affordable(terms, logs)
        self._open("column", terms, len(self._plain))
        self._best = self._compete(dict.fromkeys(terms, 0.0), {})

    def _try(self, proposed: list[Term], step: Step, tested: int) -> None:
        """The terms so far keep their place and their variance, though the newest may get more.

        A pair could stand in for its columns' own terms, but only by being shrunk too little. And
        where a term all but settles the outcome, the quadratic approximation misses its worth.
        """
        if added := self._affordable(self._best.recipe.terms, proposed):
            self._open(step, [*self._best.variances, *added], tested)
            settled = {t: v for t, v in self._best.variances.items() if t not in self._newest}
            least = {t: v for t, v in self._best.variances.items() if t in self._newest}
            candidate = self._compete(least | dict.fromkeys(added, 0.0), settled)
            joined = not candidate.variances.keys().isdisjoint(added)
            if joined and self._search.holds_up(candidate, self._best):
                self._best, self._newest = candidate, added

    def _with_fewer_knots(self, further: Sequence[Term] = ()) -> CandidateFit:
        """A curve needs its ends, and a knot for each degree of freedom that it has used."""
        best, settled = self._best, dict(self._best.variances)
        least = dict.fromkeys(further, _LEAST_IF_REQUIRED)
        for term, span in best.recipe.spans.items():
            heights = best.top.coefficients[span].reshape(best.recipe.shape(term))
            thin = thinned(term, heights, 2 + math.ceil(best.degrees_of_freedom[term]))
            if thin != term and term not in self._required:
                least[thin] = settled.pop(term)
        self._open(None, least, 0)
        # A fine table may have become the coarse one.
        settled = {term: variance for term, variance in settled.items() if term not in least}
        return self._compete(least, settled) if least else best

    def _open(self, step: Step | None, terms: Collection[Term], tested: int) -> None:
        """Only this step's kind of term has its distribution learnt anew."""
        for own, kind in self._kinds.items():
            failed = max(tested - sum(_step_of(term) == own for term in terms), 0)
            kind.open, kind.failed = own == step, failed * _FAILED_COUNTS[own]

    def _compete(
        self, least_variances: Mapping[Term, float], settled: Mapping[Term, float]
    ) -> CandidateFit:
        entrants = {
            term: Entrant(
                self._kinds[_step_of(term)],
                _PRICES[_step_of(term)] + self._price_a_coefficient * self._width(term),
                max(least, self._required.get(term, 0.0)),
            )
            for term, least in least_variances.items()
        }
        return self._search.compete(self._best, entrants, settled)

    def _width(self, term: Term) -> int:
        return math.prod(self._recipe.shape(term))

    def _affordable(self, terms: Sequence[Term], proposed: Iterable[Term]) -> list[Term]:
        room = min(_OFFERED, self._max_terms - 1 - sum(map(self._width, terms)))
        spare = max(_MOST_ENTRIES / self._sample.frame.rows - sum(map(_entries, terms)), 0)
        added = []
        for term in proposed:
            fits_memory = _step_of(term) == "column" or _entries(term) <= spare
            if term not in terms and self._width(term) <= room and fits_memory:
                added.append(term)
                room, spare = room - self._width(term), spare - _entries(term)
        return added

    def _by_strength(self) -> list[str]:
        """By what each column's terms gain. One that has a term comes before one that has none."""
        strengths = dict.fromkeys(self._flexible, 0.0)
        for term in self._best.recipe.terms:
            for name in strengths.keys() & columns_of([term]):
                strengths[name] += max(self._best.gains[term], 0) + 1
        return sorted(strengths, key=lambda name: -strengths[name])

    def _is_plain(self, best: CandidateFit) -> bool:
        if set(best.variances) != set(self._plain):
            return False
        free = sum(len(span) - (not is_dense(term)) for term, span in best.recipe.spans.items())
        return sum(best.degrees_of_freedom.values()) >= _UNSHRUNK_SHARE * free


def _step_of(term: Term) -> Step:
    return "pair" if len(term) > 1 else "curve" if term[0].knots else "column"


def _entries(term: Term) -> int:
    """How many coefficients of its table a row touches."""
    return 0 if is_dense(term) else 1 << sum(bool(factor.knots) for factor in term)
