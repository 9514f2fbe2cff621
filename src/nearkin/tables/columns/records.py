"""Read one record of plain Python values without making a table of it, which would take most of the time."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from math import nan
from typing import Any

import numpy as np

from nearkin.tables.columns.column import Column

_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_ORDINAL_OF_1970 = date(1970, 1, 1).toordinal()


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
        elif column.kind == "date" and (kind is date or (kind is str and _ISO_DAY.fullmatch(cell))):
            value = float((cell if kind is date else date.fromisoformat(cell)).toordinal() - _ORDINAL_OF_1970)
        else:
            raise ValueError
        if any(abs(value - code) <= 1e-6 * abs(code) for code in self._missing[column.name]):
            raise ValueError
        return value
