"""Read cells as numbers, however they are written: 1,234.5 or 1.234,5 or $12 or 39 mm."""

import re
import unicodedata
from math import nan

import numpy as np
import polars as pl

from nearkin.tables.cells.conventions import Parsed
from nearkin.tables.cells.labels import as_text, spellings, suits_polars

MAX_SIZE = 1e100  # sums of squares of anything larger could overflow

_NO_NUMBER = re.compile(r"(?i)[-—–.]{1,3}|n/?a|n\.a\.|nan|none|null|missing")
_NUMERAL = r"^[^\p{L}:]*\d(\.?[eE][-+]?\d+)?[^\p{L}:]*$"  # a quick first test
_WITH_POINT = re.compile(
    r"[-+]?(?=\.?\d)(\d*(\.\d*)?([eE][-+]?\d+)?|[1-9](\d{0,2}([, '’]\d{3})+|\d?(,\d\d)+,\d{3})(\.\d*)?)"
)
_GROUPING, _SWAPPED_MARKS = str.maketrans("", "", ", '’"), str.maketrans(".,", ",.")
_IN_ACCOUNTS = re.compile(r"^(?:\(([\d.,]+)\)|(\d[\d.,]*)-)$")  # (5) and 5- are negative
_ONE_GROUP = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
_UNIT = r"^[-+(]?([$€£¥₹]) ?[-+]?[\d.]|^[-+]?[\d., ]*\d ?([%°$€£\p{L}][\p{L}/°]{0,9}[23]?)$"


def parse_numbers(cells: pl.Series, unit: str = "") -> Parsed:
    """Read a column as numbers with a decimal point and with a decimal comma, ignoring `unit` beside them."""
    if cells.dtype == pl.Duration:
        first = second = cells.to_numpy().astype("m8[us]") / np.timedelta64(1, "s")
    elif cells.dtype == pl.Time:
        first = second = cells.cast(pl.Int64).to_numpy() / 3.6e12
    elif cells.dtype.is_numeric():
        first = second = cells.cast(pl.Float64).to_numpy()
    else:
        first, second = _parse_text(cells, unit)
    filled = ~(np.isnan(first) & np.isnan(second))
    first, second = (np.where(np.abs(way) > MAX_SIZE, np.nan, way + 0.0) for way in (first, second))  # no -0
    return Parsed(first, second, filled)


def find_unit(cells: pl.Series) -> str | None:
    """Return the sign or unit beside nearly every number, "" for none, or None if most cells are words."""
    if cells.dtype != pl.String or 2 * cells.cast(pl.Float64, strict=False).count() > cells.count():
        return ""
    text = as_text(cells).drop_nulls()
    if text.str.contains(r"^[^\w\[]{0,3}\d").sum() >= 0.9 * len(text):  # A vector has no unit.
        parts = text.str.normalize("NFKC").str.extract_groups(_UNIT).struct.unnest()
        units = parts.to_series(0).fill_null(parts.to_series(1))
        commonest = units.drop_nulls().mode().min()
        if commonest and (units == commonest).sum() >= 0.9 * len(units):
            return str(commonest)
    words = len(text) - text.str.contains(f"^(?:{_NO_NUMBER.pattern})$").sum()
    return "" if 2 * text.str.contains(_NUMERAL).sum() >= words else None


def _parse_text(cells: pl.Series, unit: str) -> np.ndarray:
    """Return both readings of each cell: NaN for a missing one, and infinity where a reading fails."""
    ways, rows = np.full((2, len(cells)), np.nan), np.arange(len(cells))
    # Polars reads bare numbers, which is most, far faster: as they stand, then trimmed, then with a comma.
    for way, trims in ((0, False), (0, True), (1, False)) if suits_polars(cells) else ():
        cells = as_text(cells) if trims else cells
        text = cells.str.replace(",", ".", literal=True) if way else cells
        numbers = text.cast(pl.Float64, strict=False).to_numpy()
        from_mark = (text.str.len_bytes() - text.str.find(".", literal=True)).fill_null(0).to_numpy()
        other = np.where(from_mark, np.inf, numbers)
        suspects = np.flatnonzero(from_mark == 4)
        grouped = suspects[text.gather(suspects).str.contains(_ONE_GROUP).to_numpy()]
        other[grouped] = np.round(numbers[grouped] * 1000)
        at = rows if len(rows) < ways.shape[1] else slice(None)
        ways[way, at], ways[1 - way, at] = numbers, other
        left = np.flatnonzero(~np.isfinite(numbers) & text.is_not_null().to_numpy())
        cells, rows = cells.gather(left), rows[left]
        if not len(rows):
            return ways
    distinct, positions = spellings(cells)
    ways[:, rows] = np.array([*(_read(cell, unit) for cell in distinct), (nan, nan)]).T[:, positions]
    return ways


def _read(cell: str, unit: str) -> tuple[float, ...]:
    if _NO_NUMBER.fullmatch(cell):
        return nan, nan
    bare = unicodedata.normalize("NFKC", cell).replace("−", "-").replace(unit, "", 1).strip()
    if bare.endswith((")", "-")):
        bare = _IN_ACCOUNTS.sub(r"-\1\2", bare)
    return _with_point(bare), _with_point(bare.translate(_SWAPPED_MARKS))


def _with_point(bare: str) -> float:
    return float(bare.translate(_GROUPING)) if _WITH_POINT.fullmatch(bare) else np.inf
