"""The base of both classifiers, which numbers the classes and turns votes back into labels."""

import warnings
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets

from nearkin import rules
from nearkin.dispatch import on_dask
from nearkin.estimators import export
from nearkin.estimators.voting import ScoresOnDask, Voter, check_outputs

TIE_PARAMETERS: dict[str, list] = {
    "tie_break": [StrOptions(set(rules.TIE_BREAKS))],
    "random_state": ["random_state"],
}


class Classifier(ScoresOnDask, Voter):
    """Keeps, for each output, its classes and the class number of each training row."""

    tie_break: str
    random_state: Any

    def _learn(self, y: np.ndarray) -> None:
        self._set_outputs(_outputs_of(y))
        self._seed = (
            int(check_random_state(self.random_state).randint(2**31)) if self.tie_break == "random" else 0
        )

    def _set_outputs(self, outputs: list[tuple[np.ndarray, np.ndarray]]) -> None:
        self._outputs, self.outputs_2d_ = outputs, len(outputs) > 1
        self.classes_ = self._for_each_output([classes for classes, _ in outputs])

    def _learn_more(self, y: np.ndarray) -> None:
        check_outputs(y, len(self._outputs))
        self._set_outputs([_merged(*pair) for pair in zip(self._outputs, _outputs_of(y), strict=True)])

    def _declare(self, classes: Any) -> None:
        """Give these labels a place in `classes_`, even if no row has them yet."""
        declared = [np.unique(own) for own in (classes if self.outputs_2d_ else [classes])]
        pairs = zip(self._outputs, declared, strict=True)
        self._set_outputs([_merged(output, (own, np.empty(0, np.intp))) for output, own in pairs])

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the most votes, of shape (queries,) or (queries, outputs).

        With X=None, each training row is predicted from the others.
        """
        if self._needs_dask(X):
            return on_dask("estimators").predict_classes(self, X)
        labels = [
            self._labels(output, winners)
            for output, winners in enumerate(self._count_votes(X, self._winners))
        ]
        return self._as_columns(labels)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the votes, of shape (queries, classes); a list for several outputs.

        With X=None, each training row is predicted from the others.
        """
        if self._needs_dask(X):
            return on_dask("estimators").predict_shares(self, X)
        tables = self._count_votes(X, self._shares)
        for output, shares in enumerate(tables):
            if np.add.reduce(shares, None) < len(shares) - 0.5:  # a row adds up to 1 if anybody votes
                unanswered = np.flatnonzero(~shares.any(axis=1))
                shares[unanswered] = self._outputs[output][0] == self._label_without_votes(output, unanswered)
        return self._for_each_output(tables)

    @property
    def _y(self) -> np.ndarray:
        """The class number of each training row, under the name by which other libraries ask for it."""
        return self._as_columns([labels for _, labels in self._outputs])

    def _set_targets(self, targets: np.ndarray) -> None:
        pairs = zip(self._outputs, targets.T, strict=True)
        self._outputs = [(classes, numbers.astype(np.int64)) for (classes, _), numbers in pairs]

    def _vote(self) -> rules.Vote:
        classes, labels = self._outputs[0]
        return rules.Vote(labels, len(classes), self.tie_break, self._seed, **self._vote_options())

    def _encoded(self, y: np.ndarray) -> np.ndarray:
        """The position of each label in `classes_`; a label that is not there gets a number of its own."""
        classes = self._outputs[0][0]
        numbers = np.searchsorted(classes, y).clip(max=len(classes) - 1)
        unseen = classes[numbers] != y
        numbers[unseen] = len(classes) + np.unique(y[unseen], return_inverse=True)[1]
        return numbers

    def _winners(self, ballots: rules.Ballots) -> list[np.ndarray]:
        return [
            rules.winners(ballots, labels, len(classes), self.tie_break, self._seed)
            for classes, labels in self._outputs
        ]

    def _shares(self, ballots: rules.Ballots) -> list[np.ndarray]:
        return [rules.shares(ballots, labels, len(classes)) for classes, labels in self._outputs]

    def _labels(self, output: int, winners: np.ndarray) -> np.ndarray:
        classes = self._outputs[output][0]
        if winners[winners.argmin()] < 0:  # -1 picks the label that is appended
            classes = np.append(classes, self._label_without_votes(output, np.flatnonzero(winners < 0)))
        return classes[winners]

    def _label_without_votes(self, output: int, queries: np.ndarray) -> Any:
        """The label of queries for which nobody votes, or an error."""
        raise NotImplementedError

    def _for_each_output(self, values: list) -> Any:
        return values if self.outputs_2d_ else values[0]

    def _as_columns(self, labels: list[np.ndarray]) -> np.ndarray:
        return np.stack(labels, axis=1) if self.outputs_2d_ else labels[0]

    def _as_original(self, X: Any) -> Any:
        if self.tie_break != "lowest":
            export.refuse(f"tie_break={self.tie_break!r}")
        original = super()._as_original(X)
        # `partial_fit` may have declared classes that no row has.
        original.classes_, original._y = deepcopy(self.classes_), self._y.copy()
        return original

    def _targets(self) -> np.ndarray:
        return self._as_columns([classes[numbers] for classes, numbers in self._outputs])


def _outputs_of(y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each column of y, its classes and each row's class number."""
    if y.ndim == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel() instead."
        warnings.warn(message, DataConversionWarning, stacklevel=6)
    is_text = y.dtype == object and set(map(type, y.flat)) == {str}
    if y.dtype.kind not in "iubUS" and not is_text:  # those are always classes, and the check sorts them
        check_classification_targets(y)
    columns = y.reshape(len(y), -1).T
    return [_numbered(column) if is_text else np.unique(column, return_inverse=True) for column in columns]


def _merged(*outputs: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The classes of two batches together, and the class numbers of all their rows."""
    (earlier, _), (later, _) = outputs
    if isinstance(earlier[0], str) != isinstance(later[0], str):
        raise ValueError(
            f"The label {later[0]} is of another type than the earlier ones, such as {earlier[0]}."
        )
    classes = np.union1d(earlier, later)
    renumbered = [
        rows if len(own) == len(classes) else classes.searchsorted(own)[rows] for own, rows in outputs
    ]
    return classes, np.concatenate(renumbered)


def _numbered(names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, without sorting every row's string in Python."""
    numbers = {name: number for number, name in enumerate(sorted(set(names)))}
    return np.array(list(numbers), object), np.fromiter(map(numbers.get, names), np.intp, len(names))


def with_class_weight(row_weights: np.ndarray | None, class_weight: Any, y: np.ndarray) -> np.ndarray | None:
    """Each row's weight times that of its class."""
    if class_weight is None:
        return row_weights
    factors = compute_sample_weight(class_weight, y)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError("class_weight must be finite and not negative.")
    return factors if row_weights is None else factors * row_weights
