"""How each contender is called. A library is imported only in its contender's own process.

Peers get every advantage. Off the clock, their rows are cast to the type that they search fastest (even where
float32 loses neighbours), and cosine and haversine are reduced to Euclidean. They try several settings, and
need not sort a radius search or remove a row from its own neighbours.

A filter arrives with its queries, so an index that can obey a mask is built off the clock. Every other peer
copies the allowed rows and indexes them, on the clock.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.machine import CORES
from benchmarks.workloads import Workload


class Found(NamedTuple):
    """`rows[i]` are the neighbours of query i. Only nearkin's distances are kept, to be checked."""

    rows: Any
    distances: Any = None
    backend: str | None = None


Search = Callable[[Any], Found]


@dataclass(frozen=True)
class Contender:
    """`fit(workload, **setting)` indexes the workload's rows and returns the function that searches them."""

    package: str
    fit: Callable[..., Search]
    settings: tuple[dict[str, Any], ...] = ({},)
    dtype: type = np.float32
    lacks: tuple[str, ...] = ()
    only: str | None = None  # the one kind of search that it is for
    obeys_masks: bool = False
    by_column: bool = False  # whether it takes sparse rows as CSC
    is_tree: bool = False
    most_columns: float = math.inf

    def can_run(self, workload: Workload) -> bool:
        if workload.metric == "hamming":
            return self.only == "hamming"
        needs = {
            workload.metric,
            "sparse" if sparse.issparse(workload.X) else "dense",
            "nearest" if workload.radius is None else "radius",
            "self-search" if workload.Q is None else "queries",
            "all rows" if workload.where is None else "filter",
        }
        is_suited = needs.isdisjoint(self.lacks) and self.only in {None, *needs}
        return is_suited and workload.X.shape[1] <= self.most_columns

    def prepare(self, workload: Workload) -> Workload:
        """The workload as this contender is handed it."""
        if self.package == "nearkin":
            return workload
        X = _reduced(workload.X, workload.metric).astype(self.dtype, copy=False)
        return Workload(
            X.tocsc() if self.by_column else X,
            _reduced(workload.queries, workload.metric).astype(self.dtype, copy=False),
            "manhattan" if workload.metric == "manhattan" else "euclidean",
            workload.k + (workload.Q is None),
            workload.radius,
            where=workload.where,
        )

    def on_the_clock(self, job: Workload, setting: dict[str, Any]) -> Callable[[Workload], Search]:
        """The part of fitting that is timed."""
        fit = partial(self.fit, **setting)
        if job.where is None:
            return fit
        if not self.obeys_masks:
            return partial(_on_allowed_rows, fit)
        search = fit(job)
        return lambda _: search


def _on_allowed_rows(fit: Callable[[Workload], Search], job: Workload) -> Search:
    allowed = np.flatnonzero(job.where)
    search = fit(replace(job, X=job.X.take(allowed, axis=0), where=None))
    return lambda Q: Found(allowed[search(Q).rows])


def _reduced(X: Any, metric: str) -> Any:
    """Unit vectors, whose Euclidean distances have the order of the cosine or haversine ones."""
    if metric == "cosine":
        from sklearn.preprocessing import normalize

        return normalize(X)
    if metric == "haversine":
        north, east = X.T
        return np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    return X


@dataclass(frozen=True)
class _Ragged:
    offsets: np.ndarray
    rows: np.ndarray

    def __getitem__(self, query: int) -> np.ndarray:
        return self.rows[self.offsets[query] : self.offsets[query + 1]]


def _estimator(kind: type, job: Workload, **options: Any) -> Callable[[Any], tuple[Any, Any]]:
    model = kind(n_neighbors=job.k, metric=job.metric, **options).fit(job.X)
    return model.kneighbors if job.radius is None else lambda Q: model.radius_neighbors(Q, job.radius)


def _nearkin(job: Workload) -> Search:
    from nearkin import NearestNeighbors, knn

    if job.where is not None:
        return _nearkin_index(job, "auto")
    if job.one_off:
        packed = job.metric == "hamming"
        return lambda Q: Found(*reversed(knn(job.X, Q, job.k, metric=job.metric, packed=packed)))
    search = _estimator(NearestNeighbors, job)
    return lambda Q: Found(*reversed(search(Q)))


def _nearkin_index(job: Workload, backend: str) -> Search:
    from nearkin import Index

    index = Index(job.X, job.metric, packed=job.metric == "hamming", backend=backend, usual_k=job.k)

    def search(Q: Any) -> Found:
        if job.radius is None:
            distances, rows = index.query(Q, job.k, where=job.where)
        else:
            distances, rows = index.query_radius(Q, job.radius)
        return Found(rows, distances, index.backend)

    return search


def _sklearn(job: Workload, **options: Any) -> Search:
    from sklearn.neighbors import NearestNeighbors

    search = _estimator(NearestNeighbors, job, n_jobs=CORES, **options)
    return lambda Q: Found(search(Q)[1])


def _intelex(job: Workload) -> Search:
    from sklearnex.neighbors import NearestNeighbors

    search = _estimator(NearestNeighbors, job, algorithm="brute", n_jobs=CORES)
    return lambda Q: Found(search(Q)[1])


def _faiss(job: Workload, query_block: int = 4096, blas: bool = True) -> Search:
    import faiss

    faiss.cvar.distance_compute_blas_threshold = 0 if blas else 2**31 - 1
    faiss.cvar.distance_compute_blas_query_bs = query_block
    metric = faiss.METRIC_L1 if job.metric == "manhattan" else faiss.METRIC_L2
    if job.radius is None:  # unlike an index, this copies no rows
        return lambda Q: Found(faiss.knn(Q, job.X, job.k, metric)[1])
    index = faiss.IndexFlat(job.X.shape[1], metric)
    index.add(job.X)

    def search(Q: Any) -> Found:
        offsets, _, rows = index.range_search(Q, job.radius ** _power(job))
        return Found(_Ragged(offsets, rows))

    return search


def _faiss_selector(job: Workload, selector: str) -> Search:
    import faiss

    index = faiss.IndexFlat(job.X.shape[1], faiss.METRIC_L1 if job.metric == "manhattan" else faiss.METRIC_L2)
    index.add(job.X)

    def search(Q: Any) -> Found:
        if selector == "bitmap":
            allowed = faiss.IDSelectorBitmap(np.packbits(job.where, bitorder="little"))
        else:
            allowed = faiss.IDSelectorArray(np.flatnonzero(job.where))
        return Found(index.search(Q, job.k, params=faiss.SearchParameters(sel=allowed))[1])

    return search


def _faiss_hamming(job: Workload, variant: str) -> Search:
    import faiss

    return lambda Q: Found(faiss.knn_hamming(Q, job.X, job.k, variant)[1])


def _pykdtree(job: Workload, leaf: int) -> Search:
    from pykdtree.kdtree import KDTree

    tree = KDTree(job.X, leafsize=leaf)
    return lambda Q: Found(tree.query(Q, job.k, sqr_dists=True)[1])


def _napf(job: Workload, leaf: int) -> Search:
    from napf import KDT

    tree = KDT(job.X, metric=_power(job), leaf_size=leaf, nthread=CORES)
    if job.radius is None:
        return lambda Q: Found(tree.knn_search(Q, job.k)[1])
    return lambda Q: Found(tree.radius_search(Q, job.radius ** _power(job), return_sorted=False)[0])


def _ckdtree(job: Workload, leaf: int) -> Search:
    from scipy.spatial import cKDTree

    tree = cKDTree(job.X, leafsize=leaf, balanced_tree=False)
    if job.radius is None:
        return lambda Q: Found(tree.query(Q, job.k, p=_power(job), workers=CORES)[1])
    return lambda Q: Found(
        tree.query_ball_point(Q, job.radius, p=_power(job), workers=CORES, return_sorted=False)
    )


def _sparse_dot_topn(job: Workload) -> Search:
    from sparse_dot_topn import sp_matmul_topn

    columns = job.X.T.tocsr()

    def search(Q: Any) -> Found:
        best = sp_matmul_topn(Q, columns, top_n=job.k, sort=True, n_threads=CORES)
        return Found(_Ragged(best.indptr, best.indices))

    return search


def _implicit(job: Workload) -> Search:
    from implicit.nearest_neighbours import all_pairs_knn

    def search(_: Any) -> Found:
        best = all_pairs_knn(job.X.T, job.k, num_threads=CORES, show_progress=False)
        return Found(best.col.reshape(-1, job.k))

    return search


def _power(job: Workload) -> int:
    return 1 if job.metric == "manhattan" else 2


def _each(name: str, *values: Any) -> tuple[dict[str, Any], ...]:
    return tuple({name: value} for value in values)


_tree = partial(Contender, settings=_each("leaf", 32, 16, 64), lacks=("sparse",), is_tree=True)
_sparse_cosine = partial(Contender, lacks=("dense", "radius", "euclidean", "manhattan"))
_of_faiss = partial(Contender, "faiss-cpu", lacks=("sparse",))
PEERS = {
    "faiss": _of_faiss(_faiss, (*_each("query_block", 4096, 512), {"blas": False})),
    "faiss-selector": _of_faiss(
        _faiss_selector, _each("selector", "array", "bitmap"), only="filter", obeys_masks=True
    ),
    "faiss-hamming": _of_faiss(_faiss_hamming, _each("variant", "hc", "mc"), np.uint8, only="hamming"),
    "intelex": Contender("scikit-learn-intelex", _intelex, lacks=("sparse", "radius")),
    "sparse_dot_topn": _sparse_cosine("sparse-dot-topn", _sparse_dot_topn),
    "implicit": _sparse_cosine("implicit", _implicit, dtype=np.float64, only="self-search", by_column=True),
    "sklearn-brute": Contender("scikit-learn", _sklearn, _each("algorithm", "brute"), np.float64),
    "pykdtree": _tree("pykdtree", _pykdtree, lacks=("sparse", "radius", "manhattan"), most_columns=127),
    "napf": _tree("napf", _napf),
    "cKDTree": _tree("scipy", _ckdtree, dtype=np.float64),
    "sklearn-tree": _tree("scikit-learn", _sklearn, settings=_each("algorithm", "kd_tree"), dtype=np.float64),
}
CONTENDERS = PEERS | {
    "nearkin": Contender("nearkin", _nearkin, obeys_masks=True),
    "Index": Contender("nearkin", _nearkin_index, _each("backend", "auto", "tree", "scan"), obeys_masks=True),
}
