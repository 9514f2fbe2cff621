"""The mathematics behind column weights, against slow and direct versions."""

import numpy as np
import pytest

from nearkin.workflow.spaces import trend
from nearkin.workflow.spaces.curves import starting_curves
from nearkin.workflow.spaces.loss import Batch, gradient, padded


def log_of_loss(logs, rows, targets, nearest):
    distances = np.abs(rows[nearest] - rows[:, None]) @ np.exp(logs[:-1])
    votes = np.exp(
        -np.exp(logs[-1]) * distances / (distances.mean(axis=1) + 0.05 * distances.mean())[:, None]
    )
    votes /= votes.sum(axis=1, keepdims=True)
    if targets.dtype.kind == "i":
        losses = -np.log(((votes * (targets[nearest] == targets[:, None])).sum(axis=1) + 0.05) / 1.05)
    else:
        losses = ((votes * targets[nearest]).sum(axis=1) - targets) ** 2
    return np.log(losses.mean() + 1e-3)


@pytest.mark.parametrize("classes", [0, 3])
def test_the_gradient_matches_finite_differences(classes):
    rng = np.random.default_rng(classes)
    rows, nearest, logs = rng.normal(size=(30, 40)), rng.integers(30, size=(30, 8)), rng.normal(size=41)
    targets = rng.integers(classes, size=30) if classes else rng.normal(size=30)
    found = gradient(
        Batch.of(padded(rows), padded(rows), targets, np.arange(30), nearest),
        np.exp(logs[:-1]),
        np.exp(logs[-1]),
    )
    expected = [
        (log_of_loss(logs + step, rows, targets, nearest) - log_of_loss(logs - step, rows, targets, nearest))
        / 2e-6
        for step in 1e-6 * np.eye(41)
    ]
    np.testing.assert_allclose(np.hstack(found), expected, atol=1e-6)


def test_a_left_out_trend_is_that_of_a_fit_without_the_row(monkeypatch):
    monkeypatch.setattr(trend, "_PENALTIES", np.array([0.1]))
    rng = np.random.default_rng(0)
    heights, outcomes = (
        table - table.mean(axis=0) for table in (rng.normal(size=(20, 3)), rng.normal(size=(20, 1)))
    )
    design = np.column_stack([heights, np.ones(20)])
    expected = []
    for row in range(20):
        X, y = np.delete(design, row, axis=0), np.delete(outcomes, row)
        expected.append(design[row] @ np.linalg.solve(X.T @ X + np.diag([2, 2, 2, 0]), X.T @ y))
    found = trend.fit_trend(heights, np.arange(3), outcomes).left_out.ravel()
    np.testing.assert_allclose(found / found.std(), expected / np.std(expected))


def curve(column, probes):
    ramps, slopes, _ = starting_curves(column[:, None], np.array([True]), np.zeros((len(column), 1)))
    return ramps.heights(np.array(probes, float)[:, None]) @ slopes


def test_a_curve_rises_throughout_and_tames_a_long_tail():
    rng = np.random.default_rng(0)
    heights = curve(np.where(rng.random(2000) < 0.8, 0, rng.lognormal(0, 2, 2000)), [0, 0.1, 1, 10, 100])
    assert (np.diff(heights) > 0).all()
    assert heights[2] - heights[0] > 0.15 * (heights[4] - heights[0])


def test_a_stray_value_hardly_changes_a_curve():
    column, probes = np.random.default_rng(0).normal(size=100), [-2, 0, 1, 2]
    np.testing.assert_allclose(curve(np.append(column, 9999), probes), curve(column, probes), atol=0.15)


def test_a_steep_last_piece_does_not_fling_new_values_away():
    for last in (0.3001, 0.1 + 0.2):
        assert np.abs(curve(np.repeat([0, 0.3, last], 100), [-1, 0.31, 5])).max() < 5


def test_of_very_many_features_the_relevant_are_kept():
    features = np.random.default_rng(0).normal(size=(200, 1000))
    outcomes = features[:, [3]] + features[:, [997]]
    kept = set(starting_curves(features, np.ones(1000, bool), outcomes - outcomes.mean()).ramps.feature)
    assert len(kept) == 300 and {3, 997} <= kept
