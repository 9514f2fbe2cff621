"""What classifiers and regressors share: checked targets, and votes counted block by block."""

import copy
import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from types import MethodType
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_array, check_consistent_length

from nearkin import rules
from nearkin.dispatch import is_dask, on_dask
from nearkin.estimators import export
from nearkin.estimators.base import NeighborsBase
from nearkin.estimators.nearest import KNeighborsMixin, RadiusNeighborsMixin
from nearkin.search import Neighbors
from nearkin.search.execution.threads import run, spans, thread_count

K_WEIGHTS = [StrOptions(set(rules.WEIGHTINGS)), callable, None]
RADIUS_WEIGHTS = [StrOptions({"uniform", "distance"}), callable, None]

_BLOCK = 1 << 22  # neighbours held at once
_TASK = 1 << 17  # neighbours whose votes one thread counts at a time


def hide_sample_weight[Fit: Callable[..., Any]](fit: Fit) -> Fit:
    """Decorate a `fit` so that its class lists `sample_weight`, for people, and its instances do not.

    scikit-learn inspects instances, and reads the name as a promise that a weight of 2 equals a repeated row.
    Bagging then weighs rows instead of drawing them, which would leave every model the same neighbours.
    """
    return cast("Fit", _FitMethod(fit))


class _FitMethod:
    """A method with one signature on its class and another on instances."""

    def __init__(self, fit: Callable[..., Any]) -> None:
        @wraps(fit)
        def unlisted(*arguments: Any, **options: Any) -> Any:
            return fit(*arguments, **options)

        signature = inspect.signature(fit)
        others = [parameter for name, parameter in signature.parameters.items() if name != "sample_weight"]
        vars(unlisted)["__signature__"] = signature.replace(parameters=others)
        self._listed, self._unlisted = fit, unlisted

    def __get__(self, instance: Any, owner: type | None = None) -> Callable[..., Any]:
        return self._listed if instance is None else MethodType(self._unlisted, instance)


class ScoresOnDask:
    """Goes before scikit-learn's mixin, whose `score` would compute a lazy prediction several times."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of a classifier's predictions for X, or the R² of a regressor's."""
        if is_dask(X) or (X is None and is_dask(y)):
            return on_dask("estimators").score(self, X, y, sample_weight)
        return super().score(X, y, sample_weight)  # type: ignore[misc]


class Voter(NeighborsBase):
    """An estimator that answers from its neighbours' targets."""

    # As with scikit-learn's classes, weights that are routed to a scorer or another step pass by.
    __metadata_request__fit: ClassVar = {"sample_weight": False}
    _auto_request_sample_weight = False  # Inherited as True, it would overrule that.

    weights: rules.Weighting
    _row_weights: np.ndarray | None

    @hide_sample_weight
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep a copy of the training rows and their targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            The training rows, or with metric="precomputed" the distances between them.
        y : array-like of shape (rows,) or (rows, outputs)
            Their targets.
        sample_weight : array-like of shape (rows,), optional
            A factor for each row's votes. It does not change who the neighbours are.
        """
        if is_dask(X):
            return on_dask("estimators").fit(self, X, y, sample_weight)
        X = self._training_rows(X)
        y = check_targets(self, X, y)
        self._row_weights = check_row_weights(sample_weight, len(y))
        self._learn(y)
        self._build(X)
        return self

    def _get_metadata_request(self) -> Any:
        """`score` alone asks for weights unbidden, as it does in scikit-learn's classes."""
        requests = super()._get_metadata_request()
        requests.score.add_auto_request("sample_weight")
        return requests

    def _learn(self, y: np.ndarray) -> None:
        """Check and keep the training rows' targets."""
        raise NotImplementedError

    def _learn_more(self, y: np.ndarray) -> None:
        """Check the targets of further rows, and keep them after the others, in new arrays."""
        raise NotImplementedError

    def _set_targets(self, targets: np.ndarray) -> None:
        """Replace those targets by a table of floats, with a value or a class number for each output."""
        raise NotImplementedError

    def _targets(self) -> np.ndarray:
        """Those targets as `fit` takes them, in a new array."""
        raise NotImplementedError

    def _as_original(self, X: Any) -> Any:
        if isinstance(self.weights, str) and self.weights not in ("uniform", "distance"):
            export.refuse(f"weights={self.weights!r}")
        if self._row_weights is not None and np.ptp(self._row_weights):
            export.refuse("sample_weight or class_weight")
        return export.as_original(self, X, self._targets())

    def _vote(self) -> rules.Vote:
        """The targets of the only output, and how their votes are counted."""
        raise NotImplementedError

    def _encoded(self, y: np.ndarray) -> np.ndarray:
        """Other rows' targets in the form of `_vote`'s."""
        raise NotImplementedError

    def _blocks(self, Q: Any) -> Iterable[Neighbors]:
        """The neighbours of consecutive blocks of the queries."""
        raise NotImplementedError

    def _voter_count(self) -> int | None:
        """How many neighbours vote, if not all that are found."""
        return None

    def _vote_options(self) -> dict[str, Any]:
        return {"columns": self.n_features_in_, "row_weights": self._row_weights}

    def _count_votes(self, X: Any, decide: Callable[[rules.Ballots], list[np.ndarray]]) -> list[np.ndarray]:
        """Apply `decide`, which returns arrays with one row a query, to the ballots of X.

        X may be a finished search, so that tuning can score many settings on one.
        """
        blocks = [X] if type(X) is Neighbors else self._blocks(self._query_rows(X))
        k, options = self._voter_count(), self._vote_options()

        def count(found: Neighbors) -> list[np.ndarray]:
            return decide(rules.cast(found, self.weights, k, **options))

        answers = []
        for found in blocks:
            if len(found.rows) <= _TASK:
                answers.append(count(found))
            else:
                threads = 1 if callable(self.weights) else thread_count(self.n_jobs)
                answers += run(count, _tasks(found), threads)
        return (
            answers[0] if len(answers) == 1 else [np.concatenate(part) for part in zip(*answers, strict=True)]
        )


class KVoter(Voter, KNeighborsMixin):
    """The k nearest vote."""

    __metadata_request__partial_fit: ClassVar = {"sample_weight": False}

    def _add_rows(self, X: Any, y: Any, sample_weight: Any, **known: Any) -> Self:
        """`partial_fit` of a fitted estimator, which stays as it was if anything is wrong."""
        index, y = self._index_with(X), check_targets(self, X, y)
        earlier, later = self._row_weights, check_row_weights(sample_weight, len(y))
        grown = copy.copy(self)
        if earlier is not None or later is not None:
            earlier = np.ones(self.n_samples_fit_) if earlier is None else earlier
            grown._row_weights = np.append(earlier, np.ones(len(y)) if later is None else later)
        grown._learn_more(y, **known)
        self.__dict__.update(vars(grown), _index=index, n_samples_fit_=len(index))
        return self

    def _voter_count(self) -> int:
        return self._count(None)

    def _search_size(self, Q: Any) -> int:
        k = self._voter_count()
        size = rules.search_size(k, self.weights)
        if size > k == self.n_samples_fit_ - (Q is None):
            raise ValueError(f"weights={self.weights!r} needs one more training row than n_neighbors = {k}.")
        return size

    def _blocks(self, Q: Any) -> Iterable[Neighbors]:
        size = self._search_size(Q)
        if Q is None or Q.shape[0] * size <= _BLOCK:
            return [self._nearest(Q, size)]
        return (self._nearest(Q[span], size) for span in spans(Q.shape[0], _BLOCK // size + 1))


class RadiusVoter(Voter, RadiusNeighborsMixin):
    """All within the radius vote."""

    def _blocks(self, Q: Any) -> Iterable[Neighbors]:
        return self._index.within_blocks(Q, self.radius)


def check_targets(estimator: Any, X: Any, y: Any) -> np.ndarray:
    """y as an array with a row for each row of X."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    y = check_array(y, ensure_2d=False, dtype=None, input_name="y", estimator=estimator)
    check_consistent_length(X, y)
    return y


def check_outputs(y: np.ndarray, fitted: int) -> None:
    """Refuse further targets with another number of columns than the first had."""
    if (count := y.size // len(y)) != fitted:
        raise ValueError(f"y has {count} outputs, but the estimator was fitted with {fitted}.")


def check_row_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    """`sample_weight` as a new array of floats."""
    if sample_weight is None:
        return None
    weights = np.array(np.asarray(sample_weight), np.float64)
    if weights.shape not in ((), (rows,)):
        raise ValueError(f"sample_weight must have shape ({rows},), got {weights.shape}.")
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise ValueError("sample_weight must be finite, not negative, and hold at least one non-zero weight.")
    return np.broadcast_to(weights, rows).copy()


def _tasks(found: Neighbors) -> list[Neighbors]:
    tasks = []
    for span in spans(len(found), len(found) * _TASK // len(found.rows) + 1):
        offsets = found.offsets[span.start : span.stop + 1]
        entries = slice(offsets[0], offsets[-1])
        tasks.append(Neighbors(found.distances[entries], found.rows[entries], offsets - offsets[0]))
    return tasks
