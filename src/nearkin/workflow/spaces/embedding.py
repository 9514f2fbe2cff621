"""A learned map from a row's values to a point, which can weigh columns in combination.

A point is x·A + relu(x·B + bias)·C for the row's inputs x, as in ModernNCA (Ye et al. 2024).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.linalg import block_diag

from nearkin.search.execution.threads import spans
from nearkin.tables import Column, Encoder
from nearkin.tables.columns.encoder import OWN_FEATURES, SHARED_FEATURES
from nearkin.tables.columns.places import named_coordinates
from nearkin.workflow.rows import Rows
from nearkin.workflow.spaces.learning import Design
from nearkin.workflow.spaces.space import Ramps, features_of

_MOST_LEVELS, _FEWEST_IN_A_LEVEL = 400, 5
_LANDMARKS = 100
_LARGEST_INPUT = 8.0
_GRID = 2.0**14
_BLOCK_CELLS = 1 << 18


class Inputs(NamedTuple):
    """What a network is given: ramps, an indicator for each of some rarer levels, and nearness to landmarks.

    `levels` has a row of columns and a row of codes. `place` has the columns of latitude and longitude, if
    there are any. Each row of `landmarks` has their two coordinates, and then the reach along each.
    """

    ramps: Ramps
    gains: np.ndarray
    levels: np.ndarray
    place: np.ndarray
    landmarks: np.ndarray

    @classmethod
    def fit(cls, columns: Sequence[Column], encoder: Encoder, rows: Rows) -> Self | None:
        """None if there is nothing to learn."""
        if not (design := Design.of(encoder, rows)):
            return None
        gains = design.curves.slopes / np.ptp(design.heights, axis=0).clip(1e-100)
        latitudes, longitudes = named_coordinates(columns)
        place = np.array([latitudes[0], longitudes[0]] if latitudes and longitudes else [], np.int64)
        return cls(
            design.curves.ramps, gains, _rarer_levels(encoder, rows), place, _landmarks(rows.values[:, place])
        )

    @property
    def width(self) -> int:
        """How many inputs there are."""
        return len(self.gains) + self.levels.shape[1] + len(self.landmarks)

    def of(self, encoder: Encoder, values: np.ndarray) -> np.ndarray:
        """The inputs of some rows."""
        heights = self.ramps.apply(features_of(encoder, values, self.ramps.feature)) * self.gains
        parts = [heights.clip(-_LARGEST_INPUT, _LARGEST_INPUT), values[:, self.levels[0]] == self.levels[1]]
        if len(self.landmarks):
            gaps = (values[:, self.place, None] - self.landmarks.T[:2]) / self.landmarks.T[2:]
            parts.append(np.fmax(1 / (1 + np.square(gaps).sum(axis=1)), 0))  # A missing place is near none.
        return np.hstack(parts)


class Weights(NamedTuple):
    """A, B, the bias and C."""

    direct: np.ndarray
    first: np.ndarray
    bias: np.ndarray
    second: np.ndarray

    @classmethod
    def join(cls, networks: Sequence[Self]) -> Self:
        """One network with the axes of them all, in which a squared distance is the mean of theirs."""
        direct, first, bias, second = zip(*networks, strict=True)
        scale = len(networks) ** -0.5
        parts = np.hstack(direct) * scale, np.hstack(first), np.hstack(bias), block_diag(*second) * scale
        return cls(*(_on_grid(part.astype(np.float64)) for part in parts))


@dataclass(frozen=True, eq=False)
class Embedding:
    """A space, like `Space`, for the Euclidean distance."""

    encoder: Encoder
    inputs: Inputs
    weights: Weights

    def points(self, values: np.ndarray) -> np.ndarray:
        """Place rows in the space.

        Every factor is a small multiple of 2⁻¹⁴, so all sums are exact, and BLAS gives a row the same bits in
        any batch.
        """
        direct, first, bias, second = self.weights
        points = np.empty((len(values), direct.shape[1]))
        for block in spans(len(values), max(64, _BLOCK_CELLS // len(first))):
            inputs = _on_grid(self.inputs.of(self.encoder, values[block]))
            points[block] = inputs @ direct + _on_grid((inputs @ first + bias).clip(0)) @ second
        return points


def _on_grid(numbers: np.ndarray) -> np.ndarray:
    return np.rint(numbers * _GRID) / _GRID


def _rarer_levels(encoder: Encoder, rows: Rows) -> np.ndarray:
    """The commonest of those levels that the encoder gives only a pattern of signs."""
    found = []
    for at, part in enumerate(encoder.parts):
        if (
            isinstance(part, tuple)
            and at not in encoder.effects
            and len(part) > OWN_FEATURES + SHARED_FEATURES
        ):
            cells = rows.values[:, at]
            codes, counts = np.unique(cells[np.isin(cells, part[OWN_FEATURES:])], return_counts=True)
            found += [
                (-count, at, code)
                for code, count in zip(codes, counts, strict=True)
                if count >= _FEWEST_IN_A_LEVEL
            ]
    return np.array([level[1:] for level in sorted(found)[:_MOST_LEVELS]], np.int64).reshape(-1, 2).T


def _landmarks(places: np.ndarray) -> np.ndarray:
    """The first different places, each reaching as far as its third nearest, alike in every direction."""
    places = places[~np.isnan(places).any(axis=1)][: 20 * _LANDMARKS]
    first = np.unique(places, axis=0, return_index=True)[1] if places.size else np.empty(0, np.intp)
    if len(first) < 4:
        return np.empty((0, 4))
    marks = places[np.sort(first)[:_LANDMARKS]]
    stretch = np.column_stack([np.ones(len(marks)), np.abs(np.cos(np.radians(marks[:, 0]))).clip(0.1)])
    reach = np.sort(np.linalg.norm((marks[:, None] - marks) * stretch[:, None], axis=2))[:, 3, None]
    return np.hstack([marks, reach / stretch])
