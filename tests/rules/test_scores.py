import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

from nearkin.rules import SCORES


class Echo(RegressorMixin, BaseEstimator):
    def predict(self, X):
        return X


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", SCORES)
def test_scores_equal_those_of_scikit_learn(name, weighted):
    rng = np.random.default_rng(0)
    weight = rng.random(40) if weighted else None
    for truth in (rng.choice([0, 1, 4], 40), np.full(40, 2)):
        for predicted in (rng.choice([0, 1, 2], 40), truth):
            expected = get_scorer(name)(Echo(), predicted, truth, sample_weight=weight)
            assert SCORES[name](truth, predicted, weight) == pytest.approx(expected, abs=1e-12)
