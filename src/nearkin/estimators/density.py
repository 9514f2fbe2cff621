"""Kernel density estimation."""

from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.estimators import export
from nearkin.estimators.base import is_plain
from nearkin.estimators.pickling import VersionedEstimator
from nearkin.estimators.trees import BallTree, KDTree


class KernelDensity(VersionedEstimator, neighbors.KernelDensity):
    """Estimate a probability density as the weighted mean of a kernel around each training row.

    Parameters
    ----------
    bandwidth : float or {"scott", "silverman"}, default=1.0
        The width of the kernel, or a rule that sets it from the shape of X, for standardised columns.
    kernel : {"gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"}, default="gaussian"
        Its shape. Each integrates to 1 under the Euclidean metric.
    metric : str, default="euclidean"
        One of `BallTree.valid_metrics`.
    atol, rtol : float, default=0
        Far rows are left out as long as a density falls by at most `atol` plus `rtol` times itself.
    metric_params : dict, optional
        The metric's parameters.
    algorithm, breadth_first, leaf_size
        Accepted as in scikit-learn. They change no answer.

    Attributes
    ----------
    bandwidth_ : float
        The bandwidth in use.
    tree_ : KDTree or BallTree
        The index of the training rows.
    n_features_in_, feature_names_in_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> import numpy as np
    >>> np.exp(KernelDensity(kernel="tophat").fit([[0], [5]]).score_samples([[0.5], [2]]))
    array([0.25, 0.  ])
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Index a copy of X, an array or frame of shape (rows, columns), with its weights. y is ignored."""
        self._validate_params()
        is_kd = self._choose_algorithm(self.algorithm, self.metric) == "kd_tree"
        X = validate_data(self, X, dtype=np.float64)
        rows, columns = X.shape
        sizes = {"scott": rows, "silverman": rows * (columns + 2) / 4}
        rule = sizes.get(self.bandwidth)
        self.bandwidth_ = self.bandwidth if rule is None else rule ** (-1 / (columns + 4))
        options = self.metric_params or {}
        self.tree_ = (KDTree if is_kd else BallTree)(X, self.leaf_size, self.metric, sample_weight, **options)
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log of the density at each row of X. It is −inf where no kernel reaches."""
        if "tree_" not in vars(self):
            check_is_fitted(self)
        if not is_plain(X) or X.shape[1] != self.n_features_in_ or "feature_names_in_" in vars(self):
            X = validate_data(self, X, dtype=np.float64, reset=False)
        total = self.tree_.sum_weight
        atol = self.atol * total
        logs = self.tree_.kernel_density(X, self.bandwidth_, self.kernel, atol, self.rtol, return_log=True)
        return logs - np.log(total)

    def to_sklearn(self) -> neighbors.KernelDensity:
        """Return scikit-learn's own estimator, with the same parameters, fitted on the same rows."""
        check_is_fitted(self)
        weights = self.tree_.sample_weight
        weights = None if weights is None else weights.copy()
        return export.as_original(self, self.tree_.data.copy(), sample_weight=weights)
