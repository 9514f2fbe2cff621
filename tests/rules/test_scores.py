from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

from nearkin import Index
from nearkin.rules import SCORES, Grid, Vote

OF_ANY_PREDICTIONS = [name for name, one in SCORES.items() if not one.needs_shares and one.positive is None]


class Echo(RegressorMixin, BaseEstimator):
    def predict(self, X):
        return X


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", OF_ANY_PREDICTIONS)
def test_scores_equal_those_of_scikit_learn(name, weighted):
    rng = np.random.default_rng(0)
    weight = rng.random(40) if weighted else None
    for truth in (rng.choice([0, 1, 4], 40), np.full(40, 2)):
        for predicted in (rng.choice([0, 1, 2], 40), truth):
            expected = get_scorer(name)(Echo(), predicted, truth, sample_weight=weight)
            assert SCORES[name](truth, predicted, weight) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("name", ["f1", "precision", "recall"])
def test_scores_of_a_positive_class(name, positive):
    rng = np.random.default_rng(0)
    truth, weight = rng.integers(0, 2, 40), rng.random(40)
    for predicted in (rng.integers(0, 2, 40), np.zeros(40, int)):
        options = {"pos_label": positive, "sample_weight": weight, "zero_division": 0}
        expected = getattr(metrics, f"{name}_score")(truth, predicted, **options)
        assert replace(SCORES[name], positive=positive)(truth, predicted, weight) == pytest.approx(expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_scores_of_shares(weighted):
    rng = np.random.default_rng(0)
    truth, shares = rng.integers(0, 3, 60), rng.multinomial(5, [1 / 3] * 3, 60) / 5
    weight = rng.random(60) if weighted else None
    expected = {
        "roc_auc": metrics.roc_auc_score(truth, shares, sample_weight=weight, multi_class="ovr"),
        "neg_log_loss": -metrics.log_loss(truth, shares, sample_weight=weight),
        "neg_brier_score": -metrics.brier_score_loss(truth, shares, sample_weight=weight, scale_by_half=True),
    }
    assert {name: SCORES[name](truth, shares, weight) for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("scorer", SCORES.values(), ids=SCORES)
def test_the_statistics_of_blocks_merge_into_the_scores_of_all_rows(scorer):
    rng = np.random.default_rng(0)
    X, classes = rng.random((90, 2)), 3 * (scorer.task == "classification")
    y = np.sort(rng.integers(0, 3, 90)) if classes else 1e6 + rng.normal(size=90)  # blocks lack some classes
    weights = np.where(np.arange(90) < 10, 0, rng.random(90))
    index, vote = Index(X), Vote(y, classes)
    grid = Grid(["distance", "triangular"], [1, 4, 6], scorer)
    blocks = [
        grid.statistics(vote, index.nearest(X[rows], 6, skip=rows), y[rows], weights[rows])
        for rows in np.split(np.arange(90), [10, 11, 50])
    ]
    whole = grid.scores(vote, index.nearest(None, 6), y, weights)
    assert np.isnan(whole).tolist() == [[False] * 3, [False, False, True]]  # a kernel needs k + 1 neighbours
    np.testing.assert_allclose(grid.finish(grid.merge(*blocks)), whole, rtol=1e-9)


def test_a_setting_that_leaves_a_row_of_any_block_unanswered_has_no_score():
    X, y = np.arange(6.0)[:, None] ** 2, np.array([0, 0, 0, 1, 1, 1])
    index, vote = Index(X), Vote(y, 2, row_weights=np.array([1.0, 1, 1, 1, 0, 1]))
    grid = Grid(["uniform"], [1, 2], SCORES["accuracy"])
    halves = np.split(np.arange(6), 2)
    blocks = [grid.statistics(vote, index.nearest(X[rows], 2, skip=rows), y[rows]) for rows in halves]
    assert grid.finish(blocks[0]).tolist() == [[1, 1]]
    np.testing.assert_array_equal(grid.finish(grid.merge(*blocks)), [[np.nan, 5 / 6]])
