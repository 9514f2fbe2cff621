"""Read cells as dates, in days since 1970."""

import numpy as np
import polars as pl

from nearkin.tables.labels import as_text
from nearkin.tables.numbers import Parsed
from nearkin.tables.table import Table
from nearkin.tables.wording import quote

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = "|".join(
    [
        r"\d{4}[-/.年]\d\d?[-/.月]\d\d?日?",
        r"\d{4}-\d\d",
        r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d",
        rf"\d\d?[- ]{_MONTH}[- ,]+(?:\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}}",
    ]
)
_TIME = r"(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))? ?(?<half>[ap]m)?"
_ZONE = r"(?:z|utc|gmt|(?<zone_hour>[-+]\d\d):?(?<zone_minute>\d\d)?)?"
_DATE = rf"(?i)^(?<day>{_DAY})(?:(?:t|,? +){_TIME} ?{_ZONE})?$"


def holds_dates(cells: pl.Series) -> bool:
    """Whether a column has a type for dates, or nine in ten of its filled cells are written as dates."""
    if cells.dtype != pl.String:
        return cells.dtype in (pl.Date, pl.Datetime)
    text = as_text(cells).drop_nulls()
    matches = int(text.str.contains(_DATE).sum())
    return matches > len(text) / 2 and len(text) - matches <= max(1, len(text) / 10)


def parse_dates(table: Table, name: str, habit: bool | None = None) -> tuple[Parsed, bool | None]:
    """Read a column as dates, and say whether it puts the day before the month, if that arises.

    `habit` is the order to assume where neither the cells nor the table's options settle it.
    """
    cells = table.frame[name]
    if cells.dtype in (pl.Date, pl.Datetime):
        microseconds = cells.dt.epoch("us").to_numpy()
        return Parsed(microseconds // 1_000_000 / 86_400, np.arange(0)), None

    text = as_text(cells)
    parts = text.str.extract_groups(_DATE).struct.unnest()
    day_first, month_first = _days(parts["day"], "%d-%m"), _days(parts["day"], "%m-%d")
    order = habit if table.day_first is None else table.day_first
    if day_first.null_count() != month_first.null_count():
        order = day_first.null_count() < month_first.null_count()
    if order is None and (unclear := day_first != month_first).any():
        row = unclear.arg_true()[0]
        raise ValueError(
            f"In the column {quote(name)}, the day and month of {quote(text[row])} on {table.place(row)} "
            "are ambiguous. Give --day-first or --month-first."
        )
    days = (day_first if order else month_first).to_numpy()
    values = (days * 86_400.0 + _seconds(parts)) / 86_400
    return Parsed(values, np.flatnonzero(np.isnan(values) & text.is_not_null().to_numpy())), order


def show_date(days: float) -> str:
    """Write days since 1970 as an ISO date, with the time unless it is midnight."""
    return str(np.datetime64(round(days * 86_400), "s")).removesuffix("T00:00:00").replace("T", " ")


def _days(text: pl.Series, order: str) -> pl.Series:
    day = pl.first().str.replace(r"([A-Za-z]{3})[A-Za-z]*", "${1}").str.replace_all(r"[-/., 年月]+", "-")
    day = day.str.strip_suffix("日").str.replace(r"^(\d{4}-\d\d)$", "${1}-01")
    formats = {
        r"^\d{4}-": ["%Y-%m-%d"],
        r"-\d{4}$": [f"{order}-%Y", "%d-%b-%Y", "%b-%d-%Y"],
        r"^\d\d?-.*-\d\d$": [f"{order}-%y", "%d-%b-%y"],
    }
    readings = [
        pl.when(pl.first().str.contains(shape)).then(pl.first()).str.to_date(format, strict=False)
        for shape, choices in formats.items()
        for format in choices
    ]
    distinct = text.drop_nulls().unique()
    days = distinct.to_frame().select(day).select(pl.coalesce(readings).cast(pl.Float64)).to_series()
    return text.replace_strict(distinct, days, default=None, return_dtype=pl.Float64).cast(pl.Float64)


def _seconds(parts: pl.DataFrame) -> np.ndarray:
    """Return the whole seconds after midnight, in UTC where a cell gives its zone."""

    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(part("hour")).otherwise(part("hour") % 12 + 12 * (half == "pm"))
    zone = part("zone_hour") * 60 + part("zone_minute") * part("zone_hour").sign()
    return (
        parts.select((hour * 60 + part("minute") - zone) * 60 + part("second").floor()).to_series().to_numpy()
    )
