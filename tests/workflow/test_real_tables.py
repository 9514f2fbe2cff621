"""Public tables as their users have them. Each floor is a careful scikit-learn pipeline's score less .03."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import nearkin
from nearkin.tables import read

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the real tables are not in ../shared/data")


@cache
def fitted(name, target, rows=None, **options):
    table = read(DATA / name, encoding=options.pop("encoding", None))
    return nearkin.fit(table.take(np.random.default_rng(0).permutation(len(table))[:rows]), target, **options)


@pytest.mark.parametrize(
    ("name", "target", "rows", "floor"),
    [
        ("Iris.csv", "Species", None, 0.917),
        ("penguins.csv", "species", None, 0.956),
        ("penguins_raw.csv", "Species", None, 0.956),
        ("winequality-red.csv", "quality", None, 0.563),
        ("titanic_train.csv", "Survived", None, 0.779),
        ("breast_cancer_data.csv", "diagnosis", None, 0.93),
        ("abalone.csv", 9, 3000, 0.49),
        ("auto-mpg.data", "mpg", None, 0.83),
        ("california_housing.csv", "median_house_value", 3000, 0.76),
        ("Folds5x2_pp.xlsx", "EP", 1000, 0.92),
    ],
)
@pytest.mark.long
def test_scores(name, target, rows, floor):
    assert fitted(name, target, rows).summary["score"] >= floor


def test_cities_score_far_below_their_best_setting():
    summary = fitted("cities.csv", "language").summary
    assert 0.4 < summary["score"] < 0.6
    assert summary["score"] < max(entry["score"] for entry in summary["sweep"])


def test_iris_in_other_layouts_gives_the_same_model():
    clean = fitted("Iris.csv", "Species", None).summary
    assert "Id" in clean["dropped"] and clean["score"] < 0.98
    for summary in (fitted("Iris_title_row.csv", "Species").summary, fitted("iris.data", 5).summary):
        assert summary["score"] == pytest.approx(clean["score"], abs=0.03)


def test_an_id_that_is_forced_in_is_named_as_a_leak():
    notes = fitted("Iris.csv", "Species", use=("Id", "SepalWidthCm")).summary["notes"]
    assert any(note.startswith("Id alone predicts") for note in notes)


def test_repeated_wines_are_copies_and_repeated_passengers_are_not():
    wine = fitted("winequality-red.csv", "quality", None).summary
    titanic = fitted("titanic_train.csv", "Survived", None).summary
    assert wine["rows"] == 1599 and wine["score"] < 0.63
    assert "240 rows repeat" in wine["notes"][0] and "held out together" in wine["notes"][0]
    assert titanic["rows"] == 891 and "Chance explains" in titanic["notes"][0]


def test_a_fare_that_is_missing_only_at_prediction():
    predictions = fitted("titanic_train.csv", "Survived", None).predict(DATA / "titanic_test.csv")
    assert len(predictions) == 418 and set(predictions) == {0, 1}


def test_coordinates_get_the_most_weight():
    columns = fitted("california_housing.csv", "median_house_value", 3000).summary["columns"]
    weights = {column["name"]: column["weight"] for column in columns}
    assert weights["longitude"] + weights["latitude"] > 0.5


def test_labels_that_end_in_a_full_stop_are_named():
    model = fitted("adult.data", 15, 1000)
    assert model.summary["score"] > 0.8
    with pytest.warns(UserWarning, match="full stop"):
        assert model.evaluate(DATA / "adult.test")["score"] > 0.8


def test_seventeen_watermelons_come_with_a_caution():
    for model in (
        fitted("watermelon3_utf8_bom.csv", "好瓜"),
        fitted("西瓜数据集3.0.csv", "好瓜", encoding="gbk"),
    ):
        assert "编号" not in model.summary["used"]
        assert "only 17 rows" in " ".join(model.summary["notes"])
