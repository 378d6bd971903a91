"""The two fits of a textbook model: of purchases, and of spend."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from app.engine.money.purchases import Buyers, TextbookBuying
from app.engine.stats.arrays import Floats, Mask
from app.engine.stats.bounded import BoundedFit, fit_bounded
from app.engine.stats.measures import Z95
from app.engine.stats.purchase_process import (
    DAYS_A_WEEK,
    PurchaseHistories,
    PurchaseLikelihood,
    PurchaseProcess,
    Variant,
)
from app.engine.stats.spend import Spend, SpendLikelihood
from app.engine.training.figures import Coefficient, Statistics
from app.errors import Problem

PURCHASE_TERMS = ("r", "alpha", "a", "b")
SPEND_TERMS = ("p", "q", "gamma")
# With fewer than this share of the customers gone, the model all but ignores dropping out.
NO_DROPOUT = 0.005
# Where nobody leaves, noise can still put up to this share down as gone. The likelihood ratio
# against a model without dropout then stays below χ²'s 90% point for its two further parameters.
DROPOUT_FROM_NOISE, _CHANCE_RATIO = 0.1, 4.6


@dataclass(frozen=True)
class Fits:
    buying: TextbookBuying
    purchases: BoundedFit
    spend: BoundedFit | None

    def coefficients(self) -> dict[str, list[Coefficient]]:
        """By equation."""
        found = {"main": _coefficients(PURCHASE_TERMS, self.purchases)}
        return found | ({"spend": _coefficients(SPEND_TERMS, self.spend)} if self.spend else {})

    def plausible(self) -> list[dict[str, float]]:
        draws, terms = np.array(self.purchases.plausible_parameters()), [*PURCHASE_TERMS]
        if self.spend:
            draws = np.hstack([draws, self.spend.plausible_parameters()])
            terms += SPEND_TERMS
        return [dict(zip(terms, draw, strict=True)) for draw in draws.tolist()]

    def statistics(self) -> Statistics:
        """Those of the purchases, by which the two variants can be compared."""
        value, size = self.purchases.log_likelihood, len(PURCHASE_TERMS)
        return Statistics(
            log_likelihood=value,
            aic=2 * size - 2 * value,
            bic=size * np.log(self.purchases.likelihood.customers) - 2 * value,
            parameters=size,
        )

    def shows_dropout(self, buyers: Buyers) -> bool:
        histories = buyers.histories
        gone = 1 - self.buying.process.alive(histories).mean()
        if not NO_DROPOUT <= gone < DROPOUT_FROM_NOISE:
            return bool(gone >= NO_DROPOUT)
        ratio = 2 * (self.purchases.log_likelihood - _likelihood_without_dropout(histories))
        return ratio > _CHANCE_RATIO


def _likelihood_without_dropout(histories: PurchaseHistories) -> float:
    """The highest log likelihood of the plain negative binomial."""
    pairs = np.array([histories.repeats, histories.age])
    (x, days), customers = np.unique(pairs, axis=1, return_counts=True)

    def loss(logs: Floats) -> float:
        r, alpha = np.exp(logs)
        each = special.gammaln(r + x) - special.gammaln(r) + r * np.log(alpha)
        return -float(customers @ (each - (r + x) * np.log(alpha + days / DAYS_A_WEEK)))

    return -float(optimize.minimize(loss, np.zeros(2), bounds=[(-12, 16)] * 2).fun)


def paying(buyers: Buyers) -> Mask:
    """The repeat buyers who kept something. With no amounts, that is all of them."""
    return buyers.spending.means > 0


def fit_buying(buyers: Buyers, variant: Variant, *, has_amounts: bool) -> Fits:
    purchases = fit_bounded(PurchaseLikelihood(variant, buyers.histories))
    process = PurchaseProcess(variant, *purchases.parameters.tolist())
    if not has_amounts:
        return Fits(TextbookBuying(process, spend=None), purchases, None)
    rows = paying(buyers)
    if not rows.any():
        raise Problem("too_few_amounts", "Every repeat purchase up to some day was returned.")
    counts, means = buyers.spending.counts[rows], buyers.spending.means[rows]
    amounts = fit_bounded(SpendLikelihood(counts, means))
    p, q, gamma = amounts.parameters.tolist()
    share = len(means) / int(np.count_nonzero(buyers.spending.counts))
    spend = Spend(p, q, gamma, float(means.mean()), share)
    return Fits(TextbookBuying(process, spend=spend), purchases, amounts)


def _coefficients(terms: tuple[str, ...], fit: BoundedFit) -> list[Coefficient]:
    """An interval is even on a log scale, since the parameters are positive."""
    errors = fit.standard_errors()
    factors = np.exp(Z95 * errors / fit.parameters)
    return [
        Coefficient(
            term=term,
            estimate=estimate,
            std_error=error,
            ci_low=estimate / factor,
            ci_high=estimate * factor,
        )
        for term, estimate, error, factor in zip(
            terms, fit.parameters, errors, factors, strict=True
        )
    ]
