"""The learned embedding, and the vote that it shares with the first space."""

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

import nearkin
from nearkin.workflow import options
from nearkin.workflow.rows import Rows
from nearkin.workflow.spaces import network
from nearkin.workflow.spaces.embedding import Weights


def tilted(rows, seed=0):
    """The class is a product of two sums, which no weighting of single columns finds."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 8))
    return pl.DataFrame(X).with_columns(y=X[:, :4].sum(axis=1) * X[:, 4:].sum(axis=1) > 0)


def homes(rows, seed=0):
    rng = np.random.default_rng(seed)
    lat, lon, agent = rng.uniform(50, 51, rows), rng.uniform(4, 5, rows), rng.integers(70, size=rows)
    price = 10 + np.sin(9 * (lat + lon)) + np.sin(agent) * (lat - 50) + 0.1 * rng.normal(size=rows)
    return pl.DataFrame({"lat": lat, "lon": lon, "brand": [f"b{one}" for one in agent], "y": price})


@pytest.fixture(scope="module")
def model():
    return nearkin.fit(tilted(1200), "y", test_size=0.2)


@pytest.fixture(scope="module")
def prices():
    return nearkin.fit(homes(1200), "y", test_size=0.2)


def test_an_embedding_finds_what_column_weights_cannot(model):
    quick, later = nearkin.fit(tilted(1200), "y", effort="quick", test_size=0.2), tilted(2000, seed=1)
    assert quick.summary["settings"]["embedding"] == 0 < model.summary["settings"]["embedding"]
    assert 1 - model.evaluate(later)["score"] < 0.8 * (1 - quick.evaluate(later)["score"])
    assert model.summary["score"] == pytest.approx(model.evaluate(later)["score"], abs=0.06)


def test_a_class_is_the_vote_of_the_neighbours_that_are_listed(model):
    for row in model.explain(tilted(5, seed=1)):
        neighbors = row["neighbors"]
        assert sum(one["vote"] for one in neighbors if one["target"] == row["prediction"]) == pytest.approx(
            row["confidence"]
        )
        assert len({one["line"] for one in neighbors}) == len(neighbors) > model.summary["settings"]["k"]
        assert (np.diff([one["distance"] for one in neighbors]) >= 0).all()


def test_a_number_is_the_mean_of_the_neighbours_that_are_listed(prices):
    assert prices.summary["settings"]["embedding"] > 0
    for row in prices.explain(homes(5, seed=1)):
        mean = sum(one["vote"] * one.get("adjusted", one["target"]) for one in row["neighbors"])
        assert mean == pytest.approx(row["prediction"])
    (own,) = prices.explain_training([7])
    assert own["line"] not in [one["line"] for one in own["neighbors"]]


def test_a_rows_answer_has_the_same_bits_alone_in_a_batch_and_from_a_file(prices, tmp_path):
    odd = {"lat": [None, 1e9], "lon": [4.5, 4.5], "brand": ["new", None], "y": [0.0, 0.0]}
    later = pl.concat([homes(300, seed=1), pl.DataFrame(odd)])
    whole = prices.predict_table(later)
    assert whole["prediction"].is_finite().all()
    assert pl.concat(prices.predict_table(row) for row in later[-30:].iter_rows(named=True)).equals(
        whole[-30:]
    )
    prices.save(tmp_path / "model")
    assert nearkin.load(tmp_path / "model", n_jobs=1).predict_table(later).equals(whole)


def test_row_order_and_threads_change_nothing(model):
    assert nearkin.fit(tilted(1200).reverse(), "y", test_size=0.2, n_jobs=1).summary == model.summary


def test_shuffled_labels_score_at_chance():
    table = tilted(1200).with_columns(pl.col("y").shuffle(seed=0))
    assert nearkin.fit(table, "y").summary["score"] == pytest.approx(0.5, abs=0.04)


def test_a_setting_that_the_user_fixes_is_not_overruled():
    assert nearkin.fit(tilted(1200), "y", k=5, test_size=0.2).summary["settings"]["embedding"] == 0
    with pytest.raises(ValueError, match="effort must be one of quick, standard, thorough"):
        nearkin.fit(tilted(50), "y", effort="full")


@pytest.mark.parametrize("forward", [False, True])
def test_no_row_is_voted_on_by_its_own_subject_or_by_later_rows(forward):
    rng = np.random.default_rng(0)
    times, groups = (
        rng.integers(20, size=500) * 1.0,
        np.arange(500) if forward else rng.integers(50, size=500),
    )
    rows = Rows(
        np.zeros((500, 1)), np.zeros(500), 0, groups, np.arange(500), times=times if forward else None
    )
    for step in range(6):
        batch, barred = network._draw(rows, options.BUDGETS["standard"].batch, step, rng)
        asked, voter = (batch[at] for at in np.nonzero(~barred))
        assert (
            len(asked) and (times[voter] < times[asked] if forward else groups[voter] != groups[asked]).all()
        )


@pytest.mark.parametrize("classes", [0, 3])
def test_the_gradient_is_that_of_finite_differences(classes):
    rng = np.random.default_rng(0)
    inputs, barred = rng.normal(size=(30, 5)), np.eye(12, 30, dtype=bool)
    targets = rng.integers(classes, size=30) if classes else rng.normal(size=30)
    weights = Weights(*(rng.normal(size=shape) for shape in [(5, 3), (5, 6), 6, (6, 3)]))

    def loss(direct, first, bias, second):
        points = inputs @ direct + np.maximum(inputs @ first + bias, 0) @ second
        votes = softmax(np.where(barred, -np.inf, -cdist(points[:12], points)), axis=1)
        if classes:
            return -np.log((votes * (targets[:12, None] == targets)).sum(axis=1) + network._SMOOTHING).mean()
        return np.square(votes @ targets - targets[:12]).mean()

    slopes = network.gradient(weights, network.Examples(inputs, targets), barred, None)
    moves = [1e-6 * rng.normal(size=part.shape) for part in weights]
    after, before = (
        loss(*(part + sign * move for part, move in zip(weights, moves, strict=True))) for sign in (1, -1)
    )
    expected = sum((slope * move).sum() for slope, move in zip(slopes, moves, strict=True))
    assert (after - before) / 2 == pytest.approx(expected, rel=1e-4)
