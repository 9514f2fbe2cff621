"""A file is read in one way, whatever its batches, the route that it takes, and its odd bad cell."""

import csv
import warnings
from datetime import date, timedelta

import numpy as np
import pytest

from nearkin.tables import TableWarning, decide, find_row, read
from nearkin.tables.cells import labels
from nearkin.tables.files import delimited

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.tables.TableWarning")

EPOCH = date(1970, 1, 1)
SWAP = str.maketrans(".,", ",.")
NUMBERS = {"{:,.0f}": 0, "{:,.2f}": 2, "{:.3f}": 3, "{:.0f}": 0}
BAD_CELLS = ["45,00", "45.00", "1.234.567", "oops", "13/05/2024", "05/13/2024", "1/1/73", "1e999", "-5000"]


def draw(rng, rows, has_commas, is_day_first):
    """Return a table's cells, and the values that they stand for."""
    cells, values = {}, []
    for shape, decimals in NUMBERS.items():
        numbers = np.round(rng.uniform(1_000, 900_000 if "," in shape else 999_000, rows), decimals)
        numbers = np.round(numbers / 1000, 3) if decimals == 3 else numbers
        text = [shape.format(number) for number in numbers]
        cells[f"x{len(cells)}"] = [cell.translate(SWAP) for cell in text] if has_commas else text
        values.append(numbers)
    days = np.sort(rng.integers(29, size=rows)) + (date(2024, 2, 1) - EPOCH).days
    shape = ("%d/%m/" if is_day_first else "%m/%d/") + "%y"
    cells["day"] = [(EPOCH + timedelta(int(day))).strftime(shape) for day in days]
    return cells, np.column_stack([*values, days])


def write(path, cells, rows=slice(None)):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([cells, *list(zip(*cells.values(), strict=True))[rows]])
    return path


@pytest.mark.parametrize("seed", range(16))
def test_batch_size_route_and_one_bad_cell_change_no_other_cell(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    training, later = ((bool(seed >> bit & 1), bool(seed >> bit & 2)) for bit in (0, 2))
    schema = decide(read(draw(rng, 300, *training)[0]), use=["x0,x1,x2,x3,day"])
    cells, expected = draw(rng, 700, *later)
    row, column = rng.integers(700), rng.integers(5)
    list(cells.values())[column][row] = rng.choice(BAD_CELLS).item()
    path, folder = write(tmp_path / "later.csv", cells), tmp_path / "parts"
    folder.mkdir()
    for start in range(0, 700, 175):
        write(folder / f"part-{start}.csv", cells, slice(start, start + 175))

    def streamed(source):
        return np.vstack([schema.values(batch) for batch in schema.read_batches(source)])

    whole = schema.values(read(path))
    expected[row, column] = whole[row, column]
    np.testing.assert_array_equal(whole, expected)
    retrained = decide(read(path), use=schema.used)
    np.testing.assert_array_equal(
        np.delete(retrained.values(read(path)), row, 0), np.delete(expected, row, 0)
    )
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", int(rng.integers(500, 9_000)))
    assert len(list(schema.read_batches(path))) > 2
    for values in (schema.values(read(cells)), schema.values(read(folder)), streamed(path), streamed(folder)):
        np.testing.assert_array_equal(values, expected)
    for at in (row, 0):
        np.testing.assert_array_equal(
            schema.values(find_row(schema.read_batches(path), at + 1))[0], expected[at]
        )


@pytest.mark.parametrize("seed", range(3))
def test_polars_and_python_read_every_cell_alike(monkeypatch, seed):
    from nearkin.tables.cells.numbers import parse_numbers

    rng = np.random.default_rng(seed)
    pieces = [*"0112233.,.,-+e ", "000", "234", "NA", "inf", "\xa0"]
    cells = read({"x": ["".join(rng.choice(pieces, rng.integers(1, 6))) for _ in range(5_000)]}).frame["x"]
    by_polars = parse_numbers(cells)
    monkeypatch.setattr(labels, "_FEW_CELLS", np.inf)
    np.testing.assert_array_equal(parse_numbers(cells), by_polars)


@pytest.mark.parametrize("options", [{}, {"decimal": "."}])
@pytest.mark.parametrize("slips", [1, 5])
def test_a_mistyped_income_is_a_stray_and_divides_nothing(options, slips):
    incomes = [f"{n:,}" for n in range(20_000, 100_000, 200)]
    schema = decide(read({"income": incomes}, decimal="."), use="income")
    with pytest.warns(TableWarning, match="'45,00' on row 401"):
        values = schema.values(read({"income": [*incomes, *["45,00"] * slips]}, **options))
    np.testing.assert_array_equal(values[:, 0], [*range(20_000, 100_000, 200), *[np.nan] * slips])


def test_in_training_one_cell_does_not_settle_the_decimal_mark_for_hundreds():
    with pytest.raises(ValueError, match="--decimal"):
        decide(read({"income": [*(f"{n:,}" for n in range(20_000, 100_000, 200)), "45,00"]}))


def test_an_option_holds_against_a_cell():
    table = read({"day": ["01/02/2024", "01/03/2024", "01/04/2024", "13/05/2024"]}, day_first=False)
    schema = decide(table)
    with pytest.warns(TableWarning, match="'13/05/2024' on row 4"):
        shown = [schema.columns[0].show(value) for value in schema.values(table)[:, 0]]
    assert shown == ["2024-01-02", "2024-01-03", "2024-01-04", None]


def test_an_option_that_most_cells_contradict_is_an_error():
    table = read({"day": [f"{day}/02/2024" for day in range(1, 29)]}, day_first=False)
    with pytest.raises(ValueError, match=r"16 cells that are not dates: '13/02/2024'.*when read month-first"):
        decide(table)


def test_files_that_were_joined_from_both_conventions_are_refused_if_a_cell_is_in_doubt():
    days = [f"{day}/02/2024" for day in range(1, 29)] + [f"02/{day}/2024" for day in range(1, 29)]
    with pytest.raises(ValueError, match="ambiguous"):
        decide(read({"day": days}))
    table = read({"x": ["1.5", "2,5", "3.25", "4,75"]})
    assert decide(table).values(table)[:, 0].tolist() == [1.5, 2.5, 3.25, 4.75]


def test_cells_that_show_nothing_are_read_as_training_s_were():
    schema = decide(read({"x": ["6.500", "7.250", "900"], "y": ["1", "2", "2"]}, decimal=","), "y")
    assert schema.values(read({"x": ["6.500", "8.125"]}))[:, 0].tolist() == [6500, 8125]


def test_a_target_is_read_by_the_mark_that_the_other_columns_show():
    schema = decide(read({"x": ["0.5", "1.5", "2.5"], "y": ["1.25", "2.125", "3.5"]}), "y")
    assert schema.targets(read({"x": ["0,5", "1,5"], "y": ["1,250", "2,125"]})).tolist() == [1.25, 2.125]


@pytest.mark.parametrize(
    "years",
    [
        [1955, 1968, 1970, 1999],
        [1995, 2004, 2024],
        [2024, 2040, 2054],
        [1931, 1950, 1970, 1990, 2004],
        [2024],
    ],
)
def test_two_digit_years_get_the_century_that_keeps_them_together(years):
    cells = [f"{month}/31/{year % 100:02}" for year in years for month in (1, 3)]
    schema = decide(read({"born": cells}))
    for cell, year in zip(cells[::2], years, strict=True):
        assert schema.columns[0].show(schema.values(read({"born": [cell]})).item()) == f"{year}-01-31"


@pytest.mark.parametrize(
    "cells", [["45292", "45323.5"], [45292, 45323.5], ["2024-01-01"] * 10 + ["45323,5"]], ids=str
)
def test_spreadsheet_serials_under_a_date_s_name_are_dates(cells):
    schema = decide(table := read({"Order Date": cells, "cost": [45292 + n / 2 for n in range(len(cells))]}))
    assert [column.kind for column in schema.columns] == ["date", "number"]
    shown = [schema.columns[0].show(value) for value in schema.values(table)[[0, -1], 0]]
    assert shown == ["2024-01-01", "2024-02-01 12:00:00"]


def test_only_numbers_that_could_be_dates_become_dates():
    schema = decide(
        table := read({"date": [20240131, 20240201], "start_date": [18000, 19000], "dob": [3, 28]})
    )
    assert [column.kind for column in schema.columns] == ["date", "number", "number"]
    assert np.diff(schema.values(table)[:, 0]) == 1


def test_a_short_row_is_reported_once_although_the_file_is_read_twice(save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1_000)
    path = save("x,y\n" + "1.5,2.5\n2.5,3.5\n" * 400 + "7.5\n" + "1.5,2.5\n" * 400)
    schema = decide(read(path))
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert sum(map(len, schema.read_batches(path))) == 1201
    assert len(caught) == 1
