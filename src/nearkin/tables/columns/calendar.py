"""The weekday, the season and the hour of a date, which come round again when the date itself does not."""

import numpy as np

from nearkin.tables.columns.column import Column

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
CYCLES = {"weekday": 7.0, "day of year": 365.25, "hour": 1.0}  # Each lasts this many days.


def cycles_in(days: np.ndarray) -> tuple[str, ...]:
    """The cycles that these dates go round more than once, and that vary among them."""
    days = np.unique(days[~np.isnan(days)])
    # Monthly or yearly dates fall on every weekday by chance.
    step = np.median(np.diff(days)) if len(days) > 1 else np.inf
    return tuple(
        cycle
        for cycle, length in CYCLES.items()
        if np.ptp(days) > 1.1 * length and step < length / 3 and len(np.unique(cycle_values(cycle, days))) > 2
    )


def cycle_column(date: str, cycle: str) -> Column:
    """The column that holds one cycle of the column `date`."""
    name = f"{date} ({cycle})"
    return Column(name, "category", _WEEKDAYS) if cycle == "weekday" else Column(name, "number")


def cycle_values(cycle: str, days: np.ndarray) -> np.ndarray:
    """Where in a cycle each date falls, given as days since 1970, which began on a Thursday."""
    whole = np.floor(days)
    if cycle == "weekday":
        return (whole + 3) % 7
    if cycle == "hour":
        return np.round((days - whole) * 86_400) / 3600
    dates = whole.astype("M8[D]")
    return (dates - dates.astype("M8[Y]")) / np.timedelta64(1, "D") + 1
