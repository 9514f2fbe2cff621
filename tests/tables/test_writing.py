import csv
import re
import zipfile
from datetime import date, timedelta

import polars as pl
import pytest

from nearkin.tables import atomic_write, read, write

FORMULAS = ["=1+1", "@SUM(A1)", "+cmd|' /C calc'!A0", "-2+3", " =A1", "\t=A1"]
HARMLESS = ["+", "-", "-5", "-1.5e-3", "+3", "-1,5", "-5%", "+/-", "A+", "a=b", "007"]


def csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_formulas_stay_text_in_csv_and_signs_and_numbers_are_unchanged(tmp_path):
    frame = pl.DataFrame({"=name": FORMULAS + HARMLESS, "n": -1.5})
    write([frame], tmp_path / "a.csv")
    expected = [[f"'{cell}", "-1.5"] for cell in FORMULAS] + [[cell, "-1.5"] for cell in HARMLESS]
    assert csv_rows(tmp_path / "a.csv") == [["'=name", "n"], *expected]
    assert frame["=name"][0] == "=1+1"


def test_a_workbook_has_no_formulas_or_links_and_keeps_codes_as_text(tmp_path):
    cells = [*FORMULAS, "{=A1}", "https://example.org", "007", "12345678901234567"]
    frame = pl.DataFrame({"=a": cells, "size": "1.5", "id": 2**60, "day": date(2024, 1, 31)})
    write([frame], tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as book:
        assert not re.search("<f[ >]|<hyperlink", book.read("xl/worksheets/sheet1.xml").decode())
    rows = read(tmp_path / "a.xlsx").frame.rows()
    assert rows == [(cell, 1.5, str(2**60), date(2024, 1, 31)) for cell in cells]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".XLSX"])
def test_batches_are_joined_in_order(tmp_path, suffix):
    batches = [pl.DataFrame({"code": [f"00{n}", f"é, {n}"], "size": [n + 0.5, None]}) for n in range(12)]
    write(iter(batches), path := tmp_path / f"a{suffix}")
    assert read(path).frame.cast({"size": pl.Float64}).equals(pl.concat(batches))
    assert list(tmp_path.iterdir()) == [path]


def test_parquet_gets_numbers_where_a_whole_column_of_text_holds_them(tmp_path):
    first = {"count": "1", "size": "2", "zip": "10", "id": "1", "word": "1", "blank": "", "typed": "1"}
    last = {
        "count": " ",
        "size": "-1.5e3",
        "zip": "07",
        "id": "9" * 19,
        "word": "x",
        "blank": "",
        "typed": "2",
    }
    write([pl.DataFrame(first), pl.DataFrame(last)], tmp_path / "a.parquet", untyped=list(first)[:-1])
    frame = pl.read_parquet(tmp_path / "a.parquet")
    assert frame.dtypes == [pl.Int64, pl.Float64, *[pl.String] * 5]
    assert frame.row(1, named=True) == last | {"count": None, "size": -1500}


def test_types_that_csv_lacks_are_written_as_text(tmp_path):
    write([pl.DataFrame({"list": [[1, 2]], "took": [timedelta(seconds=5)]})], tmp_path / "a.csv")
    assert csv_rows(tmp_path / "a.csv")[1] == ["[1, 2]", "0:00:05"]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(save, tmp_path, suffix):
    def batches():
        yield pl.DataFrame({"a": [1]})
        raise KeyboardInterrupt

    path = save("old", f"a{suffix}")
    with pytest.raises(KeyboardInterrupt):
        write(batches(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_an_input_is_not_replaced_under_any_name(save, tmp_path):
    source = save("data")
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    for name in ("table.csv", "soft.csv", "hard.csv", f"../{tmp_path.name}/table.csv"):
        with pytest.raises(ValueError, match="is an input"), atomic_write(tmp_path / name, [None, source]):
            pass
    assert source.read_text() == "data"


def test_a_replaced_file_keeps_its_permissions(save):
    (path := save("old")).chmod(0o600)
    with atomic_write(path) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(
    "name, cells, message",
    [
        ("a.json", [1], r"end the name in \.csv"),
        ("absent/a.csv", [1], "there is no folder"),
        ("a.xlsx", range(1 << 20), "holds 1,048,576 rows"),
        ("a.xlsx", ["x" * 40_000], "too long for Excel"),
    ],
)
def test_what_cannot_be_written_is_said(tmp_path, name, cells, message):
    with pytest.raises(ValueError, match=message):
        write([pl.DataFrame({"a": cells})], tmp_path / name)
    assert not list(tmp_path.iterdir())
