"""An index whose rows come and go, by id.

Its state is an immutable `Index` of every row added since it was last compacted, with their ids and a mask of
those that are still live. An edit makes a new state, so a query that holds the old one is not disturbed.
"""

import threading
from collections.abc import Callable, Sized
from copy import deepcopy
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from nearkin.dispatch import is_dask
from nearkin.search import checks, filters, segments
from nearkin.search import ids as identifiers
from nearkin.search.backends.union import parts_of
from nearkin.search.execution.batches import Progress
from nearkin.search.execution.threads import thread_count
from nearkin.search.files import container, contents
from nearkin.search.files.container import FilePath, require
from nearkin.search.index import Index
from nearkin.search.metrics import MetricName, find_metric
from nearkin.search.storage import with_version, without_version

_MOST_REMOVED = 1 / 8  # of the rows, before they are dropped for good


class _State(NamedTuple):
    """`ids` and `live` may be longer than the index of `all_rows`. Later states fill in the rest."""

    all_rows: Index | None
    ids: np.ndarray
    live: np.ndarray
    removed: int

    @classmethod
    def of(cls, index: Index | None, ids: np.ndarray) -> Self:
        return cls(index, ids, np.ones(len(ids), bool), 0)

    @property
    def rows(self) -> int:
        return 0 if self.all_rows is None else len(self.all_rows)

    @property
    def live_rows(self) -> np.ndarray:
        return np.flatnonzero(self.live[: self.rows])

    def without(self, rows: list[int]) -> Self:
        if not rows:
            return self
        live = self.live.copy()
        live[rows] = False
        return self._replace(live=live, removed=self.removed + len(rows))

    def extended(self, index: Index, new_ids: np.ndarray) -> Self:
        """The state for an index that has the rows of these ids too."""
        ids, live, start = self.ids, self.live, self.rows
        if len(index) > len(ids):
            spare = len(new_ids) + start // 2
            ids, live = np.append(ids, np.zeros(spare, new_ids.dtype)), np.append(live, np.ones(spare, bool))
        ids[start : len(index)] = new_ids
        return type(self)(index, ids, live, self.removed)

    def compacted(self) -> Self:
        kept = self.live_rows
        if self.all_rows is None or not len(kept):
            return self.of(None, self.ids[:0].copy())
        return self.of(self.all_rows._of_rows(kept if self.removed else slice(None)), self.ids[kept])


class MutableIndex:
    """An exact index in which rows are added, replaced and removed by id.

    It always answers as a new `Index` of the live rows would, in the order in which they were added. So ties
    go to the earlier addition, and a replaced row counts as added anew. Any threads may edit and query at
    once: each edit takes effect whole or not at all, and each query sees one state.

    Parameters
    ----------
    metric, metric_params, packed, usual_k, n_jobs
        As in `Index`. "seuclidean" and "mahalanobis" need their `V` or `VI`, and "precomputed" is refused.

    Examples
    --------
    >>> live = MutableIndex()
    >>> live.add(["fig", "pear", "plum"], [[0], [3], [4]])
    >>> live.remove(["plum"])
    >>> live.query([[5]], k=1)
    (array([[2.]]), array([['pear']], dtype=object))
    """

    __module__ = "nearkin"  # Pickles name this, which stays when files move.

    def __init__(
        self,
        metric: MetricName | Callable[..., float] = "euclidean",
        *,
        metric_params: dict[str, Any] | None = None,
        packed: bool = False,
        usual_k: int = 10,
        n_jobs: int | None = None,
    ) -> None:
        record = find_metric(metric, metric_params or {}, packed)
        if not record.is_pairwise(metric_params or {}):
            advice = " Give it metric_params={'V': ...}." if record.keywords else ""
            raise ValueError(
                f"Metric {record.name!r} depends on all the rows, so they cannot change.{advice}"
            )
        thread_count(n_jobs)
        self._options: dict[str, Any] = {
            "metric": metric,
            "metric_params": (deepcopy if record.formula else dict)(metric_params or {}),
            "packed": bool(packed),
            "backend": "auto",
            "usual_k": checks.check_k(usual_k, checks.MOST_ROWS, 0),
            "n_jobs": n_jobs,
        }
        self._editing = threading.Lock()  # held through an edit, which may build an index
        self._publishing = threading.Lock()  # held while `_state` and `_rows` disagree
        self._publish(_State.of(None, np.empty(0, np.int64)))

    def _publish(self, state: _State) -> None:
        """Put a state with no removed rows in place, with the row number of each id."""
        rows = dict(zip(state.ids[: state.rows].tolist(), range(state.rows), strict=True))
        with self._publishing:
            self._state, self._rows, self._time_lost = state, rows, 0.0

    def __len__(self) -> int:
        state = self._state
        return state.rows - state.removed

    def __contains__(self, id: object) -> bool:
        with self._publishing:
            return id in self._rows

    def __repr__(self) -> str:
        return f"MutableIndex({len(self)} rows, metric={self._options['metric']!r})"

    @property
    def ids(self) -> np.ndarray:
        """The ids of the live rows, in the order of their addition."""
        state = self._state
        return state.ids[state.live_rows]

    def add(self, ids: Any, X: Any) -> None:
        """Add a row of X for each id. A row whose id is already there is replaced.

        Ids are all whole numbers or all strings. X is an array, a frame or a sparse matrix.
        """
        ids = identifiers.as_ids(ids)
        names = ids.tolist()
        if len(set(names)) < len(names):
            values, counts = np.unique(ids, return_counts=True)
            raise ValueError(f"The id {values.tolist()[counts.argmax()]!r} is in this batch more than once.")
        if is_dask(X):
            raise ValueError("A MutableIndex lives in one process. Compute the Dask collection first.")
        if len(ids) != (count := _row_count(X)):
            advice = " For a single row, pass X.reshape(1, -1)." if len(ids) == np.ndim(X) == 1 else ""
            raise ValueError(f"There are {len(ids):,} ids, but X has {count:,} rows.{advice}")
        if not count:
            return
        with self._editing:
            state = self._state
            if state.all_rows is None:
                X = np.asarray(X) if isinstance(X, np.memmap) else X  # so that it is copied
                self._publish(_State.of(Index(X, **self._options), ids))
                return
            identifiers.check_kind(ids, state.ids)
            replaced = [self._rows[name] for name in names if name in self._rows]
            new = state.without(replaced).extended(state.all_rows.with_rows(X), ids)
            self._commit(new, dict(zip(names, range(state.rows, new.rows), strict=True)), set())

    def remove(self, ids: Any) -> None:
        """Remove the rows with these ids. If one is not there, that is a KeyError, and none is removed."""
        names = identifiers.as_ids(ids).tolist()
        with self._editing:
            if absent := [name for name in names if name not in self._rows]:
                raise KeyError(f"The index has no id {absent[0]!r}, so nothing was removed.")
            gone = set(names)
            self._commit(self._state.without([self._rows[name] for name in gone]), {}, gone)

    def _commit(self, state: _State, added: dict[Any, int], gone: set[Any]) -> None:
        if state.removed > _MOST_REMOVED * state.rows:
            self._publish(state.compacted())
            return
        with self._publishing:
            self._state = state
            self._rows |= added
            for name in gone:
                del self._rows[name]

    def compact(self) -> None:
        """Index the live rows afresh, as edits and queries do by themselves whenever that pays."""
        with self._editing:
            self._compact()

    def _compact(self) -> _State:
        state = self._state
        if state.removed:
            self._publish(state.compacted())
        elif state.all_rows is not None and len(parts_of(state.all_rows._backend)) > 1:
            self._state, self._time_lost = state.compacted(), 0.0  # Every row keeps its number.
        return self._state

    def _compact_if_due(self, Q: Any, k: int) -> None:
        """Compact once queries have lost as much time as that takes, unless an edit is under way."""
        index, _, _, removed = self._state
        if index is None or not (removed or len(parts_of(index._backend)) > 1):
            return
        self._time_lost += segments.overhead(index._backend, removed, _row_count(Q), k)
        if self._time_lost > segments.joining_time(index._backend) and self._editing.acquire(blocking=False):
            try:
                self._compact()
            finally:
                self._editing.release()

    def query(
        self,
        Q: Any,
        k: int = 10,
        *,
        where: Any = None,
        exclude: Any = None,
        radius: Any = None,
        progress: Progress = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the k nearest live rows of each query.

        Parameters
        ----------
        Q, k, radius, progress
            As in `Index.query`.
        where : list of ids, optional
            The rows that the queries may see. Ids that are not in the index are ignored.
        exclude : list of lists of ids, optional
            For each query, the rows that it may not see. Here too, unknown ids are ignored.

        Returns
        -------
        distances, ids : ndarray of shape (queries, k)
            A short answer is padded with the distance inf and the id −1, or None among strings.
        """
        if Q is None or is_dask(Q):
            raise ValueError("A MutableIndex takes its queries as an array, a frame or a sparse matrix.")
        self._compact_if_due(Q, checks.check_k(k, checks.MOST_ROWS, 0))
        state, where, exclude = self._resolved(where, exclude)
        checks.check_k(k, state.rows - state.removed, 0)
        assert state.all_rows is not None
        if where is None and state.removed:
            where = state.live[: state.rows]
        distances, rows = state.all_rows.query(
            Q, k, where=where, exclude=exclude, radius=radius, progress=progress
        )
        if where is None and exclude is None and radius is None:
            return distances, state.ids[rows]
        return distances, identifiers.padded(state.ids[: state.rows], rows)

    def _resolved(self, where: Any, exclude: Any) -> tuple[_State, Any, Any]:
        """The present state, with the filters as a mask and as lists of its row numbers."""
        if where is None and exclude is None:
            return self._state, None, None
        named = [("where", where)] if where is not None else []
        if exclude is not None:  # An earlier answer may be passed with its padding.
            named += [("exclude", [id for id in own if id is not None]) for own in filters.as_lists(exclude)]
        lists = [identifiers.as_ids(own, what) for what, own in named]
        with self._publishing:
            state, find = self._state, self._rows.get
            rows = [[row for row in map(find, own.tolist()) if row is not None] for own in lists]
        for (what, _), own in zip(named, lists, strict=True):
            identifiers.check_kind(own, state.ids, what)
        if where is not None:
            where = np.zeros(state.rows, bool)
            where[rows.pop(0)] = True
        return state, where, None if exclude is None else rows

    def save(self, path: FilePath) -> None:
        """Compact the index, and write it to one file, as `Index.save` does."""
        options = contents.plain_options(self._options)
        with self._editing:
            index, ids, _, _ = self._compact()
        content, arrays = ({"options": options, "shape": None}, {}) if index is None else index._contents()
        ids = ids[: 0 if index is None else len(index)]
        container.write(path, content | {"class": "MutableIndex"}, arrays | identifiers.as_arrays(ids))

    @classmethod
    def load(
        cls, path: FilePath, *, mmap: bool = False, verify: bool | None = None, n_jobs: int | None = None
    ) -> Self:
        """Open a file that `save` wrote, as `Index.load` does. Edits never write to it, mapped or not."""
        with container.opened(path, "MutableIndex", mmap, verify) as reader:
            options = reader.content["options"]
            loaded = cls(**{name: options[name] for name in options if name != "backend"}, n_jobs=n_jobs)
            if reader.content["shape"] is not None:
                index = Index._restored(reader, n_jobs)
                loaded._publish(_State.of(index, identifiers.read(reader, len(index))))
                require(len(loaded._rows) == len(index), "an id is there twice")
        return loaded

    def __getstate__(self) -> dict[str, Any]:
        state, options = (
            self._state,
            {name: self._options[name] for name in self._options if name != "backend"},
        )
        kept, index = state.live_rows, state.all_rows
        rows, columns = (None, None) if index is None else (index.data[kept], index.feature_names)
        return with_version({"ids": state.ids[kept].tolist(), "rows": rows, "columns": columns, **options})

    def __setstate__(self, state: dict[str, Any]) -> None:
        options = without_version(state)
        ids, rows, columns = (options.pop(name) for name in ("ids", "rows", "columns"))
        MutableIndex.__init__(self, **options)
        if ids:
            index = Index(rows, **self._options)
            index._columns = columns
            self._publish(_State.of(index, identifiers.as_ids(ids)))


def _row_count(X: Any) -> int:
    """Of a table that is not checked yet. A scalar is refused later."""
    return X.shape[0] if sparse.issparse(X) else len(X) if isinstance(X, Sized) else 1
