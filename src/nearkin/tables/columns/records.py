"""Read one record of plain Python values without making a table of it, which would take most of the time."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from math import nan
from typing import Any

import numpy as np
import polars as pl

from nearkin.tables.columns.column import Column

_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T]([01]\d|2[0-3]):\d\d:\d\d)?")
_EPOCH, _DAY = datetime(1970, 1, 1), timedelta(1)


def as_record(source: Any) -> Mapping[str, Any] | None:
    """Return the cells by name of a dict, a pandas row, or a list or frame of one row; otherwise None."""
    if type(source) is list and len(source) == 1:
        source = source[0]
        return source if type(source) is dict else None
    if type(source) is dict:
        return source
    if isinstance(source, pl.DataFrame):
        # An extension type, such as a period, would show the plain number that it is stored as.
        is_plain = len(source) == 1 and not any(hasattr(dtype, "ext_name") for dtype in source.dtypes)
        return source.row(0, named=True) if is_plain else None
    if not hasattr(source, "iloc") or (source.ndim == 2 and len(source) != 1):
        return None
    record = dict(zip(source.keys().tolist(), source.to_numpy(object).ravel(), strict=True))
    return record if len(record) == source.size else None  # A name may be repeated.


class RecordReader:
    """Takes only cells that can be read in one way, and leaves any other record to the reader of tables."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._codes = {c.name: {level: code for code, level in enumerate(c.levels)} for c in columns}
        self._missing = {
            c.name: c.code_values(c.missing, c.convention).tolist() for c in columns if c.is_quantity
        }

    def values(self, record: Mapping[str, Any]) -> np.ndarray | None:
        """Return the values of the record as one row, or None."""
        try:
            return np.array([[self._value(column, record[column.name]) for column in self._columns]])
        except KeyError, ValueError:
            return None

    def _value(self, column: Column, cell: Any) -> float:
        if column.has_contents:
            raise ValueError
        cell = cell.item() if isinstance(cell, np.number) else cell
        kind = type(cell)
        if cell is None or (kind is float and cell != cell):
            return nan
        if column.levels and kind in (str, int, bool):
            return float(self._codes[column.name][str(cell).lower() if kind is bool else str(cell)])
        if column.kind == "number" and kind in (int, float) and abs(cell) < 1e15:
            value = cell + 0.0
        elif (
            column.kind == "date" and isinstance(cell, str | date) and _ISO_TIME.fullmatch(text := str(cell))
        ):
            value = (datetime.fromisoformat(text) - _EPOCH) / _DAY
        else:
            raise ValueError
        for code in self._missing[column.name]:
            if abs(value - code) <= 1e-6 * abs(code):
                raise ValueError
        return value
