"""The index: rows in, exact neighbours out."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from nearkin.dispatch import is_dask, on_dask
from nearkin.kernels.metrics.norms import SQUARES
from nearkin.search import checks, filters, segments
from nearkin.search.backends.base import ALL_ROWS, ANY_DISTANCE, NO_GROUPS, SKIP_NONE, Backend, Request
from nearkin.search.backends.union import joined, parts_of
from nearkin.search.execution.batches import Progress, search_nearest
from nearkin.search.execution.copying import widened
from nearkin.search.execution.counts import count_within, pairs_within
from nearkin.search.execution.radius import search_in_spans, search_ragged, search_within
from nearkin.search.execution.threads import read_only, thread_count
from nearkin.search.files import container, contents
from nearkin.search.files.container import FilePath
from nearkin.search.metrics import MetricName, find_metric
from nearkin.search.neighbors import Neighbors
from nearkin.search.planner.long_batches import for_long_batch
from nearkin.search.planner.plan import TINY_TABLE, checks_as_it_searches, plan
from nearkin.search.storage import with_version, without_version

_QUICK_QUERY = 1e4  # nanoseconds; for one such, even counting the cores would show


class Index:
    """An exact nearest-neighbour index over its own copy of the rows.

    Neighbours come nearer first, then by row number, with the same bits whatever the back end or
    thread count. An index is immutable, and serves many threads at once. It pickles as its rows and options,
    and loading builds it again for the processor at hand.

    Parameters
    ----------
    X : array-like, sparse matrix, or Dask array or frame of shape (rows, columns)
        The training rows. Those of a Dask collection are indexed in shards, which stay on the workers.
        A `numpy.memmap` of mode "r" is not copied, so its file must not change.
        If X and the queries are both frames, they must have the same columns in the same order.
    metric : str or callable, default="euclidean"
        Any of scikit-learn's metric names, "inner_product", or a function of two rows.
    metric_params : dict, optional
        `p` and `w` for minkowski, `V` for seuclidean, `V` or `VI` for mahalanobis, or a function's keywords.
    packed : bool, default=False
        Whether the rows and the queries are bits packed into bytes, as `numpy.packbits(bits, axis=1)` gives.
    backend : {"auto", "tree", "scan", "exhaustive"}, default="auto"
        How to search. "auto" chooses from a sample of the rows.
    usual_k : int, default=10
        The k that this choice is made for. Any other k gives exact answers too.
    expected_queries : int, optional
        How many queries the index will answer in all, if that is known. The choice then weighs the time to
        build against the time to search, and for a handful of queries builds nothing.
    n_jobs : int, optional
        Threads. By default, every core that the process may use, capped by `OMP_NUM_THREADS`.
    """

    __module__ = "nearkin"  # Pickles name this, which stays when files move.
    sharded = False
    _columns: list[Any] | None = None  # of a frame

    def __new__(cls, X: Any = None, *arguments: Any, **options: Any) -> Index:
        return object.__new__(on_dask("index").ShardedIndex if is_dask(X) else cls)

    def __init__(
        self,
        X: Any,
        metric: MetricName | Callable[..., float] = "euclidean",
        *,
        metric_params: dict[str, Any] | None = None,
        packed: bool = False,
        backend: Literal["auto", "tree", "scan", "exhaustive"] = "auto",
        usual_k: int = 10,
        expected_queries: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        options = {
            "metric": metric,
            "metric_params": metric_params or {},
            "packed": bool(packed),
            "backend": backend,
            "usual_k": usual_k,
            "expected_queries": checks.check_expected(expected_queries),
            "n_jobs": n_jobs,
        }
        self._build(X, options, borrowed=False)

    def _build(self, X: Any, options: dict[str, Any], *, borrowed: bool) -> None:
        """X may be `borrowed` if it cannot change while the index lasts."""
        n_jobs, parameters, queries = options["n_jobs"], options["metric_params"], options["expected_queries"]
        threads, record = thread_count(n_jobs), find_metric(options["metric"], parameters, options["packed"])
        k, given = checks.check_k(options["usual_k"], checks.MOST_ROWS, 0), checks.as_table(X, "X", record)
        if 0 in given.shape:
            raise ValueError(
                f"X has no {'columns' if given.shape[0] else 'rows'}: its shape is {given.shape}."
            )
        rows, owned = checks.as_stored(given, X)
        may_wait = borrowed and record.norm is SQUARES and not sparse.issparse(rows)
        if not may_wait:
            checks.check_values(given, "X", record, n_jobs)
        configured = record.configure(record, rows, **parameters) if record.configure else record
        if may_wait and not checks_as_it_searches(rows, configured, k, queries):
            checks.check_values(given, "X", record, n_jobs)
        if sparse.issparse(rows):
            checks.check_sparse(configured)
        if configured.largest_value < record.largest_value:  # its weights narrowed the range
            checks.check_values(rows, "X", configured, n_jobs)
        checks.check_scale(rows, configured, n_jobs)
        options["metric_params"] = (
            deepcopy(parameters) if parameters and configured.formula else dict(parameters)
        )
        built = plan(
            rows,
            configured,
            options["backend"],
            k,
            threads,
            owned=owned or borrowed,
            expected_queries=queries,
        )
        self._adopt(built, rows.shape[1], rows.dtype, checks.column_names(X), options)

    def _adopt(self, backend: Backend, width: int, dtype: Any, columns: Any, options: dict[str, Any]) -> None:
        self._backend, self._metric, self._shape = backend, backend.metric, (backend.row_count, width)
        self._record = find_metric(options["metric"], options["metric_params"], options["packed"])
        self._dtype, self._columns, self._options, self._n_jobs = dtype, columns, options, options["n_jobs"]

    def save(self, path: FilePath) -> None:
        """Write the index to one file, which holds no code. It replaces an older file only once whole."""
        container.write(path, *self._contents())

    def _contents(self) -> tuple[dict[str, Any], dict[str, Any]]:
        plain = {
            "options": contents.plain_options(self._options),
            "columns": contents.plain_names(self._columns),
        }
        content, arrays = contents.describe(self._backend, self._dtype)
        return {"class": "Index", **plain, **content}, arrays

    @classmethod
    def load(
        cls, path: FilePath, *, mmap: bool = False, verify: bool | None = None, n_jobs: int | None = None
    ) -> Index:
        """Open a file that `save` wrote. A damaged one raises a ValueError.

        Parameters
        ----------
        path : str or path
            The file.
        mmap : bool, default=False
            Whether to map the file instead of reading it. That is quick, and processes share its pages.
        verify : bool, optional
            Whether to test the checksums of the rows and their codes too, which reads them all. By default,
            only without `mmap`. The rest of the file is always verified.
        n_jobs : int, optional
            Threads, as in the constructor.
        """
        with container.opened(path, "Index", mmap, verify) as reader:
            return Index._restored(reader, n_jobs)

    @staticmethod
    def _restored(reader: container.Reader, n_jobs: int | None) -> Index:
        options = reader.content["options"] | {"expected_queries": None, "n_jobs": n_jobs}
        rows, backend = contents.restore(reader, thread_count(n_jobs))
        if backend is None:
            index = Index(rows, **options)
        else:
            index = object.__new__(Index)
            index._adopt(backend, rows.shape[1], rows[:1].dtype, None, options)
        index._columns = reader.content["columns"]
        return index

    def __getstate__(self) -> dict[str, Any]:
        return with_version({"rows": self.data, "columns": self._columns, **self._options})

    def __setstate__(self, state: dict[str, Any]) -> None:
        options = without_version(state)
        rows, columns = options.pop("rows"), options.pop("columns")
        Index.__init__(self, rows, **options)
        self._columns = columns

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self._shape

    @property
    def metric(self) -> str | Callable[..., float]:
        """The metric's main name, or the function."""
        return self._options["metric"] if callable(self._options["metric"]) else self._record.name

    @property
    def backend(self) -> str:
        """The back end in use: "tree", "scan", "bits", "sparse" or "exhaustive"."""
        return self._backend.name

    @property
    def data(self) -> Any:
        """The training rows, as a read-only array or a sparse copy."""
        rows = self._backend.data
        return rows.copy() if sparse.issparse(rows) else read_only(rows[:].astype(self._dtype, copy=False))

    @property
    def feature_names(self) -> list[Any] | None:
        """The column names of the training rows, or None if they were not a frame."""
        return None if self._columns is None else list(self._columns)

    def with_n_jobs(self, n_jobs: int | None) -> Index:
        """An index that shares these rows, and searches them on another number of threads."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _n_jobs=n_jobs, _options=self._options | {"n_jobs": n_jobs})
        return twin

    def with_rows(self, X: Any) -> Index:
        """A new index of these rows followed by those of X. It is quick, since it shares what is built."""
        if self._metric.formula is None and self._metric.function is None:
            raise ValueError("Rows cannot be added to precomputed distances.")
        rows, first = self._checked(X, self._n_jobs, "X"), parts_of(self._backend)[0].backend
        if not rows.shape[0]:
            return self
        if first.is_sparse != sparse.issparse(rows):
            rows = rows.toarray() if sparse.issparse(rows) else sparse.csr_array(widened(rows))
        dtype = np.promote_types(self._dtype, checks.storage_type(rows.dtype))
        if not self._record.is_pairwise(self._options["metric_params"]):  # All its distances change.
            index = Index(joined([self.data, rows]), **self._options)
            index._columns = self._columns
            return index
        return self._around(segments.with_rows(self._backend, rows, self._indexed), dtype)

    def _of_rows(self, rows: np.ndarray | slice) -> Index:
        """A new index of some of the rows, built afresh."""
        return self._around(self._indexed(self._backend.data[rows]), self._dtype)

    def _around(self, backend: Backend, dtype: Any) -> Index:
        twin = self.with_n_jobs(self._n_jobs)
        twin._backend, twin._metric = backend, backend.metric
        twin._shape, twin._dtype = (backend.row_count, self._shape[1]), np.dtype(checks.storage_type(dtype))
        return twin

    def _indexed(self, rows: Any) -> Backend:
        """A back end of checked rows that it may keep."""
        record, options, (rows, _) = self._record, self._options, checks.as_stored(rows, None)
        metric = record.configure(record, rows, **options["metric_params"]) if record.configure else record
        is_tiny = rows.shape[0] <= TINY_TABLE
        backend, threads = ("auto", 1) if is_tiny else (options["backend"], thread_count(self._n_jobs))
        return plan(rows, metric, backend, options["usual_k"], threads, owned=True, expected_queries=None)

    def __repr__(self) -> str:
        return f"Index({self.shape[0]} × {self.shape[1]}, metric={self.metric!r}, backend={self.backend!r})"

    def __len__(self) -> int:
        return self.shape[0]

    def query(
        self,
        Q: Any = None,
        k: int = 10,
        *,
        where: Any = None,
        exclude: Any = None,
        radius: Any = None,
        progress: Progress = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the k nearest rows of each query.

        Parameters
        ----------
        Q : array-like or sparse matrix of shape (queries, columns), optional
            By default, each training row against the others. A Dask Q gets lazy Dask arrays.
        k : int, default=10
            How many rows to find.
        where : array-like of bool, of shape (rows,), optional
            The rows that the queries may see.
        exclude : sparse matrix of shape (queries, rows), or a list of row numbers for each query, optional
            The rows that each query may not see: those where the matrix is not 0.
        radius : float or array-like of shape (queries,), optional
            The largest distance to return.
        progress : callable, optional
            Called as `progress(done, total)` after each block of queries, by one thread at a time.

        Returns
        -------
        distances, rows : ndarray of shape (queries, k)
            An answer that `where`, `exclude` or `radius` leaves short is padded with the distance inf and the
            row number `len(index)`.
        """
        if type(Q) is not np.ndarray and is_dask(Q):
            checks.check_no_progress(progress)
            return on_dask("index").query(self, Q, k, where, exclude, radius)
        if where is None and exclude is None and radius is None:
            found = self._nearest(Q, k, None, None, None, None, None, progress)
            return found.distances.reshape(-1, k), found.rows.reshape(-1, k)
        return self.nearest(Q, k, where=where, exclude=exclude, radius=radius, progress=progress).table()

    def query_radius(self, Q: Any, radius: Any, *, where: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Distances and row numbers of the rows at most `radius` away, as one array for each query.

        `radius` is one number, or one for each query. `Q` and `where` are as in `query`.
        """
        if type(Q) is not np.ndarray and is_dask(Q):
            return on_dask("index").query_radius(self, Q, radius, where)
        return self._ragged(Q, radius, ("distances", "rows"), by_row=False, where=where)

    def count(self, Q: Any, radius: Any, *, where: Any = None) -> np.ndarray:
        """How many rows `query_radius` would find for each query. It needs no memory for them."""
        if type(Q) is not np.ndarray and is_dask(Q):
            return on_dask("index").count(self, Q, radius, where)
        return count_within(*self._radius_search(Q, radius, None, None, where))

    def pairs(self, radius: float) -> np.ndarray:
        """The pairs of training rows (i, j), with i < j, that are at most `radius` apart, as sorted rows."""
        checks.check_one_radius(radius)
        return pairs_within(*self._radius_search(None, radius, None, -1, None))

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
        """`query` as `Neighbors`, in which a short answer is not padded, and with groups of rows to skip.

        `groups` gives each training row a number from 0 up (by default its row number), and query i sees no
        row of the group `skip[i]`. With Q=None, each row skips its own group. With `keep_nan`, rows at an
        undefined distance lie within an infinite radius, so that several indexes' answers can be merged.
        """
        found = self._nearest(Q, k, groups, skip, radius, where, exclude, progress)
        if radius is not None and not keep_nan:
            return found.within_radius(k, self._shape[0])
        return found if where is None and exclude is None else found.padded(k, self._shape[0])

    def _nearest(
        self,
        Q: Any,
        k: int,
        groups: Any,
        skip: Any,
        radius: Any,
        where: Any,
        exclude: Any,
        progress: Progress,
    ) -> Neighbors:
        may_be_short = radius is not None or where is not None or exclude is not None
        visible = self._shape[0] - (Q is None and skip is None and not may_be_short)
        radius = (np.inf if may_be_short else ANY_DISTANCE) if radius is None else radius
        Q, request = self._prepare(Q, radius, groups, skip, where, k, visible)
        count = Q.shape[0]
        threads = thread_count(self._n_jobs) if count > 1 or self._backend.cost > _QUICK_QUERY else 1
        backend = (
            self._restricted(request, count)
            if where is not None
            else for_long_batch(self._backend, count, k, threads)
        )
        if exclude is not None:
            barred = filters.as_exclusions(exclude, count, self._shape[0])
            return filters.search_excluding(backend, Q, request, barred, threads, progress)
        found = search_nearest(backend, Q, request, threads, progress)
        if not may_be_short and len(found.rows) < count * k:
            checks.check_k(k, int(found.counts.min()), count)
        return found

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
        """`query_radius` as `Neighbors`, by row number if `by_row`. The rest is as in `nearest`."""
        return search_within(*self._radius_search(Q, radius, groups, skip, where, by_row))

    def within_blocks(
        self, Q: Any, radius: Any, *, groups: Any = None, skip: Any = None, where: Any = None
    ) -> Iterator[Neighbors]:
        """`within` for consecutive blocks of queries, each of bounded size."""
        return search_in_spans(*self._radius_search(Q, radius, groups, skip, where))

    def _ragged(
        self, Q: Any, radius: Any, fields: tuple[str, ...], *, by_row: bool, where: Any = None
    ) -> Any:
        return search_ragged(*self._radius_search(Q, radius, None, None, where, by_row), fields)

    def _radius_search(
        self, Q: Any, radius: Any, groups: Any, skip: Any, where: Any, by_row: bool = False
    ) -> tuple[Backend, Any, Request, int]:
        """The back end, the checked queries, the request and the number of threads."""
        Q, request = self._prepare(Q, radius, groups, skip, where)
        backend = self._backend if where is None else self._restricted(request, Q.shape[0])
        return backend, Q, request._replace(by_row=bool(by_row)), thread_count(self._n_jobs)

    def _restricted(self, request: Request, queries: int) -> Backend:
        return filters.restricted(
            self._backend, request.allowed, queries, request.k, thread_count(self._n_jobs)
        )

    def _checked(self, Q: Any, n_jobs: int | None, what: str = "Q") -> Any:
        rows = checks.as_rows(Q, what, self._metric, n_jobs)
        checks.check_width(rows.shape[1], self._shape[1], what)
        if self._columns is not None:
            checks.check_names(checks.column_names(Q), self._columns)
        return rows

    def _prepare(
        self, Q: Any, radius: Any, groups: Any, skip: Any, where: Any, k: int = 0, visible: int | None = None
    ) -> tuple[Any, Request]:
        """The checked queries and their request. A k search says how many rows are `visible`."""
        rows = self._shape[0]
        groups = NO_GROUPS if groups is None else np.resize(checks.as_groups(groups, "groups", rows), rows)
        if len(groups) and groups.min() < 0:
            raise ValueError(f"groups must be numbered from 0 up, got {groups.min()}.")
        if Q is None:
            Q, unless_given = self._backend.data, groups if len(groups) else None
            Q = Q[:] if rows == 1 else Q  # A single query is not read in blocks.
        else:
            Q, unless_given = self._checked(Q, self._n_jobs), SKIP_NONE
        skip = unless_given if skip is None else checks.as_groups(skip, "skip", Q.shape[0])
        if radius is not ANY_DISTANCE:
            radius = checks.as_radius(radius, Q.shape[0], self._metric)
        allowed = ALL_ROWS if where is None else filters.as_mask(where, rows)
        k = 0 if visible is None else checks.check_k(k, visible, Q.shape[0])
        return Q, Request(k, radius, groups, skip, False, allowed)


def knn(
    X: Any,
    Q: Any = None,
    k: int = 10,
    *,
    metric: MetricName | Callable[..., float] = "euclidean",
    metric_params: dict[str, Any] | None = None,
    packed: bool = False,
    n_jobs: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Find the k nearest rows of X for each query, in one search.

    The answer is that of `Index(X, metric).query(Q, k)`, and the arguments are as there. But X is searched
    where it lies, and an index is built only if there are enough queries to pay for it.

    Returns
    -------
    distances, rows : ndarray of shape (queries, k)
    """
    if is_dask(X) or is_dask(Q):
        return Index(X, metric, metric_params=metric_params, packed=packed, n_jobs=n_jobs).query(Q, k)
    options = {"metric": metric, "metric_params": metric_params or {}, "packed": packed, "n_jobs": n_jobs}
    record = find_metric(metric, metric_params or {}, packed)
    checks.check_names(*map(checks.column_names, (Q, X)))
    X = checks.as_table(X, "X", record)
    Q = None if Q is None else checks.as_table(Q, "Q", record)
    index, queries = object.__new__(Index), (X if Q is None else Q).shape[0]
    index._build(X, options | {"backend": "auto", "usual_k": k, "expected_queries": queries}, borrowed=True)
    return index.query(Q, k)
