"""Find the columns that put a table's rows in order of time. No rule depends on the order of the rows."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from nearkin.tables.cells.dates import MONTHS, holds_dates
from nearkin.tables.columns.column import Column
from nearkin.tables.columns.deciding import LEFT_OUT, decide
from nearkin.tables.columns.identifiers import is_named_as_time, words_of
from nearkin.tables.columns.schema import Schema
from nearkin.tables.table import Table
from nearkin.tables.wording import quote

# Such a date describes a person or a thing, and does not say when its row came about.
_ATTRIBUTE = re.compile(
    r"birth|\b(dob|born|bday|death|built|blt|found|hire|join|sign ?up|regist|since|expir|due|model|remod"
    r"|first|last|release|geburt|nacimiento|naissance)|出生|生日"
)
_YEAR = re.compile(r"\b(year|yr|jahr|anno|año|année)\b|^年份?$")
_PARTS = [  # of a year, the largest first, each with its highest value
    (re.compile(r"\b(month|mon|mo|mnth|monat|mes|mois|quarter|qtr)\b|^月份?$"), 12),
    (re.compile(r"\b(week|wk)( num(ber)?| no)?$"), 53),
    (re.compile(r"\b(day|tag|día|jour|day of month)$|^日$"), 31),
    (re.compile(r"\b(hour|hr)$"), 24),
]
_STAMP = re.compile(r"\b(date|datetime|time|timestamp|period)\b|^ts$")
_COUNTER = re.compile(r"^(t|time|period|step|day|week|month|quarter|hour)$")
_FEWEST_TIMES = 4
_FEWEST_ROWS = 30


class Timeline(NamedTuple):
    """A date or a number, or a year with its parts, and each row's time as one number."""

    columns: tuple[Column, ...]
    times: np.ndarray

    @classmethod
    def of(cls, table: Table, columns: Sequence[Column], known: dict[str, np.ndarray]) -> Self:
        """Read these columns, unless their values are `known`."""
        parts = [known[c.name] if c.name in known else c.read(table, c.name) for c in columns]
        return cls(tuple(columns), combine_times(columns, parts))

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        return [column.name for column in self.columns]

    def orders_rows(self, subjects: np.ndarray | None) -> bool:
        """Whether this is when the rows came about. A year alone may be a car's or a film's."""
        if (
            self.columns[0].kind == "date"
            or len(self.columns) > 1
            or not _YEAR.search(words_of(self.names[0]))
        ):
            return True
        if subjects is not None and len(np.unique(subjects + 1j * self.times)) > 1.5 * len(
            np.unique(subjects)
        ):
            return True
        years, rows = np.unique(self.times[~np.isnan(self.times)], return_counts=True)
        return bool(rows.std() / rows.mean() < (0.35 if years[0] > 100 else 0.05))


def combine_times(columns: Sequence[Column], parts: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Make one number that sorts as the columns do in turn. All but the first stay below 1,000."""
    times = np.zeros(len(parts[0]))
    for column, values in zip(columns, parts, strict=True):
        if column.levels:
            order = _month_numbers(column) or range(len(column.levels))
            values = np.append(order, np.nan)[np.nan_to_num(values, nan=-1).astype(int)]
        times = 1000 * times + values
    return times


def named_timeline(table: Table, names: Sequence[str]) -> Timeline:
    """The timeline of the columns that the user named."""
    columns = [_read_alone(table, name) for name in names]
    timeline = Timeline.of(table, columns, {})
    for column in columns:
        if (
            column.levels
            and not _month_numbers(column)
            and not all(one[0].isdigit() for one in column.levels)
        ):
            raise ValueError(
                f"The column {quote(column.name)} cannot put the rows in order of time: it holds text "
                f"such as {quote(column.levels[-1])}, and not dates or numbers."
            )
    if any(
        column.kind == "date" or (column.read(table, column.name) >= 1000).any() for column in columns[1:]
    ):
        raise ValueError("--time takes one column, or a year and then its parts, such as year,month,day.")
    return timeline


def find_timeline(table: Table, schema: Schema, values: np.ndarray) -> Timeline | None:
    """The likeliest timeline: a date, else a year with its parts, else a number that tells the time."""
    known = dict(zip(schema.used, values.T, strict=True))
    columns = list(schema.columns)
    for name, reason in schema.dropped.items():  # Rows are no less in order if the user drops their date.
        if reason in LEFT_OUT and (is_named_as_time(name) or holds_dates(table.frame[name])):
            with suppress(ValueError):
                columns.append(_read_alone(table, name))
                known[name] = columns[-1].read(table, name)
    columns = [
        c for c in columns if not _ATTRIBUTE.search(words_of(c.name)) and _is_filled(known.get(c.name))
    ]
    numbers = [column for column in columns if column.kind == "number"]
    dates = [column for column in columns if column.kind == "date"]
    years = [c for c in numbers if _YEAR.search(words_of(c.name)) and _are_years(c, known[c.name])]
    options = [
        *([date] for date in sorted(dates, key=lambda date: np.isnan(known[date.name]).sum())),
        *sorted(([year, *_parts_of(year, columns, known)] for year in years), key=len, reverse=True),
        *([column] for column in numbers if _tells_time(column, known[column.name])),
    ]
    for timeline in (Timeline.of(table, option, known) for option in options):
        if len(table) >= _FEWEST_ROWS and len(np.unique(timeline.times, equal_nan=True)) >= _FEWEST_TIMES:
            return timeline
    return None


def _read_alone(table: Table, name: str) -> Column:
    return decide(table, use=[name]).columns[0]


def _is_filled(values: np.ndarray | None) -> bool:
    return values is not None and bool(np.isnan(values).mean() <= 0.1)


def _are_years(column: Column, values: np.ndarray) -> bool:
    low, high = np.nanmin(values), np.nanmax(values)
    has_two_digits = low >= 40 and high <= 99 and _YEAR.fullmatch(words_of(column.name))
    return bool(has_two_digits or (low >= 1500 and high <= 2200))


def _parts_of(year: Column, columns: Sequence[Column], known: dict[str, np.ndarray]) -> list[Column]:
    """The month, day and so on that go with a year, as Mo_Sold does with Year_Sold."""
    parts: list[Column] = []
    for pattern, highest in _PARTS:
        for column in columns:
            words = words_of(column.name)
            is_named = pattern.search(words) and _rest(pattern, words) == _rest(_YEAR, words_of(year.name))
            fits = _month_numbers(column) if column.levels else np.nanmax(known[column.name]) <= highest
            if is_named and fits and (parts or highest in (12, 53)):
                parts.append(column)
                break
    return parts


def _rest(pattern: re.Pattern[str], words: str) -> list[str]:
    return pattern.sub("", words).split()


def _tells_time(column: Column, values: np.ndarray) -> bool:
    """Whether numbers are years with fractions, seconds since 1970, or a count of a series' steps."""
    words, low, high = words_of(column.name), np.nanmin(values), np.nanmax(values)
    if _STAMP.search(words) and ((low >= 1700 and high <= 2100) or low >= 3e8):
        return True
    return bool(_COUNTER.search(words)) and len(np.unique(values)) == len(values) == high - low + 1


def _month_numbers(column: Column) -> list[int]:
    """The number of each level's month; none unless all are months."""
    starts = [level[:3].lower() for level in column.levels]
    return [MONTHS.index(start) + 1 for start in starts] if set(starts) <= set(MONTHS) else []
