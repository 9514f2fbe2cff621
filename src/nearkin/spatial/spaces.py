"""The searches that SciPy's interface needs, among no points, in open space, and in a periodic box."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.search import Index, Neighbors
from nearkin.search.backends.base import ANY_DISTANCE
from nearkin.search.execution.batches import offsets_of
from nearkin.search.execution.block import select_nearest
from nearkin.search.execution.threads import spans
from nearkin.search.sums.pairs import (
    Weights,
    count_listed,
    count_pairs,
    distinct_radii,
    list_own_pairs,
    list_pairs,
)

_MARGIN = 1 + 1e-9  # for the rounding of a bound
_LISTED_PAIRS = 2**22  # held at once, where they are only to be counted
_JOINED_IMAGES = 2**14  # that are searched together, since each search has a fixed cost


class Space:
    """A space with no points. Each method is that of `Index`, and a radius is one number or one a query."""

    def query(self, Q: np.ndarray, k: int, radius: float | None) -> tuple[np.ndarray, np.ndarray]:
        return np.full((len(Q), k), np.inf), np.zeros((len(Q), k), np.int64)

    def within(self, Q: np.ndarray, radius: Any) -> Neighbors:
        """The neighbours by row number."""
        return Neighbors(np.empty(0), np.empty(0, np.int64), np.zeros(len(Q) + 1, np.int64))

    def keys(self, Q: np.ndarray, radius: Any) -> np.ndarray:
        """`within` without the distances. Each key has a query's number above a row's."""
        return np.empty(0, np.int64)

    def count(self, Q: np.ndarray, radius: Any) -> np.ndarray:
        return np.zeros(len(Q), np.int64)

    def pair_keys(self, points: np.ndarray, radius: float) -> np.ndarray:
        """The keys, in any order, of the pairs among its own points, which the caller has at hand."""
        return np.empty(0, np.int64)

    def count_pairs(self, Q: np.ndarray, radii: np.ndarray, factors: Weights, weights: Weights) -> np.ndarray:
        return np.zeros(len(radii))


class Open(Space):
    """Ordinary space."""

    def __init__(self, index: Index) -> None:
        self.index = index

    def query(self, Q: np.ndarray, k: int, radius: Any) -> tuple[np.ndarray, np.ndarray]:
        return self.index.query(Q, k, radius=radius)

    def within(self, Q: np.ndarray, radius: Any) -> Neighbors:
        return self.index.within(Q, radius, by_row=True)

    def keys(self, Q: np.ndarray, radius: Any) -> np.ndarray:
        return list_pairs(self.index, Q, radius)

    def count(self, Q: np.ndarray, radius: Any) -> np.ndarray:
        return self.index.count(Q, radius)

    def pair_keys(self, points: np.ndarray, radius: float) -> np.ndarray:
        return list_own_pairs(self.index, radius)

    def count_pairs(self, Q: np.ndarray, radii: np.ndarray, factors: Weights, weights: Weights) -> np.ndarray:
        return count_pairs(self.index, Q, radii, factors, weights)


class Periodic(Open):
    """A box whose opposite faces meet. A column of size 0 has no faces.

    Along one column, the short way to a point is straight or through the query's nearer face. So a query is
    searched inside the box, and again as each *image*: itself moved by a box's length along some columns,
    where those faces are within its reach. A point's distance is the least that any of them finds.
    """

    def __init__(self, index: Index, sizes: np.ndarray, p: float) -> None:
        super().__init__(index)
        self._sizes, self._p = sizes, p
        self._unique_below = min(filter(None, sizes.tolist())) / 2 / _MARGIN  # No two images find one point.

    @cached_property
    def _wraps(self) -> np.ndarray:
        return self._sizes > 0

    def _wrapped(self, Q: np.ndarray) -> np.ndarray:
        if self._is_deep_inside(Q, 0):
            return Q
        outside = ((Q < 0) | (self._sizes <= Q)) & self._wraps
        return np.mod(Q, self._sizes, out=Q.copy(), where=outside) if outside.any() else Q

    def _is_deep_inside(self, Q: np.ndarray, radius: Any) -> bool:
        """Whether this is a single query with no face in reach, which is worth a test without NumPy."""
        if len(Q) != 1 or not isinstance(radius, float | int):
            return False
        columns = zip(Q[0].tolist(), self._sizes.tolist(), strict=True)
        return all(min(value, size - value) > radius * _MARGIN or not size for value, size in columns)

    def _images(self, Q: np.ndarray, reach: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of query numbers and their images. The first begins with the queries themselves.

        An array of reaches may shrink between batches.
        """
        reach = np.asarray(reach) if np.ndim(reach) else np.full(len(Q), reach)
        to_faces = np.minimum(Q, self._sizes - Q).T
        crossed = (to_faces <= reach * _MARGIN).any(axis=1) & self._wraps
        waiting = [(np.arange(len(Q)), Q, np.zeros(len(Q)), crossed.nonzero()[0].tolist())]
        while waiting:
            queries, points, gaps, columns = waiting.pop()
            for at, column in enumerate(columns):
                size, to_face, limits = (
                    self._sizes[column],
                    to_faces[column][queries],
                    reach[queries] * _MARGIN,
                )
                (near,) = (to_face <= limits).nonzero()
                # No point is nearer to an image than the box is, and no norm is below the next higher one.
                to_box = (np.hypot if self._p <= 2 else np.maximum)(gaps[near], to_face[near])
                is_near = to_box <= limits[near]
                if not len(near := near[is_near]):
                    continue
                images = points[near]
                images[:, column] += np.where(images[:, column] < size / 2, size, -size)
                more = queries[near], images, to_box[is_near]
                if len(queries) + len(near) > _JOINED_IMAGES:
                    waiting.append((*more, columns[at + 1 :]))
                else:
                    queries, points, gaps = map(
                        np.concatenate, zip((queries, points, gaps), more, strict=True)
                    )
            yield queries, points

    def _moved(self, Q: np.ndarray, reach: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """`_images` without the queries themselves."""
        start = len(Q)
        for queries, images in self._images(Q, reach):
            if len(queries) > start:
                yield queries[start:], images[start:]
            start = 0

    def query(self, Q: np.ndarray, k: int, radius: Any) -> tuple[np.ndarray, np.ndarray]:
        Q = self._wrapped(Q)
        distances, rows = super().query(Q, k, radius)
        if len(Q) == 1 and self._is_deep_inside(Q, min(distances.item(-1), radius or math.inf)):
            return distances, rows
        reach = np.minimum(distances[:, -1], np.inf if radius is None else radius)
        for queries, images in self._moved(Q, reach):
            found = self.index.nearest(images, k, radius=reach[queries])
            _improve(distances, rows, queries.repeat(found.counts) << 32 | found.rows, found.distances)
            reach[queries] = np.minimum(reach[queries], distances[queries, -1])
        return distances, rows

    def within(self, Q: np.ndarray, radius: Any) -> Neighbors:
        if self._is_deep_inside(Q, radius):
            return super().within(Q, radius)
        parts = []
        for queries, images in self._images(self._wrapped(Q), radius):
            found = super().within(images, _of(queries, radius))
            parts.append((queries.repeat(found.counts) << 32 | found.rows, found.distances))
        keys, distances = map(np.concatenate, zip(*parts, strict=True))
        keys, distances = _by_key(keys, distances, np.max(radius, initial=0) >= self._unique_below)
        return Neighbors(distances, keys & 0xFFFFFFFF, offsets_of(np.bincount(keys >> 32, minlength=len(Q))))

    def keys(self, Q: np.ndarray, radius: Any) -> np.ndarray:
        if self._is_deep_inside(Q, radius):
            return super().keys(Q, radius)
        batches = self._images(self._wrapped(Q), radius)
        return self._merged([self._keys_of(*batch, radius) for batch in batches], radius)

    def _keys_of(self, queries: np.ndarray, images: np.ndarray, radius: Any) -> np.ndarray:
        keys = super().keys(images, _of(queries, radius))
        return queries[keys >> 32] << 32 | keys & 0xFFFFFFFF

    def _merged(self, parts: list[np.ndarray], radius: Any) -> np.ndarray:
        """The keys in order, with none twice."""
        keys = np.concatenate(parts)
        keys.sort()
        may_repeat = (np.asarray(radius) >= self._unique_below).any()
        return keys[np.diff(keys, prepend=-1) > 0] if may_repeat else keys

    def _in_blocks(self, Q: np.ndarray, radius: Any) -> Iterator[Neighbors]:
        for span in spans(len(Q), 1 + _LISTED_PAIRS // len(self.index)):
            yield self.within(Q[span], _of(span, radius))

    def count(self, Q: np.ndarray, radius: Any) -> np.ndarray:
        if self._is_deep_inside(Q, radius):
            return super().count(Q, radius)
        if np.max(radius, initial=0) >= self._unique_below and len(Q):
            return np.concatenate([found.counts for found in self._in_blocks(Q, radius)])
        counts = np.zeros(len(Q), np.int64)
        for queries, images in self._images(self._wrapped(Q), radius):
            np.add.at(counts, queries, super().count(images, _of(queries, radius)))
        return counts

    def pair_keys(self, points: np.ndarray, radius: float) -> np.ndarray:
        parts = [super().pair_keys(points, radius)]
        for queries, images in self._moved(points, radius):
            keys = self._keys_of(queries, images, radius)
            parts.append(keys[keys >> 32 < keys & 0xFFFFFFFF])
        return np.concatenate(parts) if radius < self._unique_below else self._merged(parts, radius)

    def count_pairs(self, Q: np.ndarray, radii: np.ndarray, factors: Weights, weights: Weights) -> np.ndarray:
        """The images' counts add up, except where two may find the same point. Those pairs are listed."""
        Q, narrow = self._wrapped(Q), radii < self._unique_below
        if narrow.all():
            return self._added_up(Q, radii, factors, weights)
        sums, (rising, places) = np.zeros(len(radii)), distinct_radii(radii[~narrow])
        sums[narrow] = self._added_up(Q, radii[narrow], factors, weights)
        twice = self._may_find_twice(Q, rising[-1])
        listed, added = (None if factors is None else factors[some] for some in (twice, ~twice))
        wide = count_listed(self._in_blocks(Q[twice], rising[-1]), rising, listed, weights)
        sums[~narrow] = (wide + self._added_up(Q[~twice], rising, added, weights))[places]
        return sums

    def _added_up(self, Q: np.ndarray, radii: np.ndarray, factors: Weights, weights: Weights) -> np.ndarray:
        sums = np.zeros(len(radii))
        for queries, images in self._images(Q, radii.max(initial=-1)):
            sums += super().count_pairs(images, radii, None if factors is None else factors[queries], weights)
        return sums

    def _may_find_twice(self, Q: np.ndarray, radius: float) -> np.ndarray:
        """Which queries may find a point by two images. At half the box, the usual last radius, few do.

        The Euclidean balls around two images then only touch, halfway between them. With the margin, they
        overlap within 1e-4 radii of there. The balls of a lower p lie inside those.
        """
        if not 1 <= self._p <= 2 or radius > self._unique_below * _MARGIN**2:
            return np.ones(len(Q), bool)
        near, steps = 1e-4 * radius * np.sqrt(Q.shape[1]), np.diag(self._sizes / 2)[self._wraps]
        return np.any([self.count(Q + step, near) for step in steps], axis=0)


def _by_key(keys: np.ndarray, distances: np.ndarray, may_repeat: bool) -> tuple[np.ndarray, np.ndarray]:
    """The keys in order, each once, with the least of its distances."""
    order = keys.argsort(kind="stable")  # It merges the sorted runs.
    keys, distances = keys[order], distances[order]
    if not (may_repeat and len(keys)):
        return keys, distances
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    return keys[firsts], np.minimum.reduceat(distances, firsts)


def _improve(distances: np.ndarray, rows: np.ndarray, keys: np.ndarray, more: np.ndarray) -> None:
    """Let more keys, with their distances, into the tables of each query's nearest."""
    if not len(keys):
        return
    queries = np.unique(keys >> 32)
    known = (queries[:, None] << 32 | rows[queries]).ravel()
    keys, more = _by_key(np.append(known, keys), np.append(distances[queries], more), may_repeat=True)
    offsets = np.append(keys.searchsorted(queries << 32), len(keys))
    best = select_nearest(more, keys & 0xFFFFFFFF, offsets, rows.shape[1], ANY_DISTANCE)
    places = queries.repeat(best.counts), np.arange(len(best.rows)) - best.offsets[:-1].repeat(best.counts)
    distances[places], rows[places] = best.distances, best.rows  # What lies beyond is already padding.


def _of(queries: np.ndarray | slice, radius: Any) -> Any:
    """The radius of these queries."""
    return radius[queries] if np.ndim(radius) else radius
