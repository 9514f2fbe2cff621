"""An index whose rows stay on the workers."""

from collections.abc import Callable, Iterator
from itertools import accumulate, repeat
from math import ceil
from typing import Any

import dask
import numpy as np
from dask.task_spec import TaskRef
from dask.utils import parse_bytes
from scipy import sparse

from nearkin.cluster.index.columns import check_columns, column_count
from nearkin.cluster.index.merge import SearchResult, merge, stack
from nearkin.cluster.index.replicated import aligned_exclusions
from nearkin.cluster.index.shard import Groups, Queries, Shard
from nearkin.cluster.tasks.blocks import Blocks, Graph
from nearkin.cluster.tasks.outputs import RAGGED_META, answers, table_meta
from nearkin.cluster.tasks.workers import is_held, register_placement, thread_total
from nearkin.dispatch import is_dask
from nearkin.search import checks, filters
from nearkin.search.execution.batches import Progress
from nearkin.search.execution.block import in_row_order
from nearkin.search.index import Index
from nearkin.search.metrics import Metric, find_metric
from nearkin.search.neighbors import Neighbors

# These size the blocks of queries that do not come in Dask chunks.
_BLOCK_NEIGHBORS = 2**21  # the most that one block should find
_NEIGHBORS_IN_A_RADIUS = 128  # a guess at the neighbours of one radius query
_FEWEST_QUERIES = 8192  # in a block; with fewer, scheduling costs more than searching

_CHAINS_PER_THREAD = 4  # chains of tasks that should be ready for each thread, so that none idles


class ShardedIndex(Index):
    """The `Index` of a Dask array or frame. Its answers equal those of a local one, bit for bit.

    Dask queries, and Q=None, get lazy answers from `query`, `query_radius` and `count`; others get NumPy's.
    Each shard is the result of a task, so Dask rebuilds one that is lost.

    Parameters
    ----------
    X, metric, metric_params, packed, backend, usual_k, expected_queries
        As in `Index`.
    n_jobs : int, optional
        Unused: the cluster has the threads.
    payload : Blocks, optional
        A row of numbers for each row of X, which `search` returns with each neighbour.
    """

    sharded = True

    def __init__(
        self,
        X: Any,
        metric: str | Callable[..., float] = "euclidean",
        *,
        metric_params: dict[str, Any] | None = None,
        packed: bool = False,
        backend: str = "auto",
        usual_k: int = 10,
        expected_queries: int | None = None,
        n_jobs: int | None = None,
        payload: Blocks | None = None,
    ) -> None:
        self._metric_record = find_metric(metric, metric_params or {}, packed)
        _check_shardable(self._metric_record, metric_params or {})
        width, rows = column_count(X, "X"), Blocks.of(X).with_sizes()
        self._total_shape = (sum(rows.sizes), width)
        if 0 in self.shape:
            raise ValueError(f"X has no {'rows' if width else 'columns'}: its shape is {self.shape}.")
        self._given_metric = metric if callable(metric) else self._metric_record.name
        self._feature_names = checks.column_names(X)
        self._on_cluster = register_placement()
        rows = rows.rechunk(_shard_sizes(rows.sizes, width * getattr(X, "itemsize", 8)))
        settings = {
            "metric": metric,
            "metric_params": metric_params,
            "packed": packed,
            "backend": backend,
            "usual_k": usual_k,
            "expected_queries": checks.check_expected(expected_queries),  # Each shard gets every query.
        }
        self._persisted = _index_shards(rows, rows.align(payload, "y"), settings).persist()
        del rows  # or the workers would hold what was read beside the shards
        self._backends = sorted(set(self._shards.map(Shard.backend).compute()))

    @property
    def shape(self) -> tuple[int, int]:
        return self._total_shape

    @property
    def metric(self) -> str | Callable[..., float]:
        return self._given_metric

    @property
    def feature_names(self) -> list[Any] | None:
        return None if self._feature_names is None else list(self._feature_names)

    @property
    def backend(self) -> str:
        """The back ends that the shards chose, joined by "+"."""
        return "+".join(self._backends)

    @property
    def shard_sizes(self) -> tuple[int, ...]:
        """The number of rows in each shard."""
        return self._persisted.sizes

    @property
    def data(self) -> Any:
        """The training rows, as a Dask array of floats."""
        return answers(self._shards.map(Shard.rows), _dense, meta=np.empty((0, self.shape[1])), lazy=True)

    def query(
        self,
        Q: Any = None,
        k: int = 10,
        *,
        where: Any = None,
        exclude: Any = None,
        radius: Any = None,
        progress: Progress = None,
    ) -> Any:
        checks.check_no_progress(progress)
        found, lazy = self.search(Q, k, radius, where=where, exclude=exclude), Q is None or is_dask(Q)
        return answers(
            found, SearchResult.padded_table, k, len(self), radius is not None, meta=table_meta(k), lazy=lazy
        )

    def query_radius(self, Q: Any, radius: Any, *, where: Any = None) -> Any:
        found = self.search(Q, None, radius, where=where)
        return answers(found, SearchResult.ragged, meta=RAGGED_META, lazy=Q is None or is_dask(Q))

    def count(self, Q: Any, radius: Any, *, where: Any = None) -> Any:
        found = self.search(Q, None, radius, where=where)
        return answers(found, _counts, meta=np.empty(0, np.int64), lazy=Q is None or is_dask(Q))

    def pairs(self, radius: float) -> np.ndarray:
        checks.check_one_radius(radius)
        found = self.within(None, radius, by_row=True)
        owners = np.arange(len(found)).repeat(found.counts)
        return np.column_stack([owners, found.rows])[owners < found.rows]

    def nearest(
        self,
        Q: Any,
        k: int,
        *,
        groups: Any = None,
        skip: Any = None,
        radius: Any = None,
        where: Any = None,
        exclude: Any = None,
        keep_nan: bool = False,
        progress: Progress = None,
    ) -> Neighbors:
        checks.check_no_progress(progress)
        found = stack(*self.search(Q, k, radius, groups, skip, where, exclude).compute()).neighbors
        if radius is not None and not keep_nan:
            return found.within_radius(k, len(self))
        return found if where is None and exclude is None else found.padded(k, len(self))

    def within(
        self,
        Q: Any,
        radius: Any,
        *,
        groups: Any = None,
        skip: Any = None,
        where: Any = None,
        by_row: bool = False,
    ) -> Neighbors:
        found = Neighbors.concatenate(self.within_blocks(Q, radius, groups=groups, skip=skip, where=where))
        return (in_row_order(found) if by_row else found).within_radius(0, self.shape[0])

    def within_blocks(
        self, Q: Any, radius: Any, *, groups: Any = None, skip: Any = None, where: Any = None
    ) -> Iterator[Neighbors]:
        blocks = self.search(Q, None, radius, groups, skip, where).compute()
        return (found.neighbors.within_radius(0, self.shape[0]) for found in blocks)

    def search(
        self,
        Q: Any,
        k: int | None,
        radius: Any = None,
        groups: Any = None,
        skip: Any = None,
        where: Any = None,
        exclude: Any = None,
    ) -> Blocks:
        """A lazy `SearchResult` for each block of queries: what `nearest` finds, or `within` if k is None."""
        shards, capped = self._shards, k is None or radius is not None
        may_be_short = capped or where is not None or exclude is not None
        k = 0 if k is None else checks.check_k(k, self.shape[0] - (Q is None and not may_be_short), 1)
        rows = self._query_blocks(Q, k or _NEIGHBORS_IN_A_RADIUS)
        groups = shards.align(groups, "groups")
        if where is not None and not is_dask(where):
            where = filters.as_mask(where, len(self))
        if Q is None and skip is None:
            skip = shards.map(Shard.row_numbers) if groups is None else groups
        radius = rows.align(radius if capped else np.inf, "radius")
        if not isinstance(radius, Blocks):
            checks.as_radius(radius, 1, self._metric_record)
        barred = aligned_exclusions(rows, exclude, len(self))
        queries = rows.map(_as_queries, radius, rows.align(skip, "skip"), barred)
        own_groups = None if groups is None else groups.map(Groups.of)
        found = _search_shards(shards, own_groups, shards.align(where, "where"), queries, k)
        return found if may_be_short or skip is None else found.map(_check_enough, k)

    @property
    def _shards(self) -> Blocks:
        if not is_held(self._persisted):
            raise RuntimeError(
                "The training rows were in shards on a Dask cluster, whose client has since been restarted "
                "or closed. Fit again, or build the Index again."
            )
        return self._persisted

    def _query_blocks(self, Q: Any, neighbors: int) -> Blocks:
        if is_dask(Q):
            check_columns(self, Q, column_count(Q, "Q"))
            return Blocks.of(Q)
        rows = self._shards.map(Shard.rows) if Q is None else Blocks.of(self._local_queries(Q))
        busy = max(sum(rows.sizes) / (_CHAINS_PER_THREAD * thread_total()), _FEWEST_QUERIES)
        most = min(busy, ceil(_BLOCK_NEIGHBORS / neighbors))
        return rows.rechunk([part for size in rows.sizes for part in _split(size, max(ceil(size / most), 1))])

    def _local_queries(self, Q: Any) -> Any:
        rows = checks.as_rows(Q, "Q", self._metric_record, 1)
        check_columns(self, Q, rows.shape[1])
        return rows

    def with_rows(self, X: Any) -> Index:
        raise ValueError("Rows cannot be added to an index in shards. Build it again from all the rows.")

    def save(self, path: Any) -> None:
        raise ValueError(
            "An index in shards lives on its cluster, and cannot be saved. Save its rows instead."
        )

    def __getstate__(self) -> Any:
        if self._on_cluster:
            raise TypeError("An index in shards lives on its cluster, and cannot be pickled. Fit it again.")
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def _search_shards(
    shards: Blocks, groups: Blocks | None, where: Blocks | None, queries: Blocks, k: int
) -> Blocks:
    """Send each block of queries to every shard.

    In a k search a block visits shards in turn, and its k-th distances so far prune the next. Blocks start at
    different shards, and if they are too few to keep every thread busy, each divides the shards among
    several chains of tasks. A radius never tightens, so there each shard is a chain of its own.
    """
    graph, none = Graph(*filter(None, [shards, queries, groups, where])), [None] * len(shards.keys)
    sources = list(zip(shards.refs, *(each.refs if each else none for each in (groups, where)), strict=True))
    chains = ceil(_CHAINS_PER_THREAD * thread_total() / len(queries.keys)) if k else len(sources)
    chains = min(chains, len(sources))

    def add_chain(chain: list, block: TaskRef) -> TaskRef:
        so_far: Any = None
        for source in chain:
            so_far = graph.add(Shard.search, *source, block, k, so_far)
        return so_far

    results = []
    for number, block in enumerate(queries.refs):
        first = number * len(sources) // len(queries.keys)
        order = sources[first:] + sources[:first]
        results.append(graph.reduce(merge, [add_chain(order[at::chains], block) for at in range(chains)], k))
    return graph.blocks(results, queries.sizes)


def _index_shards(rows: Blocks, payload: Blocks | None, settings: dict[str, Any]) -> Blocks:
    graph = Graph(rows, *([payload] if payload else []))
    parts = zip(
        rows.refs, payload.refs if payload else repeat(None), accumulate(rows.sizes, initial=0), strict=False
    )
    return graph.blocks([graph.add(Shard, *part, settings) for part in parts], rows.sizes)


def _shard_sizes(chunks: tuple[int, ...], row_bytes: int) -> list[int]:
    """Every query pays for every shard, so small chunks are joined, and divided evenly among the threads."""
    chunks, threads = tuple(filter(None, chunks)), thread_total()
    largest = parse_bytes(dask.config.get("array.chunk-size")) / 2  # indexing needs room for copies
    count = threads * ceil(sum(chunks) * row_bytes / largest / threads)
    return _split(sum(chunks), count) if 2 * count <= len(chunks) else list(chunks)


def _split(total: int, count: int) -> list[int]:
    return [total // count + (part < total % count) for part in range(count)]


def _check_shardable(metric: Metric, parameters: dict[str, Any]) -> None:
    if metric.formula is None and metric.function is None:
        raise ValueError(f"Metric {metric.name!r} does not work on a Dask collection. Compute it first.")
    if not metric.is_pairwise(parameters):
        raise ValueError(
            f"On a Dask collection, metric {metric.name!r} needs metric_params={{'V': ...}}: the variances "
            "or covariance of all the rows, which no shard knows."
        )


def _counts(found: SearchResult) -> np.ndarray:
    return found.neighbors.counts


def _dense(rows: Any) -> np.ndarray:
    return rows.toarray() if sparse.issparse(rows) else rows


def _as_queries(rows: Any, radius: Any, skip: Any, exclude: Any) -> Queries:
    return Queries(rows, radius, None if skip is None else np.resize(skip, rows.shape[0]), exclude)


def _check_enough(found: SearchResult, k: int) -> SearchResult:
    checks.check_k(k, int(found.neighbors.counts.min(initial=k)), 1)
    return found
