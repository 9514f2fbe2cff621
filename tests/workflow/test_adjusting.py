"""Neighbours' targets, adjusted for how they differ from the query."""

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.cli import main


def flats(rows, seed=0):
    rng = np.random.default_rng(seed)
    area, floor, side = rng.uniform(30, 120, rows), rng.integers(10, size=rows), rng.integers(2, size=rows)
    price = 3 * area + 5 * floor + 40 * side + rng.normal(size=rows)
    return pl.DataFrame(
        {"area": area, "floor": floor, "side": np.array(["back", "sea"])[side], "price": price}
    )


@pytest.fixture(scope="module")
def model():
    return nearkin.fit(flats(150), "price")


def test_a_smooth_target_gains_much(model):
    later, plain = flats(500, seed=1), nearkin.fit(flats(150), "price", column_weights=False)
    assert model.summary["settings"]["adjustment"] == 1 and plain.summary["settings"]["adjustment"] == 0
    assert model.evaluate(later)["rmse"] < plain.evaluate(later)["rmse"] / 3


def test_the_sheet_adds_up_to_the_prediction_in_the_targets_units(model):
    for row in model.explain(flats(20, seed=1)):
        assert sum(one["vote"] * one["adjusted"] for one in row["neighbors"]) == pytest.approx(
            row["prediction"]
        )
        for one in row["neighbors"]:
            assert one["target"] + sum(one["adjustments"].values()) == pytest.approx(one["adjusted"])
            true = 3 * (row["values"]["area"] - one["values"]["area"])
            assert one["adjustments"]["area"] == pytest.approx(true, abs=3)


def test_a_wild_value_gives_no_wild_or_negative_prediction(model):
    low, high = model.predict({"area": [-1e9, 1e9], "floor": [0, 9], "side": ["back", "sea"]})
    assert low >= 0 and high < 2 * flats(150)["price"].max()


def test_the_command_prints_the_sheet(model, tmp_path, capsys):
    model.save(tmp_path / "model")
    flats(1, seed=1).write_csv(tmp_path / "flat.csv")
    with pytest.raises(SystemExit):
        main(["explain", str(tmp_path / "model"), str(tmp_path / "flat.csv")])
    adjusted = model.explain(flats(1, seed=1))[0]["neighbors"][0]["adjustments"]["area"]
    assert f"{adjusted:+,.5g}" in capsys.readouterr().out.split("adjusted for how they differ")[1]
