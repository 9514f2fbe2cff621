"""A column as training saw it, which reads the same column of any later table."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from nearkin.tables.dates import parse_dates, show_date
from nearkin.tables.labels import UNSEEN, as_text, label_codes, label_key
from nearkin.tables.numbers import parse_numbers
from nearkin.tables.table import Table, TableWarning
from nearkin.tables.wording import count, quote

KINDS = ("number", "category", "date")
_CONVERSIONS: dict[str, Callable[[str], Any]] = {"integer": int, "float": float, "boolean": "true".__eq__}


@dataclass(frozen=True)
class Column:
    """How the cells of one column become floats, and back.

    Attributes
    ----------
    name : str
    kind : {"number", "category", "date"}
    levels : tuple of str
        The labels of a category, in sorted order. A cell's value is its position here.
    label_type : {"text", "integer", "float", "boolean"}
        The type in which `decode` returns those labels.
    unit : str
        A currency sign or unit that is written beside the numbers.
    decimal_comma : bool
        Whether training's numbers had a comma for their decimal mark.
    day_first : bool or None
        Whether training's dates had the day before the month, if that arose.
    """

    name: str
    kind: str
    levels: tuple[str, ...] = ()
    label_type: str = "text"
    unit: str = ""
    decimal_comma: bool = False
    day_first: bool | None = None

    def __post_init__(self) -> None:
        texts = (self.name, self.unit, *self.levels)
        if (
            self.kind not in KINDS
            or self.label_type not in ("text", *_CONVERSIONS)
            or not all(isinstance(text, str) for text in texts)
            or (self.kind == "category") != bool(self.levels)
        ):
            raise ValueError(f"The description of the column {quote(self.name)} is not valid.")

    def read(self, table: Table, name: str) -> NDArray[np.float64]:
        """Return the column `name` of a table as floats, with NaN for a missing cell.

        A cell that is not a number or a date counts as missing, with a `TableWarning` that gives its line.

        Raises
        ------
        ValueError
            If most of the filled cells are such.
        """
        if self.kind == "category":
            return label_codes(as_text(table.frame[name]), self.levels)
        if self.kind == "date":
            (values, strays), _ = parse_dates(table, name, self.day_first)
        else:
            values, strays = parse_numbers(table, name, self.unit, self.decimal_comma)
        if len(strays):
            problem = f"The column {quote(name)} of {table.name} has "
            problem += describe_strays(table, name, strays, self.kind)
            if len(strays) > np.isfinite(values).sum():
                raise ValueError(f"{problem}.")
            warnings.warn(f"{problem}; read as missing.", TableWarning, stacklevel=2)
        return values

    def show(self, value: float) -> str | float | None:
        """Return one value in the column's own terms; None if it is missing or unseen."""
        if np.isnan(value) or (self.kind == "category" and value == UNSEEN):
            return None
        if self.kind == "category":
            return self.levels[int(value)]
        return show_date(value) if self.kind == "date" else float(value)

    def decode(self, values: ArrayLike) -> NDArray[Any]:
        """Return the labels of a category's codes, in the type that they had; numbers stay as they are."""
        if self.kind != "category":
            return np.asarray(values, np.float64)
        if self.label_type == "text":
            labels = np.array(self.levels, dtype=object)
        else:
            labels = np.array([_CONVERSIONS[self.label_type](label_key(level)) for level in self.levels])
        return labels[np.asarray(values, np.intp)]

    def cells(self, values: ArrayLike) -> pl.Series:
        """Return what `decode` does as a column to write, with labels spelled as training spelled them."""
        is_spelled = self.label_type == "text" or (self.label_type == "boolean" and "true" not in self.levels)
        if self.kind == "category" and is_spelled:
            return pl.Series(self.name, self.levels).gather(np.asarray(values, np.intp))
        return pl.Series(self.name, self.decode(values))


def describe_strays(table: Table, name: str, rows: NDArray[np.intp], kind: str) -> str:
    """Count the cells of a column that are not of its kind, and say where the first few are."""
    places = [f"{quote(table.frame[name][int(row)])} on {table.line(row)}" for row in rows[:3]]
    cells = count(len(rows), f"cell that is not a {kind}", f"cells that are not {kind}s")
    return f"{cells}: {', '.join(places)}{' and others' if len(rows) > 3 else ''}"
