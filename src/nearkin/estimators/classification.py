"""Classifiers: the k nearest, or all within a radius, vote."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if

from nearkin.estimators.base import constraints, takes_more_rows
from nearkin.estimators.labels import TIE_PARAMETERS, Classifier, with_class_weight
from nearkin.estimators.metric import AnyMetric
from nearkin.estimators.voting import K_WEIGHTS, RADIUS_WEIGHTS, KVoter, RadiusVoter
from nearkin.rules import Weighting


class KNeighborsClassifier(Classifier, KVoter, neighbors.KNeighborsClassifier):
    """Classify by a vote of the k nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows vote.
    weights : str or callable, default="uniform"
        "uniform"; "distance" (inverse distance; exact matches, if any, vote alone); a kernel ("triangular",
        "epanechnikov", "biweight", "triweight", "cosine", "gaussian", "rank" or "optimal"); or a function
        from an array of distances to their weights.
    tie_break : {"lowest", "shrink", "distance", "random"}, default="lowest"
        Who wins a tied vote: the first class in sorted order; the leader once enough of the farthest voters
        are dropped; the class with the largest sum of inverse distances; or one drawn from `random_state`.
    class_weight : dict, list of dicts or "balanced", optional
        A factor for the votes of each class. "balanced" is inverse to the size of the class.
    random_state : int or RandomState, optional
        The seed for tie_break="random".
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray, or a list of them for several outputs
        The labels, sorted.
    outputs_2d_ : bool
        Whether y had several columns.
    effective_metric_, effective_metric_params_, n_features_in_, n_samples_fit_, feature_names_in_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> model = KNeighborsClassifier(2, tie_break="shrink").fit([[1], [9], [50]], ["pear", "fig", "fig"])
    >>> model.predict([[0]]).tolist()
    ['pear']
    """

    _parameter_constraints = constraints(
        without="radius",
        weights=K_WEIGHTS,
        class_weight=[dict, list, StrOptions({"balanced"}), None],
        **TIE_PARAMETERS,
    )

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: AnyMetric = "minkowski",
        metric_params: dict | None = None,
        n_jobs: int | None = None,
        tie_break: str = "lowest",
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.tie_break = tie_break
        self.class_weight = class_weight
        self.random_state = random_state
        self._set_search(algorithm, leaf_size, metric, p, metric_params, n_jobs)

    def _learn(self, y: np.ndarray) -> None:
        super()._learn(y)
        self._row_weights = with_class_weight(self._row_weights, self.class_weight, y)

    @available_if(takes_more_rows)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add training rows, as if `fit` had been given them after the earlier ones.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`. A new label joins `classes_`.
        classes : array-like, or a list of them for several outputs, optional
            Labels to put in `classes_` before any row has them, so that the columns of `predict_proba` stay.
        """
        if self.__sklearn_is_fitted__():
            return self._add_rows(X, y, sample_weight, classes=classes)
        self.fit(X, y, sample_weight)
        if classes is not None:
            self._declare(classes)
        return self

    def _learn_more(self, y: np.ndarray, classes: Any = None) -> None:
        weights, earlier = self._row_weights, self.n_samples_fit_
        if self.class_weight == "balanced":  # The factors of the earlier rows change too.
            assert weights is not None
            weights[:earlier] /= compute_sample_weight("balanced", self._targets())
            earlier = 0
        super()._learn_more(y)
        if classes is not None:
            self._declare(classes)
        if self.class_weight is not None and weights is not None:
            factors = with_class_weight(None, self.class_weight, self._targets())
            assert factors is not None
            weights[earlier:] *= factors[earlier:]

    def _label_without_votes(self, output: int, queries: np.ndarray) -> Any:
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to avoid this "
            "case if you are using a user-defined function. Otherwise each neighbour has a sample_weight "
            f"or class_weight of 0, or is at an undefined distance. Queries: {queries}"
        )


class RadiusNeighborsClassifier(Classifier, RadiusVoter, neighbors.RadiusNeighborsClassifier):
    """Classify by a vote of all training rows within a radius.

    Parameters
    ----------
    radius : float, default=1.0
        How far a voter may be, inclusive.
    weights : {"uniform", "distance"} or callable, default="uniform"
        As in `KNeighborsClassifier`. A function gets an array that holds one array for each query.
    outlier_label : label, list of labels or "most_frequent", optional
        The answer, for each output, to a query with no voter. By default such a query is an error.
    tie_break, random_state
        As in `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    outlier_label_ : list or None
        The outlier label of each output.
    classes_, outputs_2d_, effective_metric_, effective_metric_params_, n_features_in_, n_samples_fit_
        As in `KNeighborsClassifier`; so is `feature_names_in_`.

    Examples
    --------
    >>> RadiusNeighborsClassifier(2, outlier_label=-1).fit([[0], [1], [5]], [7, 7, 8]).predict([[2], [50]])
    array([ 7, -1])
    """

    _parameter_constraints = constraints(
        without="n_neighbors",
        weights=RADIUS_WEIGHTS,
        outlier_label=[Integral, str, "array-like", None],
        **TIE_PARAMETERS,
    )

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: AnyMetric = "minkowski",
        outlier_label: Any = None,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
        tie_break: str = "lowest",
        random_state: Any = None,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.outlier_label = outlier_label
        self.tie_break = tie_break
        self.random_state = random_state
        self._set_search(algorithm, leaf_size, metric, p, metric_params, n_jobs)

    def _learn(self, y: np.ndarray) -> None:
        super()._learn(y)
        self.outlier_label_ = None if self.outlier_label is None else self._outlier_labels(self.outlier_label)

    def _outlier_labels(self, given: Any) -> list:
        if isinstance(given, str) and given == "most_frequent":
            return [classes[np.bincount(labels).argmax()] for classes, labels in self._outputs]
        labels: list = [given] * len(self._outputs) if np.isscalar(given) else list(given)
        if len(labels) != len(self._outputs):
            raise ValueError(
                f"outlier_label has {len(labels)} labels, but y has {len(self._outputs)} outputs."
            )
        for label, (classes, _) in zip(labels, self._outputs, strict=True):
            if np.ndim(label):
                raise TypeError(f"The outlier_label of an output must be one label, got {label}.")
            if np.append(classes, label).dtype.kind != classes.dtype.kind:
                raise TypeError(f"The type of outlier_label {label!r} is not that of the classes {classes}.")
        return labels

    def _label_without_votes(self, output: int, queries: np.ndarray) -> Any:
        if self.outlier_label_ is None:
            note = "" if self._row_weights is None else " (those with a sample_weight of 0 do not count)"
            raise ValueError(
                f"No neighbors found for test samples {queries}{note}. "
                "Widen the radius, or set outlier_label."
            )
        label = self.outlier_label_[output]
        if label not in self._outputs[output][0]:
            message = f"Outlier label {label} is not in training classes, so outliers get probabilities of 0."
            warnings.warn(message, stacklevel=4)
        return label
