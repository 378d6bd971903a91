"""Which groups of coefficients a fit needs, and how far to shrink each.

Each group is normal around zero with a variance of its own, and a variance of 0 leaves it out.
Groups of one kind draw their variances from one distribution, which is learnt from them all
(Stephens' adaptive shrinkage). So a few strong columns among noise are picked out, and many weak
ones are kept together.

The updates are Tipping and Faul's, on a quadratic approximation of the log-likelihood,
`pull·b − ½·bᵀ·information·b`, so none of them takes a pass over the rows.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from app.engine.stats.arrays import Floats
from app.engine.stats.matrices import invert

# From none, and one too small to see, to one that settles the outcome, in units of score squared.
_VARIANCES = np.append(0.0, np.geomspace(3e-4, 100, 17))
# What is believed of them before any group is seen, as so many groups: one of no use, and one
# with any of the others.
_USELESS = 1.0
_USEFUL = 2.0
# Each visits every group. A further one would change the scores too little.
_SWEEPS = 2
_MIXTURE_STEPS = 30
# A variance is moved only by more than this factor, which spares most updates.
_WORTH_MOVING = 1.5
# Where the data outweigh the prior by more than the inverse of this, the rest is rounding error.
_LEAST_PRIOR_SHARE = 1e-9


@dataclass
class Kind:
    """`shares` are its groups' chances of each variance. They are learnt while it is `open`.

    So many more of the kind `failed` a cheaper test, and count as useless.
    """

    failed: float = 0.0
    open: bool = True
    shares: Floats | None = None


@dataclass(frozen=True)
class PriorGroup:
    """The coefficients in `span` have the prior covariance `variance·root·rootᵀ`.

    No `root` stands for the identity. The group is in if it is expected to add more than its
    `price` to the log-likelihood of new rows. One with a `least_variance` stays in any case.
    """

    span: range
    root: Floats | None
    kind: Kind
    price: float
    least_variance: float = 0.0


class Relevance(NamedTuple):
    """`coefficients` are the posterior means. `gains` are net of the price, given the others."""

    variances: Floats
    gains: Floats
    coefficients: Floats


def learn_relevance(information: Floats, pull: Floats, groups: Sequence[PriorGroup]) -> Relevance:
    """The coefficients in no group, such as the intercept, have any prior in `information`."""
    state = _State(information, pull, groups)
    for _ in range(_SWEEPS):
        state.learn_kinds()
        state.add_best_first()
        # The weakest first, so that of two which say the same it is the weaker that goes.
        for index in sorted(np.flatnonzero(state.variances), key=state.gains.__getitem__):
            state.revise(int(index))
    return Relevance(state.variances, state.gains, state.coefficients())


class _Cavity(NamedTuple):
    """By variance: a group's log evidence, and the share of each direction's estimate that stays.

    `scores` are the squared z-scores of these directions.
    """

    evidence: Floats
    kept: Floats
    scores: Floats


class _State:
    """With Σ the posterior covariance, `left = G − G·Σ·G` and `unmet = pull − G·Σ·pull`.

    They are the information and the pull that the groups now in the fit have not used up, in
    coordinates where each group's prior is round.
    """

    def __init__(self, information: Floats, pull: Floats, groups: Sequence[PriorGroup]) -> None:
        self._groups, self._size = groups, len(pull)
        self._own = own = np.array([place for group in groups for place in group.span], np.intp)
        edges = np.cumsum([0, *(len(group.span) for group in groups)])
        self._blocks = [slice(*ends) for ends in pairwise(edges)]
        # The other coefficients follow these, so they are worked out of the problem.
        self._settled = settled = np.setdiff1d(np.arange(len(pull)), own)
        inverse, across = invert(information[settled][:, settled])[0], information[settled][:, own]
        self._settled_alone, self._settled_slopes = inverse @ pull[settled], inverse @ across
        left = information[own][:, own] - across.T @ self._settled_slopes
        unmet = pull[own] - self._settled_alone @ across
        for group, block in zip(groups, self._blocks, strict=True):
            if group.root is not None:
                left[block] = group.root.T @ left[block]
                left[:, block] = left[:, block] @ group.root
                unmet[block] = group.root.T @ unmet[block]
        # All start under a plain ridge. One by one, many weak groups would never get in.
        sizes, vectors = np.linalg.eigh(left)
        sizes, along = np.maximum(sizes, 0), unmet @ vectors
        shared = _VARIANCES[_cavity_along(sizes, along, 0.0).evidence.argmax()]
        rooted = vectors * np.sqrt(sizes / (1 + shared * sizes))
        self._left, self._unmet = rooted @ rooted.T, vectors @ (along / (1 + shared * sizes))
        self.variances, self.gains = np.full(len(groups), shared), np.zeros(len(groups))
        self._cavities: dict[int, _Cavity] = {}

    def learn_kinds(self) -> None:
        """By the EM algorithm for the shares of a mixture."""
        believed = np.append(
            _USELESS, np.full(len(_VARIANCES) - 1, _USEFUL / (len(_VARIANCES) - 1))
        )
        for kind in {id(group.kind): group.kind for group in self._groups}.values():
            if not kind.open and kind.shares is not None:
                continue
            own = [index for index, group in enumerate(self._groups) if group.kind is kind]
            evidence = np.array([self._cavity(index).evidence for index in own])
            likelihoods = np.exp(evidence - evidence.max(axis=1, keepdims=True))
            shares = prior = believed + kind.failed * (_VARIANCES == 0)
            for _ in range(_MIXTURE_STEPS):
                shares = prior + shares * ((1 / (likelihoods @ shares)) @ likelihoods)
            kind.shares = shares / shares.sum()

    def add_best_first(self) -> None:
        """A gain seldom grows as others come in, so an old figure serves until it is the best."""
        outside = np.flatnonzero(self.variances == 0).tolist()
        queue = [(-self.gains[index], index) for index in outside if self._best_variance(index)]
        heapq.heapify(queue)
        while queue:
            _, index = heapq.heappop(queue)
            if not (variance := self._best_variance(index)):
                continue
            if queue and self.gains[index] < -queue[0][0]:
                heapq.heappush(queue, (-self.gains[index], index))
            else:
                self._set(index, variance)

    def revise(self, index: int) -> None:
        variance = self._best_variance(index)
        if not 1 / _WORTH_MOVING < variance / self.variances[index] < _WORTH_MOVING:
            self._set(index, variance)

    def coefficients(self) -> Floats:
        own = np.zeros(len(self._own))
        for group, block, variance in zip(self._groups, self._blocks, self.variances, strict=True):
            rounded = variance * self._unmet[block]
            own[block] = rounded if group.root is None else group.root @ rounded
        result = np.zeros(self._size)
        result[self._own] = own
        result[self._settled] = self._settled_alone - self._settled_slopes @ own
        return result

    def _cavity(self, index: int) -> _Cavity:
        if index not in self._cavities:
            block = self._blocks[index]
            sizes, along = self._left[block, block].ravel(), self._unmet[block]
            if len(along) > 1:
                sizes, vectors = np.linalg.eigh(self._left[block, block])
                along = along @ vectors
            self._cavities[index] = _cavity_along(sizes, along, self.variances[index])
        return self._cavities[index]

    def _best_variance(self, index: int) -> float:
        """The one that shrinks the group as much as its posterior mean does, or 0 to leave it."""
        group, cavity = self._groups[index], self._cavity(index)
        assert group.kind.shares is not None
        chances = group.kind.shares * np.exp(cavity.evidence - cavity.evidence.max())
        kept = chances @ cavity.kept / chances.sum()
        self.gains[index] = kept**2 @ cavity.scores / 2 - group.price
        if self.gains[index] <= 0 and not group.least_variance:
            return 0.0
        variance = float(np.interp(kept.sum(), cavity.kept.sum(axis=1), _VARIANCES))
        return max(variance, group.least_variance)

    def _set(self, index: int, variance: float) -> None:
        """Woodbury's identity, for a change in one group's prior variance."""
        block, change = self._blocks[index], variance - self.variances[index]
        rows = self._left[block]
        shares = np.linalg.inv(rows[:, block] + np.eye(len(rows)) / change) @ rows
        self._unmet -= self._unmet[block] @ shares
        self._left -= np.dot(rows.T, shares)
        self.variances[index] = variance
        self._cavities.clear()


def _cavity_along(left: Floats, unmet: Floats, variance: float) -> _Cavity:
    """What the rows say of a group that has this `variance` now, given all the others.

    Along each eigenvector, with `s` and `q` what the others leave of its information and its pull,
    a variance `v` has the log evidence `(q²·v / (1 + s·v) − log(1 + s·v)) / 2`.
    """
    left = np.maximum(left, _LEAST_PRIOR_SHARE)
    prior_share = np.maximum(1 - variance * left, _LEAST_PRIOR_SHARE)
    spread = _VARIANCES[:, None] * (left / prior_share)
    kept, scores = spread / (1 + spread), unmet**2 / (left * prior_share)
    return _Cavity((kept @ scores - np.log1p(spread).sum(axis=1)) / 2, kept, scores)
