"""Coordinates are found by name, taken in degrees, and give kilometres."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import haversine_distances

import nearkin
from nearkin.tables import TableWarning

FIJI = {"latitude": [-16, -16, -16.5], "longitude": [179.8, -179.7, 171]}


def nearest(table, query=None):
    return nearkin.neighbors(table, query, k=1, metric="haversine")


@pytest.mark.parametrize("names", [("longitude", "latitude"), ("Lng", "y"), ("x", "pickupLat")])
def test_names_decide_and_radians_keep_working(names):
    places = np.radians([[5, 9, 5], [65, 65, 67]])
    found = nearest(dict(zip(names, places, strict=True)))
    assert found["neighbor_line"][0] == 2
    assert found["distance"][0] == pytest.approx(haversine_distances(places[::-1].T)[0, 1])


def test_degrees_give_kilometres_across_the_date_line():
    found = nearest(FIJI | {"depth": [5.5, 600, 6]})
    assert found["neighbor_line"].to_list() == [2, 1, 1]
    kilometres = 6371 * haversine_distances(np.radians(list(FIJI.values())).T)
    assert found["distance"].to_list() == pytest.approx(kilometres[[0, 1, 2], [1, 0, 0]], rel=1e-5)


def test_a_query_is_in_training_s_unit_however_small():
    towns = {"lat": [5.6, 6.5, 0.3], "lon": [-0.2, 3.4, 6.7]}
    assert nearest(towns, {"lon": [0.0], "lat": [1.0]})["distance"].item() == pytest.approx(512, abs=1)


def test_a_model_of_places_explains_in_kilometres_after_loading(tmp_path):
    table = {"lon": [2.35, -0.13, 13.4, 12.5], "lat": [48.86, 51.51, 52.52, 41.9], "y": list("abab")}
    nearkin.fit(table, "y", metric="haversine", k=1).save(tmp_path / "model")
    (brussels,) = nearkin.load(tmp_path / "model").explain([[4.35, 50.85]])
    assert brussels["neighbors"][0]["distance"] == pytest.approx(264, abs=1)


def test_what_is_no_place_is_said():
    with pytest.raises(ValueError, match=r"179.8 in the column 'a' on row 1 .* not a latitude in degrees"):
        nearest({"a": FIJI["longitude"], "b": FIJI["latitude"]})
    with pytest.raises(ValueError, match="one latitude and one longitude"):
        nearest(FIJI | {"home_lat": [1.5, 2, 3]})
    with pytest.warns(TableWarning, match="1 row lacks a coordinate"):
        nearest(FIJI, {"latitude": [None, 3.0], "longitude": [170.0, 4.0]})
