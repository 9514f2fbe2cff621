"""Public tables, byte for byte as they were found."""

from pathlib import Path

import numpy as np
import pytest

from nearkin.tables import TableWarning, decide, read

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the real tables are not in ../shared/data")

PENGUIN_NOTES = ["Sample Number", "Region", "Stage", "Individual ID", "Comments"]


@pytest.mark.parametrize(
    "file, target, rows, task, numbers, dropped",
    [
        ("Iris.csv", "species", 150, "classification", 4, ["Id"]),
        ("iris.data", 5, 150, "classification", 4, []),
        ("Iris_title_row.csv", "Species", 150, "classification", 4, ["Id"]),
        ("Iris_with_notes.csv", "Species", 150, "classification", 4, ["Id"]),
        ("penguins.csv", "species", 344, "classification", 5, []),
        ("penguins_raw.csv", "Species", 344, "classification", 6, PENGUIN_NOTES),
        ("winequality-red.csv", "quality", 1599, "classification", 11, []),
        (
            "titanic_train.csv",
            "Survived",
            891,
            "classification",
            5,
            ["PassengerId", "Name", "Ticket", "Cabin"],
        ),
        ("breast_cancer_data.csv", "diagnosis", 569, "classification", 30, ["id"]),
        ("adult.data", 15, 32561, "classification", 6, []),
        ("abalone.csv", 9, 4177, "regression", 7, []),
        ("auto-mpg.data", "mpg", 398, "regression", 7, ["car_name"]),
        ("california_housing.csv", "median_house_value", 20640, "regression", 8, []),
        ("Folds5x2_pp.xlsx", "EP", 9568, "regression", 4, []),
        ("watermelon3_utf8_bom.csv", "好瓜", 17, "classification", 2, []),
        ("AirQualityUCI.csv", "CO(GT)", 9357, "regression", 12, []),
        ("diabetes.arff", "class", 768, "classification", 8, []),
        ("segmentation.data", 1, 210, "classification", 18, ["REGION-PIXEL-COUNT"]),
        ("breast-cancer-wisconsin.data", "Class", 699, "classification", 9, ["Sample code number"]),
        ("西瓜数据集3.0.csv", "好瓜", 17, "classification", 2, ["编号"]),
    ],
)
def test_each_is_understood(file, target, rows, task, numbers, dropped):
    table = read(DATA / file, encoding="gbk" if file.startswith("西") else None)
    schema = decide(table, target)
    found = sum(column.kind == "number" for column in schema.columns)
    assert (len(table), schema.task, found, list(schema.dropped)) == (rows, task, numbers, dropped)


def test_the_adult_test_set_matches_its_training_set_despite_header_and_full_stops():
    schema, test = decide(read(DATA / "adult.data"), 15), read(DATA / "adult.test")
    with pytest.warns(TableWarning, match="end in a full stop"):
        assert schema.targets(test).sum() == 3846
    assert not (schema.values(test) < 0).any()


def test_minus_200_is_missing_in_every_column_of_the_air_quality_table():
    schema = decide(table := read(DATA / "AirQualityUCI.csv"), "CO(GT)")
    assert np.nanmin(schema.values(table)) > -10
    assert np.count_nonzero(~np.isnan(schema.targets(table))) == 7674
    assert "Read -200 as missing" in schema.notes[0]


def test_the_cap_of_99999_and_the_zeros_in_the_adult_table_are_real():
    assert decide(read(DATA / "adult.data"), 15).notes == ()


def test_a_libsvm_file_is_said_to_be_one_column():
    with pytest.raises(ValueError, match=r"read as one column.*'\+1 1:0\.708333 2:1"):
        decide(read(DATA / "heart_scale"), 1)
