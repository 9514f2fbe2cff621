"""Pictures' data from a fitted scikit-learn-style estimator."""

import copy
from typing import Any

import numpy as np
import polars as pl

from nearkin.figures.labelled import LabelledRows
from nearkin.figures.scores import ScoreByK
from nearkin.tables import Column, Table
from nearkin.workflow.reporting import score_picture


def estimator_rows(estimator: Any, table: Table, target: str) -> LabelledRows:
    """The rows of a table of numbers, whose other columns are the estimator's inputs."""
    from sklearn.utils.validation import check_is_fitted  # slow to import, and only needed here

    check_is_fitted(estimator)
    estimator = getattr(estimator, "best_estimator_", estimator)
    inputs = getattr(estimator, "feature_names_in_", None)
    names = [name for name in table.columns if name != target] if inputs is None else map(table.find, inputs)
    columns = tuple(Column(name, "number") for name in names)
    values = np.column_stack([column.read(table, column.name) for column in columns])
    truth = table.frame[target].to_numpy()
    if hasattr(estimator, "classes_"):
        labels = list(dict.fromkeys([*estimator.classes_.tolist(), *truth.tolist()]))
        column = Column(target, "category", tuple(map(str, labels)))
        codes = {label: code for code, label in enumerate(labels)}
    else:
        column, codes = Column(target, "number"), {}

    def as_floats(answers: np.ndarray) -> np.ndarray:
        return np.array([codes.get(v, np.nan) for v in answers.ravel().tolist()] if codes else answers, float)

    def predict(rows: np.ndarray, k: int | None) -> np.ndarray:
        X = rows if inputs is None else pl.DataFrame(rows, schema=list(inputs), orient="row")
        return as_floats((estimator if k is None else _with_k(estimator, k)).predict(X)).reshape(len(rows))

    k = next(iter(_named(estimator.get_params(), "n_neighbors").values()), None)
    return LabelledRows(columns, values, column, as_floats(truth), predict, k)


def search_scores(search: Any) -> ScoreByK:
    """The scores of a CV estimator or a grid search, with every other setting at its best."""
    if not hasattr(search, "cv_results_") or not _named(search.best_params_, "n_neighbors"):
        raise ValueError("Scores against k need a Model, a table, or a fitted search over n_neighbors.")

    def split(params: dict[str, Any]) -> tuple[str, int, dict[str, Any]]:
        ks, weights = _named(params, "n_neighbors"), _named(params, "weights")
        weighting = next(iter(weights.values()), "score")
        rest = {name: repr(value) for name, value in params.items() if name not in ks | weights}
        return getattr(weighting, "__name__", weighting), next(iter(ks.values()), 0), rest

    best_weighting, best_k, best_rest = split(search.best_params_)
    scoring = search.scoring or ("accuracy" if hasattr(search, "classes_") else "r2")
    scoring = scoring if isinstance(scoring, str) else "score"
    scores: list[tuple[str, int, float]] = []
    for params, score in zip(
        search.cv_results_["params"], search.cv_results_["mean_test_score"], strict=True
    ):
        weighting, k, rest = split(params)
        if rest == best_rest:
            scores.append((weighting, k, score))
    return score_picture(scores, (best_weighting, best_k), scoring)


def _with_k(estimator: Any, k: int) -> Any:
    """A copy that votes among k. A fitted kNN estimator needs no refit for that."""
    if not (names := _named(estimator.get_params(), "n_neighbors")):
        raise ValueError(f"{type(estimator).__name__} has no n_neighbors to set k with.")
    return copy.deepcopy(estimator).set_params(**{list(names)[-1]: k})


def _named(params: dict[str, Any], name: str) -> dict[str, Any]:
    """The parameters of that name, also those inside a pipeline."""
    return {key: value for key, value in params.items() if key.split("__")[-1] == name}
