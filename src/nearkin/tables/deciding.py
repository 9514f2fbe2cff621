"""Decide what each column of a training table is. No rule depends on the order of the rows."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.tables import identifiers
from nearkin.tables.columns import Column, describe_strays
from nearkin.tables.dates import holds_dates, parse_dates, show_date
from nearkin.tables.labels import as_text, find_levels, is_plain, label_key
from nearkin.tables.limits import MAX_CATEGORIES, MAX_CLASSES
from nearkin.tables.numbers import Parsed, find_unit, parse_numbers
from nearkin.tables.schema import Decision, Schema
from nearkin.tables.table import Table
from nearkin.tables.wording import count, listing, quote

TASKS = ("classification", "regression")
FEW_VALUES = 12  # a target of no more whole numbers than this holds classes

Names = str | int | Iterable[str | int] | None


class Verdict(NamedTuple):
    """A column, or None if it is dropped, and the reason."""

    column: Column | None
    reason: str
    is_id: bool = False


def decide(
    table: Table,
    target: str | int | None = None,
    *,
    use: Names = (),
    drop: Names = (),
    categorical: Names = (),
    task: str | None = None,
) -> Schema:
    """Decide whether each column is a number, a category or a date, or is to be dropped.

    Parameters
    ----------
    table : Table
    target : str or int, optional
        The column to predict. Like the columns below, it is a name or a position from 1.
    use : columns, optional
        Use these columns and no others, even if they look like ids or free text.
    drop : columns, optional
        Leave these out.
    categorical : columns, optional
        Use these as categories, whatever they hold.
    task : {"classification", "regression"}, optional
        By default, text and a few whole numbers are classes, and other numbers are a quantity.

    Raises
    ------
    ValueError
        If a named column is absent or cannot be used as asked, or if no column is left.
    """
    if not len(table):
        raise ValueError(f"{table.name} has no rows of data.")
    if task not in (None, *TASKS):
        raise ValueError(f"--task must be classification or regression, not {task!r}.")
    used, dropped, categories = (_find_all(table, names) for names in (use, drop, categorical))
    if both := sorted(dropped & (used | categories)):
        raise ValueError(f"Cannot both use and leave out {listing(both)}.")
    goal = Verdict(None, "")
    if target is not None:
        target = table.find(target)
        goal = _decide_target(table, target, task or ("classification" if target in categories else None))

    verdicts = {}
    for name in table.columns:
        if name == target:
            continue
        if name in dropped or (used and name not in used | categories):
            reason = "left out as asked" if name in dropped else "not among the columns to use"
            verdicts[name] = Verdict(None, reason, identifiers.is_named_as_id(name))
        elif name in categories:
            verdicts[name] = _as_category(table, name, as_text(table.frame[name]), "as asked")
        else:
            verdicts[name] = _decide_input(table, name, keep=name in used)

    columns = tuple(verdict.column for verdict in verdicts.values() if verdict.column)
    if not columns:
        reasons = "".join(
            f" {quote(name)}: {verdict.reason}." for name, verdict in list(verdicts.items())[:8]
        )
        advice = " --use keeps a column." if verdicts else ""
        raise ValueError(f"{table.name} has no column to measure distances on.{reasons}{advice}")
    decisions = tuple(
        Decision(name, column.kind if column else "dropped", reason)
        for name, (column, reason, _) in verdicts.items()
    )
    ids = [name for name, verdict in verdicts.items() if verdict.is_id]
    id_name = max(ids, key=identifiers.is_named_as_id, default=None)
    return Schema(
        columns, goal.column, goal.reason, id_name, decisions, tuple(table.columns), table.has_header
    )


def _find_all(table: Table, names: Names) -> set[str]:
    """Find columns given as a list, where each item is a column or several with commas between them."""
    found = set()
    for item in [names] if isinstance(names, str | int) else () if names is None else names:
        parts = [item] if table.match(str(item)) else str(item).split(",")
        found |= {table.find(part) for part in parts}
    return found


def _decide_input(table: Table, name: str, keep: bool) -> Verdict:
    cells = table.frame[name]
    if not is_plain(cells):
        return Verdict(None, "holds lists, records or bytes")
    column, parsed = _read_measure(table, name)
    if column is None:
        return _decide_text(table, name, parsed, keep)

    present = np.sort(parsed.values[~np.isnan(parsed.values)])
    if not len(present) or present[0] == present[-1]:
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
    return f"{number:,.0f}" if 1e5 <= abs(number) < 1e15 else f"{number:.6g}"


def _read_measure(table: Table, name: str) -> tuple[Column | None, Parsed]:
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
    return _as_category(table, name, text, why)


def _as_category(table: Table, name: str, text: pl.Series, why: str) -> Verdict:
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
    reason = _join(values, _merged(spellings, levels), f"{missing:,} missing" if missing else "", why)
    return Verdict(Column(name, "category", levels), reason)


def _merged(spellings: int, levels: tuple[str, ...]) -> str:
    return f"{count(spellings - len(levels), 'other spelling')} merged" if spellings > len(levels) else ""


def _join(*facts: str) -> str:
    return ", ".join(filter(None, facts))


def _decide_target(table: Table, name: str, task: str | None) -> Verdict:
    column, parsed = _read_measure(table, name)
    if column is None or column.kind == "date":
        if task == "regression" or (column and task is None):
            held = (
                "dates" if column else f"text such as {quote(as_text(table.frame[name]).drop_nulls().max())}"
            )
            raise ValueError(f"The target {quote(name)} holds {held}, but regression needs numbers.")
        return _as_classes(table, name, as_text(table.frame[name]), "")

    present = parsed.values[~np.isnan(parsed.values)]
    distinct = np.unique(present)
    is_whole = bool((distinct == np.round(distinct)).all())
    is_few = len(distinct) <= FEW_VALUES and len(present) >= 2 * len(distinct)
    is_named = identifiers.is_named_as_class(name) and len(present) >= 5 * len(distinct)
    reason = "" if task else count(len(distinct), "different number")
    are_classes = len(distinct) <= 2 or (is_whole and (is_few or is_named))
    if len(distinct) > 1 and (task == "regression" or (task is None and not are_classes)):
        return Verdict(column, reason)
    if len(parsed.strays) and task is None:
        raise ValueError(
            f"The target {quote(name)} has {describe_strays(table, name, parsed.strays, 'number')}. "
            "Correct or empty such cells, or give --task classification to make classes of them."
        )
    return _as_classes(table, name, as_text(table.frame[name]), reason)


def _as_classes(table: Table, name: str, text: pl.Series, reason: str) -> Verdict:
    filled = text.drop_nulls()
    if (spellings := filled.n_unique()) > MAX_CLASSES:
        raise ValueError(f"The target {quote(name)} has {spellings:,} classes; the limit is {MAX_CLASSES:,}.")
    levels = find_levels(text)
    if len(levels) < 2:
        held = f"is {quote(levels[0])} in every row" if levels else "is empty"
        raise ValueError(f"The target {quote(name)} {held}, so there is nothing to learn.")
    if len(levels) == len(filled) > FEW_VALUES:
        raise ValueError(f"The target {quote(name)} differs in every row, so no class can be learned.")
    column = Column(name, "category", levels, _label_type(table, name, levels))
    return Verdict(column, _join(reason, _merged(spellings, levels)))


def _label_type(table: Table, name: str, levels: tuple[str, ...]) -> str:
    """Return the type of a target's labels: a frame's own, or what a text file's labels are written as."""
    dtype = table.frame[name].dtype
    if dtype.is_float():
        return "float"
    if table.is_text or dtype.is_integer() or dtype == pl.Boolean:
        if sorted(map(label_key, levels)) == ["false", "true"]:
            return "boolean"
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", level) for level in levels):
            return "integer"
        are_decimals = all(re.fullmatch(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?", level) for level in levels)
        if are_decimals and len(set(map(float, levels))) == len(levels):  # 1.1 and 1.10 are codes
            return "float"
    return "text"
