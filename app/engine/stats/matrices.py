"""Symmetric matrices whose rows may be on wildly different scales."""

import numpy as np
from scipy import linalg

from app.engine.stats.arrays import Floats, Integers

# A column is redundant when the earlier ones leave less than this share of its square unexplained.
_REDUNDANT_BELOW = 1e-10


def invert(matrix: Floats) -> tuple[Floats, float]:
    """The inverse and log-determinant of a positive definite matrix, or `LinAlgError`."""
    diagonal = matrix.diagonal()
    if not (np.isfinite(diagonal).all() and (diagonal > 0).all()):
        raise np.linalg.LinAlgError("not positive definite")
    scale = 1 / np.sqrt(diagonal)
    root = np.linalg.cholesky(matrix * scale * scale[:, None])
    log_determinant = 2 * float(np.log(root.diagonal() / scale).sum())
    half = linalg.lapack.dtrtri(root.T, lower=False)[0] * scale[:, None]
    with np.errstate(over="ignore", invalid="ignore"):
        inverse = half @ half.T
    if not np.isfinite(inverse.diagonal()).all():
        raise np.linalg.LinAlgError("all but singular")
    return inverse, log_determinant


def independent_columns(gram: Floats) -> Integers:
    """The columns that earlier ones do not determine, by a Cholesky that skips zero pivots."""
    diagonal = gram.diagonal()
    root = np.zeros(gram.shape)
    kept: list[int] = []
    for column in range(len(gram)):
        earlier = root[: len(kept), column:]
        left = gram[column, column:] - earlier[:, 0] @ earlier
        if left[0] > _REDUNDANT_BELOW * diagonal[column]:
            root[len(kept), column:] = left / np.sqrt(left[0])
            kept.append(column)
    return np.array(kept)


def normal_draws(covariance: Floats, count: int) -> Floats:
    """Seeded draws around zero, one a row. The covariance may be singular."""
    scale = np.sqrt(np.abs(covariance.diagonal()))
    unit = np.where(scale > 0, scale, 1.0)
    variances, directions = np.linalg.eigh(covariance / unit / unit[:, None])
    # Orthogonal blocks give so many directions their exact variance, where chance is a third off.
    blocks = np.random.default_rng(0).normal(size=(-(-len(scale) // count), count, count))
    standard = np.hstack(list(np.linalg.qr(blocks)[0]))[:, -len(scale) :] * np.sqrt(count)
    draws: Floats = (standard * np.sqrt(variances.clip(0))) @ directions.T * scale
    return draws
