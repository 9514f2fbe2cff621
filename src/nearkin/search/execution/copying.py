"""Copy the rows of a table, or some of them, at the speed of memory."""

import numpy as np

from nearkin.kernels.gather import gather
from nearkin.search.execution.threads import read_only, row_spans, run

CACHED = 2**22  # bytes of a table that is as quick to read in any order


def is_compact(X: np.ndarray) -> bool:
    """Whether the rows are float16 or int8. A scan stores those as they are, but no kernel reads them."""
    return X.dtype.char in "eb"


def widened(X: np.ndarray) -> np.ndarray:
    """The rows in a type that kernels read."""
    return X.astype(np.float32) if is_compact(X) else X


def copy_rows(X: np.ndarray, threads: int) -> np.ndarray:
    copy = np.empty(X.shape, X.dtype)
    run(lambda span: np.copyto(copy[span], X[span]), row_spans(X), threads)
    return copy


def as_bytes(X: np.ndarray, threads: int) -> np.ndarray:
    """A copy in bytes if that loses nothing, as with pixels and yes-or-no columns; otherwise X itself."""

    def fits(rows: np.ndarray, copy: np.ndarray) -> bool:
        with np.errstate(invalid="ignore"):
            np.copyto(copy, rows, "unsafe")
        return np.array_equal(copy, rows)

    some = X[:: len(X) // 16 + 1]
    if X.itemsize > 1 and fits(some, np.empty(some.shape, np.uint8)):
        copy = np.empty(X.shape, np.uint8)
        if all(run(lambda span: fits(X[span], copy[span]), row_spans(X, 2**17), threads)):
            return copy
    return X


def take_rows(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`X[rows]`, for row numbers that are known to be valid."""
    if not X.flags.c_contiguous:
        return X[rows]
    if X.nbytes < CACHED:
        return X.take(rows, axis=0)
    taken = np.empty((len(rows), X.shape[1]), X.dtype)
    gather(read_only(X.view(np.uint8)), rows.astype(np.int64, copy=False), taken.view(np.uint8))
    return taken
