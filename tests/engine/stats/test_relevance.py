import numpy as np
import pytest
from scipy import stats

from app.engine.stats.cell_tests import Bins, Residuals
from app.engine.stats.design import Design, Slot
from app.engine.stats.relevance import _VARIANCES, Kind, PriorGroup, _State, learn_relevance


def regression(seed, sizes, spreads, rows=400):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, sum(sizes))) + 0.5 * random.normal(size=(rows, 1))
    y = x @ random.normal(0, np.repeat(spreads, sizes)) + 3 + random.normal(size=rows)
    edges, kind = np.cumsum([1, *sizes]), Kind()
    groups = [PriorGroup(range(*edges[n : n + 2]), None, kind, 0.1) for n in range(len(sizes))]
    return np.column_stack([np.ones(rows), x]), y, groups


@pytest.mark.parametrize("seed", range(4))
def test_the_coefficients_are_those_of_the_ridge_with_the_learnt_variances(seed):
    x, y, groups = regression(seed, [1, 1, 4, 3, 6], [0.5, 0, 0.3, 0, 0.1])
    root = np.linalg.cholesky(0.5 + 0.5 * np.eye(4))
    groups[2] = PriorGroup(groups[2].span, root, groups[2].kind, 0.1)
    found = learn_relevance(x.T @ x, x.T @ y, groups)
    prior = np.diag([1e6, *np.repeat(found.variances, [1, 1, 4, 3, 6])])
    prior[3:7, 3:7] = found.variances[2] * root @ root.T
    expected = np.linalg.solve(prior @ x.T @ x + np.eye(16), prior @ x.T @ y)
    assert found.coefficients == pytest.approx(expected, abs=1e-6)


def test_a_group_s_evidence_is_the_gain_in_marginal_likelihood():
    x, y, groups = regression(0, [2, 3], [0.3, 0.3], rows=40)
    state = _State(x.T @ x, x.T @ y, groups)

    def marginal(variance):
        prior = np.repeat([1e6, state.variances[0], variance], [1, 2, 3])
        return stats.multivariate_normal(cov=x * prior @ x.T + np.eye(40)).logpdf(y)

    expected = [marginal(variance) - marginal(0) for variance in _VARIANCES]
    assert state._cavity(1).evidence == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("spread", [0.1, 1.0])
def test_the_learnt_variance_is_that_of_the_true_effects(spread):
    x, y, groups = regression(0, [200, 20], [spread, 0], rows=3000)
    variances = learn_relevance(x.T @ x, x.T @ y, groups).variances
    assert variances[0] ** 0.5 == pytest.approx(spread, rel=0.3) and variances[1] < 1e-3


def test_the_cheap_test_finds_a_pair_and_is_not_fooled_by_a_column_alone():
    random = np.random.default_rng(0)
    codes = random.integers(4, size=(4, 3000))
    left = (codes[0] < 2) * (codes[1] % 2 - 0.5) + codes[2] / 2 + random.normal(size=3000)
    residuals = Residuals(left - left.mean(), np.ones(3000))
    columns = [Bins(each, np.array([0, 0, 1, 1])) for each in codes]
    evidence = np.triu(residuals.by_pair(columns), 1)
    assert np.argwhere(evidence > 5).tolist() == [[0, 1]]
    assert residuals.by_column(columns[2]) > 100 > 2 > residuals.by_column(columns[3])


@pytest.mark.parametrize("slots", [0, 6])
def test_the_rough_gram_matrix_is_the_exact_one_to_five_digits(slots):
    random, rows = np.random.default_rng(0), 9000
    tables = [
        Slot(range(4 + 5 * n, 9 + 5 * n), random.integers(5, size=rows), random.random(rows))
        for n in range(slots)
    ]
    design, weights = Design.of(random.normal(size=(rows, 3)), tables), random.random(rows)
    exact = design.gram(weights)
    scale = np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))
    assert (np.abs(design.rough_gram(weights) - exact) < 1e-5 * scale).all()
