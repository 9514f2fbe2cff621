"""The settings that a fit may choose among, checked."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, cast

from nearkin import rules
from nearkin.search import DISTANCES, METRICS
from nearkin.search.metrics import MetricName
from nearkin.workflow.places import DEGREES
from nearkin.workflow.spaces.network import Budget
from nearkin.workflow.spaces.scaling import SCALINGS

LEARNED = "learned"
_SCALES = (*SCALINGS, LEARNED)
_WEIGHTINGS = ("uniform", "distance", "triweight", "triangular")  # spaces are compared under the last
_METRICS = ("euclidean", "manhattan")
BUDGETS = {"quick": None, "standard": Budget(3, 64, 16, 384, 500), "thorough": Budget(5, 128, 16, 768, 1500)}
_EMBEDDED_ROWS = {"quick": range(0), "standard": range(1_000, 200_001), "thorough": range(200, 2**62)}
_EMBEDDED_CLASSES = 100  # A batch would seldom hold two rows of each of more.


@dataclass(frozen=True)
class Options:
    """Candidates for each setting. `ks` and `reduce` are None where the size of the table decides."""

    ks: tuple[int, ...] | None
    weightings: tuple[str, ...]
    metrics: tuple[MetricName, ...]
    scales: tuple[str, ...]
    reduce: int | None
    tie_break: str
    seed: int
    n_jobs: int | None
    effort: str

    def for_table(self, rows: int, classes: int) -> Options:
        """These options, with no embedding if the table does not suit one."""
        suits = rows in _EMBEDDED_ROWS[self.effort] and classes <= _EMBEDDED_CLASSES
        return self if suits else replace(self, effort="quick")

    def grid(self, others: int, usual_ks: Iterable[int]) -> tuple[list[int], list[str]]:
        """Return the ks and weightings to try, when each held-out row has `others` rows to choose from."""
        weightings = [name for name in self.weightings if rules.search_size(1, name) <= others] or ["uniform"]
        if self.ks is None:
            return [k for k in usual_ks if k <= max(1, others // 2)], weightings
        most = others - min(rules.search_size(0, name) for name in weightings)
        return sorted({min(k, most) for k in self.ks}), weightings


def checked_options(
    *,
    k: int | Iterable[int] | None,
    weights: str | Iterable[str] | None,
    metric: str | Iterable[str] | None,
    scale: str | Iterable[str] | None,
    reduce: int | None,
    column_weights: bool,
    tie_break: str,
    seed: int,
    n_jobs: int | None,
    effort: str = "quick",
) -> Options:
    """Turn the keywords of `fit` into candidates, or say which is wrong."""
    if reduce is not None:
        reduce = checked_count("reduce", reduce, least=0)
    metrics = tuple(checked_metric(name) for name in _several("metric", metric, _METRICS))
    scales = [
        checked_name("scale", name, _SCALES) for name in _several("scale", scale, usual_scales(metrics))
    ]
    if reduce or not column_weights:
        scales = [name for name in scales if name != LEARNED]
    if not scales:
        raise ValueError(f"scale {LEARNED!r} needs column weights, and cannot be reduced.")
    weightings = _several("weights", weights, _WEIGHTINGS)
    checked_name("effort", effort, BUDGETS)
    # An embedding's neighbours would overrule a k, a weighting or a distance that the user has set.
    is_open = k is None and weights is None and metric is None and LEARNED in scales
    return Options(
        ks=None if k is None else tuple(sorted(checked_count("k", one) for one in _several("k", k, ()))),
        weightings=tuple(checked_name("weights", name, rules.WEIGHTINGS) for name in weightings),
        metrics=metrics,
        scales=tuple(scales),
        reduce=0 if reduce is None and scales == ["none"] else reduce,
        tie_break=checked_name("tie_break", tie_break, rules.TIE_BREAKS),
        seed=checked_count("seed", seed, least=0) % 2**32,
        n_jobs=n_jobs,
        effort=effort if is_open else "quick",
    )


def usual_scales(metrics: Iterable[str]) -> tuple[str, ...]:
    """Every scaling, unless it would spoil one of the metrics."""
    is_scalable = all(METRICS[name].scalable for name in metrics)
    return tuple(scale for scale in _SCALES if scale != DEGREES) if is_scalable else ("none",)


def checked_name(option: str, name: Any, names: Collection[str]) -> str:
    """The name, if it is one of `names`."""
    if not isinstance(name, str) or name not in names:
        raise ValueError(f"{option} must be one of {', '.join(names)}; got {name!r}.")
    return name


def checked_count(option: str, count: Any, least: int = 1) -> int:
    """The count, if it is a whole number of at least `least`."""
    if not isinstance(count, Integral) or isinstance(count, bool) or int(count) < least:
        raise ValueError(f"{option} must be a whole number of {least} or more; got {count!r}.")
    return int(count)


def checked_metric(name: Any) -> MetricName:
    """The main name of a metric that measures a table's rows."""
    record = METRICS[checked_name("metric", name, [name for name in DISTANCES if name != "precomputed"])]
    return cast(MetricName, record.name)


def _several(option: str, given: Any, default: Iterable[Any]) -> list[Any]:
    if given is None:
        return list(default)
    values = (
        list(dict.fromkeys(given)) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    )
    if not values:
        raise ValueError(f"{option} needs at least one value.")
    return values
