"""Read cells that each hold a vector, such as an embedding."""

import numpy as np
import polars as pl

from nearkin.tables.cells.numbers import MAX_SIZE

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_WRITTEN = rf"^\s*\[\s*{_NUMBER}([,\s]+{_NUMBER})+\s*\]\s*$"  # as JSON, Python or NumPy write a list


def as_lists(cells: pl.Series) -> pl.Series | None:
    """Return a column of lists of numbers, or of such lists written as text; otherwise None."""
    if cells.dtype == pl.String:
        if not cells.count() or 10 * cells.str.contains(_WRITTEN).sum() < 9 * cells.count():
            return None
        written = cells.set(~cells.str.contains(_WRITTEN).fill_null(False), None)
        return written.str.extract_all(_NUMBER).cast(pl.List(pl.Float64))
    if isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_numeric():
        return cells.cast(pl.List(pl.Float64))
    return None


def vector_width(cells: pl.Series) -> int:
    """The length that all of a column's lists of numbers have, if it is two or more; otherwise 0."""
    lengths = [] if (lists := as_lists(cells)) is None else lists.list.len().drop_nulls().unique().to_list()
    return lengths[0] if len(lengths) == 1 and lengths[0] > 1 else 0


def read_vectors(cells: pl.Series, width: int) -> np.ndarray:
    """Return one row for each cell. It is all NaN if the cell, or any number in it, is missing."""
    vectors = np.full((len(cells), width), np.nan)
    if not cells.count():
        return vectors
    lists = as_lists(cells)
    if lists is None or (lists.list.len() != width).any():
        raise ValueError(
            f"The column {cells.name!r} must hold lists of {width:,} numbers, as it did in training."
        )
    vectors[lists.is_not_null().to_numpy()] = lists.drop_nulls().list.to_array(width).to_numpy()
    vectors[~(np.abs(vectors) <= MAX_SIZE).all(axis=1)] = np.nan
    return vectors
