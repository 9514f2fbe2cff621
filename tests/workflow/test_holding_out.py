"""With subjects or times, the headline is the score that new subjects or later rows get."""

import io
import pickle
import zipfile
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.workflow import wording
from nearkin.workflow.forward import forward_splits
from nearkin.workflow.tuning import tuner as tuning

QUICK = {"scale": "standard", "metric": "euclidean"}


def days(count):
    return [date(2020, 1, 1) + timedelta(day) for day in range(count)]


def patients(count, seed=0, first_id=0, years=range(2000, 2008)):
    """Each has a level of its own, which no column but the patient's traits gives away."""
    rng = np.random.default_rng(seed)
    traits, level = rng.normal(size=(count, 2)), rng.normal(size=count)
    rows = [(first_id + one, year, *traits[one], level[one]) for one in range(count) for year in years]
    frame = pl.DataFrame(rows, ["patient", "year", "a", "b", "y"], orient="row")
    dose, noise = np.random.default_rng([seed, years[0]]).normal(size=(2, len(frame)))
    return frame.with_columns(dose=dose, y=pl.col("y") + pl.Series(dose + 0.1 * noise))


def sales(count):
    """A drifting level, busy Saturdays, and an effect of price."""
    rng = np.random.default_rng(0)
    price, saturday = rng.normal(size=count), np.array([day.weekday() == 5 for day in days(count)])
    level = 0.05 * rng.normal(size=count).cumsum()
    return pl.DataFrame({"day": days(count), "price": price, "y": level + 6 * saturday - 2 * price})


@pytest.fixture(scope="module")
def panel():
    return nearkin.fit(patients(50), "y")


@pytest.fixture(scope="module")
def forecaster():
    return nearkin.fit(sales(500)[:400], "y")


def test_the_headline_comes_true_on_new_subjects(panel):
    summary, new = panel.summary, panel.evaluate(patients(300, seed=1, first_id=100))
    assert (summary["held_out"], summary["group"], summary["time"]) == ("new subjects", "patient", ["year"])
    assert "patient" not in summary["used"]
    assert summary["interval"][0] < new["score"] < summary["interval"][1]
    assert new["coverage"] == pytest.approx(0.9, abs=0.08)
    assert "all the rows of each patient were held out together" in wording.held_out(summary)
    assert f"{summary['scores']['shuffled rows']:.3f} on shuffled rows" in wording.held_out(summary)


def test_later_records_of_known_subjects_get_their_own_better_score(panel):
    later = panel.evaluate(patients(50, years=range(2008, 2011)))
    assert later["score"] == pytest.approx(panel.summary["scores"]["later records"], abs=0.12)
    assert later["score"] > panel.summary["score"] + 0.2


def test_only_a_later_record_of_a_known_subject_is_matched_by_its_name(panel, tmp_path):
    rows = pl.DataFrame({"patient": [3, 3, 900, None], "year": [2009, 2004, 2009, 2009]})
    rows = rows.with_columns(a=0.1, b=0.2, dose=0.3)
    explained = panel.explain(rows)
    assert ["patient" in row["values"] for row in explained] == [True, False, False, False]
    for row, prediction in zip(explained, panel.predict(rows), strict=True):
        assert sum(
            one["vote"] * one.get("adjusted", one["target"]) for one in row["neighbors"]
        ) == pytest.approx(prediction)
    assert panel.predict(rows.drop("patient"))[1:].tolist() == panel.predict(rows)[1:].tolist()
    assert panel.predict(rows.row(0, named=True)) == panel.predict(rows)[0]
    panel.save(tmp_path / "model")
    for copy in (nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(panel))):
        assert copy.predict_table(rows).equals(panel.predict_table(rows))


def test_a_blank_in_a_later_record_is_carried_forward_in_the_model_and_in_its_score():
    rng = np.random.default_rng(0)
    year, patient = np.tile(np.arange(2000, 2008), 30), np.arange(30).repeat(8)
    weight = rng.normal(70, 15, 30)[patient] + rng.normal(size=240)
    table = pl.DataFrame(
        {"patient": patient, "year": year, "weight": weight, "y": weight + rng.normal(size=240)}
    )
    blank = pl.when(pl.col("year") < 2007).then("weight").alias("weight")
    options = {"scale": "standard", "k": 1, "metric": "euclidean", "test_size": 1 / 8}
    model = nearkin.fit(table.with_columns(blank), "y", **options)
    assert model.summary["scores"]["later records"] > 0.9
    model = nearkin.fit(table, "y", **options)
    later = {"patient": [3, 3, 99], "year": [2008] * 3, "weight": [None, 55.5, None]}
    assert [row["values"]["weight"] for row in model.explain(later)] == [weight[3 * 8 + 7], 55.5, None]


def test_neither_the_order_of_rows_nor_the_subjects_numbers_matter():
    table = patients(20).drop("year")
    other = table.sample(fraction=1, shuffle=True, seed=0).with_columns(pl.col("patient") * 7 % 23)
    assert nearkin.fit(table, "y", **QUICK).summary == nearkin.fit(other, "y", **QUICK).summary


def test_a_dropped_subject_is_held_out_and_not_kept():
    table = patients(20).with_columns(patient=pl.format("secret{}", "patient"))
    model = nearkin.fit(table, "y", drop="patient", **QUICK)
    assert set(model.summary["scores"]) == {"new subjects", "shuffled rows", "later records"}
    with zipfile.ZipFile(io.BytesIO(model.__getstate__()["file"])) as archive:
        assert b"secret" not in archive.read("model.json")


def test_the_lower_of_both_scores_is_the_headline():
    table = patients(30).with_columns(y=pl.col("dose") + 2 * (pl.col("year") - 2000))
    model = nearkin.fit(table, "y", **QUICK)
    assert model.summary["held_out"] == "later records"
    assert model.summary["score"] == min(model.summary["scores"].values())
    assert model.held_out_table()["prediction"].is_null().to_list() == (table["year"] < 2004).to_list()


def test_a_random_walk_cannot_be_foretold():
    walk = {"day": days(400), "y": np.random.default_rng(0).normal(size=400).cumsum()}
    summary = nearkin.fit(walk, "y", **QUICK).summary
    assert summary["held_out"] == "later rows"
    assert summary["score"] < 0 and summary["scores"]["shuffled rows"] > 0.9


def test_a_forecast_finds_the_weekday_and_its_headline_comes_true(forecaster):
    later, shuffled = sales(500)[400:], nearkin.fit(sales(500)[:400], "y", time=False)
    assert forecaster.summary["held_out"] == "later rows"
    assert forecaster.evaluate(later)["score"] > max(
        forecaster.summary["score"] - 0.1, shuffled.evaluate(later)["score"] + 0.2
    )
    assert forecaster.explain(later[0])[0]["values"]["day (weekday)"] == f"{later['day'][0]:%A}"


def test_no_forward_step_is_tuned_on_its_own_or_later_rows(monkeypatch):
    tune, lasts = tuning.Tuner.tune, []
    monkeypatch.setattr(
        tuning.Tuner, "tune", lambda self, rows, t: lasts.append(rows.lines.max()) or tune(self, rows, t)
    )
    model = nearkin.fit(sales(120), "y", time="day", **QUICK)
    assert sorted(lasts[-4:]) == [60, 80, 100, 120]
    assert model.held_out_table()["prediction"].is_null().to_list() == [True] * 60 + [False] * 60


def test_dated_rows_that_are_independent_keep_their_folds(shops):
    table = shops(300).with_columns(opened=pl.Series(days(300)))
    found, plain = (nearkin.fit(table, "sales", drop="busy", time=time).summary for time in (None, False))
    assert found["held_out"] == "shuffled rows" and "later rows" in found["scores"]
    assert (found["score"], found["interval"]) == (plain["score"], plain["interval"])


def test_the_options_switch_the_search_off():
    summary = nearkin.fit(patients(20), "y", group=False, time=False, **QUICK).summary
    assert (summary["group"], summary["time"], list(summary["scores"])) == (None, None, ["shuffled rows"])


def test_a_test_size_takes_the_last_rows():
    model = nearkin.fit(sales(100), "y", time="day", test_size=0.2, **QUICK)
    assert sorted(model.training.lines[model.held_out.rows]) == list(range(81, 101))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "y"}, "cannot also be the target"),
        ({"time": True}, "not True"),
        ({"time": "price,day"}, "one column"),
    ],
)
def test_a_wrong_time_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        nearkin.fit(sales(40), "y", **options)


@pytest.mark.parametrize("seed", range(20))
def test_forward_steps_only_look_back(seed):
    rng = np.random.default_rng(seed)
    times = np.where(rng.random(200) < 0.05, np.nan, rng.integers(rng.integers(3, 90), size=200))
    groups = rng.integers(900, size=200)
    splits = forward_splits(times, groups)
    checked = np.concatenate([split.checked for split in splits])
    assert len(set(checked)) == len(checked) > 30
    for learning, rows in splits:
        assert np.nanmax(times[learning]) < times[rows].min()
        assert not set(groups[learning]) & set(groups[rows])
