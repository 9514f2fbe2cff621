"""Take in tables that are already in memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from nearkin.tables.limits import check_width
from nearkin.tables.table import distinct_names


def to_polars(source: Any) -> tuple[pl.DataFrame, bool]:
    """Return a frame, dict, list of rows or array as a Polars frame, and whether its columns have names."""
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        check_width(source.width, "The table")
        return source, True
    if hasattr(source, "iloc") and source.ndim == 2:
        check_width(source.shape[1], "The table")
        return _frame(list(source.columns), [_from_pandas(column) for _, column in source.items()]), True
    if isinstance(source, Mapping) or hasattr(source, "iloc"):  # columns, or a single row
        columns = [cells if np.ndim(cells) else [cells] for _, cells in source.items()]
        return _frame(list(source.keys()), [_from_cells(cells) for cells in columns]), True
    if isinstance(source, list) and source and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        return to_polars({name: [row.get(name) for row in source] for name in names})
    array = source if isinstance(source, np.ndarray) else np.array(source, dtype=object)
    if array.ndim != 2:
        raise ValueError(
            "Expected a path, a pandas or Polars frame, a dict of columns or a 2-D array, "
            f"but got {type(source).__name__} with {array.ndim} dimensions."
        )
    check_width(array.shape[1], "The table")
    return _frame([""] * array.shape[1], [_from_cells(column) for column in array.T]), False


def _frame(names: list[Any], columns: list[pl.Series]) -> pl.DataFrame:
    if len({len(column) for column in columns}) > 1:
        raise ValueError("The columns of the table differ in length.")
    return pl.DataFrame(dict(zip(distinct_names(map(str, names)), columns, strict=True)))


def _from_pandas(column: Any) -> pl.Series:
    """Convert through NumPy, since Polars' own conversion needs pyarrow."""
    if getattr(column.dtype, "tz", None) is not None:
        column = column.dt.tz_convert(None)
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return _from_cells(column.to_numpy())
    cells = _from_cells(np.where(column.isna(), None, column.astype(object)))
    return cells.cast(pl.String).cast(pl.Categorical) if _is_text_category(column, cells) else cells


def _is_text_category(column: Any, cells: pl.Series) -> bool:
    return column.dtype.name == "category" and cells.dtype == pl.String


def _from_cells(cells: Any) -> pl.Series:
    if isinstance(cells, pl.Series):
        return cells
    if hasattr(cells, "iloc"):
        return _from_pandas(cells)
    if isinstance(cells, np.ndarray) and cells.ndim == 1 and cells.dtype.kind in "biufMm":
        if cells.dtype.kind in "Mm":
            return pl.Series(cells.astype(f"{cells.dtype.kind}8[us]"))
        return pl.Series(cells.astype(np.float64) if cells.dtype == np.float16 else cells, nan_to_null=True)
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    cells = [None if isinstance(cell, float) and np.isnan(cell) else cell for cell in cells]
    types = set(map(type, cells)) - {type(None)}
    if types == {int, float}:
        return pl.Series(cells, dtype=pl.Float64)
    if types in ({str}, {bool}, {float}) or (types == {int} and all(abs(c or 0) < 2**63 for c in cells)):
        return pl.Series(cells)
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
