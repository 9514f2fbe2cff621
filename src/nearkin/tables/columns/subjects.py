"""Find the column that names a subject with several rows, such as a patient with several visits.

A subject shows by its name, or by its structure: many values that repeat, with other columns constant within
each. A town or a product type has that structure too, but new rows will share it, so its name keeps it a
feature. No rule depends on the order of the rows.
"""

import re
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.tables.cells.labels import as_text, is_plain
from nearkin.tables.columns.identifiers import FEW_CODES, is_named_as_id, is_named_as_time, words_of
from nearkin.tables.columns.schema import Schema
from nearkin.tables.table import Table

_SUFFIX = r"( ?(id|no|nr|num|number|code|key|name))?$"
_SUBJECT = re.compile(
    r"^(unique )?(id|pid|nr|u?subj|subject|patient|participant|respondent|person|individual|customer|cust"
    r"|client|user|member|account|employee|worker|student|child|mother|household|family|player|speaker|writer"
    r"|firm|company|animal|pig|chick|cow|rat|mouse|dog|plant|tree|device|machine|engine|unit|患者|用户|客户)"
    + _SUFFIX
)
_REGION = re.compile(r"\b(country|nation|state|county|province|region)(fips?|abb)?" + _SUFFIX)
_SHARED = re.compile(
    r"\b(town|city|village|suburb|borough|district|neighbou?rhood|ward|zone|area|location|\w*place|zip|zipcode"
    r"|postcode|postal|store|shop|branch|outlet|restaurant|station|airport|origin|dest|destination|route"
    r"|product|item|sku|movie|title|type|kind|category|subcategory|genre|brand|make|model|manufacturer"
    r"|vendor|supplier|carrier|team\w*|division|species|breed|industry|sector|occupation|job|department|dept|grade"
    r"|status|channel|first ?name)" + _SUFFIX
)
_FEWEST_NAMED, _FEWEST_UNNAMED = 5, 15  # subjects
_MOST_CANDIDATES = 20
_COMPARED_ROWS, _COMPARED_GROUPS = 5_000, 100


class Subject(NamedTuple):
    """The column that names the subjects, and any others that only name them again."""

    name: str
    aliases: tuple[str, ...] = ()


class _Cells(NamedTuple):
    """A column as floats, with NaN for a missing cell: its numbers, or else the ranks of its labels."""

    values: np.ndarray
    are_labels: bool


def find_subject(
    table: Table,
    schema: Schema,
    values: np.ndarray,
    targets: np.ndarray,
    times: np.ndarray | None,
    features: Collection[str],
) -> Subject | None:
    """Return the likeliest subject, if any. `features` are columns that the user asked to measure."""
    assert schema.target is not None
    columns = {
        c.name: _Cells(cells, not c.is_quantity) for c, cells in zip(schema.columns, values.T, strict=True)
    }
    columns |= {name: _unused(table.frame[name]) for name in schema.dropped if is_plain(table.frame[name])}
    dates = {column.name for column in schema.columns if column.kind == "date"}
    names = [n for n in columns if n not in features and n not in dates and not is_named_as_time(n)]
    groupings = [_Grouping(name, columns[name]) for name in names if schema.used != [name]]
    repeating = sorted((g for g in groupings if g.repeats), key=lambda g: (not g.is_named, -len(g.sizes)))
    target = _Cells(targets, bool(schema.target.levels))
    found = {}
    for grouping in repeating[:_MOST_CANDIDATES]:
        traits = [
            name for name, cells in columns.items() if name != grouping.name and grouping.has_trait(cells)
        ]
        if _is_subject(grouping, len(traits), grouping.has_trait(target), times):
            found[grouping] = len(traits)
    if not found:
        return None
    best = max(found, key=lambda one: (one.is_named, one.unevenness == 0, found[one]))
    aliases = [
        other.name
        for other in repeating
        if other is not best
        and (other.is_named or other.cells.are_labels)
        and best.is_renamed_by(other.cells)
    ]
    return Subject(best.name, tuple(aliases) if set(schema.used) - {best.name, *aliases} else ())


def finer_labels(schema: Schema, values: np.ndarray, targets: np.ndarray) -> list[str]:
    """The categories that only spell the target out further, as `injury_detail` does `injury`.

    Each value settles the target, as a subject's may. But the name repeats the target's, and a few values
    hold most of the rows, which is not so with subjects.
    """
    assert schema.target is not None
    target, name = _Cells(targets, bool(schema.target.levels)), f" {words_of(schema.target.name)} "
    groupings = [
        _Grouping(column.name, _Cells(cells, True))
        for column, cells in zip(schema.columns, values.T, strict=True)
        if column.kind == "category" and name in f" {words_of(column.name)} "
    ]
    common = [one for one in groupings if not one.is_named and one.repeated_share >= 0.6]
    return [one.name for one in common if one.unevenness > 1 and one.has_trait(target)]


def _is_subject(grouping: _Grouping, traits: int, fixes_target: bool, times: np.ndarray | None) -> bool:
    words, subjects = words_of(grouping.name), len(grouping.sizes)
    may_be_unnamed = subjects >= _FEWEST_UNNAMED and grouping.repeated_share >= 0.6 and grouping.could_be_ids
    # Where the target never changes within a value, only a new value is worth predicting.
    if fixes_target and (may_be_unnamed or grouping.is_named):
        return True
    if _SHARED.search(words):
        return False
    is_followed = times is not None and grouping.has_one_row_for_each(times)
    if _REGION.search(words):
        return may_be_unnamed and is_followed and traits > 0
    if grouping.is_named:
        is_an_id = is_named_as_id(grouping.name) or grouping.cells.are_labels or grouping.could_be_ids
        has_structure = traits > 0 or is_followed or grouping.unevenness < 0.15
        return (subjects > FEW_CODES and is_an_id) or (has_structure and bool(_SUBJECT.search(words)))
    # One trait alone is also what a category in a hierarchy has, as a model has a make.
    return may_be_unnamed and traits >= (1 if is_followed or grouping.unevenness < 0.15 else 2)


class _Grouping:
    """The rows of a table, grouped by the values of one column."""

    def __init__(self, name: str, cells: _Cells) -> None:
        self.name, self.cells = name, cells
        self.is_named = bool(_SUBJECT.search(words_of(name))) or is_named_as_id(name)
        self._filled = np.flatnonzero(~np.isnan(cells.values))
        present = cells.values[self._filled]
        self._names, self.sizes = np.unique(present if (present % 1 == 0).all() else [], return_counts=True)

    @property
    def repeats(self) -> bool:
        """Whether most rows have a value, a fair share of them repeat one, and no value holds many."""
        rows = len(self.cells.values)
        is_spread = len(self.sizes) >= _FEWEST_NAMED and self.sizes.max() <= rows / 4
        return bool(is_spread and len(self._filled) >= 0.8 * rows and self.repeated_share >= 0.05)

    @property
    def repeated_share(self) -> float:
        """The share of the rows whose value occurs more than once."""
        return self.sizes[self.sizes > 1].sum() / len(self.cells.values)

    @property
    def unevenness(self) -> float:
        """The standard deviation of the groups' sizes over their mean."""
        return self.sizes.std() / self.sizes.mean()

    @property
    def could_be_ids(self) -> bool:
        """False for a measurement, whose near values are about equally common, or which leaves wide gaps."""
        if self.cells.are_labels or self.unevenness < 0.15:
            return True
        excess = self.sizes - self.sizes.mean()
        is_smooth = excess[1:] @ excess[:-1] > 0.5 * excess @ excess
        return bool(self.unevenness < 0.35 or (not is_smooth and 2 * len(self._names) > np.ptp(self._names)))

    def has_trait(self, cells: _Cells) -> bool:
        """Whether a column is constant within groups, and is more than another way to write this one."""
        if (by_group := self._constant_values(cells)) is None or self.is_renamed_by(cells):
            return False
        # A logarithm or a band of a measurement follows its order. Subjects in equal groups may too.
        steps, levels = np.diff(by_group), len(np.unique(by_group))
        is_in_runs = np.count_nonzero(steps) + 1 == levels <= len(by_group) / 2
        is_banded = is_in_runs or np.count_nonzero(np.diff(np.sign(steps[steps != 0]))) <= 1
        return self.cells.are_labels or self.is_named or self.unevenness < 0.15 or not is_banded

    def is_renamed_by(self, cells: _Cells) -> bool:
        """Whether a column gives nearly every group a label or whole number of its own."""
        by_group = self._constant_values(cells)
        if by_group is None or (cells.values % 1 > 0).any():
            return False
        return len(np.unique(by_group)) >= 0.97 * len(by_group)

    def has_one_row_for_each(self, times: np.ndarray) -> bool:
        """Whether the groups are followed through time, as in a panel."""
        rows, starts = self._sample
        records = len(np.unique(self.cells.values[rows] + 1j * times[rows]))
        return (
            records >= 0.98 * len(rows) and len(rows) >= 4 * len(starts) >= len(np.unique(times[rows])) / 25
        )

    def _constant_values(self, cells: _Cells) -> np.ndarray | None:
        """Each sampled group's value, if a column is constant within groups far more often than by chance."""
        rows, starts = self._sample
        present = np.nan_to_num(cells.values[rows], nan=np.inf)
        constant = np.mean(np.minimum.reduceat(present, starts) == np.maximum.reduceat(present, starts))
        if constant < 0.9 or 2 * np.isnan(cells.values[rows]).sum() > len(rows):
            return None
        _, codes, counts = np.unique(present, return_inverse=True, return_counts=True)
        lowest = np.minimum.reduceat(codes, starts)
        sizes, groups = np.unique(np.diff(starts, append=len(rows)), return_counts=True)
        chance = np.average(((counts / len(rows)) ** sizes[:, None]).sum(axis=1), weights=groups)
        is_clear = constant - chance > max(
            0.85 * (1 - chance), 4 * np.sqrt(chance * (1 - chance) / len(starts))
        )
        return lowest if is_clear and chance < 0.9 else None

    @cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows of some groups of two or more, group by group, and where each group starts."""
        repeated = self.sizes > 1
        stride = max(1, min(self.sizes[repeated].sum() // _COMPARED_ROWS, repeated.sum() // _COMPARED_GROUPS))
        rows = np.flatnonzero(np.isin(self.cells.values, self._names[repeated][::stride]))
        sizes = self.sizes[repeated][::stride]
        return rows[np.argsort(self.cells.values[rows], kind="stable")], sizes.cumsum() - sizes


def _unused(cells: pl.Series) -> _Cells:
    text = as_text(cells)
    numbers = text.cast(pl.Float64, strict=False)
    are_labels = numbers.null_count() > text.null_count() or not numbers.is_finite().all()
    return _Cells((text.rank("dense") if are_labels else numbers).cast(pl.Float64).to_numpy(), are_labels)
