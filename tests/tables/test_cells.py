"""Numbers, dates and labels, however they are written."""

from datetime import UTC, datetime

import numpy as np
import pytest

from nearkin.tables import UNSEEN, TableWarning, decide, group_codes, read


def first_column(cells, beside=None, **options):
    table = read({"x": cells, "other": beside or list("ab" * len(cells))[: len(cells)]}, **options)
    schema = decide(table, use="x")
    return schema.columns[0], schema.values(table)[:, 0]


@pytest.mark.parametrize(
    "cells, numbers",
    [
        (["1,234.5", "12", " 3504. ", "-.5e1"], [1234.5, 12, 3504, -5]),
        (["1.234,5", "1.234", "0,5"], [1234.5, 1234, 0.5]),
        (["1\xa0234,5", "1,234"], [1234.5, 1.234]),
        (["1,234,567", "1,234", "1'000", "1,00,000"], [1234567, 1234, 1000, 100000]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["$1,200.50", "-$3", "($4.25)", "$5"], [1200.5, -3, -4.25, 5]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["39.1 mm", "40mm"], [39.1, 40]),
        (["−5", "５", "6-"], [-5, 5, -6]),
        (["1", "NA", "?", "", "n/a", "-", "None", "#DIV/0!", "2"], [1, *[np.nan] * 7, 2]),
    ],
)
def test_numbers(cells, numbers):
    column, values = first_column(cells)
    assert column.kind == "number"
    np.testing.assert_array_equal(values, numbers)


def test_the_rest_of_the_table_or_an_option_settles_1_234():
    assert first_column(["3,750", "950"], ["0.5", "1.25"])[1].tolist() == [3750, 950]
    assert first_column(["3.750", "950"], ["0,5", "1,25"])[1].tolist() == [3750, 950]
    assert first_column(["3,750", "950"], decimal=",")[1].tolist() == [3.75, 950]
    with pytest.raises(ValueError, match=r"'3,750' on row 2 .* --decimal"):
        first_column(["950", "3,750"])


def test_after_training_on_decimal_commas_a_lone_point_groups_thousands():
    schema = decide(read({"x": ["3.750", "950,5"]}))
    assert schema.values(read({"x": ["3.75"]})).item() == 3.75
    assert schema.values(read({"x": ["3.750"]})).item() == 3750


@pytest.mark.parametrize("stray", ["about 5", "inf", "1e999", "1.2.3"])
def test_a_stray_word_is_missing_and_reported_with_its_line(save, stray):
    table = read(save(f"x,y\n1,a\n\n2,b\n{stray},a\n1,b\n"))
    schema = decide(table, "y")
    assert schema.decisions[0].kind == "number"
    assert f"'{stray}' on line 5" in schema.decisions[0].reason
    with pytest.warns(TableWarning, match="line 5"):
        np.testing.assert_array_equal(schema.values(table)[:, 0], [1, 2, np.nan, 1])


def test_a_later_column_of_words_or_other_units_is_refused():
    schema = decide(read({"x": ["5 kg", "6 kg"]}))
    with pytest.raises(ValueError, match="2 cells that are not numbers: '5 lb' on row 1"):
        schema.values(read({"x": ["5 lb", "6 lb", "7"]}))


def days(*moment):
    return datetime(*moment, tzinfo=UTC).timestamp() / 86_400


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-03"],
        ["2024/1/31", "2024年2月3日"],
        ["31/01/2024", "03/02/2024"],
        ["1/31/24", "2/3/24"],
        ["31.01.2024", "3.2.2024"],
        ["31 Jan 2024", "03-Feb-24"],
        ["January 31, 2024", "Feb 3 2024"],
        ["2024-01-31T05:30:00+05:30", "2024-02-02 20:30:00.25-0330"],
        ["1/31/2024 12:00 AM", "2024-02-03T00:00:00Z"],
    ],
)
def test_dates(cells):
    column, values = first_column(cells)
    assert values.tolist() == [days(2024, 1, 31), days(2024, 2, 3)]
    assert [column.show(value) for value in values] == ["2024-01-31", "2024-02-03"]


def test_times_of_day_count():
    column, values = first_column(["2024-01-31 6:00 pm", "2024-01-31 12:30:15"])
    assert [column.show(value) for value in values] == ["2024-01-31 18:00:00", "2024-01-31 12:30:15"]


def test_ambiguous_dates_need_an_option_or_training_s_example():
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(ValueError, match=r"'01/02/2024' on row 2 .* --day-first or --month-first"):
        first_column(cells)
    assert first_column(cells, day_first=False)[1][1] == days(2024, 1, 2)
    trained, _ = first_column([*cells, "13/02/2024"])
    assert trained.read(read({"x": cells}), "x")[1] == days(2024, 2, 1)
    assert decide(read({"x": cells, "z": [1.5, 2]}), drop="x").used == ["z"]


def test_spellings_of_one_label_are_merged_under_the_commonest():
    column, values = first_column(
        ["Café", "Café", "CAFE\u0301", " café. ", "tea\xa0pot", "tea pot", "tea pot"]
    )
    assert (column.levels, values.tolist()) == (("Café", "tea pot"), [0, 0, 0, 0, 1, 1, 1])


def test_short_codes_keep_their_case_and_none_is_a_label():
    assert first_column(["AA", "Aa", "aa", "+", "-"])[0].levels == ("+", "-", "AA", "Aa", "aa")
    assert first_column(["None", "Na", "Mild"])[0].levels == ("Mild", "Na", "None")


def test_a_rare_letter_in_another_case_is_a_slip():
    assert first_column(["M", "F"] * 20 + ["m"])[0].levels == ("F", "M")
    assert first_column(["A", "a"] * 20)[0].levels == ("A", "a")


def test_codes_that_are_equal_as_numbers_stay_apart():
    table = read({"x": ["1.1", "1.10", "007", "7", "7.0"]})
    schema = decide(table, categorical="x")
    assert schema.values(table)[:, 0].tolist() == [0, 1, 2, 3, 3]


def test_a_label_is_the_same_as_text_and_as_a_number():
    (column,) = decide(read({"x": ["10", "9", "2"]}), categorical="x").columns
    assert column.levels == ("2", "9", "10")
    np.testing.assert_array_equal(column.read(read({"x": [10.0, 3.0, None]}), "x"), [2, UNSEEN, np.nan])


def test_groups():
    assert group_codes(read({"g": ["b", None, "a", "b ", ""]}), "G").tolist() == [1, 2, 0, 1, 3]
