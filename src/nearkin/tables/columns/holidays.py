"""Find the days on which a target stands out year after year, with no list of any country's holidays.

Such a day has a fixed date, as 25 December does, or is one weekday within seven fixed dates, as the last
Monday of May is.
"""

from functools import cache

import numpy as np
from scipy import sparse

from nearkin.tables.columns.calendar import CALENDAR_DAYS, calendar_days

_WEEKS_AROUND = np.array([-3, -2, -1, 1, 2, 3])
_FEWEST_YEARS = 2
_LEAST_EVIDENCE = 10.0
_MOST_HOLIDAYS = 40


def holiday_effects(days: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """For each calendar day, how far its outcomes lie from the usual; 0 for most. `days` count from 1970."""
    dates, surprises = _surprises(days, outcomes)
    effects = np.zeros(CALENDAR_DAYS)
    if not surprises.any():
        return effects
    members = _rules()[:, calendar_days(dates).astype(np.intp)].tocsr()
    years = members.sum(axis=1)
    noise = (1.48 * np.median(np.abs(surprises))) ** 2 or np.square(surprises).mean()
    for _ in range(_MOST_HOLIDAYS):
        means = members @ surprises / years.clip(1)
        gains = years * means**2
        # A day's own scatter counts against it, so one blizzard does not make a holiday.
        scatter = (members @ surprises**2 - gains) / (years - 1).clip(1)
        gains *= (years >= _FEWEST_YEARS) & (gains > _LEAST_EVIDENCE * (noise + scatter))
        if not gains[best := gains.argmax()]:
            break
        effects[_rules()[[best]].indices] += means[best]
        surprises[members[[best]].indices] -= means[best]
    return effects


def _surprises(days: np.ndarray, outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The dates, and each one's mean outcome less the median of the same weekday in the weeks around it."""
    known = ~np.isnan(days)
    dates, date, counts = np.unique(np.floor(days[known]), return_inverse=True, return_counts=True)
    means = np.bincount(date, outcomes[known]) / counts
    wanted = dates[:, None] + 7 * _WEEKS_AROUND
    at = np.searchsorted(dates, wanted).clip(max=len(dates) - 1)
    around = np.where(dates[at] == wanted, means[at], np.nan)
    judged = np.count_nonzero(~np.isnan(around), axis=1) >= len(_WEEKS_AROUND) // 2
    return dates[judged], means[judged] - np.nanmedian(around[judged], axis=1)


@cache
def _rules() -> sparse.csr_array:
    """A row for each possible holiday, which marks the calendar days that it can fall on."""
    codes, week = np.arange(CALENDAR_DAYS), np.arange(7)
    marked = np.vstack([codes.reshape(-1, 7), (codes[:, None] + 7 * week) % CALENDAR_DAYS])
    return sparse.csr_array((np.ones(marked.size), marked.ravel(), np.arange(0, marked.size + 1, 7)))
