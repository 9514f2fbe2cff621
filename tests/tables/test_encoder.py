import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from nearkin.tables import UNSEEN, Column, Encoder

NUMBER = Column("n", "number")


def category(levels):
    return Column("c", "category", tuple(map(str, range(levels))))


def test_a_missing_number_is_the_median_of_the_fitted_rows_alone():
    values = np.array([[1, np.nan], [2, np.nan], [9, np.nan], [100, 5], [np.nan, np.nan]])
    encoder = Encoder.fit([NUMBER, NUMBER], values[:3])
    assert encoder.transform(values[3:]).tolist() == [[100, 5], [2, 0]]


@pytest.mark.parametrize("levels", [2, 3, 48])
def test_levels_are_one_apart_and_a_new_one_is_equally_far_from_all(levels):
    values = np.arange(levels, dtype=float)[:, None]
    encoder = Encoder.fit([category(levels + 1)], values)
    points = encoder.transform(values)
    assert pdist(points) == pytest.approx(1)
    others = cdist(encoder.transform(np.array([[UNSEEN], [levels], [np.nan]])), points)
    assert others == pytest.approx(others[0, 0])


def test_being_missing_is_a_level_once_it_has_been_seen():
    values = np.array([[0], [1], [np.nan]])
    assert pdist(Encoder.fit([category(2)], values).transform(values)) == pytest.approx(1)


def test_many_levels_take_few_features_and_stay_apart():
    values = np.arange(1500.0)[:, None]
    points = Encoder.fit([category(1500)], values).transform(values)
    distances = pdist(points)
    assert points.shape[1] == 48
    assert distances.min() > 0.3
    assert np.median(distances) == pytest.approx(1)


def test_features_know_their_columns_whatever_the_order_of_rows_and_through_json():
    rng = np.random.default_rng(0)
    values = np.c_[rng.integers(3, size=500), rng.normal(size=500), rng.integers(90, size=500)]
    columns = [category(3), NUMBER, category(90)]
    encoder = Encoder.fit(columns, values)
    assert encoder.source.tolist() == [0] * 3 + [1] + [2] * 48
    assert np.flatnonzero(encoder.numeric).tolist() == [3]
    assert Encoder.fit(columns, rng.permutation(values)) == encoder
    assert Encoder.from_dict(json.loads(json.dumps(encoder.to_dict()))) == encoder


@pytest.mark.parametrize("data", [{}, {"parts": [{}]}, {"parts": [float("nan")]}, {"parts": [[2**70]]}])
def test_damage_is_refused(data):
    with pytest.raises(ValueError, match="not valid"):
        Encoder.from_dict(data)
