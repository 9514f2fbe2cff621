"""scikit-learn's generic checks of an estimator."""

import doctest
import inspect

import numpy as np
import pytest
from sklearn import impute, neighbors
from sklearn.utils import estimator_checks, get_tags

import nearkin
from nearkin import estimators

CLASSES = [getattr(nearkin, name) for name in estimators.__all__ if hasattr(getattr(nearkin, name), "fit")]
DROP_INS = [name for name in estimators.__all__ if not name.endswith(("CV", "Tree"))]
WEIGHTED = [cls for cls in CLASSES if hasattr(cls, "predict") and hasattr(cls, "score")]


@estimator_checks.parametrize_with_checks(
    [*(cls() for cls in CLASSES), nearkin.KNeighborsRegressor(metric="precomputed")]
)
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cls", CLASSES)
def test_column_names_are_checked(cls):
    estimator_checks.check_dataframe_column_names_consistency(cls.__name__, cls())


@pytest.mark.parametrize("check", ["pandas_series", "not_an_array", "list", "shape", "not_overwritten"])
@pytest.mark.parametrize("cls", WEIGHTED)
def test_sample_weight_checks(cls, check):
    """check_estimator leaves these out, since `fit` does not promise that weights are repeats."""
    getattr(estimator_checks, f"check_sample_weights_{check}")(cls.__name__, cls())


@pytest.mark.parametrize("check", ["transformer_get_feature_names_out_pandas", "set_output_transform_pandas"])
def test_imputer_names_its_output(check):
    getattr(estimator_checks, f"check_{check}")("KNNImputer", nearkin.KNNImputer(add_indicator=True))


@pytest.mark.parametrize("name", DROP_INS)
def test_interface_is_that_of_scikit_learn(name):
    ours, theirs = getattr(nearkin, name), getattr(impute if name == "KNNImputer" else neighbors, name)
    parameters = inspect.signature(ours).parameters
    for parameter in inspect.signature(theirs).parameters.values():
        assert parameters[parameter.name].kind == parameter.kind
        assert repr(parameters[parameter.name].default) == repr(parameter.default)
    if inspect.isclass(ours):
        X, y = np.random.default_rng(0).random((30, 2)), np.arange(30) % 2
        public = {name for name in dir(theirs().fit(X, y)) if not name.startswith("_")}
        assert public - set(dir(ours().fit(X, y))) <= {"radius", "n_neighbors"}  # unused there, and None
        assert get_tags(ours()) == get_tags(theirs())


@pytest.mark.parametrize(
    "cls", [cls for cls in (*CLASSES, nearkin.KDTree, nearkin.spatial.cKDTree) if ">>>" in cls.__doc__]
)
def test_docstring_examples(cls):
    examples = doctest.DocTestParser().get_doctest(cls.__doc__, {cls.__name__: cls}, cls.__name__, None, 0)
    assert doctest.DocTestRunner().run(examples).failed == 0


def test_every_fit_checks_the_parameters():
    X, model = np.zeros((9, 2)), nearkin.NearestNeighbors()
    model.fit(X).leaf_size = 0
    for _ in range(2):
        with pytest.raises(ValueError, match="'leaf_size' parameter of NearestNeighbors"):
            model.fit(X)
