"""Read cells as dates, in days since 1970."""

import re
from datetime import date
from functools import cache, partial
from math import ceil, copysign, nan

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.tables.cells.conventions import Parsed
from nearkin.tables.cells.labels import as_text, spellings

FIRST_YEAR = 1970  # of the hundred that two digits stand for, unless the column shows others

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*\.?"
_DAY = "|".join(
    [
        r"\d{4}[-/.年]\d\d?[-/.月]\d\d?日?",
        r"\d{4}-\d\d|\d{4}[- ]?q[1-4]",
        r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d",
        rf"\d\d?[- ]{_MONTH}[- ,]+(?:\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}}",
    ]
)
_TIME = r"(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?([ap]m)? ?(?:z|utc|gmt|([-+]\d\d):?(\d\d)?)?"
_DATE = re.compile(rf"(?i)^({_DAY})(?:(?:t|,? +){_TIME})?$")
_SHORT_YEAR = r"^\d\d?[-/. ]\w+[-/., ]+\d\d(\D|$)"
_DATE_NUMBER = re.compile(r"\d{4,8}([.,]\d*)?")
_SERIAL_OF_1970, _SERIALS = 25_569, (3_654, 73_051)  # Spreadsheets count days; these are 1910 and 2100.
_ORDINAL_OF_1970 = date(1970, 1, 1).toordinal()


def holds_dates(cells: pl.Series) -> bool:
    """Whether a column has a type for dates, or nine in ten of its filled cells are written as dates."""
    if cells.dtype != pl.String:
        return cells.dtype in (pl.Date, pl.Datetime)
    text = as_text(cells).drop_nulls()
    matches = int(text.str.contains(_DATE.pattern).sum())
    return matches > len(text) / 2 and len(text) - matches <= max(1, len(text) / 10)


def are_date_numbers(numbers: NDArray[np.float64]) -> bool:
    """Whether nearly all numbers could be a spreadsheet's serials, such as 45292, or like 20240131."""
    present = numbers[~np.isnan(numbers)]
    dates = np.count_nonzero(~np.isnan(_from_numbers(present)))
    # Days counted from 1960 or 1970 never get as far as the serials of recent dates do.
    return bool(dates > max(0.9 * len(present) - 1, 0) and np.quantile(present, 0.9) > _SERIAL_OF_1970)


def parse_dates(cells: pl.Series, first_year: int = FIRST_YEAR) -> Parsed:
    """Read a column as dates, with the day before the month and after it."""
    if cells.dtype in (pl.Date, pl.Datetime):
        days = cells.to_numpy().astype("M8[s]") - np.datetime64(0, "s")
        return Parsed(days := days / np.timedelta64(1, "D"), days, ~np.isnan(days))
    distinct, positions = spellings(cells)
    read_day, ways = cache(partial(_read_day, first_year=first_year)), []
    numbers = np.full(len(distinct) + 1, np.nan)
    for at, cell in enumerate([*distinct, ""]):
        if found := _DATE.match(cell):
            day, *time = found.groups()
            ways.append((*read_day(day), _seconds(*time) if time[0] else 0))
        else:
            ways.append((nan, nan, 0))
            numbers[at] = float(cell.replace(",", ".")) if _DATE_NUMBER.fullmatch(cell) else nan
    *orders, seconds = np.array(ways).T
    dated = _from_numbers(numbers)
    first, second = (np.fmax((days * 86_400 + seconds) / 86_400, dated)[positions] for days in orders)
    return Parsed(first, second, positions >= 0)


def find_first_year(cells: pl.Series, days: NDArray[np.float64]) -> tuple[int, bool]:
    """Return the start of the hundred years that keep a column together, and whether any cell needs it."""
    present = ~np.isnan(days)
    years = np.floor(days[present]).astype("M8[D]").astype("M8[Y]").astype(int) + 1970
    if cells.dtype == pl.String:
        years[as_text(cells).str.contains(_SHORT_YEAR).filter(present).to_numpy()] %= 100
    written, counts = np.unique(years, return_counts=True)
    starts = np.arange(1890, 1990)[:, None]
    full = np.where(written < 100, starts + (written - starts) % 100, written)
    means = np.average(full, axis=1, weights=counts)
    spreads = np.average((full - means[:, None]) ** 2, axis=1, weights=counts)
    best = np.argmin(spreads + 1e-6 * np.abs(means - 1990))  # A lone 24 is 2024, and a lone 55 is 1955.
    # Whole years need no centuries, so a 9999 among them must not drag the window away.
    centre = means[best] if written[0] < 100 else np.median(years)
    return ceil(centre) - 50, bool(written[0] < 100)


def show_date(days: float) -> str:
    """Write days since 1970 as an ISO date, with the time unless it is midnight."""
    return str(np.datetime64(round(days * 86_400), "s")).removesuffix("T00:00:00").replace("T", " ")


def _read_day(text: str, first_year: int) -> tuple[float, float]:
    """Return the day's number with the day written first, and with the month written first."""
    if quarter := re.fullmatch(r"(?i)(\d{4})[- ]?q(\d)", text):
        return (_day_number(int(quarter[1]), 3 * int(quarter[2]) - 2, 1),) * 2
    a, b, c = [*re.findall(r"\d+|[a-z]+", text.lower()), "1"][:3]
    if a.isdecimal() and len(a) == 4:
        return (_day_number(int(a), int(b), int(c)),) * 2
    year = int(c) if len(c) == 4 else first_year + (int(c) - first_year) % 100
    if a.isdecimal() and b.isdecimal():
        return _day_number(year, int(b), int(a)), _day_number(year, int(a), int(b))
    month, day = (b, a) if a.isdecimal() else (a, b)
    return (_day_number(year, MONTHS.index(month[:3]) + 1 if month[:3] in MONTHS else 0, int(day)),) * 2


def _day_number(year: int, month: int, day: int) -> float:
    try:
        return date(year, month, day).toordinal() - _ORDINAL_OF_1970
    except ValueError:
        return nan


def _seconds(hour: str, minute: str, second: str, half: str, zone_hour: str, zone_minute: str) -> float:
    """Return the whole seconds after midnight, in UTC where a cell gives its zone."""
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    zone = int(zone_hour) * 60 + copysign(int(zone_minute or 0), float(zone_hour)) if zone_hour else 0
    return (hours * 60 + int(minute) - zone) * 60 + int(second or 0)


def _from_numbers(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    is_serial = (numbers >= _SERIALS[0]) & (numbers < _SERIALS[1])
    days = np.where(is_serial, np.round((numbers - _SERIAL_OF_1970) * 86_400) / 86_400, np.nan)
    rows = np.flatnonzero((numbers > 1800_00_00) & (numbers < 2200_00_00) & (numbers % 1 == 0))
    packed, positions = np.unique(numbers[rows].astype(int), return_inverse=True)
    days[rows] = np.array([_day_number(n // 10_000, n // 100 % 100, n % 100) for n in packed.tolist()])[
        positions
    ]
    return days
