"""One record for each metric."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    name: str
    aliases: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    sparse: bool = False
    boolean: bool = False
    allows_nan: bool = False


_BOOLEAN = ("jaccard", "dice", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule")
_ALL = (
    Metric("euclidean", ("l2",), sparse=True),
    Metric("sqeuclidean", sparse=True),
    Metric("manhattan", ("l1", "cityblock"), sparse=True),
    Metric("chebyshev", ("infinity",)),
    Metric("minkowski", ("p",), ("p", "w"), sparse=True),
    Metric("seuclidean", parameters=("V",)),
    Metric("mahalanobis", parameters=("V", "VI")),
    Metric("cosine", sparse=True),
    Metric("precomputed", sparse=True),
    Metric("nan_euclidean", allows_nan=True),
    *(Metric(name) for name in ("correlation", "haversine", "hamming", "canberra", "braycurtis")),
    *(Metric(name, boolean=True) for name in _BOOLEAN),
)
METRICS = {name: metric for metric in _ALL for name in (metric.name, *metric.aliases)}
