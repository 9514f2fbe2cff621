"""Compile the kernels of a metric, by searching small tables of each type with each back end."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.search.backends.direct import Direct, can_search_directly
from nearkin.search.backends.scan.backend import Scan
from nearkin.search.backends.scan.codings import Floats
from nearkin.search.backends.scan.frame import Frame
from nearkin.search.backends.zeros_and_ones import may_count_mismatches
from nearkin.search.execution.copying import CACHED, take_rows
from nearkin.search.execution.recheck import measure_likeliest_first
from nearkin.search.index import Index
from nearkin.search.metrics import find_metric
from nearkin.search.planner.scans import integer_codings
from nearkin.search.sums.density import Density
from nearkin.search.sums.pairs import count_pairs
from nearkin.search.sums.plain import plain_tree

_ROWS = 24_000  # enough for a tree to have a trunk, and to put its queries in order
_DENSE_TYPES = (np.float64, np.float32, np.uint8)  # Kernels read every other type as one of these.
# Each of these powers has another norm.
_PARAMETERS: dict[str, list[dict[str, Any]]] = {"minkowski": [{"p": p} for p in (1.1, 2.5, 20)]}


def warm_up(name: Any) -> None:
    """Leave in the cache whatever an `Index` under this metric may need, on this processor."""
    _warm_shared()
    for parameters, dtype in product(_PARAMETERS.get(name, [{}]), _DENSE_TYPES):
        X = _table(name, dtype)
        for index in _dense_indexes(X, name, parameters):
            _search(index, X)
    if find_metric(name, {}).sparse and name != "minkowski":  # which takes sparse rows only as another metric
        for dtype, own, theirs in product(_DENSE_TYPES[:2], (np.int32, np.int64), (np.int32, np.int64)):
            X = _table(name, dtype)[:300]
            X = np.tile(X, 256) if name == "cosine" else X  # Long rows have a kernel of their own.
            _search(Index(_sparse(X, own), name), _sparse(X, theirs))


def _table(name: str, dtype: Any) -> np.ndarray:
    """Small values that any metric takes, with many copies."""
    shape = (300, 300) if name == "precomputed" else (_ROWS, 2 if name == "haversine" else 3)
    return np.random.default_rng(0).integers(2, size=shape).astype(dtype)


def _dense_indexes(X: np.ndarray, name: Any, parameters: dict[str, Any]) -> Iterator[Index]:
    index = Index(X[:300], name, metric_params=parameters, backend="exhaustive")
    yield index
    metric = index._metric
    if metric.ratio or may_count_mismatches(np.tile(X[:1], 16), metric):
        yield Index(np.tile(X, 16), name, metric_params=parameters)
    if metric.norm is None:
        return
    yield Index(X, name, metric_params=parameters, backend="tree")
    yield Index(X[:300], name, metric_params=parameters, backend="scan")
    if can_search_directly(X, metric):
        yield index._around(Direct(X[:300], metric), X.dtype)
    sample = metric.mapped(X[:64])
    for coding in [*integer_codings(metric.norm), *([] if metric.transform else [Floats(X, metric.norm)])]:
        frame = coding.adapt(Frame.around_mean(sample).with_axes(sample), sample, 1.0)
        yield index._around(Scan(X[:300], metric, coding, frame, 1), X.dtype)


def _search(index: Index, X: Any) -> None:
    rows = X[:100] if index.shape[1] == X.shape[1] else index.data[:100]
    index.query(rows, 1)
    index.query(rows, 1, radius=np.inf)
    index.count(rows[:1], 0)
    if plain_tree(index):
        count_pairs(index, rows[:1], np.ones(1))
    if index.backend == "tree" and X.dtype == np.float64:
        Density(index, None).log_density(rows[:1], 1.0, "tophat", 0, 0)


def _sparse(X: np.ndarray, index_type: Any) -> Any:
    rows = sparse.csr_array(X)
    return sparse.csr_array(
        (rows.data, rows.indices.astype(index_type), rows.indptr.astype(index_type)), X.shape
    )


def _warm_shared() -> None:
    """These run only on large tables, or on long rows."""
    row, offsets = np.zeros(1, np.int64), np.arange(2)
    take_rows(np.zeros((CACHED, 1), np.uint8), row)
    measure_likeliest_first(row, row, offsets, 1, lambda rows, _: np.zeros(len(rows)), np.asarray)
