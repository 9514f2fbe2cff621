"""Values of any size give the rows of the same data at scale 1, or are refused under a stated limit."""

import numpy as np
import oracle
import pytest
from engine import BACKENDS, DENSE_BACKENDS, build
from numpy.testing import assert_allclose

from nearkin import Index

# Whole numbers times a power of two lose nothing, even below the least normal number.
X, Q = np.split(np.random.default_rng(0).integers(-999, 1000, (420, 5)).astype(float), [400])


def check(backend, metric, scale, *, grows, **parameters):
    distances, rows = build(X * scale, backend, metric, **parameters).query(Q * scale, 7)
    table = oracle.distance_table(X, Q, metric, **parameters)
    oracle.assert_nearest(distances / (scale if grows else 1), rows, table)


@pytest.mark.parametrize("backend", DENSE_BACKENDS)
@pytest.mark.parametrize("scale", [2.0**530, 2.0**-570, 2.0**980, 2.0**-980])
class TestWeightedMetrics:
    def test_given_weights(self, scale, backend):
        check(backend, "mahalanobis", scale, grows=True, VI=np.eye(5))
        check(backend, "mahalanobis", scale, grows=True, VI=np.eye(5) + 0.3)
        check(backend, "seuclidean", scale, grows=True, V=np.arange(1.0, 6))
        check(backend, "minkowski", scale, grows=True, p=3, w=np.arange(1.0, 6))

    def test_weights_from_the_rows(self, scale, backend):
        spreads = {
            "seuclidean": {"V": X.var(axis=0, ddof=1)},
            "mahalanobis": {"VI": np.linalg.inv(np.cov(X.T))},
        }
        for metric, parameters in spreads.items():
            found = build(X * scale, backend, metric).query(Q * scale, 7)
            oracle.assert_nearest(*found, oracle.distance_table(X, Q, metric, **parameters))


@pytest.mark.parametrize("scale", [2.0**-1074, 2.0**-1040, 2.0**-970, 2.0**980])
@pytest.mark.parametrize(
    ("metric", "backend"),
    [("cosine", backend) for backend in BACKENDS]
    + [(metric, backend) for metric in ("correlation", "canberra") for backend in DENSE_BACKENDS],
)
def test_metrics_without_a_unit(metric, backend, scale):
    check(backend, metric, scale, grows=False)


def test_a_small_p_within_the_limits():
    check("auto", "minkowski", 1, grows=True, p=0.01, w=np.full(5, 0.01))
    check("auto", "minkowski", 1, grows=True, p=0.5, w=[1, 1, 1, 1, 1e-200])


@pytest.mark.parametrize(
    ("metric", "parameters", "scale"),
    [
        ("minkowski", {"p": 0.01, "w": [1e-4] * 5}, 1),
        ("minkowski", {"p": 0.01, "w": [1, 1, 1, 1, 1e-4]}, 1),
        ("minkowski", {"p": 0.01, "w": [1e4] * 5}, 1),
        ("minkowski", {"p": 0.001}, 1),
        ("minkowski", {"p": 0.01}, 1e250),
        ("minkowski", {"p": 1, "w": [1e-200] * 5}, 1e-200),
        ("seuclidean", {"V": [1e-200] * 5}, 1e250),
        ("seuclidean", {}, 1e-315),
        ("mahalanobis", {"VI": np.eye(5) * 1e200}, 1e250),
        ("mahalanobis", {"VI": np.eye(5) * 1e-200}, 1e-250),
        ("sqeuclidean", {}, 1e-170),
    ],
    ids=str,
)
def test_distances_out_of_range_are_refused(metric, parameters, scale):
    with pytest.raises(ValueError, match="limit"):
        Index(X * scale, metric, metric_params=parameters)


def test_weights_limit_the_queries_too():
    index = Index(X, "minkowski", metric_params={"p": 1, "w": [1e295] * 5})
    assert_allclose(index.query(Q, 1)[0] / 1e295, Index(X, "manhattan").query(Q, 1)[0])
    with pytest.raises(ValueError, match="limit"):
        index.query(Q.astype(np.int64) * 10**14, 1)
