"""`TableClassifier` and `TableRegressor` among scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import nearkin

QUICK = {"scale": "standard", "metric": "euclidean"}


def test_the_regressor_is_fit_itself(regressor, shops):
    table, later = shops(400), shops(30, seed=1)
    estimator = nearkin.TableRegressor(drop="busy").fit(table.drop("sales"), table["sales"])
    assert estimator.model_.summary["score"] == regressor.summary["score"]
    copy = pickle.loads(pickle.dumps(estimator))
    np.testing.assert_array_equal(copy.predict(later), regressor.predict(later))


@pytest.mark.filterwarnings("error")
def test_raw_frames_go_through_pipelines_and_searches(shops):
    table = pd.DataFrame(shops(150).to_dict(as_series=False))
    X, y = table.drop(columns=["sales", "busy"]), table["busy"]
    pipeline = make_pipeline(FunctionTransformer(), nearkin.TableClassifier(**QUICK))
    assert cross_val_score(pipeline, X, y, cv=3, scoring="roc_auc").mean() > 0.9
    search = GridSearchCV(nearkin.TableClassifier(**QUICK), {"k": [3, 50]}, cv=2, return_train_score=True)
    assert search.fit(X, y).best_params_ == {"k": 3}


@pytest.mark.parametrize(
    "labels", [[10, 2, 1], ["NA", "EU", "eu"], [2.0, 10.0, -1.0], ["b", "a", "B c"], [True, False]]
)
def test_labels_come_back_as_they_were_given(labels):
    y = np.array(labels * 20)
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + 10 * (np.arange(len(y)) % len(labels))[:, None]
    estimator = nearkin.TableClassifier(k=3, **QUICK).fit(X, y)
    assert estimator.predict(X + 0.01).tolist() == y.tolist()
    assert estimator.classes_[estimator.predict_proba(X + 0.01).argmax(axis=1)].tolist() == y.tolist()


def test_parameters_are_cloned_and_mistakes_are_named():
    estimator = clone(nearkin.TableClassifier(positive="a", time=False).set_params(k=3))
    assert repr(estimator) == "TableClassifier(k=3, positive='a', time=False)"
    with pytest.raises(NotFittedError):
        estimator.predict([[1]])
    with pytest.raises(ValueError, match="X has 3 rows, but y has 2"):
        estimator.fit([[1], [2], [3]], ["a", "b"])
