"""Tables in any usual form give the same answer, and bad input an error that names the cause."""

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
from engine import BACKENDS, DENSE_BACKENDS, build
from numpy.testing import assert_array_equal
from scipy import sparse

from nearkin import Index

X = np.random.default_rng(0).integers(2, size=(90, 9)).astype(np.float64)
FORMS = {
    "lists": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "pandas of mixed types": lambda X: pd.DataFrame(X).astype({0: bool, 1: "Int64", 2: "float32"}),
    "polars": pl.DataFrame,
    "column order": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1].copy()[::-1],
    "read-only": lambda X: np.frombuffer(X.tobytes()).reshape(X.shape),
    "nothing masked": np.ma.masked_invalid,
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ("bool", "int8", "uint64", "float16", "longdouble", ">f8", "object")
    },
}


def spoiled(value):
    table = X.copy()
    table[7, 3] = value
    return table


@pytest.mark.parametrize("backend", DENSE_BACKENDS)
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_table(form, backend):
    index = build(FORMS[form](X), backend)
    assert_array_equal(index.data, X)
    expected = oracle.nearest(oracle.distance_table(X, X[:20]), 6)
    assert_array_equal(index.query(FORMS[form](X[:20]), 6), expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_queries(backend):
    index = build(X, backend)
    assert [array.shape for array in index.query(X[:0], 3)] == [(0, 3), (0, 3)]
    assert [len(array) for array in index.nearest(X[:0], 3).table()] == [0, 0]
    assert [array.shape for array in index.query_radius(X[:0], 1)] == [(0,), (0,)]


@pytest.mark.parametrize("backend", BACKENDS)
def test_results_have_64_bits(backend):
    found = build(X.astype(np.float32), backend).nearest(X[:2], np.int8(3))
    assert (found.distances.dtype, found.rows.dtype, found.offsets.dtype) == ("f8", "i8", "i8")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (spoiled(np.nan), "NaN at row 7, column 3"),
        (spoiled(-np.inf), "infinity at row 7, column 3"),
        (np.ma.masked_equal(spoiled(5), 5), "NaN at row 7, column 3"),
        (sparse.csr_array(spoiled(np.nan)), "NaN at row 7, column 3"),
        (spoiled(-1.7e308), "at row 7, column 3"),
        ([[10**400] * 9], "too large"),
        (np.vstack([np.tile(X, (1000, 1)), spoiled(np.nan)]), "NaN at row 90007, column 3"),
        (X[0], r"2D.*\(9,\)"),
        (X[None], "2D"),
        (X * 1j, "real numbers, not complex"),
        ([["a"] * 9], "real numbers, not str"),
        ([[1, 2], [3]], "table of numbers"),
        (pd.DataFrame({"city": ["Oslo"], "size": [1]}), "Oslo"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_tables(table, message):
    with pytest.raises(ValueError, match=message):
        Index(table)
    with pytest.raises(ValueError, match=message):
        Index(X).query(table, 1)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (X[:0], {}, "no rows"),
        (X[:, :0], {}, "no columns"),
        (X, {"metric": "euclid"}, "Unknown metric 'euclid'.*euclidean"),
        (X, {"backend": "ball"}, "backend must be one of.*'ball'"),
        (X, {"metric": "yule", "backend": "tree"}, "tree cannot search.*yule"),
        (X, {"n_jobs": 0}, "n_jobs"),
        (X, {"n_jobs": 1.5}, "n_jobs"),
        (X, {"metric": "haversine"}, "2 dimensions"),
        (X, {"metric": "precomputed"}, "square"),
        (-X[:9], {"metric": "precomputed"}, "Negative"),
        (X[:, [0, 0]], {"metric": "mahalanobis"}, "no inverse"),
        (sparse.csr_array(X), {"metric": "canberra"}, "'canberra' not valid for sparse"),
        (sparse.csr_array(X), {"metric": "minkowski", "metric_params": {"p": 3}}, "not valid for sparse"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_indexes(table, options, message):
    with pytest.raises(ValueError, match=message):
        Index(table, **options)


@pytest.mark.parametrize(
    ("metric", "parameters", "message"),
    [
        ("euclidean", {"p": 3}, "no parameter 'p'"),
        ("minkowski", {"p": 0}, "p must be greater than 0"),
        ("minkowski", {"p": np.nan}, "p must be greater than 0"),
        ("minkowski", {"w": [1, 2]}, r"w must have shape \(9,\)"),
        ("minkowski", {"w": [-1] * 9}, "negative"),
        ("minkowski", {"w": [np.nan] * 9}, "w contains NaN"),
        ("seuclidean", {"V": [0] * 9}, "above 0"),
        ("mahalanobis", {"VI": np.eye(2)}, r"VI must have shape \(9, 9\)"),
    ],
)
def test_bad_parameters(metric, parameters, message):
    with pytest.raises(ValueError, match=message):
        Index(X, metric, metric_params=parameters)


@pytest.mark.parametrize("backend", BACKENDS)
def test_bad_searches(backend):
    index = build(X, backend)
    for search, message in [
        (lambda: index.query(X[:, :4], 1), "4 columns.*has 9"),
        (lambda: index.query(X, 91), "k=91 is more than the 90 rows"),
        (lambda: index.query(None, 90), "k=90 is more than the 89 rows"),
        (lambda: index.nearest(None, 46, groups=np.arange(90) % 2), "k=46 is more than the 45 rows"),
        (lambda: index.query(X, 0), "k must be.*got 0"),
        (lambda: index.query(X, 2.0), "k must be a whole number"),
        (lambda: index.query(X, True), "k must be a whole number"),
        (lambda: index.query_radius(X, -1), "radius must be 0 or more"),
        (lambda: index.query_radius(X, np.nan), "radius must be 0 or more"),
        (lambda: index.query_radius(X, [1, 2]), "one for each of 90"),
        (lambda: index.nearest(None, 1, groups=[0, 1]), "one for each of 90"),
        (lambda: index.nearest(None, 1, groups=X[:, 0]), "groups must hold whole numbers"),
        (lambda: index.nearest(None, 1, groups=np.arange(90) - 1), "from 0 up"),
    ]:
        with pytest.raises(ValueError, match=message):
            search()


def test_instructions_that_the_cpu_lacks_are_refused(monkeypatch):
    monkeypatch.setenv("NEARKIN_INSTRUCTIONS", "imaginary")
    with pytest.raises(ValueError, match=r"'imaginary'.*portable"):
        build(X, "scan").query(X, 1)


@pytest.mark.parametrize(
    "column",
    [
        lambda X: pd.Series(list(X)),
        lambda X: pd.DataFrame({"embedding": X.tolist()}),
        lambda X: pl.Series(X),
        lambda X: pl.Series(X.tolist()),
        lambda X: pl.DataFrame({"embedding": pl.Series(X)}),
        lambda X: pl.DataFrame({"embedding": X.tolist()}),
    ],
)
def test_a_column_of_vectors_is_taken_as_rows(column):
    X = np.arange(12.0).reshape(4, 3) ** 2
    index = Index(column(X))
    np.testing.assert_array_equal(index.data, X)
    np.testing.assert_array_equal(index.query(column(X[:1]), 4), Index(X).query(X[:1], 4))
    assert index.query(pd.DataFrame(X, columns=list("abc")), 1)[1].ravel().tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("odd", [None, [1.0]])
def test_an_odd_vector_is_named(odd):
    for library in (pd, pl):
        with pytest.raises(ValueError, match="vectors have 2 values, but the one in row 1 is"):
            Index(library.Series([[1.0, 2.0], odd, [3.0, 4.0]]))


def test_a_flat_query_is_told_how_to_reshape():
    with pytest.raises(ValueError, match=r"For a single row, pass Q.reshape\(1, -1\)"):
        Index(np.eye(3)).query(np.ones(3), 1)
