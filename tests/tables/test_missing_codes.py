"""Numbers that stand for "no reading" are missing, and real zeros, ratings and caps are not."""

import numpy as np
import pytest

from nearkin.tables import decide, read

RNG = np.random.default_rng(0)
AGES, RATINGS, DRAWS = RNG.integers(18, 90, 300), RNG.integers(1, 6, 300), RNG.normal(size=300)


def values_of(cells, **options):
    table = read({"x": cells}, **options)
    return decide(table, use="x").values(table)[:, 0]


@pytest.mark.parametrize(
    "real, codes",
    [
        (AGES, [999]),
        (AGES, [-1]),
        (AGES, [998, 999]),
        (RATINGS, [99]),
        (RATINGS, [-9, -8]),
        (RATINGS - 3, [-999]),
        (DRAWS, [-200]),
        (DRAWS.astype(np.float32), [np.float32(-99.9)]),
        (DRAWS, [-1e30]),
        (-AGES * 100, [365243]),
        (np.append(DRAWS, 1e6), [-200]),
        (np.append(DRAWS, -700), [-200]),
    ],
)
def test_a_frequent_far_value_is_missing(real, codes):
    values = values_of(np.append(real, np.repeat(codes, 12)))
    np.testing.assert_array_equal(values, np.append(real, [np.nan] * 12 * len(codes)))


@pytest.mark.parametrize(
    "real, frequent",
    [
        (AGES + 1000, 0),
        (RATINGS, 10),
        (RATINGS - 1, -1),
        (AGES, 99),
        (AGES, 30_000),
        (np.abs(DRAWS) * 12_000 // 1, 99_999),
        (DRAWS / 10, -1),
        (DRAWS, np.log(1e-30)),
        (np.zeros(300), 999),
    ],
)
def test_a_real_zero_rating_floor_or_cap_stays(real, frequent):
    cells = np.append(real, [frequent] * 30)
    np.testing.assert_array_equal(values_of(cells), cells)


def test_a_rare_extreme_stays():
    assert values_of(np.append(AGES, 999))[-1] == 999


def test_a_code_holds_for_the_other_columns_and_for_later_tables():
    table = read(
        {"a": np.append(DRAWS, [-200] * 9), "b": np.append(AGES, [50] * 9), "c": np.arange(309) - 250.5}
    )
    schema = decide(table)
    assert "Read -200 as missing in 9 cells of 'a'" in schema.notes[0]
    later = {"a": ["-200.0"], "b": [-200], "c": [-200]}
    np.testing.assert_array_equal(schema.values(read(later)), [[np.nan, np.nan, -200]])
    assert schema.values(read(later, missing=False)).tolist() == [[-200] * 3]


@pytest.mark.parametrize("none", [False, [], "none", ["None"]])
def test_the_option_says_that_there_are_none(none):
    assert values_of(np.append(AGES, [999] * 20), missing=none)[-1] == 999


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "missing", [["dose=0", "lost", "1900-01-01"], {"Dose": [0, "lost"], "arm": "lost", "day": "1900-01-01"}]
)
def test_the_option_names_codes_for_every_column_or_for_one(missing):
    cells = {
        "dose": ["0", "lost", "2.5", "4"],
        "visits": [0, 1, 0, 2],
        "arm": ["a", "b", "LOST", "a"],
        "day": ["1970-01-02", "1970-01-03", "1970-01-04", "1900-01-01"],
    }
    schema = decide(read(cells, missing=missing))
    expected = [[np.nan, 0, 0, 1], [np.nan, 1, 1, 2], [2.5, 0, np.nan, 3], [4, 2, 0, np.nan]]
    np.testing.assert_array_equal(schema.values(read(cells)), expected)


def test_a_code_is_no_class():
    table = read({"x": np.append(DRAWS, [0] * 9), "y": np.append(RATINGS, [-999] * 9)})
    schema = decide(table, "y")
    assert schema.target.levels == tuple("12345") and np.isnan(schema.targets(table)).sum() == 9
