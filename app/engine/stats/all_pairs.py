"""All pairs of columns in one fit, without their design matrix or their Hessian.

Each column has a few features, and `z` holds those of all. The pairs add `zᵀ·W·z` to a row's score,
where the block `(a, b)` of W belongs to the columns a < b. So the scores of all pairs take one
matrix product, as does their gradient, and conjugate gradients do the rest.

The entries of a block are normal around zero with one variance. The variances are learnt by
MacKay's updates, with a random probe for the degrees of freedom (Hutchinson's estimator).
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from app.engine.stats.arrays import Floats, Mask
from app.engine.stats.likelihood import Regression
from app.engine.stats.newton import Maximum
from app.engine.stats.threads import in_parallel

Singles: TypeAlias = NDArray[np.float32]

# The prior variances that the screen tries, in units of score squared.
SCREENED_VARIANCES = np.geomspace(4e-4, 0.1, 9)
# So many draws of noise show how much of the products a fit has absorbed.
_NOISE_DRAWS = 2
# A further update of the variances would change the scores too little.
_UPDATES = 3
# A column's scale is drawn towards all columns', and a pair's variance towards what its two columns
# lead one to expect, as if by so many degrees of freedom.
_COLUMN_BELIEF = 3.0
_PAIR_BELIEF = 3.0
_SCALE_STEPS = 10
# The probe is noisy, so a pair keeps at least this share of the degrees of freedom it has alone.
_LEAST_FREEDOM = 0.1
# A solve ends when the log-likelihood left to gain is about this much for each degree of freedom.
# Chance costs 0.5 for each.
_TOLERANCE = 0.004
# Or after so many steps. The next solve goes on from there.
_MOST_STEPS = 8
_MOST_HALVINGS = 10


class Products:
    """The products of every two features, which are never written out.

    `chunks` have the rows' features, of which each column has so many `sizes`. Single precision
    halves the time, and its rounding is far below what the priors leave open.
    """

    def __init__(self, chunks: Sequence[Singles], sizes: Sequence[int]) -> None:
        self._chunks, self._sizes = chunks, sizes
        self._starts = np.cumsum([0, *sizes[:-1]])
        self._cuts = np.cumsum([len(chunk) for chunk in chunks])[:-1]
        self.shape = (sum(sizes), sum(sizes))

    def times(self, matrix: Floats, *, squared: bool = False) -> Floats:
        """`zᵀ·matrix·z` for each row, or the same of z's squares."""
        single = matrix.astype(np.float32)

        def form(z: Singles) -> Singles:
            z = z * z if squared else z
            forms: Singles = np.einsum("ij,ij->i", z @ single, z)
            return forms

        return np.concatenate(in_parallel(form, self._chunks), dtype=np.float64)

    def transposed_times(self, vector: Floats, *, squared: bool = False) -> Floats:
        """`Σ vector·z·zᵀ` over the rows, or the same of z's squares."""
        parts = np.split(vector.astype(np.float32), self._cuts)

        def add_up(index: int) -> Singles:
            z = self._chunks[index]
            z = z * z if squared else z
            return z.T @ (z * parts[index][:, None])

        total: Floats = np.sum(in_parallel(add_up, range(len(parts))), axis=0, dtype=np.float64)
        return total

    def by_pair(self, matrix: Floats) -> Floats:
        """The sum of each block."""
        return np.add.reduceat(np.add.reduceat(matrix, self._starts, 0), self._starts, 1)

    def by_entry(self, pairs: Floats) -> Floats:
        """Each pair's figure, throughout its block."""
        return pairs.repeat(self._sizes, 0).repeat(self._sizes, 1)

    def block(self, first: int, second: int) -> tuple[slice, slice]:
        a, b = (slice(self._starts[n], self._starts[n] + self._sizes[n]) for n in (first, second))
        return a, b


class Costs(NamedTuple):
    """What each pair must add to the log-likelihood of new rows, and how much `room` it takes."""

    prices: Floats
    sizes: Floats
    room: float


class PairFit(NamedTuple):
    """`matrix` is W, and `variances` are those of its entries, each given all else.

    `coefficients` are those of the regression's own design. By pair, `learnt` is the share of its
    prior variance that came from its own rows.
    """

    kept: Mask
    matrix: Floats
    variances: Floats
    degrees_of_freedom: Floats
    learnt: Floats
    leverages: Floats
    coefficients: Floats


def pair_evidence(products: Products, regression: Regression, top: Maximum) -> Floats:
    """For each of the `SCREENED_VARIANCES`, every pair's log Bayes factor against this fit.

    Products count as independent. Where columns go together the fit has absorbed much of them,
    which would speak against all pairs. So what it absorbs of mere noise is added back.
    """
    design, rows = regression.design, regression.row_terms(top.coefficients)
    curvatures = regression.weights * rows.curvature
    squares = products.transposed_times(regression.weights * rows.slope) ** 2
    for signs in np.random.default_rng(0).choice([-1.0, 1.0], (_NOISE_DRAWS, design.rows)):
        fitted = design.times(top.inverse @ design.transposed_times(signs * np.sqrt(curvatures)))
        squares += products.transposed_times(curvatures * fitted) ** 2 / _NOISE_DRAWS
    information = products.transposed_times(curvatures, squared=True)
    by_entry = (
        each * squares / (1 + each * information) - np.log1p(each * information)
        for each in SCREENED_VARIANCES
    )
    return np.array([products.by_pair(evidence) / 2 for evidence in by_entry])


def fit_pairs(
    products: Products,
    regression: Regression,
    penalty: Floats,
    top: Maximum,
    variances: Floats,
    costs: Costs,
) -> PairFit:
    """From the regression's own maximum, and a first prior variance for each pair or else 0."""
    fit, is_open = _JointFit(products, regression, penalty, top), variances > 0
    fit.step(variances)
    own = fit.own_shares()
    for update in range(_UPDATES):
        if update:
            fit.step(variances)
        freedom = own * products.by_pair(fit.posterior * fit.information)
        variances = _updated(products.by_pair(fit.matrix**2), freedom) * is_open
    kept = _worth_keeping(own * products.by_pair(fit.matrix**2 * fit.information) / 2, costs)
    # The variances stay: learnt anew, they would take the luck of the chosen pairs for size.
    fit.step(variances * kept)
    freedom *= kept
    return PairFit(
        kept,
        fit.matrix,
        fit.posterior,
        freedom,
        freedom / (freedom + _PAIR_BELIEF),
        products.times(fit.posterior * products.by_entry(own), squared=True),
        fit.coefficients,
    )


def _updated(squares: Floats, freedom: Floats) -> Floats:
    """A pair's variance is about its squares over its degrees of freedom.

    Most pairs say too little for that. But a column that acts with some others tends to act with
    more, so the variance is expected to be `shared·scale[a]·scale[b]`.
    """
    scales, due = np.ones(len(squares)), (freedom + freedom.T).sum(axis=1)
    for _ in range(_SCALE_STEPS):
        shared = (squares / np.outer(scales, scales)).sum() / freedom.sum()
        seen = ((squares + squares.T) / scales).sum(axis=1) / shared
        # Half a step, since each pair moves both of its columns.
        scales = np.sqrt(scales * (seen + _COLUMN_BELIEF) / (due + _COLUMN_BELIEF))
    expected = shared * np.outer(scales, scales)
    variances: Floats = (squares + _PAIR_BELIEF * expected) / (freedom + _PAIR_BELIEF)
    return variances


def _worth_keeping(gains: Floats, costs: Costs) -> Mask:
    """Those that gain most for their size, as far as there is room."""
    net, sizes = (gains - costs.prices).ravel(), costs.sizes.ravel()
    order = np.argsort(-net / sizes, kind="stable")
    kept = np.zeros(gains.size, bool)
    kept[order] = (net[order] > 0) & (np.cumsum(sizes[order]) <= costs.room)
    return kept.reshape(gains.shape)


class _JointFit:
    """The design's coefficients and W, which the solver sees as one vector."""

    def __init__(
        self, products: Products, regression: Regression, penalty: Floats, top: Maximum
    ) -> None:
        self._products, self._regression, self._penalty = products, regression, penalty
        self._inverse, self.coefficients = top.inverse, top.coefficients
        self._scores = regression.design.times(top.coefficients)
        self.matrix: Floats = np.zeros(products.shape)

    def step(self, variances: Floats) -> None:
        """One of Newton's, under these prior variances."""
        products, regression = self._products, self._regression
        prior = products.by_entry(variances)
        self._precision = np.divide(1, prior, where=prior > 0, out=np.zeros_like(prior))
        if (dropped := self.matrix * (prior == 0)).any():
            self._scores = self._scores - products.times(dropped)
        here = np.append(self.coefficients, self.matrix - dropped)
        rows = regression.terms_at(self._scores)
        self._curvatures = regression.weights * rows.curvature
        self.information = products.transposed_times(self._curvatures, squared=True)
        self.posterior = prior / (1 + prior * self.information)
        move, change = self._solve(self._sums(regression.weights * rows.slope) - self._pull(here))
        before = self._objective(here, self._scores)
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            there, scores = here + length * move, self._scores + length * change
            if self._objective(there, scores) >= before:
                break
        (self.coefficients, self.matrix), self._scores = self._parts(there), scores

    def own_shares(self) -> Floats:
        """Of the degrees of freedom that each pair would have alone, the share that others leave.

        With A the Hessian, an entry has `1 − A⁻¹[i, i] / variance`. For random signs `s`, the mean
        of `s·(A⁻¹·s)` is the diagonal of A⁻¹.
        """
        signs = np.random.default_rng(0).choice([-1.0, 1.0], self.matrix.shape)
        probe = signs * np.sqrt(self._precision)
        solved, _ = self._solve(np.append(np.zeros(len(self._penalty)), probe))
        shares = (probe != 0) - probe * self._parts(solved)[1]
        alone = self._products.by_pair(self.posterior * self.information)
        freedom = self._products.by_pair(shares).clip(_LEAST_FREEDOM * alone, alone)
        own: Floats = np.divide(freedom, alone, where=alone > 0, out=np.zeros_like(alone))
        return own

    def _solve(self, target: Floats) -> tuple[Floats, Floats]:
        """`A⁻¹·target` by preconditioned conjugate gradients, and what it adds to the scores."""
        solution, scores = np.zeros_like(target), np.zeros_like(self._scores)
        direction, last = np.zeros_like(target), np.inf
        tolerance = _TOLERANCE * float(np.vdot(self.posterior, self.information))
        for step in range(_MOST_STEPS):
            own, matrix = self._parts(target)
            guess = np.append(self._inverse @ own, self.posterior * matrix)
            left = float(guess @ target)
            if left / 2 <= (tolerance if step else 0):
                break
            direction, last = guess + left / last * direction, left
            own, matrix = self._parts(direction)
            change = self._regression.design.times(own) + self._products.times(matrix)
            bend = self._sums(self._curvatures * change) + self._pull(direction)
            length = left / float(direction @ bend)
            solution += length * direction
            scores += length * change
            target = target - length * bend
        return solution, scores

    def _objective(self, vector: Floats, scores: Floats) -> float:
        likelihood = self._regression.weights @ self._regression.terms_at(scores).value
        return float(likelihood - vector @ self._pull(vector) / 2)

    def _sums(self, by_row: Floats) -> Floats:
        design, products = self._regression.design, self._products
        return np.append(design.transposed_times(by_row), products.transposed_times(by_row))

    def _pull(self, vector: Floats) -> Floats:
        """That of the priors, towards zero."""
        own, matrix = self._parts(vector)
        return np.append(self._penalty @ own, self._precision * matrix)

    def _parts(self, vector: Floats) -> tuple[Floats, Floats]:
        width = len(self._penalty)
        return vector[:width], vector[width:].reshape(self.matrix.shape)
