"""Turn what users pass into arrays that the kernels accept, or say what is wrong with it."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.search.metrics import Metric
from nearkin.search.threads import row_spans, run

MOST_ROWS = 2**31 - 256
MOST_NEIGHBORS = 2**31  # in one result, which then takes 32 GiB


def as_rows(X: Any, what: str, metric: Metric, threads: int) -> Any:
    """A checked table of numbers, dense or CSR, that may share memory with X."""
    if type(X) is not np.ndarray and sparse.issparse(X):
        check_sparse(metric)
        rows = sparse.csr_array(X)
        if rows.ndim == 2:
            _check_finite(_as_numbers(rows.data, what)[:, None], what, metric, threads)
    else:
        rows = _as_numbers(X, what)
        if rows.ndim == 2:
            _check_finite(rows, what, metric, threads)
    if rows.ndim != 2:
        raise ValueError(f"{what} must be a 2D table of rows by columns, got shape {rows.shape}.")
    if rows.shape[0] > MOST_ROWS:
        raise ValueError(f"{what} has {rows.shape[0]:,} rows; the limit is {MOST_ROWS:,}.")
    if metric.check:
        metric.check(rows)
    return rows


def check_sparse(metric: Metric) -> None:
    if not metric.sparse:
        raise ValueError(
            f"Metric {metric.name!r} not valid for sparse input. Use euclidean, manhattan or cosine, "
            "or convert with toarray()."
        )


def _as_numbers(X: Any, what: str) -> np.ndarray:
    if type(X) is not np.ndarray and np.ma.is_masked(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    try:
        array = np.asarray(X)
        if array.dtype.kind == "O" or (array.itemsize > 8 and array.dtype.kind == "f"):
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be a table of numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{what} must hold real numbers, not {array.dtype.name}.")
    return array


def _check_finite(rows: np.ndarray, what: str, metric: Metric, threads: int) -> None:
    if rows.dtype.kind != "f" or (rows.size < 1 << 16 and np.count_nonzero(np.isfinite(rows)) == rows.size):
        return

    def check(span: slice) -> None:
        block = rows[span]
        if np.isfinite(block).all():
            return
        for name, is_bad in (("NaN", np.isnan), ("infinity", np.isinf))[metric.allows_nan :]:
            if len(places := np.argwhere(is_bad(block))):
                row, column = places[0]
                where = f" at row {span.start + row}, column {column}" if rows.shape[1] > 1 else " in a row"
                raise ValueError(f"Input X contains {name}{where}{'' if what == 'X' else ' of the queries'}.")

    run(check, row_spans(rows), threads)


def storage_type(dtype: np.dtype) -> type:
    """The smallest type of the kernels that holds every value."""
    if dtype in (np.bool_, np.uint8):
        return np.uint8
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def check_k(k: Any, visible: int, queries: int) -> int:
    if (type(k) is not int and (not isinstance(k, Integral) or isinstance(k, bool))) or k < 1:
        raise ValueError(f"k must be a whole number of at least 1, got {k!r}.")
    if k > visible:
        raise ValueError(f"k={k} is more than the {visible} rows that a query may have as neighbours.")
    check_result_size(queries * int(k))
    return int(k)


def check_result_size(neighbors: int) -> None:
    if neighbors > MOST_NEIGHBORS:
        raise ValueError(
            f"The result would hold about {neighbors:,} neighbours; the limit is {MOST_NEIGHBORS:,}. "
            "Ask for fewer, or search the queries in batches."
        )


def as_radius(radius: Any, queries: int) -> np.ndarray:
    radii = _one_or_each(_as_numbers(radius, "radius"), "radius", queries).astype(np.float64)
    if not (radii >= 0).all():
        raise ValueError(f"radius must be 0 or more, got {radii[~(radii >= 0)][0]}.")
    return radii


def as_groups(values: Any, what: str, length: int) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "iub":
        raise ValueError(f"{what} must hold whole numbers, not {array.dtype.name}.")
    return _one_or_each(array, what, length).astype(np.int64)


def _one_or_each(array: np.ndarray, what: str, length: int) -> np.ndarray:
    if array.shape not in ((), (length,)):
        raise ValueError(
            f"{what} must be one value, or one for each of {length} rows; got shape {array.shape}."
        )
    return array.reshape(-1)
