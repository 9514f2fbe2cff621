import csv
import errno
import os
import re
import socket
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from nearkin.tables import atomic_write, read, write

FORMULAS = ["=1+1", "@SUM(A1)", "+cmd|' /C calc'!A0", "-2+3", " =A1", "\t=A1"]
HARMLESS = ["+", "-", "-5", "-1.5e-3", "+3", "-1,5", "-5%", "+/-", "A+", "a=b", "007"]
ONE_ROW = [pl.DataFrame({"a": [1]})]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd, links and modes")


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


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        (["1.0", "-2.25", "0.30000000000000004", "0.0"], pl.Float64),
        (["1.10", "-2.25"], pl.Decimal),
        (["12345678901.123456789", "0.000000001"], pl.Decimal),
        (["1.10", "1.1"], pl.String),
        (["12345678901.123456789", "1.5"], pl.String),
        (["9007199254740993", "1.5"], pl.String),
        (["0." + "0" * 400 + "1", "1.5"], pl.String),
        (["1.2345678901234567891e5", "1.5"], pl.String),
    ],
)
def test_parquet_loses_no_digit(tmp_path, cells, dtype):
    batches = [pl.DataFrame({"a": [cell]}) for cell in [*cells, ""]]
    write(batches, tmp_path / "a.parquet", untyped=["a"])
    (column,) = read(tmp_path / "a.parquet").frame
    assert (column.dtype.base_type(), column.cast(pl.String).to_list()[:-1]) == (dtype, cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.10", "1.1", "5.0"], [(1.1, "0.00"), (1.1, "General"), (5, "0.0")]),
        (["0.30000000000000004", "12345678901.123456789"], [0.1 + 0.2, "12345678901.123456789"]),
        ([Decimal("1.10"), Decimal("12345678901234567.89")], [(1.1, "0.00"), "12345678901234567.89"]),
        ([0.1 + 0.2, 1e-300, float("nan"), -float("inf"), None], [0.1 + 0.2, 1e-300, "NaN", "-inf", None]),
        (pl.Series([1.1, float("inf")], dtype=pl.Float32), [1.1, "inf"]),
        ([date(1850, 1, 2), None, date(1900, 3, 1)], ["1850-01-02", None, datetime(1900, 3, 1)]),
        (pl.Series([3_000_000]).cast(pl.Date), ["+10183-09-21"]),
        (
            [datetime(1900, 1, 1, 12), datetime(2024, 1, 1, 0, 0, 0, 5), datetime(2024, 1, 1, 12)],
            ["1900-01-01 12:00:00.000000", "2024-01-01 00:00:00.000005", datetime(2024, 1, 1, 12)],
        ),
        ([datetime(2024, 1, 1, tzinfo=UTC)], ["2024-01-01 00:00:00.000000+00:00"]),
        ([time(12, 30), time(0, 0, 0, 5)], [time(12, 30), "00:00:00.000005"]),
    ],
)
def test_excel_gets_each_value_unchanged_and_no_formula(tmp_path, cells, expected):
    write([pl.DataFrame({"a": cells, "filled": True})], tmp_path / "a.xlsx")
    found = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"][1:]
    for cell, wanted in zip(found, expected, strict=True):
        assert ((cell.value, cell.number_format) if isinstance(wanted, tuple) else cell.value) == wanted
        assert cell.data_type not in "fe"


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
        assert draft.stat().st_mode & 0o777 == 0o600
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_new_file_is_made_in_its_folder_with_the_usual_rights(save, tmp_path):
    """On Windows a file keeps the rights of the folder that it was made in."""
    with atomic_write(path := tmp_path / f"{'long' * 62}.png") as draft:
        assert (draft.parent, draft.suffix) == (tmp_path, ".png")
    assert path.stat().st_mode == save("usual").stat().st_mode


@posix_only
def test_a_read_only_file_is_refused_under_any_name(save, tmp_path):
    (path := save("old")).chmod(0o444)
    (link := tmp_path / "link.csv").symlink_to(path)
    for name in (path, link):
        with pytest.raises(ValueError, match="is read-only"):
            write(ONE_ROW, name)
    assert path.read_text() == "old"


@posix_only
@pytest.mark.parametrize("flag", [os.O_APPEND, 0], ids=[">>", ">"])
@pytest.mark.parametrize("folder", ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"])
def test_an_open_descriptor_is_written_where_it_stands(tmp_path, folder, flag):
    def failing():
        yield from ONE_ROW
        raise KeyboardInterrupt

    if not Path(folder).is_dir():
        pytest.skip(f"there is no {folder}")
    with os.fdopen(os.open(path := tmp_path / "all.csv", os.O_WRONLY | os.O_CREAT | flag), "wb", 0) as file:
        (tmp_path / "first").symlink_to(name := f"{folder}/{file.fileno()}")
        (link := tmp_path / "second.csv").symlink_to("first")
        file.write(b"before\n")
        write(ONE_ROW, name)
        with pytest.raises(KeyboardInterrupt):
            write(failing(), name)
        with atomic_write(link) as draft:
            draft.write_text("page\n")
        file.write(b"after\n")
    assert path.read_text() == "before\na\n1\npage\nafter\n"
    with pytest.raises(ValueError, match="no such descriptor"):
        write(ONE_ROW, name)


@posix_only
def test_a_socket_gets_text_as_it_comes_and_parquet_whole(tmp_path):
    def batches():
        yield pl.DataFrame({"a": range(5000)})
        assert reader.recv(4) == b"a\n0\n"

    reader, writer = socket.socketpair()
    with reader, writer:
        reader.setblocking(False)
        write(batches(), name := f"/dev/fd/{writer.fileno()}")
        reader.recv(1 << 20)
        (link := tmp_path / "a.parquet").symlink_to(name)
        write(ONE_ROW, link)
        assert pl.read_parquet(reader.recv(1 << 20)).equals(ONE_ROW[0])


@posix_only
def test_a_loop_of_links_is_named(tmp_path):
    (path := tmp_path / "a.csv").symlink_to("a.csv")
    with pytest.raises(OSError) as caught:
        write(ONE_ROW, path)
    assert (caught.value.errno, caught.value.filename) == (errno.ELOOP, str(path))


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
