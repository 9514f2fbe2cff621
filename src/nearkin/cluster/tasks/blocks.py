"""Lazy values that each stand for a block of consecutive rows."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from math import isnan, nan
from typing import Any
from uuid import uuid4

import dask.threaded
import numpy as np
from dask.base import DaskMethodsMixin
from dask.task_spec import Task, TaskRef
from dask.utils import funcname
from scipy import sparse

from nearkin.dispatch import is_dask
from nearkin.search.backends.union import joined

_FAN_IN = 8  # results that one task of a reduction combines


class Graph:
    """A task graph under construction, on top of the tasks behind some `Blocks`."""

    def __init__(self, *sources: Blocks) -> None:
        self.tasks = {key: task for source in sources for key, task in source.tasks.items()}
        self._token = uuid4().hex

    def add(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        """Add a call, under the function's name. An argument may refer to another task's result."""
        key = (f"{funcname(function).strip('_')}-{self._token}", len(self.tasks))
        self.tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def reduce(self, function: Callable[..., Any], parts: list[TaskRef], *arguments: Any) -> TaskRef:
        """Combine the parts in order, a few at a time, by `function(*arguments, *few)`."""
        while len(parts) > 1:
            starts = range(0, len(parts), _FAN_IN)
            parts = [self.add(function, *arguments, *parts[start : start + _FAN_IN]) for start in starts]
        return parts[0]

    def blocks(self, results: list[TaskRef], sizes: Sequence[Any]) -> Blocks:
        return Blocks(self.tasks, [result.key for result in results], sizes)


class Blocks(DaskMethodsMixin):
    """A Dask collection of any values. `sizes` holds the rows of each, or NaN where that is not known."""

    def __init__(self, tasks: Any, keys: list, sizes: Sequence[Any]) -> None:
        self.tasks, self.keys, self.sizes = dict(tasks), keys, tuple(sizes)

    @classmethod
    def of(cls, X: Any) -> Blocks:
        """The chunks of a Dask array or the partitions of a frame, as arrays. Other input is one block."""
        if not is_dask(X):
            graph, array = Graph(), _as_array(X)
            return graph.blocks([graph.add(_as_array, array)], array.shape[:1])
        if hasattr(X, "chunks"):
            X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
        parts = np.ravel(X.to_delayed()) if hasattr(X, "chunks") else X.to_delayed()
        sizes = X.chunks[0] if hasattr(X, "chunks") else [nan] * len(parts)
        return cls(parts[0].dask, [part.key for part in parts], sizes).map(_as_array)

    @property
    def refs(self) -> list[TaskRef]:
        return [TaskRef(key) for key in self.keys]

    def map(self, function: Callable[..., Any], *arguments: Any) -> Blocks:
        """`function(block, *arguments)` of each block.

        An argument that is `Blocks` gives each call its matching block, or its only block to every call.
        """
        graph = Graph(self, *(argument for argument in arguments if isinstance(argument, Blocks)))
        columns = [self.refs, *(self._for_each_block(argument) for argument in arguments)]
        return graph.blocks([graph.add(function, *row) for row in zip(*columns, strict=True)], self.sizes)

    def reduce(self, function: Callable[..., Any]) -> Any:
        """Combine the blocks on the workers, by `function(*few)`, and fetch the result."""
        graph = Graph(self)
        return graph.blocks([graph.reduce(function, self.refs)], [nan]).compute()[0]

    def with_sizes(self) -> Blocks:
        """The same blocks with known sizes. If they must be read to be counted, the workers keep them."""
        if not any(map(isnan, self.sizes)):
            return self
        kept = self.persist()
        return Blocks(kept.tasks, kept.keys, kept.map(_count_rows).compute())

    def rechunk(self, sizes: Sequence[int]) -> Blocks:
        """The same rows in blocks of other sizes."""
        graph, refs, results = Graph(self), self.refs, []
        starts, at = [0, *accumulate(self.sizes)], 0
        for start, stop in pairwise([0, *accumulate(sizes)]):
            parts = []
            while start < stop:
                end = min(stop, starts[at + 1])
                if end - start == self.sizes[at] > 0:
                    parts.append(refs[at])
                elif end > start:
                    parts.append(graph.add(_cut, refs[at], start - starts[at], end - starts[at]))
                start, at = end, at + (end == starts[at + 1])
            results.append(graph.add(join, *parts) if parts else graph.add(_cut, refs[0], 0, 0))
        return graph.blocks(results, sizes)

    def align(self, values: Any, name: str) -> Any:
        """Cut `values`, one for each row, into blocks of these sizes. One value or None stays as it is."""
        if not isinstance(values, Blocks):
            if not is_dask(values) and np.ndim(values) == 0:
                return values
            values = Blocks.of(values)
        values, sizes = values.with_sizes(), self.with_sizes().sizes
        if sum(values.sizes) != sum(sizes):
            raise ValueError(f"{name} has {sum(values.sizes):,} values, but there are {sum(sizes):,} rows.")
        return values.rechunk(sizes)

    def _for_each_block(self, argument: Any) -> list:
        each = argument.refs if isinstance(argument, Blocks) else [argument]
        return each * len(self.keys) if len(each) == 1 else each

    __dask_scheduler__ = staticmethod(dask.threaded.get)

    @staticmethod
    def __dask_optimize__(graph: Any, keys: list, **_: Any) -> Any:
        return graph

    def __dask_graph__(self) -> dict:
        return self.tasks

    def __dask_keys__(self) -> list:
        return self.keys

    def __dask_tokenize__(self) -> list:
        return self.keys

    def __dask_postcompute__(self) -> tuple:
        return list, ()

    def __dask_postpersist__(self) -> tuple:
        return Blocks, (self.keys, self.sizes)


def join(*parts: Any) -> Any:
    """Stack arrays, dense or sparse."""
    return parts[0] if len(parts) == 1 else joined(parts)


def _as_array(block: Any) -> Any:
    if sparse.issparse(block):
        return sparse.csr_array(block)
    array = np.asanyarray(block)
    if array.dtype == object and hasattr(block, "isna"):  # pandas has missing values of its own
        return np.where(block.isna(), np.nan, array)
    return array


def _cut(block: Any, start: int, stop: int) -> Any:
    return block[start:stop]


def _count_rows(block: Any) -> int:
    return block.shape[0]
