"""Check the columns of a Dask collection without computing any of its rows."""

from math import isnan
from typing import Any

from nearkin.search import Index, checks


def column_count(X: Any, what: str) -> int:
    """The number of columns of a Dask array or frame, which is called `what` in errors."""
    if X.ndim != 2:
        raise ValueError(f"{what} must be a 2D table of rows by columns, but it is {X.ndim}D.")
    if isnan(X.shape[1]):
        raise ValueError(f"The number of columns of {what} is unknown. Call compute_chunk_sizes() first.")
    return int(X.shape[1])


def check_columns(index: Index, Q: Any, width: int) -> None:
    """Refuse queries, of `width` columns, whose columns are not those of the index."""
    checks.check_width(width, index.shape[1])
    checks.check_names(checks.column_names(Q), index.feature_names)
