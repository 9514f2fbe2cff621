"""Predicting, evaluating, explaining and listing neighbours."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn import metrics

import nearkin


def test_columns_are_found_by_name_in_any_frame(regressor, shops):
    new = shops(50, seed=1)
    renamed = new.select("noise", REGION="region", Size="size", extra=1)
    np.testing.assert_array_equal(regressor.predict(renamed.to_dict(as_series=False)), regressor.predict(new))
    with pytest.raises(ValueError, match="lacks the column 'size'"):
        regressor.predict(new.drop("size"))


def test_a_row_gets_the_same_bits_alone_as_in_a_batch(regressor, shops):
    new = shops(20, seed=1)
    assert pl.concat(regressor.predict_table(new[[row]]) for row in range(20)).equals(
        regressor.predict_table(new)
    )
    assert np.array_equal(regressor.predict_table(new)["prediction"], regressor.predict(new))


def test_no_rows_give_no_predictions(regressor, classifier, shops):
    for model in (regressor, classifier):
        assert model.predict(shops(0)).shape == (0,) and model.explain(shops(0)) == []
        assert model.predict_table(shops(0)).schema == model.predict_table(shops(2)).schema


def test_missing_cells_and_unseen_levels_are_predicted(regressor):
    new = {"size": [None, 100.0, 100.0], "region": ["west", "east", "west"], "noise": [0.0, 0.0, None]}
    predictions = regressor.predict(new)
    assert ((predictions > 180) & (predictions < 320)).all()


def test_the_interval_covers_nine_in_ten_and_widens_with_the_noise(regressor, shops):
    new = shops(4000, seed=1)
    new = new.hstack(regressor.predict_table(new))
    assert new.select(pl.col("sales").is_between("lower", "upper").mean()).item() == pytest.approx(
        0.9, abs=0.035
    )
    widths, large = (new["upper"] - new["lower"]).to_numpy(), new["size"].to_numpy() > 110
    assert widths[large].mean() > 1.4 * widths[~large].mean()


def test_far_rows_are_flagged_even_by_a_column_of_no_weight(regressor, shops):
    assert regressor.predict_table(shops(1000, seed=1))["far"].mean() < 0.02
    strange = {"size": [300.0, 100.0], "region": ["west", "west"], "noise": [0.0, 50.0]}
    assert regressor.predict_table(strange)["far"].to_list() == [True, True]


def test_evaluate_agrees_with_scikit_learn(regressor, classifier, shops):
    new = shops(300, seed=1)
    card, truth, predicted = regressor.evaluate(new), new["sales"], regressor.predict(new)
    errors = (metrics.r2_score, metrics.mean_absolute_error, metrics.root_mean_squared_error)
    assert [card["r2"], card["mae"], card["rmse"]] == pytest.approx(
        [error(truth, predicted) for error in errors]
    )

    card, truth, predicted = classifier.evaluate(new), new["busy"].to_numpy(), classifier.predict(new)
    assert card["confusion"] == metrics.confusion_matrix(truth, predicted).tolist()
    counts = [[entry[name] for name in ("tn", "fp", "fn", "tp")] for entry in card["classes"]]
    assert counts == metrics.multilabel_confusion_matrix(truth, predicted).reshape(2, 4).tolist()
    assert [c["precision"] for c in card["classes"]] == list(
        metrics.precision_score(truth, predicted, average=None)
    )
    assert [c["recall"] for c in card["classes"]] == list(
        metrics.recall_score(truth, predicted, average=None)
    )


def test_evaluate_sets_aside_empty_targets_and_counts_unknown_ones_wrong(classifier):
    new = {
        "size": [190.0] * 4,
        "region": ["west"] * 4,
        "noise": [0.0] * 4,
        "busy": ["yes", "yes", "shut", None],
    }
    card = classifier.evaluate(new)
    assert (card["rows"], card["rows_without_target"], card["score"]) == (3, 1, pytest.approx(2 / 3))
    assert card["labels"] == ["no", "yes", "(not in training)"]


def test_evaluate_warns_of_training_rows(classifier, shops):
    assert "in the training table too" in classifier.evaluate(shops(200))["notes"][0]
    assert not classifier.evaluate(shops(200, seed=1))["notes"]


def test_the_explained_votes_add_up_to_the_prediction(regressor, classifier, shops):
    new = shops(10, seed=1)
    for row in regressor.explain(new):
        assert sum(n["vote"] * n.get("adjusted", n["target"]) for n in row["neighbors"]) == pytest.approx(
            row["prediction"]
        )
    for row in classifier.explain(new):
        votes = [n["vote"] for n in row["neighbors"] if n["target"] == row["prediction"]]
        assert sum(votes) == pytest.approx(row["confidence"])


def test_a_row_is_explained_alike_in_any_batch(regressor, shops, monkeypatch):
    new = shops(6, seed=1)
    alone = [regressor.explain(new[[row]])[0] for row in range(6)]
    monkeypatch.setattr("nearkin.workflow.explaining._BLOCK_CELLS", 500)
    assert regressor.explain(new) == alone


def test_neighbours_are_shown_as_the_table_has_them(regressor, shops):
    (row,) = json.loads(json.dumps(regressor.explain(shops(1, seed=1)), allow_nan=False))
    for neighbor in row["neighbors"]:
        source = shops(400).row(neighbor["line"] - 1, named=True)
        assert neighbor["values"] == {name: source[name] for name in ("size", "region", "noise")}
        assert (neighbor["id"], neighbor["target"]) == (source["shop_id"], source["sales"])
        assert sum(neighbor["shares"].values()) == pytest.approx(1)


@pytest.mark.parametrize(("metric", "distance", "share"), [("euclidean", 5, 9 / 25), ("manhattan", 7, 3 / 7)])
def test_each_columns_share_of_the_distance(metric, distance, share):
    table = {"a": [3.0, 30.5, 50.0, 70.0], "b": [4.0, 41.0, 60.5, 20.0], "y": ["p", "q", "p", "q"]}
    model = nearkin.fit(table, "y", k=1, scale="none", metric=metric)
    (nearest,) = model.explain({"a": [0], "b": [0]})[0]["neighbors"]
    assert nearest["distance"] == distance
    assert nearest["shares"] == pytest.approx({"a": share, "b": 1 - share})


def test_a_training_row_is_explained_without_itself(classifier):
    for row in classifier.explain_training(range(5)):
        assert row["line"] not in [neighbor["line"] for neighbor in row["neighbors"]]


def test_a_model_pickles(regressor, shops):
    assert (
        pickle.loads(pickle.dumps(regressor))
        .predict_table(shops(9))
        .equals(regressor.predict_table(shops(9)))
    )


def test_neighbors_are_those_of_an_exhaustive_search(shops):
    table, query = (shops(rows, seed).select("shop_id", "size", "sales") for rows, seed in ((60, 0), (7, 1)))
    X, Q = table.drop("shop_id").to_numpy(), query.drop("shop_id").to_numpy()
    own = cdist(X / X.std(axis=0), X / X.std(axis=0)) + np.diag([np.inf] * 60)
    for found, distances in (
        (nearkin.neighbors(table, k=3), own),
        (nearkin.neighbors(table, query, k=3), cdist(Q / X.std(axis=0), X / X.std(axis=0))),
    ):
        rows = np.argsort(distances, axis=1)[:, :3].ravel()
        assert found["neighbor_id"].to_list() == table["shop_id"][rows].to_list()
        assert found["neighbor_line"].to_list() == (rows + 1).tolist()
        np.testing.assert_allclose(found["distance"], np.sort(distances, axis=1)[:, :3].ravel())
    with pytest.raises(ValueError, match="only 59 rows"):
        nearkin.neighbors(table, k=60)
