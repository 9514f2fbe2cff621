"""`KDTree`, `BallTree` and `KernelDensity` against sums over a table of all distances."""

import inspect
import pickle

import numpy as np
import oracle
import pytest
import skops.io
from engine import draw
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special
from sklearn import neighbors

from nearkin import BallTree, KDTree, KernelDensity

LOG_KERNELS = {
    "gaussian": lambda u: -u * u / 2,
    "exponential": lambda u: -u,
    "tophat": lambda u: np.log(1.0 * (u < 1)),
    "linear": lambda u: np.log((1 - u).clip(0)),
    "epanechnikov": lambda u: np.log((1 - u * u).clip(0)),
    "cosine": lambda u: np.log(np.cos(np.pi / 2 * u) * (u < 1)),
}


def log_density(X, Q, kernel, h, metric="euclidean", weights=None):
    """The volume of the kernel comes from numerical integration."""
    d, log_kernel = X.shape[1], LOG_KERNELS[kernel]
    weights = np.ones(len(X)) if weights is None else weights
    with np.errstate(divide="ignore"):
        end = 200 if kernel in ("gaussian", "exponential") else 1
        radial = integrate.quad(lambda u: u ** (d - 1) * np.exp(log_kernel(np.float64(u))), 0, end, epsabs=0)[
            0
        ]
        volume = radial * 2 * np.pi ** (d / 2) / special.gamma(d / 2) * h**d
        logs = log_kernel(oracle.distance_table(X, Q, metric) / h) + np.log(weights / weights.sum())
        return special.logsumexp(logs, axis=1) - np.log(volume)


@pytest.mark.parametrize("kernel", LOG_KERNELS)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "canberra"])
@pytest.mark.parametrize(
    ("kind", "rows", "columns"), [("normal", 1500, 2), ("grid", 900, 3), ("copies", 60, 12)]
)
def test_density(kind, rows, columns, metric, kernel):
    X, Q = draw(kind, rows, columns)
    rng = np.random.default_rng(0)
    uneven = 10 ** rng.uniform(-30, 30, rows) * (rng.random(rows) < 0.7)
    for h, weights in [(0.07, None), (2.0 if metric != "canberra" else 0.77, None), (0.63, uneven)]:
        model = KernelDensity(kernel=kernel, bandwidth=h, metric=metric).fit(X, sample_weight=weights)
        assert_allclose(model.score_samples(Q), log_density(X, Q, kernel, h, metric, weights), 1e-9, 1e-9)


@pytest.mark.parametrize("kernel", ["gaussian", "exponential"])
@pytest.mark.parametrize(("atol", "rtol"), [(0, 0.5), (1e-3, 0), (100, 0), (0, 1e9)])
def test_density_stays_within_its_tolerances(kernel, atol, rtol):
    X, Q = draw("normal", 2000, 2)
    exact = np.exp(log_density(X, Q, kernel, 0.1))
    found = np.exp(KernelDensity(kernel=kernel, bandwidth=0.1, atol=atol, rtol=rtol).fit(X).score_samples(Q))
    assert (np.abs(exact - found) <= atol + (rtol + 1e-9) * exact).all()


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_density_at_scales_whose_squares_overflow(scale):
    X, Q = draw("normal", 300, 2)
    found = KernelDensity(bandwidth=scale).fit(X * scale).score_samples(Q * scale)
    assert_allclose(found + 2 * np.log(scale), log_density(X, Q, "gaussian", 1), 1e-9)


@pytest.mark.parametrize("kernel", LOG_KERNELS)
@pytest.mark.parametrize(("spread", "h"), [(1, 0.02), (1, 0.5), (1, 4), (1e-4, 1e-5), (1e-7, 1e-8)])
def test_density_on_the_globe(spread, h, kernel):
    places = np.random.default_rng(0).uniform(-1, 1, (1250, 2)) * [1.5, 4] * spread
    X, Q = places[:1200], places[1200:]
    found = KernelDensity(kernel=kernel, bandwidth=h, metric="haversine").fit(X).score_samples(Q)
    assert_allclose(found, log_density(X, Q, kernel, h, "haversine"), 1e-8, 1e-8)


def test_a_density_has_the_same_bits_alone_and_in_a_batch():
    X, _ = draw("normal", 20_000, 3)
    model = KernelDensity(bandwidth=0.2).fit(X)
    assert model.score_samples(X[:300])[::30].tolist() == [model.score(row[None]) for row in X[:300:30]]


@pytest.mark.parametrize("cls", [KDTree, BallTree])
def test_a_tree_answers_as_scikit_learns(cls):
    X, Q = draw("normal", 800, 3)
    weights, Q = np.arange(800.0) + 1, Q[:16]
    ours = cls(X, metric="minkowski", sample_weight=weights, p=1)
    theirs = ours.to_sklearn()
    assert type(theirs) is getattr(neighbors, cls.__name__)
    saved = skops.io.loads(skops.io.dumps(ours), trusted=[f"nearkin.{cls.__name__}"])
    for tree in (ours, pickle.loads(pickle.dumps(ours)), saved):
        assert isinstance(tree, type(theirs))
        assert_allclose(tree.query(Q, 4), theirs.query(Q, 4))
        lists = (each.query_radius(Q, 1.0, True, sort_results=True) for each in (tree, theirs))
        assert_allclose(*([np.concatenate(part) for part in each] for each in lists))
        assert_array_equal(
            *(each.query_radius(Q, np.arange(16) / 8, count_only=True) for each in (tree, theirs))
        )
        assert_array_equal(*(each.two_point_correlation(Q, [0, 1, 2]) for each in (tree, theirs)))
        assert_allclose(*(each.kernel_density(Q, 0.5) for each in (tree, theirs)), 1e-6)
        assert_array_equal(tree.get_arrays()[1], theirs.idx_array)
    assert_array_equal(neighbors.NearestNeighbors(p=1).fit(ours).kneighbors(Q)[1], ours.query(Q, 5)[1])
    for name in ("query", "query_radius", "kernel_density", "two_point_correlation"):
        assert inspect.isfunction(getattr(cls, name))


def test_the_haversine_tree_takes_radians_past_a_pole_but_no_degrees():
    X = np.random.default_rng(0).uniform(-6, 6, (300, 2))
    tree = BallTree(X, metric="haversine")
    assert_allclose(tree.query(X, 3), tree.to_sklearn().query(X, 3), atol=1e-12)
    assert_array_equal(tree.data, X)
    with pytest.raises(ValueError, match="radians"):
        BallTree([[48.9, 2.4]], metric="haversine")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda X: KDTree(X, metric="haversine"), "not valid for KDTree"),
        (lambda X: KDTree(X, sample_weight=[1, -1]), "not negative"),
        (lambda X: KDTree(X).query([[np.nan, 0]]), "NaN"),
        (lambda X: KDTree(X).query([0, 0]), "2D"),
        (lambda X: KDTree(X).kernel_density(X, 0), "bandwidth"),
        (lambda X: KDTree(X).kernel_density(X, 1, "box"), "not recognized"),
        (lambda X: KernelDensity(kernel="tophat").fit(X).score_samples(X * np.nan), "NaN"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(np.eye(2))
