"""Read cells as numbers, however they are written: 1,234.5 or 1.234,5 or $12 or 39 mm."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.tables.labels import as_text, positions_in
from nearkin.tables.table import Table
from nearkin.tables.wording import quote

LARGEST = 1e100  # sums of squares of anything larger could overflow

_NO_NUMBER = r"(?i)^([-—–.]{1,3}|n/?a|n\.a\.|nan|none|null|missing)$"
_NUMERAL = r"^[^\p{L}:]*\d(\.?[eE][-+]?\d+)?[^\p{L}:]*$"  # a quick first test
_WITH_POINT = r"^[-+]?(\d*|[1-9]\d{0,2}([, '’]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?([eE][-+]?\d+)?$"
_WITH_COMMA = r"^[-+]?(\d*|[1-9]\d{0,2}([. '’]\d{3})+)(,\d+)?([eE][-+]?\d+)?$"
_UNIT = r"^[-+(]?([$€£¥₹]) ?[-+]?[\d.]|^[-+]?[\d., ]*\d ?([%°$€£\p{L}][\p{L}/°]{0,9}[23]?)$"


class Parsed(NamedTuple):
    """A column as floats, NaN where there is none, and the rows whose cells are filled but unreadable."""

    values: NDArray[np.float64]
    strays: NDArray[np.intp]


def parse_numbers(table: Table, name: str, unit: str = "", had_commas: bool = False) -> Parsed:
    """Read a column as numbers, ignoring `unit` beside them.

    After training that `had_commas` for decimals, 1.234 is in doubt unless the table shows its mark.
    """
    marks = table.decimal_marks or (".," if had_commas else "")
    cells = table.frame[name]
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    elif cells.dtype == pl.Time:
        cells = cells.cast(pl.Int64) / 3.6e12
    elif not cells.dtype.is_numeric() and cells.dtype != pl.String:
        cells = as_text(cells)
    numbers = _parse_plain(cells, marks) if cells.dtype == pl.String else cells.cast(pl.Float64)
    if numbers is None:
        numbers = _parse_plain(cells := as_text(cells), marks)
    if numbers is None:
        values, is_stray = _parse_text(cells, unit, table, marks)
    else:
        values, is_stray = numbers.to_numpy(writable=True), np.zeros(len(cells), bool)
    is_stray |= np.abs(values) > LARGEST
    values[is_stray] = np.nan
    return Parsed(values + 0.0, np.flatnonzero(is_stray))  # adding 0 turns -0 into 0


def find_unit(text: pl.Series) -> str:
    """Return the currency sign or unit that nearly every cell has beside its number, or ""."""
    if text.str.contains(r"^\W{0,3}\d").sum() < 0.9 * text.count():
        return ""
    parts = text.drop_nulls().str.normalize("NFKC").str.extract_groups(_UNIT).struct.unnest()
    units = parts.to_series(0).fill_null(parts.to_series(1))
    commonest = units.drop_nulls().mode().min()
    return str(commonest) if commonest and (units == commonest).sum() >= 0.9 * len(units) else ""


def find_decimal_marks(frame: pl.DataFrame) -> str:
    """Return the decimal marks that the first rows of a table show beyond doubt."""
    head = frame.head(max(50_000 // max(frame.width, 1), 5))
    columns = [column for column in head if column.dtype == pl.String]
    return _shown_marks(pl.concat(columns).str.strip_chars(" $€£%")) if columns else ""


def _shown_marks(text: pl.Series) -> str:
    point, comma = text.str.contains(_WITH_POINT), text.str.contains(_WITH_COMMA)
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    return "." * (points > commas / 20) + "," * (commas > points / 20)  # a rare one is a slip


def _parse_plain(text: pl.Series, marks: str) -> pl.Series | None:
    """Return the numbers of a column that has nothing else in it, or None. This is the quick way."""
    if "," in marks and text.str.contains(".", literal=True).any():
        return None
    numbers = (text.str.replace(",", ".", literal=True) if marks == "," else text).cast(
        pl.Float64, strict=False
    )
    return numbers if numbers.null_count() == text.null_count() else None


def _parse_text(
    text: pl.Series, unit: str, table: Table, marks: str
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the numbers of a column that has more in it than plain numbers, and a mask of its strays."""
    is_candidate = text.str.contains(r"\d" if unit else _NUMERAL).fill_null(False)
    is_word = ~is_candidate & ~text.str.contains(_NO_NUMBER).fill_null(True)
    text = text.set(~is_candidate, None)
    distinct = text.drop_nulls().unique()
    bare = distinct.str.normalize("NFKC").str.replace("−", "-", literal=True)
    if unit:
        bare = bare.str.replace(unit, "", literal=True).str.strip_chars()
    bare = bare.str.replace(r"^(?:\(([\d.,]+)\)|(\d[\d.,]*)-)$", "-${1}${2}")  # (5) and 5- in accounts
    by_point = _read(bare, _WITH_POINT, bare.str.replace_all("[, '’]", ""))
    by_comma = _read(bare, _WITH_COMMA, bare.str.replace_all("[. '’]", "").str.replace(",", "."))
    marks = _shown_marks(bare) or marks
    numbers = by_comma.fill_null(by_point) if marks == "," else by_point.fill_null(by_comma)
    unclear = distinct.filter((by_point != by_comma) & (bare.str.contains(",") | bool(marks)))
    if len(marks) != 1 and len(unclear) and is_word.sum() < len(text) / 2:
        row = text.is_in(unclear.to_list()).arg_true()[0]
        raise ValueError(
            f"In the column {quote(text.name)}, {quote(text[row])} on {table.place(row)} may have thousands "
            "or decimals. Name the decimal mark with --decimal . or --decimal ,"
        )
    values = np.append(numbers.to_numpy(), np.nan)[positions_in(text, distinct)]
    return values, is_word.to_numpy() | (is_candidate.to_numpy() & np.isnan(values))


def _read(text: pl.Series, pattern: str, digits: pl.Series) -> pl.Series:
    return digits.cast(pl.Float64, strict=False).set(~text.str.contains(pattern).fill_null(False), None)
