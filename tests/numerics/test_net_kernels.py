import numpy as np
import pytest
from scipy import optimize, sparse, stats

from pykir.numerics import lanes, quadratic
from pykir.numerics.families import folded


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [10, 30])
def test_products_in_lanes_equal_dense_ones(rng, store, width):
    whole, chosen = rng.binomial(1, 0.3, (15, 6)) * rng.normal(size=6), rng.integers(0, 15, 20)
    x, stored = whole[chosen], lanes.Sparse.of(store(whole)).rows(chosen)
    right, left = rng.normal(size=(6, width)), rng.normal(size=(20, width))
    product, transposed = np.zeros((20, width)), np.zeros((6, width))
    lanes._multiply(*stored[:4], right, product, False)
    lanes._multiply(*stored[:4], left, transposed, True)
    np.testing.assert_allclose(product, x @ right, atol=1e-12)
    np.testing.assert_allclose(transposed, x.T @ left, atol=1e-12)

    upper = np.zeros((36, width))
    lanes._add_grams(*stored[:4], left, upper, 6)
    literal = [np.triu(x.T * weights @ x).ravel() for weights in left.T]
    np.testing.assert_allclose(upper.T, literal, atol=1e-12)


def test_normal_log_densities_equal_scipys(rng):
    y, row, eta = rng.normal(size=9), rng.integers(0, 4, 9), rng.normal(size=(4, 10))
    variance, found = rng.uniform(0.5, 2, 10), np.empty((9, 10))
    peak = stats.norm.logpdf(0, 0, variance**0.5)
    folded._normal_log_densities(y, row, eta, variance, peak, found)
    np.testing.assert_allclose(found, stats.norm.logpdf(y[:, None], eta[row], variance**0.5))


@pytest.mark.parametrize(("rows", "width"), [(40, 12), (8, 12), (50, 70)])
@pytest.mark.parametrize("ridged", [0, 1])
def test_the_active_set_reaches_the_minimum_of_a_bounded_search(rng, rows, width, ridged):
    """With equal, collinear and empty columns, and λ that falls by little, by much, and rises."""
    x, y = rng.binomial(2, 0.3, (rows, width)) * 1.0, rng.normal(size=rows)
    x[:, 0], x[:, 1], x[:, 3], x[:, 4], x[:, 5] = 1, 1, x[:, 2], x[:, 6] + x[:, 7], 0
    lasso = np.append([0, 0], rng.choice([1.0, 1.5], width - 2))
    ridge, hessian = ridged * lasso, x.T @ x

    def objective(parts, penalty):
        """Of the positive and negative parts, in which it is smooth."""
        b = parts[:width] - parts[width:]
        value = np.sum((y - x @ b) ** 2) + penalty * ridge @ b**2
        slope, bound = x.T @ (x @ b - y) + penalty * ridge * b, penalty * np.tile(lasso, 2)
        return value / 2 + bound @ parts, np.append(slope, -slope) + bound

    beta = rng.normal(size=(1, width))
    gradient, own = beta @ hessian - y @ x, [a[None] for a in (hessian, lasso, ridge)]
    model = quadratic.Quadratics(*own, np.array([1e-18]))
    kept = model.factor, model.factored_at, model.active, model.size
    for penalty in (5.0, 2.0, 1.95, 1.95, 0.3, 0.29, 0.28, 0.01, 1.0):
        assert quadratic._minimise(*model.given, *kept, beta, gradient, penalty)
        np.testing.assert_allclose(gradient, beta @ hessian - y @ x, atol=1e-8)
        ours = np.append(beta.clip(0), (-beta).clip(0))
        value, slope = objective(ours, penalty)
        assert slope.min() > -1e-7 and np.abs(slope[ours > 0]).max() < 1e-7
    bounds, exactly = [(0, None)] * len(ours), {"ftol": 1e-15, "gtol": 1e-10}
    best = optimize.minimize(objective, 0 * ours, (1.0,), jac=True, bounds=bounds, options=exactly)
    assert value == pytest.approx(best.fun, abs=1e-6)


def test_a_slope_without_curvature_is_not_converged():
    nothing = np.zeros((1, 1))
    model = quadratic.Quadratics(nothing[None], nothing, nothing, np.array([1e-12]))
    assert not model.minimise(np.ones((1, 1)), np.ones((1, 1)), 1.0)
