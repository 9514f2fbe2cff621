"""Read cells as numbers, however they are written: 1,234.5 or 1.234,5 or $12 or 39 mm."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.tables.labels import as_text
from nearkin.tables.table import Table
from nearkin.tables.wording import quote

LARGEST = 1e100  # sums of squares of anything larger could overflow

_NO_NUMBER = ["-", "--", "—", "–", ".", "..", "na", "n/a", "n.a.", "nan", "none", "null", "missing"]
_WITH_POINT = r"^[-+]?(\d*|[1-9]\d{0,2}([, '’]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?([eE][-+]?\d+)?$"
_WITH_COMMA = r"^[-+]?(\d*|[1-9]\d{0,2}([. '’]\d{3})+)(,\d+)?([eE][-+]?\d+)?$"
_UNIT = r"^[-+(]?([$€£¥₹]) ?[-+]?[\d.]|^[-+]?[\d., ]*\d ?([%°$€£\p{L}][\p{L}/°]{0,9}[23]?)$"


class Parsed(NamedTuple):
    """A column as floats, NaN where there is none, and the rows whose cells are filled but unreadable."""

    values: NDArray[np.float64]
    strays: NDArray[np.intp]


def parse_numbers(table: Table, name: str, unit: str = "") -> Parsed:
    """Read a column as numbers, ignoring `unit` beside them."""
    cells = table.frame[name]
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    elif cells.dtype == pl.Time:
        cells = cells.cast(pl.Int64) / 3.6e12
    elif not cells.dtype.is_numeric() and cells.dtype != pl.String:
        cells = as_text(cells)
    numbers = cells.cast(pl.Float64, strict=False)
    values = numbers.to_numpy(writable=True)
    is_stray = np.zeros(len(values), bool)
    if cells.dtype == pl.String and (table.decimal == "," or numbers.null_count() > cells.null_count()):
        values, is_stray = _parse_text(as_text(cells), unit, table)
    is_stray |= np.abs(values) > LARGEST
    values[is_stray] = np.nan
    return Parsed(values + 0.0, np.flatnonzero(is_stray))  # adding 0 turns -0 into 0


def find_unit(text: pl.Series) -> str:
    """Return the currency sign or unit that nearly every cell has beside its number, or ""."""
    parts = text.drop_nulls().str.normalize("NFKC").str.extract_groups(_UNIT).struct.unnest()
    units = parts.to_series(0).fill_null(parts.to_series(1))
    commonest = units.drop_nulls().mode().min()
    return str(commonest) if commonest and (units == commonest).sum() >= 0.9 * len(units) else ""


def find_decimal_mark(frame: pl.DataFrame) -> str | None:
    """Return the decimal mark that the first rows of a table show, if they show one."""
    columns = [
        column for column in frame.head(max(50_000 // max(frame.width, 1), 5)) if column.dtype == pl.String
    ]
    return _shown_mark(pl.concat(columns).str.strip_chars(" $€£%")) if columns else None


def _shown_mark(text: pl.Series) -> str | None:
    point, comma = text.str.contains(_WITH_POINT), text.str.contains(_WITH_COMMA)
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    return "." if points > commas else "," if commas > points else None


def _parse_text(text: pl.Series, unit: str, table: Table) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the numbers of a column that has more in it than plain numbers, and a mask of its strays."""
    numbers = text.cast(pl.Float64, strict=False)
    if table.decimal != "," and numbers.null_count() == text.null_count():
        return numbers.to_numpy(writable=True), np.zeros(len(text), bool)

    is_filled = ~text.str.to_lowercase().is_in(_NO_NUMBER).fill_null(True) & text.is_not_null()
    bare = text.str.normalize("NFKC").str.replace("−", "-", literal=True)
    if unit:
        bare = bare.str.replace(unit, "", literal=True).str.strip_chars()
    bare = bare.str.replace(r"^\(([\d.,]+\.\d\d)\)$", "-${1}")  # a loss in accounts
    by_point = _read(bare, _WITH_POINT, bare.str.replace_all("[, '’]", ""))
    by_comma = _read(bare, _WITH_COMMA, bare.str.replace_all("[. '’]", "").str.replace(",", "."))
    mark = _shown_mark(bare) or table.decimal
    numbers = by_comma.fill_null(by_point) if mark == "," else by_point.fill_null(by_comma)
    numbers = numbers.fill_null(bare.cast(pl.Float64, strict=False))
    is_stray = is_filled & numbers.is_null()
    unclear = (by_point != by_comma) & bare.str.contains(",", literal=True)
    if mark is None and unclear.any() and 2 * is_stray.sum() < is_filled.sum():
        row = unclear.arg_true()[0]
        raise ValueError(
            f"In the column {quote(text.name)}, the comma of {quote(text[row])} on {table.place(row)} may "
            "mark thousands or decimals. Give --decimal . for thousands, or --decimal , for decimals."
        )
    return numbers.to_numpy(writable=True), is_stray.to_numpy(writable=True)


def _read(text: pl.Series, pattern: str, digits: pl.Series) -> pl.Series:
    return digits.cast(pl.Float64, strict=False).set(~text.str.contains(pattern).fill_null(False), None)
