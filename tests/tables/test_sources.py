"""Excel, Parquet and frames in memory."""

import subprocess
import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from nearkin.tables import decide, read, read_batches
from nearkin.tables.files import formats

ROWS = [[f"{n:03}", (n + 1) / 3e12, n % 3, date(2024, 1, n + 1), "ab"[n % 2]] for n in range(20)]
HEADER = ["code", "dose", "grade", "day", "arm"]


def workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, (top, left, rows) in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows, top):
                sheet.write_row(at, left, row)
    return path


def test_a_sheet_keeps_its_types_digits_and_row_numbers(tmp_path):
    rows = [["Trial 7"], [], HEADER, *ROWS[:5], [], *ROWS[5:], [], ["Source: the lab"]]
    path = workbook(tmp_path / "a.XLSX", {"Read me": (0, 0, [["About"], ["x", "y"]]), "Data": (2, 1, rows)})
    table = read(path)
    assert table.columns == HEADER
    assert table.frame.drop("dose").rows() == [(row[0], *row[2:]) for row in ROWS]
    assert table.frame["dose"].to_list() == pytest.approx([row[1] for row in ROWS], rel=1e-15, abs=0)
    assert table.lines.tolist() == [*range(6, 11), *range(12, 27)]
    assert "Read the sheet 'Data'" in table.notes[0]


def test_a_sheet_is_chosen_by_name_or_position(tmp_path):
    path = workbook(
        tmp_path / "a.xlsx", {"Train": (0, 0, [HEADER, *ROWS]), "Test": (0, 0, [HEADER, *ROWS[:2]])}
    )
    assert [len(read(path, sheet=sheet)) for sheet in (None, "test", 2, "1")] == [20, 2, 2, 20]
    with pytest.raises(ValueError, match=r"no sheet 'Other' in a\.xlsx, only 'Train', 'Test'"):
        read(path, sheet="Other")


def test_a_word_among_a_sheet_s_numbers_is_placed_and_rounds_none_of_them(tmp_path):
    rows = [HEADER, *ROWS, ["020", "lost", 1, "soon", "a"]]
    table = read(workbook(tmp_path / "a.xlsx", {"Data": (0, 0, rows)}))
    schema = decide(table, "arm", use=["dose", "day"])
    with pytest.warns(match="'(lost|soon)' on row 22"):
        values = schema.values(table)
    assert values[:20, 0] == pytest.approx([row[1] for row in ROWS], rel=1e-15, abs=0)
    assert values[0, 1] == 19723


def test_parquet_comes_in_batches(tmp_path, monkeypatch):
    frame = pl.DataFrame({"n": range(25_000)})
    frame.write_parquet(path := tmp_path / "a [1].parquet")
    monkeypatch.setattr(formats, "BATCH_CELLS", 1)
    assert [batch.lines[0] for batch in read_batches(path)] == [1, 10_001, 20_001]
    assert read(path).frame.equals(frame)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.json"])
def test_a_damaged_or_foreign_file_is_named(save, name):
    with pytest.raises(ValueError, match=f"Cannot read {name}"):
        read(save("a,b\n1,2\n", name))


def test_every_pandas_type_is_understood():
    frame = pd.DataFrame(
        {
            "float": np.float32([1.5, np.nan, 2]),
            "nullable": pd.array([7, None, 9], "Int64"),
            "flag": pd.array([True, None, False], "boolean"),
            "text": ["b", None, "a"],
            "mixed": [1, "2.5", None],
            "grade": pd.Categorical([3, None, 1]),
            "when": pd.to_datetime(["1970-01-02 01:00", None, "1970-01-03 13:00"]).tz_localize("Etc/GMT-1"),
            "born": [date(1970, 1, 5), None, datetime(1970, 1, 6, 6)],
            "took": pd.to_timedelta([1, None, 90], "s"),
            7: [0.5, 0.25, 0.5],
        }
    )
    table = read(frame)
    schema = decide(table)
    assert [column.name for column in schema.columns if column.kind == "category"] == [
        "flag",
        "text",
        "grade",
    ]
    nan = np.nan
    expected = [
        [1.5, 7, 1, 1, 1, 1, 1, 4, 1, 0.5],
        [nan, nan, nan, nan, 2.5, nan, nan, nan, nan, 0.25],
        [2, 9, 0, 0, nan, 0, 2.5, 5.25, 90, 0.5],
    ]
    np.testing.assert_array_equal(schema.values(table), expected)


def test_pandas_needs_no_pyarrow():
    code = """
import sys; sys.modules["pyarrow"] = None
import pandas as pd
from nearkin.tables import read
frame = pd.DataFrame({"a": ["x", None], "b": pd.Categorical(["u", "v"]), "c": pd.array([1, None], "Int64")})
assert read(frame).frame.rows() == [("x", "u", 1), (None, "v", None)]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "source",
    [
        {"a": [1.5], "b": ["x"]},
        {"a": 1.5, "b": "x"},
        [{"a": 1.5, "b": "x"}],
        [[1.5, "x"]],
        pd.Series({"a": 1.5, "b": "x"}),
        pl.LazyFrame({"a": [1.5], "b": ["x"]}),
    ],
)
def test_rows_in_plain_python(source):
    assert read(source).frame.rows() == [(1.5, "x")]


@pytest.mark.parametrize("source", [None, [1, 2], np.zeros((2, 2, 2)), {"a": [1], "b": [1, 2]}])
def test_what_is_no_table_is_refused(source):
    with pytest.raises(ValueError, match=r"Expected a path|differ in length"):
        read(source)
