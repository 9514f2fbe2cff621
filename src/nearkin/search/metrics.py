"""One record for each metric. The search itself never branches on a metric's name."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
from scipy import sparse

from nearkin.kernels.metrics import booleans, distances
from nearkin.kernels.metrics.norms import ABSOLUTES, MAXIMUM, MISMATCHES, RATIOS, SQUARES, Norm
from nearkin.search import covariance
from nearkin.search.execution.copying import widened
from nearkin.search.execution.threads import read_only
from nearkin.search.transforms import Directions, Globe, Lifted, Linear, Transform

# The names and aliases of the records at the end of this file, for type checkers.
MetricName = Literal[
    "braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "cosine", "dice", "dot", "euclidean",
    "hamming", "haversine", "infinity", "inner_product", "jaccard", "l1", "l2", "mahalanobis", "manhattan",
    "minkowski", "nan_euclidean", "p", "precomputed", "rogerstanimoto", "russellrao", "seuclidean",
    "sokalmichener", "sokalsneath", "sqeuclidean", "tanimoto", "yule",
]  # fmt: skip

_ROUNDING = 1 + 2.0**-18  # the least stretch, which covers the rounding of a formula
_LARGEST_DISTANCE, _SMALLEST_DISTANCE = 1e307, 1e-300
_LARGEST_LONGITUDE = 8 * np.pi  # A path may go round the globe a few times; more than that shows degrees.


@dataclass(frozen=True, eq=False)
class Metric:
    """How to compute a distance, what input it accepts, and how a tree or a scan can filter for it.

    A name and a formula are enough: such a metric is searched exhaustively. A tree or a scan also needs a
    `norm` that, between rows mapped by the `transform`, orders them as the formula does, to within a factor
    of `stretch`.
    """

    name: str
    formula: Callable[..., float] | None = None  # from `kernels.metrics.distances`
    norm: Norm | None = None
    aliases: tuple[str, ...] = ()
    function: Callable[..., float] | None = None  # the user's own, in place of a formula

    # Bits.
    ratio: Callable[..., Any] | None = None  # from `kernels.metrics.booleans`, if it can compare bits
    packed: bool = False  # whether each value of a row is eight bits

    # Parameters. `configure(record, X, **metric_params)` returns the record for the training rows X.
    keywords: tuple[str, ...] = ()  # that `metric_params` may hold
    configure: Callable[..., Metric] | None = None
    parameters: tuple = ()  # the formula's last argument, which `configure` sets

    # Filtering.
    transform: Transform | None = None
    stretch: float = _ROUNDING
    reach: Callable[[np.ndarray], np.ndarray] = np.asarray  # turns a radius into a distance under the norm

    # Input and output.
    may_be_negative: bool = False  # Votes, densities and models refuse such a metric.
    sparse: bool = False  # whether it takes sparse rows
    allows_nan: bool = False
    largest_value: float = 1e300  # Beyond this, a distance could overflow.
    least_scale: float = 0.0  # If all values of a table are below this, its distances underflow.
    check: Callable[[Any], None] | None = None  # raises for any other rows that it cannot take

    # What `nearkin.fit` needs to know.
    scalable: bool = False  # Columns may be rescaled: not places, booleans or values that must be equal.
    gap_power: float = 2.0  # `explain` splits a distance among the columns by this power of their gaps.

    def mapped(self, rows: np.ndarray, *, are_queries: bool = False) -> np.ndarray:
        """The rows as the filter sees them."""
        if self.transform is None:
            return widened(rows)
        return (self.transform.map_queries if are_queries else self.transform.map)(read_only(widened(rows)))

    def is_pairwise(self, parameters: dict[str, Any]) -> bool:
        """Whether, with these `metric_params`, a distance depends on its two rows alone."""
        is_estimated = "V" in self.keywords and all(value is None for value in parameters.values())
        return not is_estimated and (self.formula or self.function) is not None

    def reach_from(self, queries: Any, radius: np.ndarray) -> np.ndarray:
        """The distance under the norm that covers each query's radius."""
        return self.reach(self.transform.scale_radius(radius, queries) if self.transform else radius)


def find_metric(
    metric: str | Callable[..., float], parameters: dict[str, Any], packed: bool = False
) -> Metric:
    """The record for a name or a function, before it has seen the training rows."""
    if packed:
        if not (record := find_metric(metric, parameters)).ratio:
            raise ValueError(f"Packed bits need hamming, jaccard or another boolean metric, not {metric!r}.")
        return replace(record, packed=True, check=_check_bytes, sparse=False)
    if isinstance(metric, str) and metric == "pyfunc" and callable(parameters.get("func")):
        return find_metric(parameters["func"], {key: parameters[key] for key in parameters if key != "func"})
    if callable(metric):
        function, allows_nan = partial(metric, **parameters), getattr(metric, "allows_nan", False)
        return Metric("pyfunc", sparse=True, allows_nan=allows_nan, function=function)
    if not isinstance(metric, str) or metric not in METRICS:
        raise ValueError(
            f"Unknown metric {metric!r}. Use a function or one of: {', '.join(sorted(METRICS))}."
        )
    record = METRICS[metric]
    if unknown := sorted(set(parameters) - set(record.keywords)):
        known = " and ".join(record.keywords) or "none"
        raise ValueError(f"Metric {metric!r} has no parameter {unknown[0]!r}; it takes {known}.")
    return record


def _minkowski(metric: Metric, X: Any, p: float = 2, w: Any = None) -> Metric:
    if not isinstance(p, Real) or not p > 0:
        raise ValueError(f"p must be greater than 0, got {p!r}.")
    plain = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}.get(p)
    if w is None and plain:
        return METRICS[plain]
    if sparse.issparse(X):
        return replace(metric, sparse=False)  # which the index then refuses
    p, width = float(p), X.shape[1]
    w = np.ones(width) if w is None else _numbers("w", w, (width,))
    if (w < 0).any():
        raise ValueError("w cannot contain negative weights.")
    if p == np.inf:
        return _weighted(metric, X, (w > 0) * 1.0, p)
    counted = w[w > w.max() * 1e-16]  # Any lighter weight is lost in the sum.
    if len(counted) and np.abs(np.log10([*counted, len(counted)])).max() > 300 * p and p < 1:
        raise ValueError(
            f"With p={p:g}, distances would overflow or underflow: the number of columns and each weight, to "
            "the power 1/p, must lie between the limits 1e-300 and 1e300. Use a larger p, or weights near 1."
        )
    return _weighted(metric, X, w ** (1 / p), p)


def _seuclidean(metric: Metric, X: Any, V: Any = None) -> Metric:
    if V is None:
        return _weighted(metric, X, covariance.inverse_deviations(X), 2.0)
    V = _numbers("V", V, (X.shape[1],))
    if (V <= 0).any():
        raise ValueError(f"V holds variances, which must be above 0, but V[{V.argmin()}] is {V.min()}.")
    return _weighted(metric, X, 1 / np.sqrt(V), 2.0)


def _weighted(metric: Metric, X: Any, factors: np.ndarray, p: float) -> Metric:
    """The record for the p-norm of the differences times `factors`.

    The p-norm is within a factor of width ** |1/p − 1/r| of the r-norm, so it is filtered by the closest of
    r = 1, 2 and ∞. Below p = 0.5, that factor is too large to rule rows out.
    """
    metric = replace(metric, parameters=distances.MinkowskiParameters(factors, p), sparse=False)
    metric = _with_value_limits(metric, factors, p)
    if p < 0.5:
        return metric
    gap, _, norm = min(
        (abs(1 / p - 1 / r), r, n) for r, n in ((1, ABSOLUTES), (2, SQUARES), (np.inf, MAXIMUM))
    )
    metric = replace(metric, norm=norm, stretch=X.shape[1] ** gap * _ROUNDING)
    return metric if (factors == 1).all() else _with_transform(metric, Linear(X, factors))


def _mahalanobis(metric: Metric, X: Any, V: Any = None, VI: Any = None) -> Metric:
    shape, negative_rows = (X.shape[1], X.shape[1]), 0
    if VI is not None:
        factors, negative_rows = covariance.root(_numbers("VI", VI, shape))
    elif V is not None:
        factors = covariance.inverse_root(_numbers("V", V, shape))
    else:
        factors = covariance.whitening(X)
    parameters = distances.MahalanobisParameters(factors.ravel(), negative_rows)
    metric = _with_value_limits(replace(metric, parameters=parameters), parameters.factors, 1.0)
    # An indefinite matrix gives no norm, so nothing can filter for it.
    return metric if negative_rows else _with_transform(replace(metric, norm=SQUARES), Linear(X, factors))


def _with_value_limits(metric: Metric, factors: np.ndarray, p: float) -> Metric:
    """Accept only values for which the p-norm of differences times `factors` fits in a float64."""
    factor = float(np.abs(factors).max())
    if not factor:
        return metric
    terms = float(((np.abs(factors) / factor) ** p).sum())
    largest = min(metric.largest_value, _LARGEST_DISTANCE / factor / terms ** (1 / p))
    return replace(
        metric, largest_value=largest, least_scale=_SMALLEST_DISTANCE / factor if factor < 1 else 0.0
    )


def _with_transform(metric: Metric, transform: Linear) -> Metric:
    """Filter through the transform, or not at all if the mapped rows would overflow."""
    return replace(metric, norm=None) if transform.overflows else replace(metric, transform=transform)


def _numbers(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(values, dtype=np.float64)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape} to match the columns, got {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def _angular(metric: Metric, X: Any, *, centred: bool = False) -> Metric:
    return replace(metric, transform=Directions.of(X, centred))


def _inner_product(metric: Metric, X: Any) -> Metric:
    return replace(metric, transform=Lifted.of(X))


def _lifted_chord(radius: np.ndarray) -> np.ndarray:
    """The Euclidean distance between unit vectors whose inner product is −radius."""
    return np.sqrt(2 * np.maximum(1 + radius, 0))


def _hamming(metric: Metric, X: Any) -> Metric:
    """The norm counts the columns that differ, and the distance is their fraction."""
    return replace(metric, reach=partial(np.multiply, X.shape[1]))


def _cosine_chord(radius: np.ndarray) -> np.ndarray:
    """The Euclidean distance between unit vectors at this cosine distance."""
    return np.sqrt(2 * radius)


def _arc_chord(radius: np.ndarray) -> np.ndarray:
    """The Euclidean distance between points of the unit sphere that are this many radians apart."""
    return 2 * np.sin(np.minimum(radius, np.pi) / 2)


def _check_radians(X: np.ndarray) -> None:
    if X.shape[1] != 2:
        raise ValueError(
            f"Haversine distance only valid in 2 dimensions (latitude, longitude), got {X.shape[1]}."
        )
    for values, name, limit in zip(
        X.T, ("latitude", "longitude"), (np.pi / 2, _LARGEST_LONGITUDE), strict=True
    ):
        if (worst := np.abs(values, dtype=np.float64).max(initial=0)) > limit + 1e-6:
            raise ValueError(
                f"haversine takes latitude first, then longitude, in radians, but found a {name} of size "
                f"{worst:g}. Convert degrees with numpy.radians."
            )


def _check_bytes(X: np.ndarray) -> None:
    if X.dtype != np.uint8:
        raise ValueError(f"Packed bits must be uint8, as numpy.packbits gives them, not {X.dtype.name}.")


def _check_not_negative(X: Any) -> None:
    values = X.data if sparse.issparse(X) else X
    if values.size and values.min() < 0:
        raise ValueError("Negative values in data passed to precomputed distance matrix.")


def _square(metric: Metric, X: Any) -> Metric:
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"Precomputed matrix must be square. Input is a {X.shape[0]}x{X.shape[1]} matrix.")
    return metric


def _boolean(name: str, ratio: Callable[..., Any], *aliases: str) -> Metric:
    return Metric(name, booleans.formula_of(ratio), aliases=aliases, ratio=ratio, sparse=True)


_scalable = partial(Metric, scalable=True)
_ALL = (
    _scalable("euclidean", distances.euclidean, SQUARES, ("l2",), sparse=True),
    _scalable(
        "sqeuclidean",
        distances.sqeuclidean,
        SQUARES,
        sparse=True,
        reach=np.sqrt,
        largest_value=1e150,
        least_scale=1e-150,
    ),
    _scalable("manhattan", distances.manhattan, ABSOLUTES, ("l1", "cityblock"), sparse=True, gap_power=1.0),
    _scalable("chebyshev", distances.chebyshev, MAXIMUM, ("infinity",), gap_power=np.inf),
    _scalable(
        "minkowski",
        distances.minkowski,
        aliases=("p",),
        keywords=("p", "w"),
        sparse=True,
        configure=_minkowski,
    ),
    Metric("seuclidean", distances.minkowski, keywords=("V",), configure=_seuclidean),
    Metric("mahalanobis", distances.mahalanobis, keywords=("V", "VI"), configure=_mahalanobis),
    _scalable("cosine", distances.cosine, SQUARES, sparse=True, reach=_cosine_chord, configure=_angular),
    _scalable(
        "correlation",
        distances.correlation,
        SQUARES,
        sparse=True,
        reach=_cosine_chord,
        configure=partial(_angular, centred=True),
    ),
    Metric(
        "inner_product",
        distances.inner_product,
        SQUARES,
        ("dot",),
        configure=_inner_product,
        reach=_lifted_chord,
        may_be_negative=True,
        sparse=True,
        largest_value=1e140,
    ),
    Metric(
        "haversine",
        distances.haversine,
        SQUARES,
        reach=_arc_chord,
        check=_check_radians,
        transform=Globe(),
        least_scale=1e-150,
    ),
    Metric(
        "hamming", distances.hamming, MISMATCHES, ratio=booleans.hamming, configure=_hamming, gap_power=1e-9
    ),
    Metric("canberra", distances.canberra, RATIOS),
    Metric("braycurtis", distances.braycurtis),
    _scalable("nan_euclidean", distances.nan_euclidean, allows_nan=True),
    Metric("precomputed", sparse=True, check=_check_not_negative, configure=_square),
    _boolean("yule", booleans.yule),
    _boolean("jaccard", booleans.jaccard, "tanimoto"),
    _boolean("dice", booleans.dice),
    _boolean("sokalsneath", booleans.sokalsneath),
    _boolean("rogerstanimoto", booleans.rogerstanimoto),
    _boolean("sokalmichener", booleans.rogerstanimoto),
    _boolean("russellrao", booleans.russellrao),
)
METRICS = {name: metric for metric in _ALL for name in (metric.name, *metric.aliases)}
DISTANCES = [name for name, metric in METRICS.items() if not metric.may_be_negative]
