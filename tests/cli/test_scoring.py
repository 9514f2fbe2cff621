"""The options and messages about what was held out, rare classes and drift."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearkin

QUICK = "--scale standard --metric euclidean"


@pytest.fixture
def visits(run):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {"patient": np.arange(240) // 6, "year": 2000 + np.arange(240) % 6, "x": rng.normal(size=240)}
    )
    table = table.with_columns(ill=pl.when(pl.col("x") > 1.3).then(pl.lit("yes")).otherwise(pl.lit("no")))
    table.with_columns(ill=pl.when(pl.int_range(240) != 5).then("ill")).write_csv("visits.csv")
    return table


def test_the_first_lines_say_what_was_held_out(run, visits):
    first = " ".join(run(f"fit visits.csv -t ill {QUICK} --report report.html").out.splitlines()[:5])
    assert (
        first.startswith("ROC AUC") and "on shuffled rows" in first and "The positive class is yes" in first
    )
    page = Path("report.html").read_text()
    assert all(
        title in page for title in ("Precision and recall of yes", "Lift for yes", "Calibration for yes")
    )
    assert "of the time" not in page


@pytest.mark.parametrize(
    ("options", "group", "time"),
    [("", "patient", ["year"]), ("--no-group --no-time", None, None), ("--no-group --time x", None, ["x"])],
)
def test_the_options_overrule(run, visits, options, group, time):
    summary = json.loads(run(f"fit visits.csv -t ill {QUICK} --json --threshold 0.4 {options}").out)
    assert (summary["group"], summary["time"], summary["threshold"]) == (group, time, 0.4)


def test_contrary_options_are_refused(run, visits):
    assert "--group or --no-group, not both" in run("fit visits.csv -t ill --group patient --no-group").err


def test_held_out_predictions_stand_beside_the_labelled_rows(run, visits):
    run(f"fit visits.csv -t ill {QUICK} --no-time --model m.nearkin --held-out held.parquet")
    expected = pl.read_csv("visits.csv").drop_nulls().hstack(nearkin.load("m.nearkin").held_out_table())
    assert pl.read_parquet("held.parquet").equals(expected)


def test_predict_speaks_once_for_a_whole_file(run, cities_model):
    assert "--held-out FILE" in run("predict", cities_model, "cities.csv").err
    many = pl.read_csv("cities.csv").sample(150_000, with_replacement=True, seed=0)
    many.with_columns(
        latitude=pl.when(pl.int_range(150_000) < 75_000).then(pl.col("latitude") + 0.1)
    ).write_parquet("many.parquet")
    said = run("predict", cities_model, "many.parquet", "-o", "out.parquet").err
    assert said.count("'latitude' is blank far more often than in training: 50%") == 1


@pytest.mark.parametrize("kind", ["precision-recall", "lift", "calibration"])
def test_a_plot_of_one_class_needs_two(run, visits, cities_model, kind):
    assert run(f"plot {kind} visits.csv -t ill {QUICK} -o plot.svg").code == 0
    assert "yes" in Path("plot.svg").read_text()
    assert "two classes" in run(f"plot {kind} -o other.svg", cities_model).err
