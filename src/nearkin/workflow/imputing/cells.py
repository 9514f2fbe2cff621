"""Which cells are gaps, and how filled ones are written."""

import numpy as np
import polars as pl

from nearkin.tables import Column, Schema, Table
from nearkin.tables.cells.labels import as_text, is_plain


def find_gaps(table: Table, column: Column, values: np.ndarray) -> np.ndarray:
    """A mask of the blank cells and missing codes. A stray, such as "<5", says something and is no gap."""
    gaps = np.isnan(values)
    gaps[_strays(table, column)] = False
    return gaps


def has_blanks(cells: pl.Series) -> bool:
    """Whether any cell is missing."""
    return (as_text(cells) if is_plain(cells) else cells).has_nulls()


def with_filled(cells: pl.Series, values: np.ndarray, gaps: np.ndarray, filled: np.ndarray) -> pl.Series:
    """Copy into each gap a known cell of the value `filled`, which keeps the column's type and format."""
    spelled = cells if cells.dtype == pl.String else as_text(cells)
    donors = (
        pl.DataFrame({"value": values, "cell": spelled, "row": np.arange(len(cells))})
        .filter(pl.col("value").is_in(np.unique(filled).astype(np.float64).tolist()))
        .group_by("value", "cell")
        .agg(pl.first("row"), pl.len())
        .sort("value", "len", "cell", descending=[False, True, False])
    )
    rows = np.arange(len(cells))
    rows[gaps] = donors["row"].to_numpy()[np.searchsorted(donors["value"].to_numpy(), filled)]
    return cells.gather(rows)


def as_numbers(table: Table, schema: Schema, values: np.ndarray) -> list[pl.Series]:
    """Those columns of a text file that hold only numbers, with a numeric type."""
    numbers = {c.name: cells for c, cells in zip(schema.columns, values.T, strict=True) if c.kind == "number"}
    strays = {c.name for c in schema.columns if c.name in numbers and len(_strays(table, c))}
    typed = []
    for cells in table.frame.select(pl.col(pl.String)):
        text = as_text(cells)
        if cells.name in strays or text.str.contains(r"^0\d+$").any():  # 007 is a code.
            continue
        whole = text.cast(pl.Int64, strict=False)
        if text.count() and whole.count() == text.count():
            typed.append(whole)
        elif cells.name in numbers:
            typed.append(pl.Series(cells.name, numbers[cells.name], nan_to_null=True))
    return typed


def _strays(table: Table, column: Column) -> np.ndarray:
    if not column.is_quantity:
        return np.empty(0, np.intp)
    return column.parse(table, column.name).strays(column.convention)
