"""A column as training saw it, which reads the same column of any later table."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import isnan
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from nearkin.tables.cells.conventions import (
    CONVENTIONS,
    EITHER,
    Parsed,
    Tally,
    choose_conventions,
    count_strays,
)
from nearkin.tables.cells.dates import FIRST_YEAR, parse_dates, show_date
from nearkin.tables.cells.labels import UNSEEN, are_among, label_codes, label_key
from nearkin.tables.cells.numbers import parse_numbers
from nearkin.tables.columns.contents import Contents
from nearkin.tables.table import Table, TableWarning
from nearkin.tables.wording import quote

KINDS = ("number", "category", "date", "text", "vector")
_CONVERSIONS: dict[str, Callable[[str], Any]] = {"integer": int, "float": float, "boolean": "true".__eq__}


@dataclass(frozen=True)
class Column:
    """The one record of how the cells of a column become floats, and back.

    Attributes
    ----------
    name : str
    kind : {"number", "category", "date", "text", "vector"}
        The value of a text or a vector is a hash of its content.
    levels : tuple of str
        The labels of a category, in sorted order. A cell's value is its position here.
    label_type : {"text", "integer", "float", "boolean"}
        The type in which `decode` returns those labels.
    unit : str
        A currency sign or unit that is written beside the numbers.
    convention : {".", ",", "day-first", "month-first", ""}
        Training's decimal mark or order of day and month, if that arose.
    first_year : int
        The first of the hundred years that a year of two digits can stand for.
    missing : tuple of str
        The codes that stand for a missing cell, such as "-999".
    width : int
        How many numbers a vector has.
    """

    name: str
    kind: str
    levels: tuple[str, ...] = ()
    label_type: str = "text"
    unit: str = ""
    convention: str = EITHER
    first_year: int = FIRST_YEAR
    missing: tuple[str, ...] = ()
    width: int = 0

    def __post_init__(self) -> None:
        texts = (self.name, self.unit, *self.levels, *self.missing)
        if (
            self.kind not in KINDS
            or self.label_type not in ("text", *_CONVERSIONS)
            or self.convention not in (EITHER, *CONVENTIONS.get(self.kind, ()))
            or self.first_year not in range(-9999, 9999)
            or not all(isinstance(text, str) for text in texts)
            or (self.kind == "category") != bool(self.levels)
            or (self.kind == "vector") != (self.width > 0)
        ):
            raise ValueError(f"The description of the column {quote(self.name)} is not valid.")

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Rebuild a column from its fields, as this version or version 1 of the model file stored them."""
        fields = dict(data)
        fields.update(levels=tuple(data["levels"]), missing=tuple(data.get("missing", ())))
        if "convention" not in fields:
            order = {None: EITHER, True: "day-first", False: "month-first"}[fields.pop("day_first")]
            mark = "," if fields.pop("decimal_comma") else EITHER
            fields["convention"] = {"number": mark, "date": order}.get(fields["kind"], EITHER)
        return cls(**fields)

    def read(self, table: Table, name: str) -> NDArray[np.float64]:
        """Return the column `name` of a table as `read_columns` would."""
        return read_columns(table, {name: self})[name]

    @property
    def is_quantity(self) -> bool:
        """Whether the values are numbers or dates, which have an order."""
        return self.kind in ("number", "date")

    @property
    def has_contents(self) -> bool:
        """Whether the cells are texts or vectors."""
        return self.kind in ("text", "vector")

    def contents(self, table: Table, name: str) -> tuple[NDArray[np.float64], Contents]:
        """Return the values of a column of texts or vectors, and what they stand for."""
        if (name, self.width) not in table.contents:
            table.contents[name, self.width] = Contents.read(table.frame[name], self.width)
        keys, contents = table.contents[name, self.width]
        return keys.copy(), contents

    def parse(self, table: Table, name: str) -> Parsed:
        """Read numbers or dates under both conventions. A word that is a code counts as an empty cell."""
        cells = table.frame[name]
        parsed = self._parse(cells)
        if codes := self.codes(table, name):
            words = parsed.strays(EITHER)
            parsed.filled[words[are_among(cells.gather(words), codes)]] = False
        return parsed

    def are_codes(self, values: NDArray[np.float64], codes: tuple[str, ...], order: str) -> NDArray[np.bool_]:
        """Return which numbers or dates equal one of the codes, to within the rounding of float32."""
        found = np.zeros(len(values), bool)
        for code in self.code_values(codes, order):
            found |= np.abs(values - code) <= 1e-7 * abs(code)
        return found

    def code_values(self, codes: tuple[str, ...], order: str) -> NDArray[np.float64]:
        """Return the numbers or dates that missing codes stand for."""
        if not codes:
            return np.empty(0)
        return self._parse(pl.Series(codes)).under(order if self.kind == "date" else EITHER)

    def labels(self, table: Table, name: str) -> NDArray[np.float64]:
        """Return each cell's position in `levels`: NaN if it is missing, and `UNSEEN` if it is new."""
        cells = table.frame[name]
        return np.where(are_among(cells, self.codes(table, name)), np.nan, label_codes(cells, self.levels))

    def is_typed(self, cells: pl.Series) -> bool:
        """Whether these cells are labels or have this column's type, and so cannot be read in two ways."""
        if self.kind == "date":
            return cells.dtype in (pl.Date, pl.Datetime)
        return self.kind != "number" or cells.dtype.is_numeric()

    def _parse(self, cells: pl.Series) -> Parsed:
        return parse_dates(cells, self.first_year) if self.kind == "date" else parse_numbers(cells, self.unit)

    def codes(self, table: Table, name: str) -> tuple[str, ...]:
        """Return training's missing codes and any that the user names now, unless the user says none."""
        return () if table.missing == {} else self.missing + table.codes(name)

    def show(self, value: float) -> str | float | None:
        """Return one value in the column's own terms; None if it is missing, unseen or a hash."""
        if isnan(value) or self.has_contents or (self.kind == "category" and value == UNSEEN):
            return None
        if self.kind == "category":
            return self.levels[int(value)]
        return show_date(value) if self.kind == "date" else float(value)

    def decode(self, values: ArrayLike) -> NDArray[Any]:
        """Return the labels of a category's codes, in the type that they had; numbers stay as they are."""
        if self.kind != "category":
            return np.asarray(values, np.float64)
        return self._labels[np.asarray(values, np.intp)]

    @cached_property
    def _labels(self) -> NDArray[Any]:
        if self.label_type == "text":
            return np.array(self.levels, dtype=object)
        return np.array([_CONVERSIONS[self.label_type](label_key(level)) for level in self.levels])

    def cells(self, values: ArrayLike) -> pl.Series:
        """Return what `decode` does as a column to write, with labels spelled as training spelled them."""
        is_spelled = self.label_type == "text" or (self.label_type == "boolean" and "true" not in self.levels)
        if self.kind == "category" and is_spelled:
            return pl.Series(self.name, self.levels).gather(np.asarray(values, np.intp))
        return pl.Series(self.name, self.decode(values))


def tally_columns(
    table: Table, columns: dict[str, Column], parsed: dict[str, Parsed] | None = None
) -> dict[str, Tally]:
    """Count how the cells of these columns are written, unless they have types."""
    return {
        name: Tally.of(table, name, parsed[name] if parsed else c.parse(table, name), c.kind, c.convention)
        for name, c in columns.items()
        if not c.is_typed(table.frame[name])
    }


def settle(tallies: dict[str, Tally], table: Table, target: str | None = None) -> dict[str, str]:
    """Return each column's convention, or raise a ValueError if that cannot read the column."""
    conventions = choose_conventions(tallies, table, target) if tallies else {}
    for name, tally in tallies.items():
        tally.check(name, conventions[name])
    return conventions


def read_columns(
    table: Table, columns: dict[str, Column], target: str | None = None
) -> dict[str, NDArray[np.float64]]:
    """Return these columns of a table as floats, with NaN for a missing cell; or only `target`, if given.

    A cell that is not a number or a date counts as missing, with a `TableWarning` that gives its line.

    Raises
    ------
    ValueError
        If most of a column's filled cells are such, or if nothing shows how to read them.
    """
    parsed = {name: column.parse(table, name) for name, column in columns.items() if column.is_quantity}
    conventions = table.conventions
    if conventions is None:
        conventions = settle(tally_columns(table, columns, parsed), table, target)
    values = {}
    for name in columns if target is None else [target]:
        column, convention = columns[name], conventions.get(name, EITHER)
        if not column.is_quantity:
            values[name] = column.labels(table, name) if column.levels else column.contents(table, name)[0]
            continue
        if len(strays := parsed[name].strays(convention)):
            problem = f"The column {quote(name)} of {table.name} has "
            problem += describe_strays(table, name, strays, column.kind)
            warnings.warn(f"{problem}; read as missing.", TableWarning, stacklevel=2)
        values[name] = parsed.pop(name).under(convention)
        values[name][column.are_codes(values[name], column.codes(table, name), convention)] = np.nan
    return values


def describe_strays(table: Table, name: str, rows: NDArray[np.intp], kind: str) -> str:
    """Count the cells of a column that are not of its kind, and say where the first few are."""
    places = [f"{quote(table.frame[name][int(row)])} on {table.line(row)}" for row in rows[:3]]
    return f"{count_strays(len(rows), kind)}: {', '.join(places)}{' and others' if len(rows) > 3 else ''}"
