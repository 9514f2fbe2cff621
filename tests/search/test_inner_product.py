"""The largest inner products, through the Euclidean filters."""

import numpy as np
import oracle
import pytest
from engine import BACKENDS, KINDS, LARGE, assert_agree, build, draw
from numpy.testing import assert_array_equal

import nearkin
from nearkin import Index

FILTERS = ["tree", "scan", "sparse"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_whole_numbers_give_the_oracles_bits(backend):
    X, Q = np.split((draw("mostly zeros", LARGE + 40, 20)[0] * 2), [LARGE])
    index, table = build(X, backend, "dot"), -(Q @ X.T)
    assert index.metric == "inner_product"
    assert_array_equal(index.query(Q, 300), oracle.nearest(table, 300))
    for radius in (-12, 0):
        assert_array_equal(index.query(Q, 10, radius=radius), oracle.padded(table, 10, radius))
        assert_array_equal(index.within(Q, radius).rows, oracle.within(table, radius)[1])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("columns", "dtype"), [(3, np.float64), (70, np.float32)])
def test_filters_change_no_bit(kind, columns, dtype):
    X, Q = draw(kind, LARGE, columns, dtype)
    for backend in FILTERS:
        assert_agree(build(X, backend, "dot"), build(X, "exhaustive", "dot"), Q)


@pytest.mark.parametrize("row_scale", [1e-300, 1e-160, 1e-100, 1e130])
@pytest.mark.parametrize("query_scale", [1e-300, 1e-150, 1e120])
def test_extreme_scales(row_scale, query_scale):
    X, Q = draw("mostly zeros", 400, 12)
    X, Q = X * row_scale, Q * query_scale
    for backend in FILTERS:
        assert_agree(build(X, backend, "dot"), build(X, "exhaustive", "dot"), Q)


def test_a_product_too_small_for_the_filter_is_still_not_zero():
    X = np.zeros((300, 3))
    X[:20, 0], X[20:, 1] = 1e-60, 1
    assert build(X, "sparse", "dot").query([[-1, 0, 0]], 2)[1].tolist() == [[20, 21]]


def test_what_needs_a_true_distance_refuses_it():
    with pytest.raises(ValueError, match="'metric' parameter"):
        nearkin.KNeighborsRegressor(metric="dot").fit(np.eye(9), range(9))
    with pytest.raises(ValueError, match="radius must be a number"):
        Index(np.eye(3), "dot").query_radius(np.eye(3), np.nan)
