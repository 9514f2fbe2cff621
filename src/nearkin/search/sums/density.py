"""Kernel density: the weighted sum, over all rows, of a kernel of their distances from a query."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from nearkin.kernels.metrics.distances import haversine
from nearkin.kernels.tree.density import SHAPES, kernel_summer
from nearkin.kernels.tree.walk import CHUNK, LEVEL_SIZE
from nearkin.search.backends.tree import Tree
from nearkin.search.execution.threads import even_spans, run, thread_count
from nearkin.search.index import Index
from nearkin.search.sums.plain import LARGEST, SMALLEST, in_leaf_order, is_plain, plain_tree

# Each is a function of u, the distance in bandwidths. The first kind gives e to the minus that.
_EXPONENTS = {"gaussian": lambda u: u * u / 2, "exponential": lambda u: u}
_BOUNDED: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "tophat": np.ones_like,
    "linear": lambda u: 1 - u,
    "epanechnikov": lambda u: (1 - u) * (1 + u),
    "cosine": lambda u: np.sin((1 - u) * (np.pi / 2)),
}
_FARTHEST = 1e150  # bandwidths, beyond which an exponent would overflow
_SMALLEST_ANGLE = 1e-6  # Unit vectors are off by 1e-16, which a narrower kernel would magnify too much.
_BLOCK_CELLS = 2**26  # the most that one block of queries may have to read, so that Ctrl-C need not wait
_THREADS_FROM_CELLS = 2**20


class Density:
    """The rows of an index with their weights, which are not negative and not all 0."""

    def __init__(self, index: Index, weights: np.ndarray | None) -> None:
        if is_plain(index) and not plain_tree(index):  # Even a tree that prunes nothing beats listing.
            index = Index(index.data, index.metric, backend="tree")  # type: ignore[arg-type]
        weights = np.ones(len(index)) if weights is None else weights
        self._index, self._on_globe = index, index._metric.formula is haversine
        self._tree = plain_tree(Index(_unit_vectors(index.data), backend="tree") if self._on_globe else index)
        self._log_unit, self._weights = math.log(weights.max()), weights / weights.max()
        self._log_total = math.log(self._weights.sum())
        self._counted = None if self._weights.all() else self._weights > 0
        self._leaf_weights = in_leaf_order(self._weights, self._tree)[0] if self._tree else None

    def log_density(self, Q: np.ndarray, h: float, kernel: str, atol: float, rtol: float) -> np.ndarray:
        """The log of Σ wᵢ·K(dᵢ / h), where each K integrates to 1.

        The rows that are left out would add at most `atol`, plus `rtol` or half a last digit of the sum.
        """
        if kernel not in SHAPES:
            raise ValueError(f"kernel = {kernel!r} not recognized. Use one of: {', '.join(SHAPES)}.")
        if not 0 < h < math.inf:
            raise ValueError(f"The bandwidth must be above 0 and finite, got {h}.")
        if not (atol >= 0 and rtol >= 0):
            raise ValueError(f"atol and rtol must be 0 or more, got {atol} and {rtol}.")
        Q, width = self._index._checked(Q, None), Q.shape[1]
        log_factor = self._log_unit - _log_volume(kernel, width) - width * math.log(h)
        if kernel in _BOUNDED:
            reaches, shifts = np.full(len(Q), h), np.zeros(len(Q))
        else:
            log_atol = math.log(atol) - log_factor if atol else -math.inf
            reaches, shifts = self._reaches(Q, h, kernel, log_atol, max(rtol, 2.0**-53))
        if self._tree and h > (_SMALLEST_ANGLE if self._on_globe else SMALLEST) and reaches.max() < LARGEST:
            sums = self._walked_sums(self._tree, Q, h, kernel, reaches * (1 + 1e-9), shifts)
        else:
            sums = self._listed_sums(Q, h, kernel, reaches, shifts)
        return np.log(sums, out=np.full(len(Q), -np.inf), where=sums > 0) - shifts + log_factor

    def _reaches(
        self, Q: np.ndarray, h: float, kernel: str, log_atol: float, rtol: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """How far each query must look, and the exponent of its nearest row.

        That row's term is part of the sum. All the weight together, placed at the reach, adds no more than
        the tolerance of that term.
        """
        distances, rows = (found[:, 0] for found in self._index.query(Q, 1, where=self._counted))
        distances = np.fmin(distances, _FARTHEST * h)
        shifts = _EXPONENTS[kernel](distances / h)
        log_term = np.log(self._weights.take(rows, mode="clip").clip(5e-324)) - shifts
        exponents = (self._log_total - np.logaddexp(log_term + math.log(rtol), log_atol)).clip(0)
        reaches = h * (np.sqrt(2 * exponents) if kernel == "gaussian" else exponents)
        return np.maximum(reaches, distances), shifts

    def _walked_sums(
        self, tree: Tree, Q: np.ndarray, h: float, kernel: str, reaches: np.ndarray, shifts: np.ndarray
    ) -> np.ndarray:
        assert tree.metric.norm is not None
        if self._on_globe:
            Q, reaches = _unit_vectors(Q), 2 * np.sin(reaches.clip(max=np.pi) / 2) + 1e-14
        sum_kernel, sums, cells = (
            kernel_summer(tree.metric.norm, self._on_globe),
            np.empty(len(Q)),
            tree.flat.columns.size,
        )
        threads = thread_count(None) if len(Q) > 1 and len(Q) * cells > _THREADS_FROM_CELLS else 1
        order = tree.visiting_order(Q, slice(0, len(Q)), threads)

        def sum_block(span: slice) -> None:
            queries = order[span]
            block, stack = np.empty(len(queries)), np.empty((tree._depth, LEVEL_SIZE), np.int32)
            settings = SHAPES.index(kernel), float(h), self._leaf_weights, reaches[queries], shifts[queries]
            sum_kernel(
                tuple(tree.flat), tree.as_queries(Q[queries]), *settings, np.empty(CHUNK), stack, block
            )
            sums[queries] = block

        run(
            sum_block,
            even_spans(len(Q), 1 if threads == 1 else 4 * threads, 64 + _BLOCK_CELLS // cells),
            threads,
        )
        return sums

    def _listed_sums(
        self, Q: np.ndarray, h: float, kernel: str, reaches: np.ndarray, shifts: np.ndarray
    ) -> np.ndarray:
        sums, start = np.zeros(len(Q)), 0
        for found in self._index.within_blocks(Q, reaches):
            span, counts, u = slice(start, start + len(found)), found.counts, found.distances / h
            if kernel in _BOUNDED:
                terms = _BOUNDED[kernel](u) * (found.distances < h)
            else:
                terms = np.exp(np.minimum(shifts[span].repeat(counts) - _EXPONENTS[kernel](u), 0))
            terms *= self._weights[found.rows]
            sums[span][counts > 0] = np.add.reduceat(terms, found.offsets[:-1][counts > 0])
            start = span.stop
        return sums


def _unit_vectors(places: np.ndarray) -> np.ndarray:
    latitudes, longitudes = places.astype(np.float64).T
    across = np.cos(latitudes)
    return np.column_stack([across * np.cos(longitudes), across * np.sin(longitudes), np.sin(latitudes)])


@cache
def _log_volume(kernel: str, d: int) -> float:
    """The log of a kernel's integral over Euclidean space of d dimensions, at a bandwidth of 1."""
    log_ball = d / 2 * math.log(math.pi) - math.lgamma(d / 2 + 1)
    if kernel == "gaussian":
        return d / 2 * math.log(2 * math.pi)
    if kernel == "exponential":
        return log_ball + math.lgamma(d + 1)
    # The cosine's Taylor series about the edge of the ball, integrated term by term.
    cosine = sum(
        (-1) ** (n // 2) * (math.pi / 2) ** n / math.prod(range(d + 1, d + n + 1)) for n in range(1, 27, 2)
    )
    means = {"tophat": 1, "linear": 1 / (d + 1), "epanechnikov": 2 / (d + 2), "cosine": cosine}
    return log_ball + math.log(means[kernel])
