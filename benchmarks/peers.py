"""How each contender is called. A library is imported only in its contender's own process.

Peers get every advantage. Off the clock, their rows are cast to the type that they search fastest (even where
float32 loses neighbours), and cosine and haversine are reduced to Euclidean. They try several settings, and
need not sort a radius search or remove a row from its own neighbours.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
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
    is_tree: bool = False
    most_columns: float = math.inf

    def can_run(self, workload: Workload) -> bool:
        needs = {
            workload.metric,
            "sparse" if sparse.issparse(workload.X) else "dense",
            "nearest" if workload.radius is None else "radius",
        }
        return needs.isdisjoint(self.lacks) and workload.X.shape[1] <= self.most_columns

    def prepare(self, workload: Workload) -> Workload:
        """The workload as this contender is handed it."""
        if self.package == "nearkin":
            return workload
        return Workload(
            _reduced(workload.X, workload.metric).astype(self.dtype, copy=False),
            _reduced(workload.queries, workload.metric).astype(self.dtype, copy=False),
            "manhattan" if workload.metric == "manhattan" else "euclidean",
            workload.k + (workload.Q is None),
            workload.radius,
        )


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

    if job.one_off:
        return lambda Q: Found(*reversed(knn(job.X, Q, job.k, metric=job.metric)))
    search = _estimator(NearestNeighbors, job)
    return lambda Q: Found(*reversed(search(Q)))


def _nearkin_index(job: Workload, backend: str) -> Search:
    from nearkin import Index

    index = Index(job.X, job.metric, backend=backend, usual_k=job.k)

    def search(Q: Any) -> Found:
        distances, rows = index.query(Q, job.k) if job.radius is None else index.query_radius(Q, job.radius)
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


def _faiss(job: Workload, query_block: int) -> Search:
    import faiss

    faiss.cvar.distance_compute_blas_threshold = 0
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


def _power(job: Workload) -> int:
    return 1 if job.metric == "manhattan" else 2


def _each(name: str, *values: Any) -> tuple[dict[str, Any], ...]:
    return tuple({name: value} for value in values)


_tree = partial(Contender, settings=_each("leaf", 32, 16, 64), lacks=("sparse",), is_tree=True)
PEERS = {
    "faiss": Contender("faiss-cpu", _faiss, _each("query_block", 4096, 512), lacks=("sparse",)),
    "intelex": Contender("scikit-learn-intelex", _intelex, lacks=("sparse", "radius")),
    "sparse_dot_topn": Contender(
        "sparse-dot-topn", _sparse_dot_topn, lacks=("dense", "radius", "euclidean", "manhattan")
    ),
    "sklearn-brute": Contender("scikit-learn", _sklearn, _each("algorithm", "brute"), np.float64),
    "pykdtree": _tree("pykdtree", _pykdtree, lacks=("sparse", "radius", "manhattan"), most_columns=127),
    "napf": _tree("napf", _napf),
    "cKDTree": _tree("scipy", _ckdtree, dtype=np.float64),
    "sklearn-tree": _tree("scikit-learn", _sklearn, settings=_each("algorithm", "kd_tree"), dtype=np.float64),
}
CONTENDERS = PEERS | {
    "nearkin": Contender("nearkin", _nearkin),
    "Index": Contender("nearkin", _nearkin_index, _each("backend", "auto", "tree", "scan")),
}
