"""SciPy's arguments, shapes, padding and errors around `Index`."""

import math
import os
import sys
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from nearkin.search import Index
from nearkin.search.checks import in_range
from nearkin.search.execution.counts import sorted_pairs
from nearkin.search.execution.threads import read_only, thread_count
from nearkin.search.storage import with_version, without_version
from nearkin.spatial.containers import as_dict, as_lists, as_matrix, as_set
from nearkin.spatial.spaces import Open, Periodic, Space

_ENTRY = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)
_MATRICES = ("dok_matrix", "dok_array", "coo_matrix", "coo_array")
_ROUNDING = 1e-12  # of a radius


class cKDTree:
    """`scipy.spatial.cKDTree`, with exact answers in which ties go to the lower point number.

    Every method takes `p`, the power of the Minkowski distance. A `p` other than 2 builds an index of its own
    on first use. `eps` approximates nothing: it only lets a radius allow for rounding, by at most 1e-12 of
    itself. `workers` is a number of threads; by default, every core that the process may use.

    Parameters
    ----------
    data : array-like of shape (n, m)
        The points. The index keeps a copy of them.
    leafsize, compact_nodes, balanced_tree
        Accepted as in SciPy. They shape only `tree`, `size` and `indices`, which no search uses.
    copy_data : bool, default=False
        Whether `data` is a copy too, rather than a view of the array that was given.
    boxsize : float or array-like of shape (m,), optional
        The size of a periodic box, in which the points must lie. A column of size 0 does not wrap around.

    Examples
    --------
    >>> cKDTree([[0, 0], [3, 4], [9, 9]]).query([0, 0], k=2)
    (array([0., 5.]), array([0, 1]))
    """

    __module__ = "nearkin.spatial"  # Pickles name this, which stays when files move.
    _point_number: ClassVar[type] = int

    def __init__(
        self,
        data: Any,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: Any = None,
    ) -> None:
        data = _as_finite(data, "data")
        if data.ndim != 2 or not data.shape[1]:
            raise ValueError("data must be of shape (n, m), where there are n points of dimension m")
        if leafsize < 1:
            raise ValueError("leafsize must be at least 1")
        self._data = read_only(data.copy() if copy_data else np.ascontiguousarray(data))
        self._options = {
            "leafsize": int(leafsize),
            "compact_nodes": compact_nodes,
            "balanced_tree": balanced_tree,
        }
        self._boxsize = None if boxsize is None else _as_box(boxsize, data)
        self._indexes: dict[float, Index] = {2: Index(data)} if len(data) else {}

    def __getstate__(self) -> dict[str, Any]:
        return with_version({"data": self._points, "boxsize": self._boxsize, **self._options})

    def __setstate__(self, state: dict[str, Any]) -> None:
        cKDTree.__init__(self, **without_version(state))

    @property
    def data(self) -> np.ndarray:
        """The points, as a read-only array of float64."""
        return self._data

    @property
    def n(self) -> int:
        """The number of points."""
        return len(self._data)

    @property
    def m(self) -> int:
        """The number of dimensions."""
        return self._data.shape[1]

    @property
    def leafsize(self) -> int:
        return self._options["leafsize"]

    @property
    def boxsize(self) -> np.ndarray | None:
        return self._boxsize

    @property
    def mins(self) -> np.ndarray:
        """The least value in each dimension."""
        return self._corners[0]

    @property
    def maxes(self) -> np.ndarray:
        """The largest value in each dimension."""
        return self._corners[1]

    @property
    def tree(self) -> Any:
        """The root of SciPy's own tree of the points, which is built when it is first asked for."""
        return self._nodes.tree

    @property
    def size(self) -> int:
        """The number of nodes in `tree`."""
        return self._nodes.size

    @property
    def indices(self) -> np.ndarray:
        """The point numbers in the order of the leaves of `tree`."""
        return self._nodes.indices

    @cached_property
    def _points(self) -> np.ndarray:
        """The points as they were indexed, whatever has since been written to the user's array."""
        return self._indexes[2].data if self.n else self._data

    @cached_property
    def _corners(self) -> np.ndarray:
        points = self._points if self.n else np.zeros((1, self.m))
        return read_only(np.array([points.min(axis=0), points.max(axis=0)]))

    @cached_property
    def _nodes(self) -> Any:
        from scipy.spatial import _ckdtree, _kdtree  # They are slow to import, and only this needs them.

        original = _kdtree.KDTree if isinstance(self, KDTree) else _ckdtree.cKDTree
        return original(self._points, boxsize=self._boxsize, **self._options)

    def query(
        self,
        x: Any,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int | None = None,
    ) -> tuple[Any, Any]:
        """Find the nearest points.

        Parameters
        ----------
        x : array-like of shape (..., m)
            The queries.
        k : int or sequence of int, default=1
            How many to find, or a list of the ranks to return, counted from 1.
        distance_upper_bound : float, default=inf
            Only points that are nearer than this count.

        Returns
        -------
        distances, points : ndarray of shape (..., k)
            Without the last axis for k=1. A missing neighbour has the distance inf and the number `n`.
        """
        ranks, count = _as_ranks(k)
        if not p >= 1:
            raise ValueError("Only p-norms with 1<=p<=infinity permitted")
        if not distance_upper_bound >= 0:
            raise ValueError(f"distance_upper_bound must be 0 or more, got {distance_upper_bound}.")
        (Q, shape), found = self._queries(x), min(count, max(self.n, 1))
        radius = None if distance_upper_bound == math.inf else math.nextafter(distance_upper_bound, 0)
        distances, rows = self._space(p, workers).query(Q, found, radius)
        if not distance_upper_bound:  # Not even a distance of 0 is below it.
            distances[:], rows[:] = np.inf, self.n
        if ranks is not None or found < count:
            ranks = np.arange(count) if ranks is None else ranks
            beyond, ranks = ranks >= found, ranks.clip(max=found - 1)
            distances, rows = (
                np.where(beyond, np.inf, distances[:, ranks]),
                np.where(beyond, self.n, rows[:, ranks]),
            )
        if count > 1 or not np.isscalar(k):
            shape += rows.shape[1:]
        if not shape:
            return float(distances[0, 0]), self._point_number(rows[0, 0])
        return distances.reshape(shape), rows.reshape(shape)

    def query_ball_point(
        self,
        x: Any,
        r: Any,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int | None = None,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """Find the points at a distance of at most `r`.

        Parameters
        ----------
        x : array-like of shape (..., m)
            The queries.
        r : float or array-like
            The radius, which is broadcast to the queries.
        return_sorted : bool, optional
            Accepted as in SciPy. The lists are always sorted.
        return_length : bool, default=False
            Whether to count the points instead of listing them.

        Returns
        -------
        list, or ndarray of shape (...)
            The point numbers for a single query, or else a list of them for each.
        """
        (Q, shape), space = self._queries(x), self._space(p, workers)
        is_one = isinstance(r, float) or not np.ndim(r)
        radius = _allowing(eps, r if is_one else np.broadcast_to(r, shape).ravel())
        if return_length:
            return space.count(Q, radius).reshape(shape)[()]
        lists = as_lists(space.keys(Q, radius), len(Q))
        return np.fromiter(lists, object, len(lists)).reshape(shape) if shape else lists[0]

    def query_ball_tree(self, other: Any, r: float, p: float = 2.0, eps: float = 0.0) -> list[list[int]]:
        """For each point, list the points of the `other` tree at a distance of at most `r`."""
        return as_lists(self._space_of(other, p).keys(self._points, _allowing(eps, float(r))), self.n)

    def query_pairs(self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set") -> Any:
        """Return the pairs (i, j), with i < j, at most `r` apart: as a "set", or a sorted "ndarray"."""
        _check_output(output_type, ("set", "ndarray"))
        keys, threads = self._space(p).pair_keys(self._points, _allowing(eps, float(r))), thread_count(None)
        return sorted_pairs(keys, threads) if output_type == "ndarray" else as_set(keys, self.n, threads)

    def count_neighbors(
        self, other: Any, r: Any, p: float = 2.0, weights: Any = None, cumulative: bool = True
    ) -> Any:
        """Count the pairs of a point of this tree and a point of the `other` that are at most `r` apart.

        Parameters
        ----------
        r : float or array-like of shape (radii,)
            The radius, or several.
        weights : tuple of two array-likes, or one if `other` is this tree, optional
            A weight for each point of each tree, or None for ones. A pair counts as the product of its two.
        cumulative : bool, default=True
            If False, each count leaves out the pairs within the radius before, and `r` must not fall.

        Returns
        -------
        number, or ndarray of shape (radii,)
            Whole numbers, unless there are weights.
        """
        space, radii = self._space_of(other, p), np.array(r, np.float64, ndmin=1)
        if radii.ndim > 1:
            raise ValueError("r must be either a single value or a one-dimensional array of values")
        if not cumulative and (radii[1:] < radii[:-1]).any():
            raise ValueError("r must be non-decreasing for non-cumulative counting.")
        if weights is not None and not isinstance(weights, tuple) and other is not self:
            raise ValueError("Two different trees are used. Specify weights for both in a tuple.")
        own, others = weights if isinstance(weights, tuple) else (weights, weights)
        sums = space.count_pairs(self._points, radii, _as_weights(own, self.n), _as_weights(others, other.n))
        sums = sums if cumulative else np.diff(sums, prepend=0)
        if own is None and others is None:
            return sums.astype(np.intp) if np.ndim(r) else int(sums[0])
        return sums if np.ndim(r) else sums[0]

    def sparse_distance_matrix(
        self, other: Any, max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """Return the distances of at most `max_distance` to the points of the `other` tree, zeros included.

        `output_type` is "dok_matrix", "dok_array", "coo_matrix", "coo_array", a "dict" keyed by (i, j), or an
        "ndarray" of records with the fields i, j and v.
        """
        _check_output(output_type, (*_MATRICES, "dict", "ndarray"))
        found = self._space_of(other, p).within(self._points, float(max_distance))
        i, j, v = np.arange(self.n).repeat(found.counts), found.rows, found.distances
        if output_type == "ndarray":
            entries = np.empty(len(v), _ENTRY)
            entries["i"], entries["j"], entries["v"] = i, j, v
            return entries
        if output_type == "dict":
            return as_dict(i, j, v.data)
        return as_matrix(i, j, v, (self.n, other.n), output_type)

    def _queries(self, x: Any) -> tuple[np.ndarray, tuple[int, ...]]:
        """The queries as rows, and the shape in which they came."""
        x, m = _as_finite(x, "'x'"), self.m
        if (shape := x.shape or (1,))[-1] != m:
            raise ValueError(f"x must consist of vectors of length {m} but has shape {shape}")
        return x.reshape(-1, m), shape[:-1]

    def _space(self, p: float, workers: int | None = None) -> Space:
        return self._in_box(self._boxsize, p, workers)

    def _space_of(self, other: Any, p: float) -> Space:
        """The points of another tree, ours or SciPy's, in the box of this one."""
        if not hasattr(other, "query_ball_tree"):
            raise TypeError(f"other must be a KDTree or a cKDTree, got {type(other).__name__}.")
        if other.m != self.m:
            raise ValueError(f"The trees have different dimensionality: {self.m} and {other.m}.")
        box = self._boxsize
        if box is not None and not np.array_equal(box, other.boxsize):
            wrapped = np.mod(other.data, box, out=np.array(other.data), where=box > 0)
            other = cKDTree(wrapped)
        return (other if isinstance(other, cKDTree) else cKDTree(other.data))._in_box(box, p, None)

    def _in_box(self, box: np.ndarray | None, p: float, workers: int | None) -> Space:
        if workers is not None and not (
            isinstance(workers, Integral) and (int(workers) > 0 or workers == -1)
        ):
            raise ValueError(f"Invalid number of workers {workers}, must be -1 or > 0")
        if workers == -1 and os.cpu_count() is None:
            raise NotImplementedError("Cannot determine the number of CPUs. Give workers a positive number.")
        if not self._indexes:
            return Space()
        if p not in self._indexes:
            self._indexes[p] = Index(self._points, "minkowski", metric_params={"p": p})
        index = self._indexes[p] if workers is None else self._indexes[p].with_n_jobs(workers)
        return Periodic(index, box, p) if box is not None and any(box.tolist()) else Open(index)


class KDTree(cKDTree):
    """`scipy.spatial.KDTree`, which is `cKDTree` with another default `leafsize`."""

    __module__ = "nearkin.spatial"
    _point_number = np.intp

    def __init__(
        self,
        data: Any,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: Any = None,
    ) -> None:
        super().__init__(data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize)


def _as_finite(values: Any, what: str) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise TypeError("KDTree does not work with complex data")
    array = array.astype(np.float64, copy=False)
    if not in_range(array.reshape(-1, 1), sys.float_info.max, None):
        raise ValueError(f"{what} must be finite, check for nan or inf values")
    return array


def _as_box(boxsize: Any, data: np.ndarray) -> np.ndarray:
    if np.shape(boxsize) not in ((), (1,), data.shape[1:]):
        raise ValueError(f"boxsize must be one size, or one for each of the {data.shape[1]} dimensions.")
    box = np.broadcast_to(_as_finite(boxsize, "boxsize"), data.shape[1]).clip(0)
    if ((data >= box) & (box > 0)).any():
        raise ValueError("Some input data are greater than the size of the periodic box.")
    if ((data < 0) & (box > 0)).any():
        raise ValueError("Negative input data are outside of the periodic box.")
    return read_only(box)


def _as_ranks(k: Any) -> tuple[np.ndarray | None, int]:
    """The ranks wanted, counted from 0, or None for all; and how many neighbours they need."""
    if type(k) is int and k > 0:
        return None, k
    ranks = np.asarray(k)
    if (
        ranks.dtype.kind not in "iuf"
        or ranks.ndim > 1
        or not ranks.size
        or ((ranks < 1) | (ranks % 1 != 0)).any()
    ):
        raise ValueError(f"k must be an integer or a sequence of integers, each at least 1; got {k!r}.")
    return ranks.astype(np.intp) - 1 if ranks.ndim else None, int(ranks.max())


def _allowing(eps: float, radius: Any) -> Any:
    """On a lattice, rounding puts some points just beyond the radius. Programs pass `eps` to keep those."""
    return radius * (1 + np.float64(min(eps, _ROUNDING))) if eps > 0 else radius


def _as_weights(weights: Any, points: int) -> np.ndarray | None:
    if weights is not None and np.shape(weights) != (points,):
        raise ValueError("Number of weights differ from the number of data points")
    return None if weights is None else _as_finite(np.ascontiguousarray(weights), "weights")


def _check_output(output_type: str, known: tuple[str, ...]) -> None:
    if output_type not in known:
        raise ValueError(f"Invalid output type {output_type!r}. Use one of: {', '.join(known)}.")
