"""Find the columns of a training table that hold numbers or dates, and how each is written."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.tables.cells.conventions import EITHER, Parsed, Tally, choose_conventions
from nearkin.tables.cells.dates import are_date_numbers, find_first_year, holds_dates
from nearkin.tables.cells.labels import is_plain
from nearkin.tables.cells.missing import find_codes
from nearkin.tables.cells.numbers import find_unit
from nearkin.tables.columns import identifiers
from nearkin.tables.columns.column import Column, tally_columns
from nearkin.tables.table import Table

FEW_VALUES = 12  # no more different numbers than this may well be labels


class Quantity(NamedTuple):
    """A column of numbers or dates: its values in order, its unread rows, and its cells that are codes."""

    column: Column
    present: NDArray[np.float64]
    strays: NDArray[np.intp]
    coded: int
    tally: Tally | None

    def check(self) -> None:
        """Raise a ValueError if the column cannot be read as it was decided."""
        if self.tally:
            self.tally.check(self.column.name, self.column.convention)


def read_quantities(table: Table, names: Collection[str], target: str | None) -> dict[str, Quantity]:
    """Read those of `names` that hold numbers or dates. Other columns of text may show the conventions."""
    columns, parsed = {}, {}
    for name in table.columns:
        is_wanted = name in names or table.frame[name].dtype == pl.String
        if is_wanted and (found := _find_kind(table, name, name == target)):
            columns[name], parsed[name] = found
    tallies = tally_columns(table, columns, parsed)
    conventions = choose_conventions(tallies, table)

    quantities = {}
    for name in (name for name in columns if name in names):
        column = replace(columns[name], convention=conventions.get(name, EITHER), missing=table.codes(name))
        present = np.sort(parsed[name].under(column.convention))
        present, strays = present[~np.isnan(present)], parsed.pop(name).strays(column.convention)
        quantities[name] = Quantity(column, present, strays, 0, tallies.get(name))
    numbers = {name: one.present for name, one in quantities.items() if one.column.kind == "number"}
    codes = find_codes(numbers) if table.missing is None else {}
    return {
        name: _without_codes(one, codes.get(name, one.column.missing)) for name, one in quantities.items()
    }


def _without_codes(quantity: Quantity, codes: tuple[str, ...]) -> Quantity:
    column = replace(quantity.column, missing=codes)
    is_code = column.are_codes(quantity.present, codes, column.convention)
    return quantity._replace(column=column, present=quantity.present[~is_code], coded=int(is_code.sum()))


def _find_kind(table: Table, name: str, is_target: bool) -> tuple[Column, Parsed] | None:
    cells = table.frame[name]
    if (
        not is_plain(cells)
        or cells.dtype in (pl.Boolean, pl.Categorical, pl.Enum)
        or name in table.categories
    ):
        return None
    if cells.dtype not in (pl.Date, pl.Datetime) and (unit := find_unit(cells)) is not None:
        parsed = (number := Column(name, "number", unit=unit)).parse(table, name)
        if _are_numbers(parsed, cells):
            is_dated = identifiers.is_named_as_date(name) and not unit and not is_target
            is_dated = is_dated and are_date_numbers(parsed.under(EITHER))
            return _as_dates(table, name) if is_dated else (number, parsed)
    return _as_dates(table, name) if holds_dates(cells) else None


def _as_dates(table: Table, name: str) -> tuple[Column, Parsed] | None:
    parsed = Column(name, "date").parse(table, name)
    if 3 * len(parsed.strays(EITHER)) >= parsed.filled.sum():
        return None
    first_year, is_needed = find_first_year(table.frame[name], parsed.under(EITHER))
    column = Column(name, "date", first_year=first_year)
    return column, column.parse(table, name) if is_needed else parsed


def _are_numbers(parsed: Parsed, cells: pl.Series) -> bool:
    """Whether the words of a column are slips among its numbers, and not labels as in 1, 2, "3+"."""
    if cells.dtype != pl.String or not len(words := parsed.strays(EITHER)):
        return True
    numbers = int(parsed.filled.sum()) - len(words)
    if len(words) >= numbers:
        return False
    if len(words) <= max(1, numbers / 100):
        return True
    if len(np.unique(parsed.under(EITHER))) - 1 <= FEW_VALUES:  # NaN is one of them.
        return False
    return len(words) <= numbers / 10 or cells.gather(words).n_unique() <= 3
