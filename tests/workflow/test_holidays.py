"""Days on which a daily target stands out year after year."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.tables import Encoder
from nearkin.tables.columns.calendar import calendar_days
from nearkin.tables.columns.holidays import holiday_effects


def shop(first_year, last_year):
    """It shuts on 11 March and on the second Tuesday of October."""
    days = pl.date_range(date(first_year, 1, 1), date(last_year, 12, 31), eager=True)
    month, day, weekday = (part.to_numpy() for part in (days.dt.month(), days.dt.day(), days.dt.weekday()))
    shut = (month == 3) & (day == 11) | (month == 10) & (weekday == 2) & (day > 7) & (day <= 14)
    noise = np.random.default_rng(first_year).normal(size=len(days))
    return pl.DataFrame({"date": days, "sales": 50 + 4 * (weekday > 5) - 30 * shut + noise}), shut


def test_fixed_and_moving_holidays_are_found_and_one_bad_day_is_not():
    table, shut = shop(2001, 2028)
    days, sales = table["date"].cast(pl.Float64).to_numpy(), table["sales"].to_numpy().copy()
    sales[1000] = 0
    effects = holiday_effects(days, sales)[calendar_days(days).astype(int)]
    np.testing.assert_allclose(effects, -30 * shut, atol=1.5)


@pytest.mark.parametrize("days", [np.empty(0), np.full(9, np.nan), np.arange(9.0), np.arange(2000.0)])
def test_too_few_dates_or_a_constant_target_have_no_holidays(days):
    assert not holiday_effects(days, np.ones(len(days))).any()


def test_next_years_holidays_are_predicted_alone_in_a_batch_and_from_a_file(tmp_path):
    model = nearkin.fit(shop(2015, 2020)[0], "sales", time="date", test_size=0.2, effort="quick")
    later, shut = shop(2021, 2021)
    predicted = model.predict(later)
    assert predicted[shut].max() < 30 and np.quantile(predicted[~shut], 0.02) > 45
    assert model.predict({"date": "2021-03-11"})[0] == predicted[shut][0]
    assert model.explain({"date": "2021-03-11"})[0]["values"]["date (holiday)"] == "Thursday 11 Mar"
    model.save(tmp_path / "model")
    assert np.array_equal(nearkin.load(tmp_path / "model").predict(later), predicted)


@pytest.mark.parametrize("effects", [[[0, [1.0]]], [[1, [1.0, 2.0]]], [[0, [1.0, np.inf]]], [[0]], 3])
def test_effects_that_do_not_fit_their_levels_are_refused(effects):
    with pytest.raises(ValueError):
        Encoder.from_dict({"parts": [[4, 7], 0.5], "effects": effects})
