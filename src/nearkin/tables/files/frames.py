"""Take in tables that are already in memory."""

import json
import math
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.tables.forks import require_threads
from nearkin.tables.limits import check_width
from nearkin.tables.table import Table, distinct_names

# pandas counts periods from 1970, as NumPy does in these units.
_PERIODS = {"Y-DEC": "Y", "Q-DEC": "3M", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s"}


def as_table(source: Any) -> Table:
    """Return a frame, a dict of columns, a list of rows or an array as a Table."""
    if isinstance(source, pl.LazyFrame):
        require_threads("collect a lazy frame")
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        return _table(source.columns, source)
    if hasattr(source, "iloc") and source.ndim == 2:
        table = _table(source.columns, (column for _, column in source.items()))
        types = zip(table.columns, source.dtypes, strict=True)
        return replace(table, categories=frozenset(name for name, dtype in types if dtype.name == "category"))
    if hasattr(source, "column_names"):  # an Arrow table
        require_threads("read an Arrow table")
        return as_table(pl.DataFrame(source))
    if isinstance(source, Mapping) or hasattr(source, "iloc"):  # columns, or a single row
        return _table(
            source.keys(),
            (cells if isinstance(cells, list) or np.ndim(cells) else [cells] for _, cells in source.items()),
        )
    if isinstance(source, list) and source and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        return _table(names, ([row.get(name) for row in source] for name in names))
    array = source if isinstance(source, np.ndarray) else np.array(source, dtype=object)
    if array.ndim != 2:
        raise ValueError(
            "Expected a path, a pandas or Polars frame, a dict of columns or a 2-D array, "
            f"but got {type(source).__name__} with {array.ndim} dimensions."
        )
    return replace(_table([""] * array.shape[1], array.T), has_header=False)


def _table(names: Collection[Any], columns: Iterable[Any]) -> Table:
    check_width(len(names), "The table")
    series = dict(zip(distinct_names(map(str, names)), map(_from_cells, columns), strict=True))
    if len(set(map(len, series.values()))) > 1:
        raise ValueError("The columns of the table differ in length.")
    frame = pl.DataFrame(series)
    return Table(frame, np.arange(len(frame)) + 1)


def _from_pandas(column: Any) -> pl.Series:
    """Convert through NumPy, since Polars' own conversion needs pyarrow."""
    if getattr(column.dtype, "tz", None) is not None:
        column = column.dt.tz_convert(None)
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return _from_cells(column.to_numpy())
    return _from_cells(np.where(column.isna(), None, column.astype(object)))


def _from_extension(cells: pl.Series) -> pl.Series:
    """Return the plain values of an Arrow extension type. A pandas period becomes the date that it starts."""
    dtype: Any = cells.dtype
    plain = cells.ext.storage()
    frequency = json.loads(dtype.ext_metadata())["freq"] if dtype.ext_name() == "pandas.period" else None
    if frequency not in _PERIODS:
        return plain
    starts = plain.to_numpy().astype(f"M8[{_PERIODS[frequency]}]")
    return pl.Series(starts.astype("M8[D]" if frequency[0].isupper() else "M8[us]"))


def _from_cells(cells: Any) -> pl.Series:
    if isinstance(cells, pl.Series):
        return _from_extension(cells) if hasattr(cells.dtype, "ext_name") else cells
    if hasattr(cells, "iloc"):
        return _from_pandas(cells)
    if isinstance(cells, np.ndarray) and cells.ndim == 1 and cells.dtype.kind in "biufMm":
        if cells.dtype.kind in "Mm":
            return pl.Series(cells.astype(f"{cells.dtype.kind}8[us]"))
        return pl.Series(cells.astype(np.float64) if cells.dtype == np.float16 else cells, nan_to_null=True)
    cells = list(cells)
    if not set(map(type, cells)) <= {str, type(None)}:
        cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
        cells = [None if isinstance(cell, float) and math.isnan(cell) else cell for cell in cells]
    types = set(map(type, cells)) - {type(None)}
    if types and types <= {np.ndarray, list, tuple}:
        with suppress(ValueError, TypeError):  # Anything but lists of numbers is taken as text below.
            return pl.Series([None if c is None else pl.Series(np.asarray(c, np.float64)) for c in cells])
    if types == {int, float}:
        return pl.Series(cells, dtype=pl.Float64)
    if types in ({str}, {bool}, {float}) or (types == {int} and all(abs(c or 0) < 2**63 for c in cells)):
        return pl.Series(cells)
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
