"""Decide whether one column holds numbers, dates or categories, or nothing of use."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.tables import identifiers
from nearkin.tables.columns import Column, describe_strays
from nearkin.tables.dates import holds_dates, parse_dates, show_date
from nearkin.tables.labels import as_text, find_levels, is_plain
from nearkin.tables.limits import MAX_CATEGORIES
from nearkin.tables.numbers import Parsed, find_unit, parse_numbers
from nearkin.tables.table import Table
from nearkin.tables.wording import count, quote

FEW_VALUES = 12  # no more different numbers than this may well be labels


class Verdict(NamedTuple):
    """A column, or None if it is dropped, and the reason."""

    column: Column | None
    reason: str
    is_id: bool = False


def decide_input(table: Table, name: str, keep: bool) -> Verdict:
    """Decide a column; with `keep`, looking like an id or free text does not drop it."""
    cells = table.frame[name]
    if not is_plain(cells):
        return Verdict(None, "holds lists, records or bytes")
    column, parsed = read_measure(table, name)
    if column is None:
        return _decide_text(table, name, parsed, keep)

    present = np.sort(parsed.values[~np.isnan(parsed.values)])
    if not len(present) or present[0] == present[-1]:
        if len(present) and present[0] == 1:  # perhaps a tick box
            return _decide_text(table, name, None, keep)
        return Verdict(None, "constant" if len(present) else "empty")
    if column.kind == "number" and not keep:
        if reason := identifiers.numbers_as_id(name, present, is_alone=len(table.columns) <= 2):
            return Verdict(None, reason, is_id=True)
        if identifiers.are_codes(name, present):
            return _decide_text(table, name, None, keep, "named as a code")
    show = show_date if column.kind == "date" else _show_number
    facts = [f"{show(present[0])} to {show(present[-1])}" + (f" ({column.unit})" if column.unit else "")]
    if missing := len(table) - len(present) - len(parsed.strays):
        facts.append(f"{missing:,} missing")
    if len(parsed.strays):
        facts.append(describe_strays(table, name, parsed.strays, column.kind))
    return Verdict(column, ", ".join(facts))


def _show_number(number: float) -> str:
    return f"{number:,.0f}" if 1e4 <= abs(number) < 1e15 else f"{number:.6g}"


def read_measure(table: Table, name: str) -> tuple[Column | None, Parsed]:
    """Read a column as numbers or as dates; the Column is None if it holds neither."""
    cells = table.frame[name]
    if cells.dtype in (pl.Boolean, pl.Categorical, pl.Enum) or name in table.categories:
        return None, Parsed(np.empty(0), np.arange(0))
    number = Column(name, "number", decimal_comma=cells.dtype == pl.String and table.decimal_marks == ",")
    if cells.dtype not in (pl.Date, pl.Datetime):
        parsed = parse_numbers(table, name)
        if _are_numbers(parsed, cells):
            return number, parsed
    if holds_dates(cells):
        dates, day_first = parse_dates(table, name)
        if cells.dtype != pl.String or 2 * len(dates.strays) < np.isfinite(dates.values).sum():
            return Column(name, "date", day_first=day_first), dates
    if (unit := find_unit(as_text(cells))) and _are_numbers(bare := parse_numbers(table, name, unit), cells):
        return replace(number, unit=unit), bare
    return None, parsed


def _are_numbers(parsed: Parsed, cells: pl.Series) -> bool:
    """Whether the words of a column are slips among its numbers, and not labels as in 1, 2, "3+"."""
    numbers, words = parsed.values[~np.isnan(parsed.values)], len(parsed.strays)
    if not words or cells.dtype != pl.String:
        return True
    if words >= len(numbers):
        return False
    if words <= max(1, len(numbers) / 100):
        return True
    if len(np.unique(numbers)) <= FEW_VALUES:
        return False
    return words <= len(numbers) / 10 or cells.gather(parsed.strays).n_unique() <= 3


def _decide_text(table: Table, name: str, parsed: Parsed | None, keep: bool, why: str = "") -> Verdict:
    text = as_text(table.frame[name])
    if parsed and 0 < len(parsed.strays) <= np.isfinite(parsed.values).sum():
        word = int(parsed.strays[0])
        why = f"mixes numbers with text such as {quote(text[word])} on {table.line(word)}"
    if not keep and (found := identifiers.text_as_id(name, text.drop_nulls())):
        reason, is_id = found
        return Verdict(None, f"{reason}; {why}" if why else reason, is_id)
    return as_category(table, name, text, why)


def as_category(table: Table, name: str, text: pl.Series, why: str) -> Verdict:
    """Take a column's cells as labels, and add `why` to its reason."""
    spellings = text.drop_nulls().n_unique()
    if spellings > MAX_CATEGORIES:
        raise ValueError(
            f"The column {quote(name)} has {spellings:,} categories; the limit is {MAX_CATEGORIES:,}. "
            "Leave it out with --drop."
        )
    levels, missing = find_levels(text), text.null_count()
    if not levels or (len(levels) == 1 and missing < 0.05 * len(table)):  # else a tick box: "x" or blank
        return Verdict(None, "constant" if levels else "empty")
    named = " / ".join(levels[:20])
    values = named if len(named) <= 30 and len(levels) > 1 else count(len(levels), "value")
    reason = join_facts(
        values, describe_merging(spellings, levels), f"{missing:,} missing" if missing else "", why
    )
    return Verdict(Column(name, "category", levels), reason)


def describe_merging(spellings: int, levels: tuple[str, ...]) -> str:
    """Say how many spellings are not levels of their own, if any."""
    return f"{count(spellings - len(levels), 'other spelling')} merged" if spellings > len(levels) else ""


def join_facts(*facts: str) -> str:
    """Make one reason of the facts that are not empty."""
    return ", ".join(filter(None, facts))
