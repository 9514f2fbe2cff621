"""Finding the column that names repeated subjects, and those that put the rows in order of time."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from nearkin.tables import decide, read
from nearkin.tables.columns.calendar import cycle_column, cycle_values, cycles_in
from nearkin.tables.columns.subjects import find_subject
from nearkin.tables.columns.times import find_timeline, named_timeline
from nearkin.workflow.structure import find_structure

ROWS = 600
DAYS = [date(2020, 1, 1) + timedelta(days) for days in range(ROWS)]


def found(columns, **options):
    """The subject and the time, which must be the same in another order of the rows."""
    frame = pl.DataFrame(
        {"x": np.random.default_rng(1).normal(size=ROWS), "y": np.sin(np.arange(ROWS))} | columns
    )
    answers = []
    for rows in (frame, frame.sample(fraction=1, shuffle=True, seed=0)):
        schema = decide(table := read(rows), "y", **options)
        timeline = find_timeline(table, schema, values := schema.values(table))
        subject = find_subject(table, schema, values, schema.targets(table), timeline and timeline.times, ())
        is_timed = timeline and timeline.orders_rows(None)
        answers.append((subject and subject.name, timeline.names if is_timed else None))
    assert answers[0] == answers[1]
    return answers[0]


def uneven(values=60):
    """Numbers for groups whose sizes differ as those of towns do."""
    weights = np.random.default_rng(0).lognormal(0, 0.7, values)
    return np.random.default_rng(0).choice(values, ROWS, p=weights / weights.sum())


def trait(group, seed, levels=None):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=ROWS) if levels is None else rng.integers(levels, size=ROWS))[group]


@pytest.mark.parametrize("name", ["id", "PatientID", "subject", "customer_id", "Pig", "user no", "loan_id"])
@pytest.mark.parametrize("spelling", [lambda n: n + 1, lambda n: [f"S{one}" for one in n]])
def test_a_subject_is_found_by_its_name(name, spelling):
    assert found({name: spelling(uneven())})[0] == name


def test_a_subject_is_found_even_if_the_user_drops_it():
    assert found({"patient": uneven()}, drop="patient")[0] == "patient"


def test_a_subject_is_found_by_its_traits():
    group = uneven()
    assert found({"v1": group, "v2": trait(group, 1), "v3": trait(group, 2, 2)})[0] == "v1"


def test_a_column_within_which_the_target_never_changes_is_a_subject():
    group = uneven()
    assert found({"v1": group, "y": trait(group, 1, 2)})[0] == "v1"


@pytest.mark.parametrize("name", ["town", "Store", "product_type", "store_id", "zip code", "county"])
def test_a_category_that_new_rows_share_is_no_subject_whatever_its_traits(name):
    group = uneven()
    assert found({name: [f"T{one}" for one in group], "a": trait(group, 1), "b": trait(group, 2)})[0] is None


def test_a_measurement_with_its_square_and_its_band_is_no_subject():
    height = np.random.default_rng(0).normal(170, 8, ROWS).round()
    assert found({"height": height, "square": height**2 / 7, "band": height // 10})[0] is None


def test_a_count_of_children_and_an_id_that_never_repeats_are_no_subjects():
    assert found({"child": np.random.default_rng(0).poisson(3, ROWS), "id": np.arange(ROWS)})[0] is None


def test_a_level_of_a_hierarchy_is_no_subject():
    group = uneven()
    assert found({"v1": [f"m{one}" for one in group], "v2": [f"k{one % 7}" for one in group]})[0] is None


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        ({"when": DAYS}, ["when"]),
        ({"when": [f"{day:%d/%m/%Y}" for day in DAYS]}, ["when"]),
        ({"period": [f"{1900 + row // 4} Q{row % 4 + 1}" for row in range(ROWS)]}, ["period"]),
        ({"birth_date": DAYS, "visit": DAYS[::-1]}, ["visit"]),
        ({"DateOfBirth": DAYS}, None),
        ({"month": [d.month for d in DAYS], "Year": [d.year for d in DAYS]}, ["Year", "month"]),
        ({"Mo_Sold": [f"{d:%b}" for d in DAYS], "Yr_Sold": [d.year for d in DAYS]}, ["Yr_Sold", "Mo_Sold"]),
        ({"timestamp": 1.6e9 + 977 * np.arange(ROWS) ** 1.1}, ["timestamp"]),
        ({"t": np.arange(ROWS)}, ["t"]),
        ({"year": 1990 + np.arange(ROWS) % 20}, ["year"]),
        ({"year": 2020 - np.random.default_rng(0).poisson(5, ROWS)}, None),  # a used car's
        ({"time": np.random.default_rng(0).exponential(900, ROWS).round()}, None),  # a duration
    ],
)
def test_the_time_is_found(columns, time):
    assert found(columns)[1] == time


def test_a_dropped_date_still_orders_the_rows():
    assert found({"when": DAYS}, drop="when")[1] == ["when"]


def test_named_months_sort_as_in_the_calendar():
    table = read({"year": [2020, 2020, 2019, 2020], "month": ["Feb", "April", "December", "jan"]})
    assert named_timeline(table, ["year", "month"]).times.argsort().tolist() == [2, 3, 0, 1]


def test_text_is_refused_as_a_time():
    with pytest.raises(ValueError, match="'season' cannot put the rows in order of time"):
        named_timeline(read({"season": ["wet", "dry"] * 3}), ["season"])


def test_cycles_are_those_of_the_calendar():
    moments = [datetime(1965, 3, 1) + timedelta(hours=hours) for hours in range(0, 90_000, 7)]
    days = np.array([(moment - datetime(1970, 1, 1)) / timedelta(1) for moment in moments])
    assert cycle_values("weekday", days).tolist() == [moment.weekday() for moment in moments]
    assert cycle_values("day of year", days).tolist() == [moment.timetuple().tm_yday for moment in moments]
    assert cycle_values("hour", days).tolist() == [moment.hour for moment in moments]
    levels = np.array(cycle_column("date", "holiday").levels)[cycle_values("holiday", days).astype(int)]
    assert levels.tolist() == [f"{moment:%A} {moment.day} {moment:%b}" for moment in moments]
    assert np.isnan(cycle_values("holiday", np.array([np.nan]))).all()
    assert cycles_in(days) == ("weekday", "day of year", "hour", "holiday")
    assert cycles_in(np.arange(100.0)) == ("weekday",)
    assert cycles_in(np.arange(50.0) * 30) == ("day of year",)


def test_a_finer_label_of_the_target_is_told_from_a_subject():
    rng = np.random.default_rng(0)
    skewed = rng.choice(30, ROWS, p=(weights := 0.8 ** np.arange(30)) / weights.sum())
    for name, detail, is_finer in [
        ("injury detail", skewed, True),
        ("writer", skewed, False),
        ("injury_id", skewed, False),
        ("injury sample", np.arange(ROWS) % 30, False),
    ]:
        labels = {name: [f"d{one}" for one in detail], "injury": [f"c{one % 3}" for one in detail]}
        schema = decide(table := read(pl.DataFrame({"x": rng.normal(size=ROWS)} | labels)), "injury")
        structure = find_structure(table, schema, None, None, set())
        assert structure.schema.used == ["x"]
        assert (structure.schema.dropped[name] == "a finer label of the target") == is_finer
        assert structure.subject == (None if is_finer else name)
        assert name in find_structure(table, schema, None, None, {name}).schema.used
