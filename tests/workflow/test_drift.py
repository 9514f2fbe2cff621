"""What a model says of the rows that it is given, and what it says of its own."""

import warnings
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import r2_score

import nearkin
from nearkin.tables import read


def said(method, table):
    with warnings.catch_warnings(record=True, action="always") as caught:
        method(table)
    return " ".join(str(one.message) for one in caught if one.category is nearkin.DriftWarning)


@pytest.mark.parametrize("rows", [1, 12, 50, 2000])
def test_rows_like_training_raise_no_alarm(regressor, shops, rows):
    assert not any(said(regressor.predict, shops(rows, seed)) for seed in range(1, 20))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.lit(None, pl.Float64), "'size' is blank far more often than in training: 100%"),
        (pl.col("size") + 90, "'size' is far higher"),
        (pl.col("size") / 10.76, "'size' is far lower"),
        (pl.col("size") * 10.76, "rows are far from all training rows"),
    ],
)
def test_a_changed_column_is_named(regressor, shops, change, message):
    table = shops(200, seed=1).with_columns(size=change)
    assert message in said(regressor.predict, table)
    assert message in " ".join(regressor.evaluate(table)["notes"])


def test_a_mostly_blank_record_is_far(classifier):
    rows = {"size": [None, 100.0], "region": [None, "north"], "noise": [0.0, None]}
    assert classifier.predict_table(rows)["far"].to_list() == [True, False]


def test_evaluate_counts_far_rows_and_the_intervals_coverage(regressor, shops):
    table = shops(500, seed=1).with_columns(size=pl.col("size") * 1.3)
    result, answers = regressor.evaluate(table), regressor.predict_table(table)
    assert result["far_rows"] == answers["far"].sum() > 0
    assert result["coverage"] == table["sales"].is_between(answers["lower"], answers["upper"]).mean()


@pytest.mark.parametrize("method", ["predict", "predict_table", "explain"])
def test_training_rows_are_pointed_to_their_held_out_predictions(regressor, shops, method):
    assert "held_out_table()" in said(getattr(regressor, method), shops(400)[:3])


def test_the_held_out_table_is_in_the_tables_order_and_gives_the_headline(regressor, shops, tmp_path):
    held_out, table = regressor.held_out_table(), shops(400)
    assert held_out.schema == regressor.predict_table(shops(3, seed=1)).schema
    assert r2_score(table["sales"], held_out["prediction"]) == pytest.approx(regressor.summary["score"])
    regressor.save(tmp_path / "model")
    assert nearkin.load(tmp_path / "model").held_out_table().equals(held_out)


def test_rows_beyond_the_scored_sample_are_held_out_too(shops, monkeypatch):
    monkeypatch.setattr("nearkin.workflow.validation.nested._SCORED_ROWS", 50)
    model = nearkin.fit(shops(200), "sales", drop="busy", k=1, scale="standard", weights="uniform")
    errors = (model.held_out_table()["prediction"] - shops(200)["sales"]).abs()
    assert model.summary["scored_rows"] == 50 and errors.null_count() == 0 and errors.min() > 0


def test_importance_is_the_score_lost_by_shuffling_whatever_the_share_of_distance(shops):
    model = nearkin.fit(shops(600), "sales", drop="busy", scale="standard")
    later = shops(3000, seed=1)
    for column in model.summary["columns"]:
        if column["kind"] == "dropped":
            assert column["importance"] is None
            continue
        shuffled = later.with_columns(pl.col(column["name"]).shuffle(seed=0))
        lost = model.evaluate(later)["score"] - model.evaluate(shuffled)["score"]
        assert column["importance"] == pytest.approx(lost, rel=0.2, abs=0.02)


def test_a_record_gets_the_answer_of_its_row_in_a_table():
    rng = np.random.default_rng(0)
    table = {
        "n": np.where(rng.random(200) < 0.2, -999, rng.integers(50, size=200)),
        "kind": rng.choice(["a", "b", "3"], 200),
        "flag": rng.random(200) < 0.5,
        "born": [date(1990 + int(year), 5, 1) for year in rng.integers(20, size=200)],
        "y": rng.normal(size=200),
    }
    model = nearkin.fit(table, "y", k=3, scale="standard", weights="distance")
    cells = {
        "n": [7, 7.5, np.float32(2), np.int64(9), -999, None, float("nan"), "12", 1e200],
        "kind": ["a", " B", 3, 3.0, "new", None, "NA"],
        "flag": [True, False, "TRUE", None, np.True_],
        "born": [
            date(1999, 1, 2),
            "2001-03-04",
            "2 Jan 1995",
            None,
            datetime(1999, 1, 2, 3, 4, 5),
            "1969-03-04T23:59:01",
        ],
    }
    for turn in range(120):
        record = {name: choices[rng.integers(len(choices))] for name, choices in cells.items()}
        forms = [[record], pd.Series(record), pd.DataFrame([record]), read(record).frame]
        for source in (record, forms[turn % len(forms)]):
            with warnings.catch_warnings(action="ignore"):
                try:
                    expected = model.predict_table(read(source))
                except ValueError:
                    with pytest.raises(ValueError):
                        model.predict_table(source)
                else:
                    assert model.predict_table(source).equals(expected), source
                    assert model.predict(source)[0] == expected["prediction"][0]


@pytest.mark.parametrize("rows", [1, 9, 10, 60])
def test_predict_warns_as_predict_table_does(classifier, shops, rows):
    far = shops(rows, seed=1).with_columns(pl.col("size") * 100)
    for table, is_noted in ((shops(200).head(rows), True), (far, rows >= 10)):
        assert said(classifier.predict, table) == said(classifier.predict_table, table)
        assert bool(said(classifier.predict, table)) == is_noted
