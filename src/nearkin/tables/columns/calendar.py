"""A date's weekday, season, hour and calendar day, which come round again when the date itself does not."""

import numpy as np

from nearkin.tables.cells.dates import MONTHS
from nearkin.tables.columns.column import Column

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTH_LENGTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_MONTH_STARTS = np.cumsum(_MONTH_LENGTHS) - _MONTH_LENGTHS
_CALENDAR = tuple(
    f"{weekday} {day + 1} {month}"
    for month, length in zip(map(str.title, MONTHS), _MONTH_LENGTHS, strict=True)
    for day in range(length)
    for weekday in _WEEKDAYS
)
CALENDAR_DAYS = len(_CALENDAR)
# For each cycle, the days that dates must span and the most days between them. Monthly dates, say, fall on
# every weekday by chance.
CYCLES = {"weekday": (7.7, 2.3), "day of year": (402, 121), "hour": (1.1, 1 / 3), "holiday": (3 * 365, 2.3)}


def cycles_in(days: np.ndarray) -> tuple[str, ...]:
    """The cycles that these dates go round more than once, and that vary among them."""
    days = np.unique(days[~np.isnan(days)])
    step = np.median(np.diff(days)) if len(days) > 1 else np.inf
    return tuple(
        cycle
        for cycle, (span, longest_step) in CYCLES.items()
        if np.ptp(days) > span and step < longest_step and len(np.unique(cycle_values(cycle, days))) > 2
    )


def cycle_column(date: str, cycle: str) -> Column:
    """The column that holds one cycle of the column `date`."""
    levels = {"weekday": _WEEKDAYS, "holiday": _CALENDAR}.get(cycle, ())
    return Column(f"{date} ({cycle})", "category" if levels else "number", levels)


def is_holiday_column(column: Column) -> bool:
    """Whether a column's levels are the calendar days, among which holidays are to be found."""
    return column.levels == _CALENDAR


def calendar_days(days: np.ndarray) -> np.ndarray:
    """Each date without its year, such as Thursday 27 November: 7 × its day in a leap year + its weekday."""
    dates = np.floor(days).astype("M8[D]")
    months = dates.astype("M8[M]")
    in_year = _MONTH_STARTS[months.astype(np.int64) % 12] + (dates - months) / np.timedelta64(1, "D")
    return 7 * in_year + cycle_values("weekday", days)


def cycle_values(cycle: str, days: np.ndarray) -> np.ndarray:
    """Where in a cycle each date falls, given as days since 1970, which began on a Thursday."""
    whole = np.floor(days)
    if cycle == "weekday":
        return (whole + 3) % 7
    if cycle == "holiday":
        return calendar_days(days)
    if cycle == "hour":
        return np.round((days - whole) * 86_400) / 3600
    dates = whole.astype("M8[D]")
    return (dates - dates.astype("M8[Y]")) / np.timedelta64(1, "D") + 1
