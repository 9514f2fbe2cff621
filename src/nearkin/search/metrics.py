"""One record for each metric. No other file branches on a metric's name."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
from scipy import sparse

from nearkin.kernels.metrics import distances
from nearkin.kernels.metrics.norms import ABSOLUTES, LARGEST, MISMATCHES, RATIOS, SQUARES, Norm
from nearkin.search import covariance
from nearkin.search.execution.threads import read_only
from nearkin.search.views import Directions, Globe, Linear, View

# The names and aliases of the records at the end of this file, for type checkers.
MetricName = Literal[
    "braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "cosine", "dice", "euclidean",
    "hamming", "haversine", "infinity", "jaccard", "l1", "l2", "mahalanobis", "manhattan", "minkowski",
    "nan_euclidean", "p", "precomputed", "rogerstanimoto", "russellrao", "seuclidean", "sokalmichener",
    "sokalsneath", "sqeuclidean", "yule",
]  # fmt: skip

_ROUNDING = 1 + 2.0**-18
_LARGEST_DISTANCE, _SMALLEST_DISTANCE = 1e307, 1e-300
_LARGEST_LONGITUDE = 8 * np.pi  # A path may go round the globe a few times; more than that shows degrees.


@dataclass(frozen=True, eq=False)
class Metric:
    """A reference formula, and the norm, if any, that can filter for it.

    Under the `view`, the norm orders rows as the formula does, to within a factor of `stretch`, and
    `reach` turns a radius into a distance under the norm.
    """

    name: str
    formula: Callable[..., float] | None = None
    norm: Norm | None = None
    aliases: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    sparse: bool = False
    allows_nan: bool = False
    scalable: bool = False  # angles, yes-or-no columns and counts lose their meaning when scaled
    gap_power: float = 2.0  # of each column's gap; where there is none, squares give a fair picture
    largest_value: float = 1e300  # beyond it, a distance could overflow
    least_scale: float = 0.0  # if all values of a table are smaller, its distances underflow
    reach: Callable[[np.ndarray], np.ndarray] = np.asarray
    check: Callable[[Any], None] | None = None
    configure: Callable[..., "Metric"] | None = None
    w: np.ndarray = field(default_factory=lambda: np.empty(0))
    p: float = 0.0
    view: View | None = None
    stretch: float = _ROUNDING
    function: Callable[..., float] | None = None  # the user's own, in place of a formula

    def mapped(self, rows: np.ndarray) -> np.ndarray:
        return self.view.map(read_only(rows)) if self.view else rows


def find_metric(metric: str | Callable[..., float], parameters: dict[str, Any]) -> Metric:
    """The record for a name or a function, before it has seen the training rows."""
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
    if unknown := sorted(set(parameters) - set(record.parameters)):
        known = " and ".join(record.parameters) or "none"
        raise ValueError(f"Metric {metric!r} has no parameter {unknown[0]!r}; it takes {known}.")
    return record


def _minkowski(metric: Metric, X: Any, p: float = 2, w: Any = None) -> Metric:
    if not isinstance(p, Real) or not p > 0:
        raise ValueError(f"p must be greater than 0, got {p!r}.")
    plain = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}.get(p)
    if w is None and plain:
        return METRICS[plain]
    if sparse.issparse(X):
        return replace(metric, sparse=False)
    p, width = float(p), X.shape[1]
    w = np.ones(width) if w is None else _numbers("w", w, (width,))
    if (w < 0).any():
        raise ValueError("w cannot contain negative weights.")
    if p == np.inf:
        return _weighted(metric, X, (w > 0) * 1.0, p)
    counted = w[w > w.max() * 1e-16]  # any lighter weight is lost in the sum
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
    """Any p lies within width ** |1/p − 1/r| of the r-norm, so the nearest of r = 1, 2 and ∞ filters."""
    metric = _limited(replace(metric, w=factors, p=p, sparse=False), p)
    if p < 0.5:
        return metric
    gap, _, norm = min(
        (abs(1 / p - 1 / r), r, n) for r, n in ((1, ABSOLUTES), (2, SQUARES), (np.inf, LARGEST))
    )
    metric = replace(metric, norm=norm, stretch=X.shape[1] ** gap * _ROUNDING)
    return metric if (factors == 1).all() else _viewed(metric, Linear(X, factors))


def _mahalanobis(metric: Metric, X: Any, V: Any = None, VI: Any = None) -> Metric:
    shape, subtracting = (X.shape[1], X.shape[1]), 0
    if VI is not None:
        factors, subtracting = covariance.root(_numbers("VI", VI, shape))
    elif V is not None:
        factors = covariance.inverse_root(_numbers("V", V, shape))
    else:
        factors = covariance.whitening(X)
    metric = _limited(replace(metric, w=factors.ravel(), p=float(subtracting)), 1.0)
    return metric if subtracting else _viewed(replace(metric, norm=SQUARES), Linear(X, factors))


def _limited(metric: Metric, p: float) -> Metric:
    """Narrow the range of values to where the p-norm of their gaps times `w` stays in range."""
    factor = float(np.abs(metric.w).max())
    if not factor:
        return metric
    terms = float(((np.abs(metric.w) / factor) ** p).sum())
    largest = min(metric.largest_value, _LARGEST_DISTANCE / factor / terms ** (1 / p))
    return replace(
        metric, largest_value=largest, least_scale=_SMALLEST_DISTANCE / factor if factor < 1 else 0.0
    )


def _viewed(metric: Metric, view: Linear) -> Metric:
    return replace(metric, norm=None) if view.overflows else replace(metric, view=view)


def _numbers(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(values, dtype=np.float64)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape} to match the columns, got {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def _angular(metric: Metric, X: Any, *, centred: bool = False) -> Metric:
    return replace(metric, view=Directions(X, centred))


def _hamming(metric: Metric, X: Any) -> Metric:
    return replace(metric, reach=partial(np.multiply, X.shape[1]))


def _cosine_chord(radius: np.ndarray) -> np.ndarray:
    return np.sqrt(2 * radius)


def _arc_chord(radius: np.ndarray) -> np.ndarray:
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


def _check_not_negative(X: Any) -> None:
    values = X.data if sparse.issparse(X) else X
    if values.size and values.min() < 0:
        raise ValueError("Negative values in data passed to precomputed distance matrix.")


def _square(metric: Metric, X: Any) -> Metric:
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"Precomputed matrix must be square. Input is a {X.shape[0]}x{X.shape[1]} matrix.")
    return metric


def _boolean(name: str, above: tuple[float, float], below: tuple[float, float, float]) -> Metric:
    """The weights of columns where (one, neither) row is true, over those of (both, one, neither)."""
    return Metric(name, distances.boolean, w=np.array([*above, *below], np.float64))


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
    _scalable("chebyshev", distances.chebyshev, LARGEST, ("infinity",), gap_power=np.inf),
    _scalable("minkowski", distances.minkowski, None, ("p",), ("p", "w"), sparse=True, configure=_minkowski),
    Metric("seuclidean", distances.minkowski, parameters=("V",), configure=_seuclidean),
    Metric("mahalanobis", distances.mahalanobis, parameters=("V", "VI"), configure=_mahalanobis),
    _scalable("cosine", distances.cosine, SQUARES, sparse=True, reach=_cosine_chord, configure=_angular),
    _scalable(
        "correlation",
        distances.correlation,
        SQUARES,
        reach=_cosine_chord,
        configure=partial(_angular, centred=True),
    ),
    Metric(
        "haversine",
        distances.haversine,
        SQUARES,
        reach=_arc_chord,
        check=_check_radians,
        view=Globe(),
        least_scale=1e-150,
    ),
    Metric("hamming", distances.hamming, MISMATCHES, configure=_hamming, gap_power=1e-9),
    Metric("canberra", distances.canberra, RATIOS),
    Metric("braycurtis", distances.braycurtis),
    _scalable("nan_euclidean", distances.nan_euclidean, allows_nan=True),
    Metric("precomputed", sparse=True, check=_check_not_negative, configure=_square),
    Metric("yule", distances.yule),
    _boolean("jaccard", (1, 0), (1, 1, 0)),
    _boolean("dice", (1, 0), (2, 1, 0)),
    _boolean("sokalsneath", (2, 0), (1, 2, 0)),
    _boolean("rogerstanimoto", (2, 0), (1, 2, 1)),
    _boolean("sokalmichener", (2, 0), (1, 2, 1)),
    _boolean("russellrao", (1, 1), (1, 1, 1)),
)
METRICS = {name: metric for metric in _ALL for name in (metric.name, *metric.aliases)}
