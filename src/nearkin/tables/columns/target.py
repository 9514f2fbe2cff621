"""Decide whether the target holds classes or a quantity."""

import re

import numpy as np
import polars as pl

from nearkin.tables.cells.labels import as_text, find_levels, label_key
from nearkin.tables.columns import identifiers
from nearkin.tables.columns.column import Column, describe_strays
from nearkin.tables.columns.inputs import Verdict, describe_merging, join_facts, labels_of
from nearkin.tables.columns.quantities import FEW_VALUES, Quantity
from nearkin.tables.limits import MAX_CLASSES
from nearkin.tables.table import Table
from nearkin.tables.wording import count, quote


def decide_target(table: Table, name: str, quantity: Quantity | None, task: str | None) -> Verdict:
    """Return the target as a category for classification, or as a number for regression."""
    if quantity is None or quantity.column.kind == "date":
        if task == "regression" or (quantity and task is None):
            held = (
                "dates"
                if quantity
                else f"text such as {quote(as_text(table.frame[name]).drop_nulls().max())}"
            )
            raise ValueError(f"The target {quote(name)} holds {held}, but regression needs numbers.")
        return _as_classes(table, name, table.codes(name), "")

    quantity.check()
    column, present, strays = quantity.column, quantity.present, quantity.strays
    distinct = np.unique(present)
    is_whole = bool((distinct == np.round(distinct)).all())
    is_few = len(distinct) <= FEW_VALUES and len(present) >= 2 * len(distinct)
    is_named = identifiers.is_named_as_class(name) and len(present) >= 5 * len(distinct)
    reason = "" if task else count(len(distinct), "different number")
    are_classes = len(distinct) <= 2 or (is_whole and (is_few or is_named))
    if len(distinct) > 1 and (task == "regression" or (task is None and not are_classes)):
        return Verdict(column, reason)
    if len(strays) and task is None:
        raise ValueError(
            f"The target {quote(name)} has {describe_strays(table, name, strays, 'number')}. "
            "Correct or empty such cells, or give --task classification to make classes of them."
        )
    return _as_classes(table, name, column.missing, reason)


def _as_classes(table: Table, name: str, codes: tuple[str, ...], reason: str) -> Verdict:
    text = labels_of(table, name, codes)
    filled = text.drop_nulls()
    if (spellings := filled.n_unique()) > MAX_CLASSES:
        raise ValueError(f"The target {quote(name)} has {spellings:,} classes; the limit is {MAX_CLASSES:,}.")
    levels = find_levels(text)
    if len(levels) < 2:
        held = f"is {quote(levels[0])} in every row" if levels else "is empty"
        raise ValueError(f"The target {quote(name)} {held}, so there is nothing to learn.")
    if len(levels) == len(filled) > FEW_VALUES:
        raise ValueError(f"The target {quote(name)} differs in every row, so no class can be learned.")
    column = Column(name, "category", levels, _label_type(table, name, levels), missing=codes)
    return Verdict(column, join_facts(reason, describe_merging(spellings, levels)))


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
