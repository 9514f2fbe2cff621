"""Turn what users pass into arrays that the kernels accept, or say what is wrong with it."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.kernels.ranges import all_within
from nearkin.search.execution.threads import read_only, row_spans, run, thread_count
from nearkin.search.metrics import Metric

MOST_ROWS = 2**31 - 256
MOST_NEIGHBORS = 2**31  # in one result, which then takes 32 GiB
_THREADS_FROM_BYTES = 2**22  # A smaller table is checked faster on one thread.
_LARGEST_FLOATS = {np.dtype(kind): float(np.finfo(kind).max) for kind in (np.float32, np.float64)}


def as_rows(X: Any, what: str, metric: Metric, n_jobs: int | None) -> Any:
    """X as a checked table of numbers, dense or CSR, that may share its memory. `what` is "X" or "Q"."""
    rows = as_table(X, what, metric)
    check_values(rows, what, metric, n_jobs)
    return rows


def as_table(X: Any, what: str, metric: Metric) -> Any:
    """`as_rows` without a look at the values."""
    is_sparse = type(X) is not np.ndarray and sparse.issparse(X)
    rows: Any = X if is_sparse else _as_numbers(X, what)
    if rows.ndim != 2:
        advice = f" For a single row, pass {what}.reshape(1, -1)." if rows.ndim == 1 else ""
        raise ValueError(f"{what} must be a 2D table of rows by columns, got shape {rows.shape}.{advice}")
    if is_sparse:
        check_sparse(metric)
        rows = sparse.csr_array(X)
        rows.check_format()  # Kernels trust its column numbers.
        rows = rows if X.format == "csr" and rows.has_canonical_format else _summed(rows, X)
        rows.data = _as_numbers(rows.data, what)
    if rows.shape[0] > MOST_ROWS:
        raise ValueError(f"{what} has {rows.shape[0]:,} rows; the limit is {MOST_ROWS:,}.")
    return rows


def check_values(rows: Any, what: str, metric: Metric, n_jobs: int | None) -> None:
    values = rows if isinstance(rows, np.ndarray) else rows.data[:, None]
    may_exceed = rows.dtype.kind == "f" or metric.largest_value < 2.0**64
    if may_exceed and not in_range(values, metric.largest_value, n_jobs, metric.allows_nan):
        _refuse_values(rows, what, metric)
    if metric.check:
        metric.check(rows)


def _summed(rows: Any, X: Any) -> Any:
    """A copy of X's CSR form, with duplicate entries summed as `X.toarray()` does: in X's type and order."""
    rows = rows.copy()
    rows.sum_duplicates()
    if rows.nnz < X.nnz and rows.dtype.kind == "f":  # SciPy's sort may reorder the terms of a sum
        cells = X.tocoo()
        order = np.lexsort((cells.col, cells.row))
        starts = np.searchsorted(cells.row[order], np.arange(X.shape[0] + 1))
        rows = sparse.csr_array((cells.data[order], cells.col[order], starts), shape=X.shape)
        rows.sum_duplicates()
    return rows


def check_scale(rows: Any, metric: Metric, n_jobs: int | None) -> None:
    """Refuse training rows that are all so small that their distances underflow."""
    values, least = rows.data[:, None] if sparse.issparse(rows) else rows, metric.least_scale
    if least and in_range(values[:8], least, n_jobs) and in_range(values, least, n_jobs) and values.any():
        raise ValueError(
            f"The values of X are too small for metric {metric.name!r}, whose distances would underflow: all "
            f"are below the limit of {least:g}. Multiply them by a constant."
        )


def column_names(X: Any) -> list[Any] | None:
    """The column names of a frame, or None for other input."""
    if hasattr(type(X), "column_names"):  # an Arrow table, whose `columns` are the values
        return list(X.column_names)
    names: Any = getattr(X, "columns", None)
    return None if names is None else names.tolist() if hasattr(names, "tolist") else list(names)


def check_names(queries: list[Any] | None, index: list[Any] | None) -> None:
    """Refuse a frame with other columns. Labels that are not text count only if they are reordered."""
    if queries is None or index is None or queries == index or len(queries) != len(index):
        return
    if set(queries) == set(index):
        fault = "are in another order"
    elif all(isinstance(name, str) for name in (*queries, *index)):
        fault = "have other names"
    else:
        return
    at = next(at for at, (ours, theirs) in enumerate(zip(index, queries, strict=True)) if ours != theirs)
    raise ValueError(
        f"The columns of the queries {fault}: column {at} is {queries[at]!r}, but the index has "
        f"{index[at]!r} there. Their feature names must match, in the same order."
    )


def check_width(queries: int, index: int, what: str = "Q") -> None:
    if queries != index:
        subject = "queries" if what == "Q" else "new rows"
        raise ValueError(f"The {subject} have {queries} columns, but the index has {index}.")


def check_sparse(metric: Metric) -> None:
    if not metric.sparse:
        raise ValueError(
            f"Metric {metric.name!r} not valid for sparse input. Use euclidean, manhattan, cosine, "
            "correlation, inner_product or a boolean metric such as jaccard, or convert with toarray()."
        )


def _as_numbers(X: Any, what: str) -> np.ndarray:
    if type(X) is not np.ndarray and np.ma.is_masked(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    try:
        array = np.asarray(X)
        if array.dtype.kind == "O" and array.size == len(np.atleast_1d(array)) > 0 and array.ndim:
            array = _stacked(array)
        if array.dtype.kind == "O" or (array.itemsize > 8 and array.dtype.kind == "f"):
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{what} must be a table of numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{what} must hold real numbers, not {array.dtype.name}.")
    return array


def _stacked(column: np.ndarray) -> np.ndarray:
    """A column whose cells are vectors, as pandas and Polars hold embeddings, becomes a row for each."""
    cells = column.ravel().tolist()
    first = next((cell for cell in cells if np.ndim(cell)), None)
    if first is None:
        return column
    for row, cell in enumerate(cells):
        if not hasattr(cell, "__len__") or len(cell) != len(first):
            raise ValueError(
                f"its vectors have {len(first)} values, but the one in row {row} is {cell!r:.60}."
            )
    return np.array(cells)


def in_range(values: np.ndarray, largest: float, n_jobs: int | None, allows_nan: bool = False) -> bool:
    """Whether every value lies within ±largest. NaN does not, unless it is allowed."""
    if values.size <= 64 and math.hypot(*values.ravel().tolist()) <= largest:
        return True  # For a single query, NumPy's overhead would be most of the time.

    is_plain = values.dtype in _LARGEST_FLOATS and values.flags.c_contiguous and not allows_nan

    def is_fine(span: slice) -> bool:
        # The kernel's limit is a little low, so that rounding cannot raise it. NumPy settles the rest.
        if is_plain and all_within(read_only(values[span]), min(largest / 2, _LARGEST_FLOATS[values.dtype])):
            return True
        # NumPy compares float32 far faster than float16.
        block = values[span] if values.itemsize > 2 else values[span].astype(np.float32)
        if allows_nan:  # `fmax` would forget its maximum at a signalling NaN, such as R's NA
            return not (np.abs(block) > min(largest, float(np.finfo(block.dtype).max))).any()
        top, bottom = block.max(initial=0), block.min(initial=0)
        return -largest <= float(bottom) <= float(top) <= largest

    if is_plain and values.nbytes <= _THREADS_FROM_BYTES:
        return is_fine(slice(None))
    threads = thread_count(n_jobs) if values.nbytes > _THREADS_FROM_BYTES else 1
    return all(run(is_fine, row_spans(values, 2**17), threads))


def _refuse_values(rows: Any, what: str, metric: Metric) -> None:
    """Raise an error that names the first value out of range, and its place."""
    cells = rows.tocoo() if sparse.issparse(rows) else None
    values = rows if cells is None else cells.data
    bad = (np.abs(values) > np.float64(metric.largest_value)) | (np.isnan(values) & (not metric.allows_nan))
    first = int(bad.argmax())
    row, column = divmod(first, rows.shape[1]) if cells is None else (cells.row[first], cells.col[first])
    value, where = values.flat[first], f"at row {row}, column {column}{' of the queries' * (what == 'Q')}"
    if np.isfinite(value):
        raise ValueError(f"Input X contains {value:g} {where}; the limit is ±{metric.largest_value:g}.")
    raise ValueError(f"Input X contains {'NaN' if np.isnan(value) else 'infinity'} {where}.")


def storage_type(dtype: np.dtype) -> type:
    """The smallest of uint8, int8, float16, float32 and float64 in which to store values of this type."""
    if dtype.itemsize == 1:
        return np.int8 if dtype.kind == "i" else np.uint8
    if dtype.char == "e":
        return np.float16
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def as_stored(rows: Any, X: Any) -> tuple[Any, bool]:
    """The checked rows of X in a type to store, and whether an index may keep them without a copy.

    It may keep its own conversion, and a file that is mapped read-only.
    """
    if sparse.issparse(rows):
        return rows, False
    numbers = rows.view(np.uint8) if rows.dtype == bool else rows
    stored: np.ndarray = np.ascontiguousarray(numbers, storage_type(rows.dtype))
    is_mapped = isinstance(X, np.memmap) and X.mode == "r"
    return stored, is_mapped or not np.may_share_memory(stored, rows)


def check_k(k: Any, visible: int, queries: int) -> int:
    """Return k as an int, if that many of the `visible` rows can be listed for each of the queries."""
    if not isinstance(k, int | np.integer) or isinstance(k, bool) or k < 1:
        raise ValueError(f"k must be a whole number of at least 1, got {k!r}.")
    if k > visible:
        raise ValueError(f"k={k} is more than the {visible} rows that a query may have as neighbours.")
    check_result_size(queries * int(k))
    return int(k)


def check_expected(queries: Any) -> int | None:
    """Return `expected_queries` as an int, or None if it is unknown."""
    if queries is None:
        return None
    if not isinstance(queries, int | np.integer) or isinstance(queries, bool) or queries < 0:
        raise ValueError(f"expected_queries must be a whole number of at least 0, or None, got {queries!r}.")
    return int(queries)


def check_no_progress(progress: Any) -> None:
    if progress is not None:
        raise ValueError(
            "A search on Dask takes no progress callback. Use Dask's own progress bar or dashboard."
        )


def check_result_size(neighbors: int) -> None:
    if neighbors > MOST_NEIGHBORS:
        raise ValueError(
            f"The result would hold about {neighbors:,} neighbours; the limit is {MOST_NEIGHBORS:,}. "
            "Ask for fewer, or search the queries in batches."
        )


def as_radius(radius: Any, queries: int, metric: Metric) -> np.ndarray:
    """A float64 array of one radius, or of one for each query."""
    if isinstance(radius, float) and radius >= 0:  # NumPy's checks would take as long as a short search.
        return np.array([radius])
    radii = _one_or_each(_as_numbers(radius, "radius"), "radius", queries).astype(np.float64)
    least, wanted = (-np.inf, "a number") if metric.may_be_negative else (0, "0 or more")
    if not (radii >= least).all():
        raise ValueError(f"radius must be {wanted}, got {radii[~(radii >= least)][0]}.")
    return radii


def check_one_radius(radius: Any) -> None:
    if np.ndim(radius):
        raise ValueError(f"pairs takes one radius for all rows, got shape {np.shape(radius)}.")


def as_groups(values: Any, what: str, length: int) -> np.ndarray:
    """An int64 array of one group number, or of one for each of `length` rows."""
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
