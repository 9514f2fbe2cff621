"""Search rows of 0s and 1s as bits, under a metric such as Euclidean that then only counts the mismatches."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from nearkin.kernels.bits.planes import WIDEST
from nearkin.kernels.metrics.norms import ABSOLUTES, SQUARES
from nearkin.search.backends.base import Backend, Candidates, Request, in_own_blocks
from nearkin.search.backends.bits import Bits, is_binary
from nearkin.search.execution.threads import read_only
from nearkin.search.metrics import METRICS, Metric

_NARROWEST = 40  # columns; a tree or a scan is as quick for narrower rows


def may_count_mismatches(X: np.ndarray, metric: Metric) -> bool:
    """Whether the metric and the first rows allow it."""
    is_plain = metric.transform is None and metric.norm in (SQUARES, ABSOLUTES)
    return is_plain and _NARROWEST <= X.shape[1] <= WIDEST and is_binary(X[:8])


class ZerosAndOnes(Backend):
    """Keeps X, which is bytes. Queries with other values go to an `index` that is built when they come."""

    name = "bits"

    def __init__(self, X: np.ndarray, metric: Metric, threads: int, index: Callable[[], Backend]) -> None:
        self.data, self.metric, self.row_count, self._build = read_only(X), metric, len(X), index
        self._bits = Bits.of(X, METRICS["hamming"], threads, owned=True)
        self.cost, self.largest_block = self._bits.cost, self._bits.largest_block

    @cached_property
    def _index(self) -> Backend:
        return self._build()

    def candidates(self, Q: np.ndarray, request: Request, capacity: int) -> Candidates:
        if not is_binary(Q):
            return in_own_blocks(self._index, Q, request, capacity)
        metric = self.metric
        assert metric.norm is not None
        with np.errstate(over="ignore"):
            share = (metric.reach(request.radius) * metric.stretch) ** metric.norm.power / Q.shape[1]
        _, rows, offsets, overflowed = self._bits.candidates(Q, request._replace(radius=share), capacity)
        return Candidates(self._measure(self.data, Q, rows, offsets), rows, offsets, overflowed)
