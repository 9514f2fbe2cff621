"""Turn the values of a table's columns into the matrix that is searched."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.tables.cells.labels import UNSEEN
from nearkin.tables.columns.column import Column
from nearkin.tables.columns.contents import Contents
from nearkin.tables.columns.projection import Projection
from nearkin.tables.limits import MAX_CATEGORIES

OWN_FEATURES = 32  # the commonest levels of a category get a feature each
SHARED_FEATURES = 16  # the rest share these
_MISSING = -2  # among the levels of a category, being missing is one more


class _Lookup(NamedTuple):
    """All categories in flat arrays, so that one row takes a few array operations however many there are."""

    ranks: np.ndarray  # by category and code: the level's position, or their number for any other
    starts: np.ndarray  # of each category in `ranks`
    last: np.ndarray  # each category's highest entry there
    points: np.ndarray  # by feature and position
    offsets: np.ndarray  # of each feature in `points`
    slots: np.ndarray  # each column's number among the categories
    columns: np.ndarray  # the categories' positions


@dataclass(frozen=True)
class Encoder:
    """Fills missing numbers and spreads categories over features. It scales nothing.

    A missing number becomes the median. Two different levels of a category are 1 apart in Euclidean
    distance, and a level that the fitted rows lacked is equally far from all of them. Past the 32
    commonest, levels get patterns of signs on 16 shared features, which are about 1 apart.

    Attributes
    ----------
    parts : tuple
        For each column, its median, or the codes of its levels with the commonest first.
    projections : dict
        By position, how each column of texts or vectors becomes features. Any other gets none.
    effects : dict
        By position, the categories that are one feature instead, with its value for each level in `parts`.
        It is 0 for any other level.
    """

    parts: tuple[float | tuple[int, ...] | None, ...]
    projections: dict[int, Projection] = field(default_factory=dict)
    effects: dict[int, tuple[float, ...]] = field(default_factory=dict)

    @classmethod
    def fit(cls, columns: Sequence[Column], values: NDArray[np.float64]) -> Encoder:
        """Learn the medians and levels from some rows of `Schema.values`, in any order."""
        each = zip(columns, values.T, _medians(values).tolist(), strict=True)
        return cls(
            tuple(
                _levels(cells) if c.levels else median if c.is_quantity else None for c, cells, median in each
            )
        )

    def with_effects(self, at: int, effects: NDArray[np.float64]) -> Encoder:
        """Return the encoder in which one category is a single feature, which has these values by code."""
        levels = np.flatnonzero(effects)
        parts = (*self.parts[:at], tuple(levels.tolist()), *self.parts[at + 1 :])
        return replace(self, parts=parts, effects=self.effects | {at: tuple(effects[levels].tolist())})

    @cached_property
    def source(self) -> NDArray[np.intp]:
        """For each feature, the position of the column that it comes from."""
        widths = np.array([part is not None for part in self.parts], np.intp)
        for at, places in (self._points | {at: one.places for at, one in self.projections.items()}).items():
            widths[at] = places.shape[1]
        return np.repeat(np.arange(len(self.parts)), widths)

    @cached_property
    def numeric(self) -> NDArray[np.bool_]:
        """For each feature, whether it is a number or date, and not part of a category, text or vector."""
        return ~np.isin(self.source, [*self._points, *self.projections])

    def with_places(self, values: NDArray[np.float64], contents: dict[int, Contents]) -> NDArray[np.float64]:
        """Append the features of a later table's texts and vectors, which their values alone do not give."""
        places = [
            projection.place(values[:, at], contents[at]) for at, projection in self.projections.items()
        ]
        return np.hstack([values, *places]) if places else values

    def fill(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the values with each missing number replaced by its column's median."""
        return np.where(np.isnan(values), self._medians, values)

    def transform(
        self, values: NDArray[np.float64], wanted: NDArray[np.intp] | None = None
    ) -> NDArray[np.float64]:
        """Return the features of some rows of `Schema.values`: all, or the `wanted` ones in rising order."""
        values, appended = values[:, : len(self.parts)], values[:, len(self.parts) :]
        filled = self.fill(values)
        if wanted is None and self._is_plain:
            return filled
        wanted = np.arange(len(self.source)) if wanted is None else wanted
        sources = self.source[wanted]
        # With a feature in each row, whole rows are copied, which is much faster than single cells.
        features = filled.T.take(sources, axis=0)
        if self._points:
            ranks, starts, last, points, offsets, slots, columns = self._lookup
            codes = np.fmax(values.take(columns, axis=1), _MISSING).astype(np.intp) - _MISSING
            rows = ranks.take(starts + np.minimum(codes, last))
            chosen = self._of_levels.take(wanted).nonzero()[0]
            at = rows.T.take(slots.take(sources.take(chosen)), axis=0)
            at += offsets.take(wanted.take(chosen))[:, None]
            features[chosen] = points.take(at)
        if self.projections:
            if not appended.shape[1]:
                appended = np.hstack([one.place(values[:, at]) for at, one in self.projections.items()])
            projected = ~(self.numeric | self._of_levels)
            features[projected[wanted]] = appended.T[np.isin(np.flatnonzero(projected), wanted)]
        return features.T

    def to_dict(self) -> dict[str, Any]:
        """Return the `parts`, and any `effects`, as data that JSON can hold."""
        parts = [list(part) if isinstance(part, tuple) else part for part in self.parts]
        effects = [[at, list(values)] for at, values in self.effects.items()]
        return {"parts": parts} | ({"effects": effects} if effects else {})

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Encoder:
        """Rebuild an encoder from `to_dict`'s data, raising ValueError if that is damaged."""
        try:
            parts = [
                tuple(map(int, part)) if isinstance(part, list) else None if part is None else float(part)
                for part in data["parts"]
            ]
            effects = {int(at): tuple(map(float, values)) for at, values in data.get("effects", ())}
        except (KeyError, TypeError, OverflowError) as error:
            raise ValueError(f"The description of the features is not valid ({error!r}).") from None
        if not all(
            all(_MISSING <= code <= MAX_CATEGORIES for code in part)
            if isinstance(part, tuple)
            else part is None or np.isfinite(part)
            for part in parts
        ):
            raise ValueError("The description of the features is not valid (a value is out of range).")
        counts = {at: len(part) for at, part in enumerate(parts) if isinstance(part, tuple)}
        if not all(counts.get(at) == len(one) and np.isfinite(one).all() for at, one in effects.items()):
            raise ValueError("The description of the features is not valid (the effects do not fit).")
        return cls(tuple(parts), effects=effects)

    @cached_property
    def _medians(self) -> NDArray[np.float64]:
        return np.array([0.0 if part is None or isinstance(part, tuple) else part for part in self.parts])

    @cached_property
    def _is_plain(self) -> bool:
        return len(self.source) == len(self.parts) and bool(self.numeric.all())

    @cached_property
    def _of_levels(self) -> NDArray[np.bool_]:
        return np.isin(self.source, list(self._points))

    @cached_property
    def _points(self) -> dict[int, NDArray[np.float64]]:
        return {
            at: np.append(self.effects[at], 0.0)[:, None] if at in self.effects else _place_levels(len(part))
            for at, part in enumerate(self.parts)
            if isinstance(part, tuple)
        }

    @cached_property
    def _lookup(self) -> _Lookup:
        ranks, counts = [], []
        for at in self._points:
            levels = np.array(self.parts[at], np.intp) - _MISSING
            # The last entry serves every higher code.
            ranks.append(np.full(levels.max(initial=UNSEEN - _MISSING) + 2, len(levels)))
            ranks[-1][levels] = np.arange(len(levels))
            counts.append(len(ranks[-1]))
        by_feature = [feature for points in self._points.values() for feature in points.T]
        offsets = np.zeros(len(self.source), np.intp)
        offsets[self._of_levels] = np.cumsum([0, *map(len, by_feature[:-1])])
        slots = np.searchsorted(list(self._points), np.arange(len(self.parts)))
        starts = np.cumsum(counts) - counts
        return _Lookup(
            np.concatenate(ranks),
            starts,
            np.array(counts) - 1,
            np.concatenate(by_feature),
            offsets,
            slots,
            np.array(list(self._points)),
        )


def _medians(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the median of each column's present cells, or 0. `np.nanmedian` loops over columns in Python."""
    if not len(values):
        return np.zeros(values.shape[1])
    ordered, present = np.sort(values.T), np.count_nonzero(~np.isnan(values), axis=0)
    middles = np.take_along_axis(ordered, np.column_stack([(present - 1) // 2, present // 2]), axis=1)
    return np.nan_to_num(middles.mean(axis=1))


def _codes(cells: NDArray[np.float64]) -> NDArray[np.int64]:
    return np.where(np.isnan(cells), _MISSING, cells).astype(np.int64)


def _levels(cells: NDArray[np.float64]) -> tuple[int, ...]:
    codes, counts = np.unique(_codes(cells[cells != UNSEEN]), return_counts=True)
    return tuple(codes[np.argsort(-counts, kind="stable")].tolist())


def _place_levels(levels: int) -> NDArray[np.float64]:
    """Return a point for each of so many levels, and a last one for any other level."""
    if levels <= 2:
        return np.append(np.arange(levels), 0.5)[:, None]
    if levels <= OWN_FEATURES + SHARED_FEATURES:
        return np.eye(levels + 1, levels) * np.sqrt(0.5)
    points = np.zeros((levels + 1, OWN_FEATURES + SHARED_FEATURES))
    points[:OWN_FEATURES, :OWN_FEATURES] = np.eye(OWN_FEATURES) * np.sqrt(0.5)
    # Multiplying by an odd number permutes the 16-bit patterns, and this one scatters neighbours.
    patterns = np.arange(levels - OWN_FEATURES) * 40_503
    signs = 1 - 2 * (patterns[:, None] >> np.arange(SHARED_FEATURES) & 1)
    points[OWN_FEATURES:levels, OWN_FEATURES:] = signs * np.sqrt(0.5 / SHARED_FEATURES)
    return points
