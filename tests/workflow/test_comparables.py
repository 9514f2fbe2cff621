"""Neighbours under conditions are those of a search through every pair."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist

import nearkin


def records(rows, rng, groups):
    """Few distinct points, so that distances tie, and some blank keys."""
    frame = pd.DataFrame(rng.integers(6, size=(rows, 2)) * 1.0, columns=["x", "y"])
    frame["zone"] = np.where(
        rng.random(rows) < 0.05, None, [f"z{z}" for z in rng.integers(groups, size=rows)]
    )
    frame["day"] = np.where(rng.random(rows) < 0.05, np.nan, rng.integers(40, size=rows))
    return frame


def expected_pairs(distances, k, once):
    pairs, counts, used = [], np.zeros(len(distances), int), set()
    for distance, query, row in sorted((d, q, r) for (q, r), d in np.ndenumerate(distances) if d < np.inf):
        if counts[query] < k and not (once and row in used):
            counts[query] += 1
            used.add(row)
            pairs.append((query, counts[query], row, distance))
    return sorted(pairs)


@pytest.mark.parametrize("seed", range(32))
def test_conditions_give_the_pairs_of_an_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    same, before, near, once = (bool(seed >> bit & 1) for bit in range(4))
    groups, k = rng.choice([1, 3, 60]), int(rng.choice([1, 4]))
    table = records(rng.choice([12, 300]), rng, groups)
    query = records(rng.choice([5, 150]), rng, groups + 1) if once or seed >= 16 else None
    asked = table if query is None else query
    distances = cdist(asked[["x", "y"]], table[["x", "y"]], "cityblock")
    if query is None:
        np.fill_diagonal(distances, np.inf)
    if same:
        distances[asked["zone"].fillna("a").to_numpy()[:, None] != table["zone"].fillna("b").to_numpy()] = (
            np.inf
        )
    if before:
        distances[~(asked["day"].to_numpy()[:, None] > table["day"].to_numpy())] = np.inf
    if near:
        distances[distances > 2] = np.inf
    found = nearkin.neighbors(
        table, query, k=k, use="x,y", metric="manhattan", scale="none", once=once,
        same="zone" if same else (), before="day" if before else None, within=2 if near else None,
    )  # fmt: skip
    listed = found.select("position", "rank", "neighbor_position", "distance").rows()
    assert listed == expected_pairs(distances, k, once)


def test_a_metric_that_is_fitted_to_the_rows_is_fitted_to_all_of_them():
    rng = np.random.default_rng(0)
    X, zone = rng.normal(size=(200, 2)) @ [[1, 1], [0, 0.3]], rng.integers(2, size=200)
    table = {"x": X[:, 0], "y": X[:, 1], "zone": zone}
    found = nearkin.neighbors(table, k=1, use="x,y", metric="mahalanobis", same="zone")
    distances = cdist(X, X, "mahalanobis", VI=np.linalg.inv(np.cov(X.T))) + np.diag([np.inf] * 200)
    np.testing.assert_allclose(found["distance"], np.where(zone[:, None] == zone, distances, np.inf).min(1))


def test_a_join_carries_both_rows_and_caps_kilometres():
    stores = {"town": ["Paris", "Lyon"], "lat": [48.857, 45.764], "lon": [2.352, 4.836]}
    homes = {"distance": ["far", "near"], "lat": [52.52, 48.805], "lon": [13.405, 2.12]}
    found = nearkin.neighbors(stores, homes, k=2, metric="haversine", within=100, join=True)
    assert found.select("position", "neighbor_town", "distance_2").rows() == [(1, "Paris", "near")]
    assert found["distance"][0] == pytest.approx(18, abs=0.5)


def test_a_model_lists_the_neighbours_that_it_explains(regressor, shops):
    new = shops(5, seed=1).drop("sales").with_columns(region=pl.Series(["east", *["west"] * 4]))
    found = regressor.neighbors(new, k=1)
    for pair, row in zip(found.to_dicts(), regressor.explain(new), strict=True):
        first = row["neighbors"][0]
        assert (pair["neighbor_id"], pair["neighbor_sales"]) == (first["id"], first["target"])
        assert (pair["distance"], pair["neighbor_size"]) == (first["distance"], first["values"]["size"])
    assert found["region"].to_list() == new["region"].to_list()
    assert "sales" not in found.columns and "neighbor_busy" not in found.columns


def test_a_training_row_is_never_its_own_neighbour(regressor, shops):
    table, own = shops(400), regressor.neighbors(k=2)
    assert own["position"].to_list() == np.arange(400).repeat(2).tolist()
    assert (own["id"] != own["neighbor_id"]).all()
    assert regressor.neighbors(table, k=2).equals(own)
    for part in (table[[7]], table[[7]].drop("shop_id"), table[[7]].drop("sales")):
        assert regressor.neighbors(part, k=2)["neighbor_id"].equals(own["neighbor_id"][14:16])


def test_a_model_keeps_to_conditions(regressor, classifier, shops):
    found = regressor.neighbors(k=3, same="region", before="size")
    assert len(found) == 3 * 400 - 3 * 6
    assert (found["region"] == found["neighbor_region"]).all() and (
        found["neighbor_size"] < found["size"]
    ).all()
    found = classifier.neighbors(k=3, same="busy")
    assert len(found) == 600 and (found["busy"] == found["neighbor_busy"]).all()
    with pytest.raises(ValueError, match="does not hold the column 'busy'"):
        regressor.neighbors(same="busy")
    table = shops(50, seed=2)
    found = regressor.neighbors(among=table, same="busy")
    assert table["busy"][found["position"]].equals(table["busy"][found["neighbor_position"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"before": "region"}, "dates or numbers"),
        ({"same": "regoin"}, "Did you mean 'region'"),
        ({"within": -1}, "0 or more"),
        ({"once": True}, "needs a query"),
        ({"use": "size", "same": "busy", "query": {"size": [1]}}, "lacks the column 'busy'"),
    ],
)
def test_a_wrong_condition_is_named(shops, options, message):
    with pytest.raises(ValueError, match=message):
        nearkin.neighbors(shops(30), **options)
