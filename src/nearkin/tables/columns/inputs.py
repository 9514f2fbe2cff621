"""Decide whether one column holds numbers, dates or categories, or nothing of use."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.tables.cells.conventions import EITHER
from nearkin.tables.cells.dates import show_date
from nearkin.tables.cells.labels import are_among, as_text, find_levels, is_plain
from nearkin.tables.cells.numbers import find_unit, parse_numbers
from nearkin.tables.cells.vectors import vector_width
from nearkin.tables.columns import identifiers
from nearkin.tables.columns.column import Column, describe_strays
from nearkin.tables.columns.quantities import Quantity
from nearkin.tables.limits import MAX_CATEGORIES
from nearkin.tables.table import Table
from nearkin.tables.wording import count, quote


class Verdict(NamedTuple):
    """A column, or None if it is dropped, and the reason. A dropped text `may_help` to predict.

    It `is_description` if it holds a row's name, address or remarks, rather than a key.
    """

    column: Column | None
    reason: str
    is_id: bool = False
    may_help: bool = False
    is_description: bool = False


def decide_input(table: Table, name: str, quantity: Quantity | None, keep: bool) -> Verdict:
    """Decide a column; with `keep`, looking like an id or free text does not drop it."""
    if quantity is None and (width := vector_width(table.frame[name])):
        return Verdict(Column(name, "vector", width=width), f"{width:,} numbers in each cell")
    if not is_plain(table.frame[name]):
        return Verdict(None, "holds lists, records or bytes")
    if quantity is None:
        return _decide_text(table, name, keep, _describe_mixture(table, name))

    column, present, strays = quantity.column, quantity.present, quantity.strays
    if len(strays) <= len(present) and (not len(present) or present[0] == present[-1]):
        if len(present) and present[0] == 1:  # perhaps a tick box
            return _decide_text(table, name, keep)
        return Verdict(None, "constant" if len(present) else "empty")
    if column.kind == "number" and not keep and len(present) > len(strays):
        is_index = table.has_header and name == table.columns[0] == "column_1"
        if reason := identifiers.numbers_as_id(name, present, len(table.columns) <= 2, is_index):
            return Verdict(None, reason, is_id=True)
        if identifiers.are_codes(name, present):
            return _decide_text(table, name, keep, "named as a code")
    quantity.check()
    show = show_date if column.kind == "date" else _show_number
    facts = [f"{show(present[0])} to {show(present[-1])}" + (f" ({column.unit})" if column.unit else "")]
    if missing := len(table) - len(present) - len(strays):
        facts.append(f"{missing:,} missing")
    if len(strays):
        facts.append(describe_strays(table, name, strays, column.kind))
    return Verdict(column, ", ".join(facts))


def _show_number(number: float) -> str:
    return f"{number:,.0f}" if 1e4 <= abs(number) < 1e15 else f"{number:.6g}"


def _describe_mixture(table: Table, name: str) -> str:
    """Point at the first word in a column that is mostly numbers."""
    cells = table.frame[name]
    if cells.dtype != pl.String or find_unit(cells) != "":
        return ""
    words = (parsed := parse_numbers(cells)).strays(EITHER)
    if not 0 < 2 * len(words) <= parsed.filled.sum():
        return ""
    return f"mixes numbers with text such as {quote(cells[int(words[0])].strip())} on {table.line(words[0])}"


def labels_of(table: Table, name: str, codes: tuple[str, ...]) -> pl.Series:
    """Return a column as trimmed text, with null for a missing cell or one of the `codes` for it."""
    text = as_text(table.frame[name])
    return text.clone().scatter(np.flatnonzero(are_among(text, codes)), None) if codes else text


def _decide_text(table: Table, name: str, keep: bool, why: str = "") -> Verdict:
    text = labels_of(table, name, table.codes(name))
    filled = text.drop_nulls()
    if found := identifiers.text_as_id(name, filled):
        reason, is_id = found
        if not keep:
            # The digits of a serial number can give away a target that the rows were sorted by.
            is_key = identifiers.is_named_as_id(name)
            is_serial = is_key or (is_id and reason.startswith("ids"))
            return Verdict(None, f"{reason}; {why}" if why else reason, is_id, not is_serial, not is_key)
        has_many = filled.n_unique() > max(identifiers.FEW_CODES, len(filled) / 2)
        if has_many or not reason.startswith("ids"):
            return Verdict(Column(name, "text"), reason)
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
    return Verdict(Column(name, "category", levels, missing=table.codes(name)), reason)


def describe_merging(spellings: int, levels: tuple[str, ...]) -> str:
    """Say how many spellings are not levels of their own, if any."""
    return f"{count(spellings - len(levels), 'other spelling')} merged" if spellings > len(levels) else ""


def join_facts(*facts: str) -> str:
    """Make one reason of the facts that are not empty."""
    return ", ".join(filter(None, facts))
