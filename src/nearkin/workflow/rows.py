"""Training rows in an order that depends only on their content, and the ways to split them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from nearkin.tables import UNSEEN, Column, Encoder, Schema, Table
from nearkin.tables.columns.calendar import is_holiday_column
from nearkin.tables.columns.contents import Contents
from nearkin.tables.columns.holidays import holiday_effects
from nearkin.tables.columns.projection import Projection
from nearkin.workflow.forward import Split, forward_splits

_MOST_OUTCOMES = 32
_PROJECTION_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Rows:
    """Labelled rows: `values` and `targets` as a Schema gives them, and where each row came from.

    Rows with the same number in `groups` are always held out together. `classes` is 0 for a regression.
    Rows that have `times` are tuned forward: only earlier rows may vote for a held-out one. `contents` has
    the texts and vectors that some columns' values stand for.
    """

    values: np.ndarray
    targets: np.ndarray
    classes: int
    groups: np.ndarray
    lines: np.ndarray
    ids: np.ndarray | None = None
    times: np.ndarray | None = None
    contents: dict[int, Contents] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, schema: Schema, values: np.ndarray, targets: np.ndarray) -> Self:
        """Those of a table's rows that have a target, each in the group of its position in the table.

        A class that the schema lacks gets the next number.
        """
        ids, groups = schema.ids(table), np.arange(len(table))
        labelled = ~np.isnan(targets)
        if not labelled.any():
            raise ValueError(f"No row of {table.name} has a target.")
        classes = len(schema.target.levels) if schema.target else 0
        if classes:
            targets = np.where(labelled & (targets != UNSEEN), targets, classes).astype(np.int64)
        names = None if ids is None else np.array(ids, object)
        contents = schema.contents(table if labelled.all() else table.take(labelled))
        rows = cls(values, targets, classes, groups, table.lines, names, contents=contents)
        return rows.take(labelled)

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: np.ndarray | slice) -> Self:
        """The given rows."""
        return replace(
            self,
            values=self.values[rows],
            targets=self.targets[rows],
            groups=self.groups[rows],
            lines=self.lines[rows],
            ids=None if self.ids is None else self.ids[rows],
            times=None if self.times is None else self.times[rows],
        )

    def head(self, count: int) -> Self:
        """The first rows, which in canonical order are a random sample."""
        return self.take(slice(count))

    @cached_property
    def steps(self) -> list[Split]:
        """The forward splits, if these rows are tuned forward and have times enough."""
        return [] if self.times is None else forward_splits(self.times, self.groups)

    @property
    def others(self) -> int:
        """The fewest rows that a held-out row may have as neighbours."""
        if self.steps:
            return int(self.steps[0].learning.sum())
        return len(self) - int(np.bincount(self.groups).max())

    @cached_property
    def least_target(self) -> float:
        """A price or a count that was never negative gets no negative value."""
        return 0.0 if self.targets.min() >= 0 else -np.inf

    def encoder(self, columns: Sequence[Column]) -> Encoder:
        """Learn from these rows how the columns become features."""
        encoder = Encoder.fit(columns, self.values)
        for at, column in enumerate(columns):
            if self.times is not None and is_holiday_column(column):
                encoder = encoder.with_effects(at, holiday_effects(self.times, self.outcomes()[:, 0]))
        if not self.contents:
            return encoder
        folds, outcomes = np.argmax(self.folds(_PROJECTION_FOLDS), axis=0), self.outcomes()
        projections = {
            at: Projection.fit(contents, self.values[:, at], outcomes, folds)
            for at, contents in sorted(self.contents.items())
        }
        return replace(encoder, projections=projections)

    def outcomes(self) -> np.ndarray:
        """What regressions fit: the standardised target, or a centred indicator for each common class.

        Two classes need only one.
        """
        if not self.classes:
            return (self.targets[:, None] - self.targets.mean()) / (self.targets.std() or 1)
        counts = np.bincount(self.targets)
        present = np.count_nonzero(counts)
        common = np.argsort(-counts, kind="stable")[: 1 if present == 2 else min(present, _MOST_OUTCOMES)]
        indicators = self.targets[:, None] == common
        return indicators - indicators.mean(axis=0)

    def splits(self, folds: int) -> list[Split]:
        """The forward steps, or else this many folds."""
        return self.steps or [Split(~fold, np.flatnonzero(fold)) for fold in self.folds(folds)]

    def folds(self, count: int) -> list[np.ndarray]:
        """Masks that part the groups into at most `count` folds, with each class spread evenly."""
        group, strata = self._strata()
        turn = np.argsort(np.argsort(strata, kind="stable")) % count
        return [turn[group] == fold for fold in range(min(count, len(strata)))]

    def split(self, share: float) -> np.ndarray:
        """A mask of whole groups that hold about this share of the rows, and of each class."""
        group, strata = self._strata()
        order = np.argsort((occurrence(strata) + 0.5) / np.bincount(strata)[strata], kind="stable")
        last = np.searchsorted(np.bincount(group)[order].cumsum(), round(share * len(self), 6))
        return np.isin(group, order[: last + 1])

    def _strata(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's group, numbered by first appearance, and the class of each group's first row."""
        group, first = by_appearance(self.groups)
        return group, self.targets[first] if self.classes else np.zeros(len(first), np.int64)


def by_appearance(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the groups in the order that they appear, and give the first row of each."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[group], np.sort(first)


def canonical_order(columns: list[np.ndarray], seed: int) -> np.ndarray:
    """A shuffle that gives the same sequence of records however the file was ordered.

    Sorting would not do: ties in distance go to the earlier row, so the order must say nothing about the
    target. Equal records are scattered too, or the first k of many ties would all be of one class.
    """
    keys = fingerprints(columns)
    return np.argsort(_mix(_mix(keys + occurrence(keys).astype(np.uint64)) + np.uint64(seed)), kind="stable")


def fingerprints(columns: list[np.ndarray]) -> np.ndarray:
    """A 64-bit hash of each row, in which all NaNs are equal, and so are 0 and -0."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = _mix(keys + np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64))
    return keys


def could_be_chance(in_training: float, distinct: float) -> bool:
    """Whether chance explains this share of rows found in training, where that share of rows is distinct."""
    return in_training <= 2 * (1 - distinct) + 0.05


def _mix(keys: np.ndarray) -> np.ndarray:
    """One step of SplitMix64."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> 27)) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> 31)


def occurrence(keys: np.ndarray) -> np.ndarray:
    """How many earlier entries equal each one."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return counts
